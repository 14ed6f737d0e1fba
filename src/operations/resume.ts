import type { Config } from '../config/load.ts'
import { forEachLimited } from '../core/concurrency.ts'
import { openLake } from '../lake/lake.ts'
import { TRUNCATED } from '../sink/holds.ts'
import { checkTopic, isChosen, PARALLEL_PARTITIONS, type PartitionFilter, type Selection } from './scope.ts'
import { type HoldStatus, holdOf, readAttemptFiles } from './status/standing.ts'

export type ResumeOptions = Selection & PartitionFilter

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

/** Gives parked and waiting work a fresh set of attempts. It deletes the failed ones, which a daemon watches for. */
export async function resume(config: Config, options: ResumeOptions = {}): Promise<ResumeReport> {
  checkTopic(config, options)
  const lake = await openLake(config, { log: options.log })
  const report: ResumeReport = { resumed: [], stillParked: [] }
  for (const { name, state } of await lake.datasets(options.dataset)) {
    const paths: string[] = []
    for (const [path, record] of await readAttemptFiles(state)) {
      if (!isChosen(options, record)) continue
      // This record is all that tells a log that has grown back from one that was never cut.
      const stays = record.hold?.fault === TRUNCATED
      const hold = holdOf(name, record)
      const { topic, partition } = record
      if (hold) report[stays ? 'stillParked' : 'resumed'].push({ dataset: name, topic, partition, hold })
      if (!stays) paths.push(path)
    }
    await forEachLimited(paths, PARALLEL_PARTITIONS, (path) => state.delete(path))
  }
  return report
}
