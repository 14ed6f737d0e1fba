import type { Command } from 'commander'
import { explain, NeedsAttentionError } from '../core/errors.ts'
import type { HeldWork } from '../operations/resume.ts'
import type { PartitionFilter } from '../operations/scope.ts'
import { type GlobalOptions, JSON_REPORT, loadConfig, withPartitionFilter } from './options.ts'
import { printResult } from './output.ts'

export function declareResume(program: Command): void {
  withPartitionFilter(program.command('resume'))
    .description('give parked and waiting work a fresh set of attempts')
    .option('--yes', 'not needed, as this changes no rows, letters or offsets')
    .option(...JSON_REPORT)
    .action((_, command) => resumeCommand(command.optsWithGlobals()))
}

async function resumeCommand({ config, json, ...scope }: GlobalOptions & PartitionFilter & { json?: boolean }) {
  const { resume } = await import('../operations/resume.ts')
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
