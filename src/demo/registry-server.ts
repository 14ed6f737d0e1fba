import { once } from 'node:events'
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http'
import { createServer as createTlsServer, type ServerOptions } from 'node:https'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { messageOf } from '../core/errors.ts'
import { basicAuthorization } from '../core/http.ts'
import { type RegistryBehaviour, route } from './registry-routes.ts'
import { RegistryError, RegistryState, refuse, type SchemaReference, type SchemaSubmission } from './registry-state.ts'
import { LOOPBACK } from './servers.ts'

const LOGGED_REQUESTS = 100_000

export interface RegistryOptions extends RegistryBehaviour {
  /** Default: a free one. */
  port?: number
  /** Serves HTTPS. */
  tls?: ServerOptions
}

export interface RegistryRequest {
  method: string
  path: string
}

/** A string body is sent as HTML, anything else as JSON. */
export interface RegistryReply {
  status: number
  body?: unknown
  headers?: Record<string, string>
}

/** Answers in the registry's place, or returns undefined to let it answer. It may take as long as it likes. */
export type Interceptor = (
  request: RegistryRequest & { headers: IncomingHttpHeaders },
) => RegistryReply | undefined | Promise<RegistryReply | undefined>

export interface LocalRegistry {
  url: string
  /** Returns the schema's id. A string is the schema's JSON text. A subject may start with a context, as `:.eu:a` does. */
  register(subject: string, schema: string | object, references?: SchemaReference[]): number
  softDelete(subject: string): void
  /** Of an id in the default context. */
  guidOf(id: number): string
  /** May be changed at any time. */
  behaviour: RegistryBehaviour
  /** The requests so far, oldest first. */
  requests: RegistryRequest[]
  /** Replaces the interceptor; with no argument, removes it. */
  intercept(handler?: Interceptor): void
  stop(): Promise<void>
}

/** Serves Confluent's schema registry REST contract on loopback, from memory. It tells no more than real ones do. */
export async function startRegistry({ port = 0, tls, ...behaviour }: RegistryOptions = {}): Promise<LocalRegistry> {
  const state = new RegistryState()
  const requests: RegistryRequest[] = []
  let interceptor: Interceptor | undefined

  async function answer(incoming: IncomingMessage): Promise<RegistryReply> {
    const request = { method: incoming.method ?? '', path: incoming.url ?? '' }
    if (requests.length < LOGGED_REQUESTS) requests.push(request)
    const intercepted = await interceptor?.({ ...request, headers: incoming.headers })
    if (intercepted) return intercepted
    if (behaviour.auth && incoming.headers.authorization !== authorizationOf(behaviour.auth))
      refuse(401, 'Unauthorized')
    const body = request.method === 'POST' ? await json(incoming).catch(() => refuse(400, 'Invalid JSON')) : undefined
    return { status: 200, body: route(state, behaviour, request, body as SchemaSubmission) }
  }

  const server = tls ? createTlsServer(tls) : createServer()
  server.on('request', async (incoming, response) => send(response, await answer(incoming).catch(errorReply)))
  await once(server.listen(port, LOOPBACK), 'listening')
  return {
    url: `${tls ? 'https' : 'http'}://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    register: (subject, schema, references) =>
      state.register(subject, { schema: typeof schema === 'string' ? schema : JSON.stringify(schema), references }).id,
    softDelete: (subject) => state.softDelete(subject),
    guidOf: (id) => state.usesOfId(id)[0].guid,
    behaviour,
    requests,
    intercept(handler) {
      interceptor = handler
    },
    stop: () =>
      new Promise((stopped) => {
        server.close(() => stopped())
        server.closeAllConnections()
      }),
  }
}

const authorizationOf = (auth: NonNullable<RegistryBehaviour['auth']>) =>
  'token' in auth ? `Bearer ${auth.token}` : basicAuthorization(`${auth.username}:${auth.password}`)

function errorReply(error: unknown): RegistryReply {
  const { status, code, message } = error instanceof RegistryError ? error : new RegistryError(500, messageOf(error))
  return { status, body: { error_code: code, message } }
}

function send(response: ServerResponse, { status, body, headers }: RegistryReply): void {
  const isPage = typeof body === 'string'
  const type = isPage ? 'text/html' : 'application/vnd.schemaregistry.v1+json'
  response.writeHead(status, { 'content-type': type, ...headers }).end(isPage ? body : JSON.stringify(body))
}
