import { createRequire } from 'node:module'
import { resolve } from 'node:path'
import { Command } from 'commander'
import { suggestConfig } from '../core/command-line.ts'
import { declareConsole } from './commands/console.ts'
import { declareDemo } from './commands/demo.ts'
import { declareDlq } from './commands/dlq.ts'
import { declareIngest } from './commands/ingest.ts'
import { declareOffsets } from './commands/offsets.ts'
import { declareRepair } from './commands/repair.ts'
import { declareRun } from './commands/run.ts'
import { declareSetup } from './commands/setup.ts'
import { declareTasks } from './commands/tasks.ts'

export interface GlobalOptions {
  /** The config file's path. */
  config: string
  dataset?: string
}

/** Declares the commands. Each one's module is imported only when it runs, so that `--help` is quick. */
export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)('../../package.json')
  const program = new Command('sluice')
    .description(description)
    .version(version)
    .option('-c, --config <file>', 'the config file', 'sluice.json')
    .option('--dataset <name>', 'only this dataset')
    .configureHelp({ showGlobalOptions: true })
    .exitOverride()
    .hook('preAction', (sluice) => {
      if (sluice.getOptionValueSource('config') === 'cli') suggestConfig(resolve(sluice.opts().config))
    })

  for (const declare of [
    declareDemo,
    declareRun,
    declareIngest,
    declareSetup,
    declareDlq,
    declareOffsets,
    declareTasks,
    declareRepair,
    declareConsole,
  ])
    declare(program)
  return program
}
