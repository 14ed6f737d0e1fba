import { once } from 'node:events'
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { ConfigError, messageOf } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'

export interface Reply {
  status: number
  body: string
  type?: string
}

interface HttpOptions {
  port: number
  host: string
  log: Log
  /** By path. */
  routes?: Record<string, () => Promise<Reply>>
  /** For all other paths. */
  pages?: RequestListener
}

export async function serve({ port, host, log, pages, ...options }: HttpOptions) {
  const routes = new Map(Object.entries(options.routes ?? {}))

  async function answer(request: IncomingMessage, response: ServerResponse) {
    const route = routes.get(`${request.url}`.split('?')[0])
    if (!route) return pages ? pages(request, response) : send(response, { status: 404, body: 'not found\n' })
    if (request.method === 'GET' || request.method === 'HEAD') return send(response, await route())
    send(response.setHeader('allow', 'GET, HEAD'), { status: 405, body: 'use GET\n' })
  }

  const server = createServer((request, response) =>
    answer(request, response).catch((error) => {
      log.error({ error: messageOf(error) }, 'could not answer an HTTP request')
      if (response.headersSent) response.destroy()
      else send(response, { status: 500, body: 'failed; see the log\n' })
    }),
  )
  await once(server.listen(port, host), 'listening').catch((error) => {
    const hint = error.code === 'EADDRINUSE' ? '; if a daemon has that port, it serves the console there too' : ''
    throw new ConfigError(`http: cannot listen on port ${port} of ${host}: ${messageOf(error)}${hint}`)
  })
  server.on('error', (error) => log.warn({ error: messageOf(error), waiting: true }, 'cannot accept HTTP connections'))
  const bound = (server.address() as AddressInfo).port
  log.info({ host, port: bound }, 'listening')
  return {
    port: bound,
    async close() {
      server.close().closeAllConnections()
      await once(server, 'close')
    },
  }
}

function send(response: ServerResponse, { status, body, type = 'text/plain; charset=utf-8' }: Reply): void {
  const headers = { 'content-type': type, 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' }
  response.writeHead(status, headers).end(body)
}
