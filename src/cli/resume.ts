import { loadConfig } from '../config/load.ts'
import { explain, NeedsAttentionError } from '../core/errors.ts'
import type { PartitionFilter } from '../lake/target.ts'
import { resume } from '../operations/resume.ts'
import type { HeldWork } from '../operations/resume-dataset.ts'
import type { GlobalOptions } from './program.ts'
import { printResult } from './wording.ts'

export async function resumeCommand({ config, json, ...scope }: GlobalOptions & PartitionFilter & { json?: boolean }) {
  const report = await resume(await loadConfig(config), scope)
  const { resumed, stillParked } = report
  printResult(report, json, () =>
    resumed.length + stillParked.length === 0
      ? ['Nothing is parked or waiting']
      : resumed.map((work) => `${nameOf(work)}: resumed; it was held by ${work.hold.code}: ${work.hold.reason}`),
  )
  if (stillParked.length > 0)
    throw new NeedsAttentionError(
      stillParked.map((work) => `${nameOf(work)} stays parked: ${explain(work.hold)}`).join('\n'),
    )
}

const nameOf = ({ dataset, topic, partition }: HeldWork) => (topic ? `${dataset}: ${topic}/${partition}` : dataset)
