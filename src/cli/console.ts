import { type Command, InvalidArgumentError } from 'commander'
import { aborted } from '../core/concurrency.ts'
import { untilStopped } from './long-work.ts'
import { type GlobalOptions, loadConfig } from './options.ts'

type Options = GlobalOptions & { port?: number; host?: string }

const DEFAULT_PORT = 7458

export function declareConsole(program: Command): void {
  program
    .command('console')
    .description('serve the web page on datasets and dead letters, with no daemon')
    .option('--port <port>', '0 picks a free one (default: http.port, or else 7458)', port)
    .option('--host <address>', 'on any but loopback, letters need http.token (default: http.host)')
    .action((_, command) => consoleCommand(command.optsWithGlobals()))
}

async function consoleCommand({ config: file, dataset, ...options }: Options): Promise<void> {
  const { createConsole } = await import('../console/handler.ts')
  const { serve } = await import('../daemon/monitor/http.ts')
  const { openLake } = await import('../lake/lake.ts')
  const { letterTables } = await import('../operations/letters/query.ts')
  const { commandLogger } = await import('./logger.ts')
  const loaded = await loadConfig(file)
  const { port = loaded.http.port ?? DEFAULT_PORT, host = loaded.http.host } = options
  const config = { ...loaded, http: { ...loaded.http, port, host } }
  const log = commandLogger(config)
  // A misspelt dataset is better told now than on every page.
  await letterTables(await openLake(config, { log }), dataset)
  const server = await serve({ port, host, log, pages: createConsole(config, { dataset, log }) })
  await untilStopped(config.shutdownTimeout, log, async (signal) => {
    console.log(`The console is at http://${host.includes(':') ? `[${host}]` : host}:${server.port}/ until Ctrl-C.`)
    await aborted(signal)
    await server.close()
  })
}

function port(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 2 ** 16) return Number(text)
  throw new InvalidArgumentError('It must be a whole number below 65536.')
}
