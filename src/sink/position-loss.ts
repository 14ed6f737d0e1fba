import { commandLine } from '../core/command-line.ts'
import { type OffsetRange, type PositionLoss, PositionLostError, type SourcePartition } from '../core/source.ts'
import { isInTopic, leaderEpochOf, type Position } from '../table/positions.ts'

/**
 * Why reading cannot go on from a position; nothing if it can.
 * @param log ends behind the open transactions, as offsets may have been set to there
 */
export async function findLoss(
  position: Position,
  source: SourcePartition,
  log: OffsetRange,
): Promise<PositionLoss | undefined> {
  const expected = position.next
  if (!isInTopic(position, source)) return { kind: 'recreated', expected }
  const leaderEpoch = leaderEpochOf(position)
  const at = leaderEpoch === undefined ? undefined : await source.divergence?.(expected, leaderEpoch)
  if (at !== undefined && at < log.end) return { kind: 'diverged', expected, at }
  if (expected < log.start) return { kind: 'expired', expected, range: log }
  return expected > log.end ? { kind: 'truncated', expected, range: log } : undefined
}

/** Where reading goes on once the loss is accepted. */
export const resumePoint = (loss: PositionLoss) =>
  loss.kind === 'truncated' ? loss.range.end : loss.kind === 'diverged' ? loss.at : 'earliest'

/** The loss, with the command that accepts it. */
export function positionLost(dataset: string, { topic, partition }: SourcePartition, loss: PositionLoss) {
  // With --if-lost, whoever pastes it a second time rewinds nothing.
  const remedy = commandLine`offsets set --dataset ${dataset} --topic ${topic} --partition ${partition} --to ${resumePoint(loss)} --if-lost --yes`
  return new PositionLostError(topic, partition, loss, remedy)
}
