import { createRequire } from 'node:module'
import { resolve } from 'node:path'
import { Command } from 'commander'
import { suggestConfig } from '../core/command-line.ts'
import { declareAcceptRules } from './accept-rules.ts'
import { declareAudit } from './audit.ts'
import { declareCheck } from './check.ts'
import { onlyConfig, usualConfig } from './config-file.ts'
import { declareConsole } from './console.ts'
import { declareDdl } from './ddl.ts'
import { declareDlq } from './dlq.ts'
import { declareErase } from './erase.ts'
import { declareIngest } from './ingest.ts'
import { declareInit } from './init.ts'
import { declareOffsets } from './offsets.ts'
import { declareReload } from './reload.ts'
import { declareRepair } from './repair.ts'
import { declareResume } from './resume.ts'
import { declareRun } from './run.ts'
import { declareStatus } from './status.ts'
import { declareTasks } from './tasks.ts'
import { declareWait } from './wait.ts'

/**
 * A command has one file here, which declares it, reads its options and prints its result. All those files are loaded
 * at every start, so they import the config, the logger and their operation only when the command runs.
 */
export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)('../../package.json')
  const program = new Command('sluice')
    .description(description)
    .version(version)
    .option('-c, --config <file>', 'the config file, in JSON or YAML (default: sluice.json or sluice.yaml)', onlyConfig)
    .option('--dataset <name>', 'only this dataset')
    .configureHelp({ showGlobalOptions: true })
    .exitOverride()
    .hook('preAction', (sluice, command) => {
      const { config } = sluice.opts()
      if (config !== undefined) suggestConfig(resolve(config))
      else if (command.name() !== 'demo') sluice.setOptionValueWithSource('config', usualConfig(), 'default')
    })

  program
    .command('demo')
    .description('show the whole story on generated events, in a new temporary folder')
    .option('--no-kafka', 'use a source inside the process, even where Kafka could run')
    .action(async ({ kafka }) => (await import('./demo/demo.ts')).runDemo(kafka))
  declareRun(program)
  declareIngest(program)
  declareInit(program)
  declareCheck(program)
  declareDlq(program)
  declareStatus(program)
  declareResume(program)
  declareWait(program)
  declareOffsets(program)
  declareReload(program)
  declareAudit(program)
  declareTasks(program)
  declareErase(program)
  declareRepair(program)
  declareAcceptRules(program)
  declareDdl(program)
  declareConsole(program)
  return program
}
