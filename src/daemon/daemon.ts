import type { RequestListener } from 'node:http'
import type { Config } from '../config/load.ts'
import type { MemberOptions } from './member.ts'

export interface DaemonOptions extends Omit<MemberOptions, 'observer' | 'seat'> {
  /** Serves every path of `http.port` but /metrics, /healthz and /readyz. */
  pages?: RequestListener
}

/** Lands the config's topics until it is stopped or, if asked, caught up. It loads only the parts that it needs. */
export async function runDaemon(config: Config, options: DaemonOptions): Promise<void> {
  // A source that is given cannot cross to another thread.
  const workers = options.source ? 1 : config.workers
  const { monitor, server } = await listen(config, workers, options)
  try {
    if (workers > 1) await (await import('./workers/supervisor.ts')).runWorkers(config, options, monitor)
    else await (await import('./member.ts')).runMember(config, { ...options, observer: monitor?.observer(1) })
  } finally {
    await server?.close()
  }
  options.log.info({}, options.signal.aborted ? 'stopped' : 'caught up')
}

async function listen({ http: { port, host } }: Config, workers: number, { log, signal, pages }: DaemonOptions) {
  if (port === undefined) return {}
  const [{ Endpoints }, { serve }] = await Promise.all([import('./monitor/endpoints.ts'), import('./monitor/http.ts')])
  const monitor = new Endpoints(workers, signal)
  return { monitor, server: await serve({ port, host, log, pages, routes: monitor.routes }) }
}
