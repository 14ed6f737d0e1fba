import { once } from 'node:events'
import { createServer } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { json } from 'node:stream/consumers'
import { LOOPBACK } from '../dist/cli/demo/processes.js'
import { messageOf } from '../dist/core/errors.js'
import { basicAuthorization } from '../dist/core/http.js'
import { inContext, RegistryError, RegistryState, refuse } from './registry-state.mjs'

const LOGGED_REQUESTS = 100_000
const FORBIDDEN = 'Forbidden (missing required ACLs)'

/**
 * The ways in which real registries differ.
 *
 * @typedef {object} RegistryBehaviour
 * @property {{ username: string; password: string } | { token: string }} [auth]
 * @property {boolean} [guids]
 *   Serves schemas by GUID, and says under which subject it found an id, as only Confluent's newer versions do.
 * @property {(subject: string) => boolean} [mayRead]
 *   Guards each subject as Redpanda does, which answers 403 also for an id that does not exist.
 */

/**
 * These, and those of `RegistryBehaviour`.
 *
 * @typedef {object} RegistryOptions
 * @property {number} [port] Default: a free one.
 * @property {import('node:https').ServerOptions} [tls] Serves HTTPS.
 */

/**
 * @typedef {object} RegistryRequest
 * @property {string} method
 * @property {string} path
 */

/**
 * A string body is sent as HTML, anything else as JSON.
 *
 * @typedef {object} RegistryReply
 * @property {number} status
 * @property {unknown} [body]
 * @property {Record<string, string>} [headers]
 */

/**
 * Answers in the registry's place, or returns undefined to let it answer. It may take as long as it likes.
 *
 * @typedef {(request: RegistryRequest & { headers: object }) => RegistryReply | undefined | Promise<RegistryReply | undefined>} Interceptor
 */

/**
 * @typedef {object} LocalRegistry
 * @property {string} url
 * @property {(subject: string, schema: string | object, references?: object[], schemaType?: string) => number} register
 *   Returns the schema's id. A string is the schema's text. A subject may start with a context, as `:.eu:a` does.
 * @property {(subject: string) => void} softDelete
 * @property {(id: number) => string} guidOf Of an id in the default context.
 * @property {RegistryBehaviour} behaviour May be changed at any time.
 * @property {RegistryRequest[]} requests The requests so far, oldest first.
 * @property {(handler?: Interceptor) => void} intercept Replaces the interceptor; with no argument, removes it.
 * @property {() => Promise<void>} stop
 */

/** Serves Confluent's schema registry REST contract on loopback, from memory. It tells no more than real ones do. */
export async function startRegistry({ port = 0, tls, ...behaviour } = {}) {
  const state = new RegistryState()
  const requests = []
  let interceptor

  async function answer(incoming) {
    const request = { method: incoming.method ?? '', path: incoming.url ?? '' }
    if (requests.length < LOGGED_REQUESTS) requests.push(request)
    const intercepted = await interceptor?.({ ...request, headers: incoming.headers })
    if (intercepted) return intercepted
    if (behaviour.auth && incoming.headers.authorization !== authorizationOf(behaviour.auth))
      refuse(401, 'Unauthorized')
    const body = request.method === 'POST' ? await json(incoming).catch(() => refuse(400, 'Invalid JSON')) : undefined
    return { status: 200, body: route(state, behaviour, request, body) }
  }

  const server = tls ? createTlsServer(tls) : createServer()
  server.on('request', async (incoming, response) => send(response, await answer(incoming).catch(errorReply)))
  await once(server.listen(port, LOOPBACK), 'listening')
  return {
    url: `${tls ? 'https' : 'http'}://${LOOPBACK}:${server.address().port}`,
    register(subject, schema, references, schemaType) {
      const text = typeof schema === 'string' ? schema : JSON.stringify(schema)
      return state.register(subject, { schema: text, references, schemaType }).id
    },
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

const authorizationOf = (auth) =>
  'token' in auth ? `Bearer ${auth.token}` : basicAuthorization(`${auth.username}:${auth.password}`)

function errorReply(error) {
  const { status, code, message } = error instanceof RegistryError ? error : new RegistryError(500, messageOf(error))
  return { status, body: { error_code: code, message } }
}

function send(response, { status, body, headers }) {
  const isPage = typeof body === 'string'
  const type = isPage ? 'text/html' : 'application/vnd.schemaregistry.v1+json'
  response.writeHead(status, { 'content-type': type, ...headers }).end(isPage ? body : JSON.stringify(body))
}

/** The body of the reply. Throws `RegistryError`. */
function route(state, { guids = false, mayRead }, { method, path }, body) {
  const [, contextName, pathname, search] = /^(?:\/contexts\/(\.[^/]+))?([^?]*)(.*)/.exec(path) ?? []
  const query = new URLSearchParams(search)
  const qualified = (subject) => inContext(contextName && `:${contextName}:`, subject)
  const unrouted = () => refuse(404, 'HTTP 404 Not Found')
  const guarded = (subject) => (!mayRead || mayRead(subject) ? qualified(subject) : refuse(403, FORBIDDEN))
  const shown = ({ guid, ...entry }) => (guids ? { ...entry, guid } : entry)

  function schemaOf(uses, namesSubject = false) {
    const use = mayRead ? (uses.find(({ subject }) => mayRead(subject)) ?? refuse(403, FORBIDDEN)) : uses[0]
    const { id: _, subject, version, ...schema } = shown(use ?? refuse(40403, 'Schema not found'))
    return namesSubject ? { subject, version, ...schema } : schema
  }

  function byId(id) {
    const subject = qualified(query.get('subject') ?? '')
    return id === (id | 0) ? schemaOf(state.usesOfId(id, subject), guids && subject !== '') : unrouted()
  }

  function register(subject) {
    const entry = state.register(guarded(subject), body)
    return guids ? entry : { id: entry.id }
  }

  const routes = [
    [/^GET \/$/, () => ({})],
    [/^GET \/schemas\/types$/, () => ['AVRO', 'JSON', 'PROTOBUF']],
    [/^GET \/schemas\/ids\/(-?\d+)$/, (id) => byId(Number(id))],
    [/^GET \/schemas\/guids\/([^/]+)$/, (guid) => (guids ? schemaOf(state.usesOfGuid(guid)) : unrouted())],
    [/^GET \/subjects$/, () => state.subjects().filter((subject) => mayRead?.(subject) ?? true)],
    [
      /^GET \/subjects\/([^/]+)\/versions$/,
      (subject) => state.versions(guarded(subject)).map(({ version }) => version),
    ],
    [
      /^GET \/subjects\/([^/]+)\/versions\/([^/]+)$/,
      (subject, version) => shown(state.version(guarded(subject), version, query.get('deleted') === 'true')),
    ],
    [/^POST \/subjects\/([^/]+)\/versions$/, register],
    [/^POST \/subjects\/([^/]+)$/, (subject) => shown(state.lookUp(guarded(subject), body))],
  ]
  for (const [pattern, handle] of routes) {
    const match = pattern.exec(`${method} ${pathname}`)
    if (match) return handle(...match.slice(1).map(decodeURIComponent))
  }
  return unrouted()
}
