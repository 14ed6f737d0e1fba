import { forEachLimited } from '../core/concurrency.ts'
import { isChosen, PARALLEL_PARTITIONS, type PartitionFilter, type Target } from '../lake/target.ts'
import { TRUNCATED } from '../sink/holds.ts'
import { type HoldStatus, holdOf, readAttemptFiles } from './status/holds.ts'

/** Without a topic and partition, it is work of the whole dataset. */
export interface HeldWork extends PartitionFilter {
  dataset: string
  hold: HoldStatus
}

export interface ResumeReport {
  /** What was parked or waiting. A running daemon tries it again within a few seconds. */
  resumed: HeldWork[]
  /** What only `offsets set` can free. */
  stillParked: HeldWork[]
}

/** Forgets the failed attempts, which is what a daemon with held work watches for. */
export async function resumeDataset(target: Target, filter: PartitionFilter): Promise<ResumeReport> {
  const report: ResumeReport = { resumed: [], stillParked: [] }
  const paths: string[] = []
  for (const [path, record] of await readAttemptFiles(target.store)) {
    if (!isChosen(filter, record)) continue
    // This record is all that tells a log that has grown back from one that was never cut short.
    const stays = record.hold?.fault === TRUNCATED
    const hold = holdOf(target.name, record)
    const { topic, partition } = record
    if (hold) report[stays ? 'stillParked' : 'resumed'].push({ dataset: target.name, topic, partition, hold })
    if (!stays) paths.push(path)
  }
  await forEachLimited(paths, PARALLEL_PARTITIONS, (path) => target.store.delete(path))
  return report
}
