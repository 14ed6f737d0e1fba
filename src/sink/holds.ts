import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { type OffsetRange, type PositionLoss, PositionLostError, type SourcePartition } from '../core/source.ts'
import { isInTopic, leaderEpochOf, type Position } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import type { AttemptLog, Hold } from './attempts.ts'

export const POSITION_LOST = 'POSITION_LOST'
/** The series of a log that was seen to be cut below the position. */
export const TRUNCATED = 'truncated'

/** @param error is the failure that led to the hold */
export function logHold(
  log: Log,
  subject: 'partition' | 'dataset',
  attempts: AttemptLog,
  dataset: string,
  error: unknown,
): void {
  const { hold } = attempts
  if (!hold) return
  const last = attempts.attempts(hold.fault).at(-1)
  const { stack } = problemOf(error)
  const fields = { code: hold.code, reason: hold.error, offset: last?.offset, attempts: last?.number, stack }
  if (hold.retryAt === null) log.error({ ...fields, remedy: remedyOf(dataset, hold) }, `the ${subject} is parked`)
  else
    log.warn(
      { ...fields, remedy: hold.remedy, retryAt: hold.retryAt, waiting: true },
      `the ${subject} waits, and will be tried again`,
    )
}

/** The command that frees parked work, once its cause is mended or accepted. Resuming finds no lost position again. */
export const remedyOf = (dataset: string, { code, remedy }: Pick<Hold, 'code' | 'remedy'>) =>
  remedy ?? (code === POSITION_LOST ? undefined : commandLine`resume --dataset ${dataset}`)

export const takeoverNeeded = (dataset: string, table: Table) =>
  new NeedsAttentionError(
    `the table ${table.store.url} has rows but none of Sluice's offsets, so reading could repeat them: say where every ` +
      'partition begins, with --from-group, --from-delta-app or --to. This previews leaving out all that the topics now hold',
    { remedy: commandLine`offsets set --dataset ${dataset} --to latest` },
  )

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
