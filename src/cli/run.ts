import type { Command } from 'commander'
import { limitHeapGrowth, untilStopped } from './long-work.ts'
import { type GlobalOptions, loadConfig } from './options.ts'

type RunOptions = GlobalOptions & { untilCaughtUp?: boolean; until?: string }

export function declareRun(program: Command): void {
  program
    .command('run')
    .description('land events from Kafka until stopped')
    .option('--until-caught-up', 'stop at the log ends seen at start')
    .option('--until <time>', "stop each partition at its first event of this time or later, by Kafka's timestamps")
    .action((_, command) => run(command.optsWithGlobals()))
}

async function run({ config: file, dataset, untilCaughtUp, ...options }: RunOptions) {
  const { timeOf } = await import('../config/schema/values.ts')
  const { runDaemon } = await import('../daemon/daemon.ts')
  const { createLogger } = await import('./logger.ts')
  limitHeapGrowth()
  const until = timeOf(options.until, '--until')
  const config = await loadConfig(file)
  const log = createLogger(config.log.level)
  const pages =
    config.http.port === undefined
      ? undefined
      : (await import('../console/handler.ts')).createConsole(config, { dataset, log })
  await untilStopped(config.shutdownTimeout, log, (signal) =>
    runDaemon(config, { log, signal, dataset, untilCaughtUp, until, pages }),
  )
}
