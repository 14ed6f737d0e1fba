import { loadConfig } from '../config/load.ts'
import { duration } from '../config/schema/values.ts'
import { timeOf } from '../config/time.ts'
import type { PartitionFilter } from '../lake/target.ts'
import { describePending, type WaitOptions, waitThrough } from '../operations/wait/wait.ts'
import { createLogger } from './logger.ts'
import { optionOf } from './option.ts'
import type { GlobalOptions } from './program.ts'
import { withProgress } from './terminal.ts'
import { plural, printResult } from './wording.ts'

type Options = GlobalOptions & PartitionFilter & { through: string; timeout?: string; strict?: boolean; json?: boolean }

export async function waitCommand({ config: file, json, ...options }: Options): Promise<void> {
  const through = options.through === 'now' ? Date.now() : (timeOf(options.through, '--through') as number)
  const timeout = optionOf(duration, options.timeout, '--timeout')
  const config = await loadConfig(file)
  const log = createLogger(config.log.level)
  const report = await withProgress((show) => {
    const onProgress: WaitOptions['onProgress'] = (pending) => show?.(`waiting for ${describePending(pending)}`)
    return waitThrough(config, { ...options, through, timeout, log, onProgress })
  })
  printResult(report, json, ({ through, datasets, partitions, missingTopics }) => [
    ...missingTopics.map((topic) => `the topic ${topic} does not exist, and was not waited for`),
    `${datasets.join(', ')}: complete through ${through}, in ${plural(partitions, 'partition')}`,
  ])
}
