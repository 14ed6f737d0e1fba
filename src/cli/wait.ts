import type { Command } from 'commander'
import type { PartitionFilter } from '../operations/scope.ts'
import type { WaitOptions } from '../operations/wait.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig, optionOf, withPartitionFilter } from './options.ts'
import { plural, printResult, withProgress } from './output.ts'

type Options = GlobalOptions & PartitionFilter & { through: string; timeout?: string; strict?: boolean; json?: boolean }

export function declareWait(program: Command): void {
  withPartitionFilter(program.command('wait'))
    .description('return when every event up to a time has landed, in a current table too')
    .requiredOption('--through <time>', 'an ISO time, how long ago, as in 2h, or now')
    .option('--strict', 'exit with 3 while one of those events is a dead letter, or a topic is missing')
    .option('--timeout <duration>', 'fail after this long, as in 10m')
    .option(...JSON_RESULT)
    .action((_, command) => waitCommand(command.optsWithGlobals()))
}

async function waitCommand({ config: file, json, ...options }: Options): Promise<void> {
  const { duration, timeOf } = await import('../config/schema/values.ts')
  const { describePending, waitThrough } = await import('../operations/wait.ts')
  const { createLogger } = await import('./logger.ts')
  const through = timeOf(options.through, '--through') as number
  const timeout = optionOf(duration, options.timeout, '--timeout')
  const config = await loadConfig(file)
  const log = createLogger(config.log.level)
  const report = await withProgress((show) => {
    const onProgress: WaitOptions['onProgress'] = (pending) => show?.(`waiting for ${describePending(pending)}`)
    return waitThrough(config, { ...options, through, timeout, log, onProgress })
  })
  printResult(report, json, ({ through, datasets, partitions, missingTopics, current = [] }) => [
    ...missingTopics.map((topic) => `the topic ${topic} does not exist, and was not waited for`),
    `${datasets.join(', ')}: complete through ${through}, in ${plural(partitions, 'partition')}`,
    ...current.map(({ table }) => `${table}: merged`),
  ])
}
