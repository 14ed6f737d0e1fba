import type { PositionLoss } from '../core/source.ts'
import { NO_EPOCH } from './batch-header.ts'
import type { Cluster } from './cluster.ts'
import { READ_UNCOMMITTED, type SharedEpoch } from './fetch-request.ts'
import type { Leader } from './metadata-request.ts'
import { intactUpTo, isSameLeader, offsetRange, type PartitionId, sharedUpTo } from './offsets.ts'

/** Where a log is to be read on. */
export interface Place {
  offset: number
  /** The leader epoch of the offset before it, or `NO_EPOCH`. */
  lastEpoch: number
}

/** What a broker said in reply to a fetch, while we took it for the leader. */
export interface Warning {
  diverging: SharedEpoch
  from: Leader | undefined
}

/**
 * Whether the log still goes on from a place. A broker that has just lost or gained the lead can be wrong about that,
 * so whatever a fetch has said, the leader is asked anew.
 * @returns the loss, if any, and whether the leader could vouch for the place's epoch
 */
export async function checkContinuity(
  cluster: Cluster,
  id: PartitionId,
  { offset: expected, lastEpoch }: Place,
  warning?: Warning,
): Promise<{ loss?: PositionLoss; knowsEpoch: boolean }> {
  let intact = lastEpoch === NO_EPOCH ? undefined : await intactUpTo(cluster, id, expected, lastEpoch)
  if (warning && isSameLeader(warning.from, cluster.topics.get(id.topic)?.leaders[id.partition])) {
    intact ??= sharedUpTo(warning.diverging, expected, lastEpoch)
  }
  // An open transaction holds the stable offset back, which is no loss.
  const range = await offsetRange(cluster, id, READ_UNCOMMITTED)
  const knowsEpoch = intact !== undefined
  if (intact !== undefined && intact < Math.min(expected, range.end)) {
    return { loss: { kind: 'diverged', expected, at: intact }, knowsEpoch }
  }
  if (expected < range.start) return { loss: { kind: 'expired', expected, range }, knowsEpoch }
  // A new leader may have the whole log, and not yet have moved its high watermark to the end.
  if (expected > range.end && intact !== expected) return { loss: { kind: 'truncated', expected, range }, knowsEpoch }
  return { knowsEpoch }
}
