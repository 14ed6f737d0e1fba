import { loadConfig } from '../config/load.ts'
import { createConsole } from '../console/handler.ts'
import { aborted } from '../core/concurrency.ts'
import { serve } from '../daemon/monitor/http.ts'
import { letterTables } from '../operations/letters/query.ts'
import { commandLogger } from './long-work.ts'
import type { GlobalOptions } from './program.ts'
import { untilStopped } from './stop-signal.ts'

type Options = GlobalOptions & { port?: number; host?: string }

const DEFAULT_PORT = 7458

export async function consoleCommand({ config: file, dataset, ...options }: Options): Promise<void> {
  const loaded = await loadConfig(file)
  const { port = loaded.http.port ?? DEFAULT_PORT, host = loaded.http.host } = options
  const config = { ...loaded, http: { ...loaded.http, port, host } }
  const log = commandLogger(config)
  // A misspelt dataset is better told now than on every page.
  await letterTables(config, dataset)
  const server = await serve({ routes: {}, port, host, log, pages: createConsole(config, { dataset, log }) })
  await untilStopped(config.shutdownTimeout, log, async (signal) => {
    console.log(`The console is at http://${host.includes(':') ? `[${host}]` : host}:${server.port}/ until Ctrl-C.`)
    await aborted(signal)
    await server.close()
  })
}
