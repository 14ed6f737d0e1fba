import type { Config } from '../config/load.ts'
import type { PartitionFilter } from '../lake/target.ts'
import { checkTopic, openTargets, type Scope } from '../lake/targets.ts'
import { type ResumeReport, resumeDataset } from './resume-dataset.ts'

export type ResumeOptions = Omit<Scope, 'broker'> & PartitionFilter

/** Gives parked and waiting work a fresh set of attempts. */
export async function resume(config: Config, options: ResumeOptions = {}): Promise<ResumeReport> {
  checkTopic(config, options)
  const reports: ResumeReport[] = []
  for (const target of await openTargets(config, options)) reports.push(await resumeDataset(target, options))
  return {
    resumed: reports.flatMap(({ resumed }) => resumed),
    stillParked: reports.flatMap(({ stillParked }) => stillParked),
  }
}
