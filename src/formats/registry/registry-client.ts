import { unescape as percentDecode } from 'node:querystring'
import pLimit from 'p-limit'
import { messageOf } from '../../core/errors.ts'
import { basicAuthorization, type HttpClient, REQUESTS_AT_ONCE, type Reply } from '../../core/http.ts'
import {
  ignoreForbidden,
  MAX_SCHEMA_BYTES,
  SchemaForbiddenError,
  SchemaUnavailableError,
} from '../../core/schema-lookup.ts'
import type { Tls } from '../../core/tls.ts'
import type { TokenCache } from '../../core/tokens.ts'
import { isUnrouted, type RegistrySchema, schemaIn, subjectsIn } from './replies.ts'

export interface RegistryAccess {
  urls: string[]
  flavor?: 'confluent' | 'apicurio'
  username?: string
  password?: string
  token?: string
  oauth?: { tokens: TokenCache; logicalCluster?: string; identityPoolId?: string }
  tls?: Tls
}

/** For this long, a replica that failed is not asked for a second opinion on "no such schema". */
const REST_AFTER_FAILURE = 30_000

/** Every registry has a clear answer to this, and it is nearly always the short one. */
const ANY_ID_PATH = `/schemas/ids/${2 ** 31 - 1}`

/**
 * Reads from whichever replica of a registry answers. A method gives null if every replica that answers says that there
 * is no such thing, and rejects if none gives a clear answer: with a `SchemaForbiddenError` if one has said 403.
 */
export class RegistryClient {
  /** Whether the URL names a context, in which an id needs no subject. */
  readonly isInOneContext: boolean
  readonly #replicas: Replica[]
  readonly #limit = pLimit(REQUESTS_AT_ONCE)

  constructor(access: RegistryAccess, http: HttpClient) {
    this.#replicas = access.urls.map((url) => new Replica(new URL(url), access, http))
    this.isInOneContext = this.#replicas.every(({ base }) => /\/contexts\/[^/]+$/.test(base))
  }

  byId(id: number, subject?: string): Promise<RegistrySchema | null> {
    // Ids are Java ints. A registry answers any other number with a bare 404, which would pass for an outage.
    return this.#get(`/schemas/ids/${id | 0}${subject ? `?subject=${encodeURIComponent(subject)}` : ''}`)
  }

  byGuid(guid: string): Promise<RegistrySchema | null> {
    const path = `/schemas/guids/${encodeURIComponent(guid)}`
    return this.#ask(path, (replica) => askForGuid(replica, path))
  }

  /** A version that was soft-deleted still serves the schemas that refer to it. */
  version(subject: string, version: number | string): Promise<RegistrySchema | null> {
    return this.#get(`/subjects/${encodeURIComponent(subject)}/versions/${encodeURIComponent(version)}?deleted=true`)
  }

  latest(subject: string): Promise<RegistrySchema | null> {
    return this.#get(`/subjects/${encodeURIComponent(subject)}/versions/latest`)
  }

  /** The context that has the subject; undefined if that is the default one, or if the registry does not say. */
  async contextWith(subject: string): Promise<string | undefined> {
    return contextOf((await this.latest(subject).catch(ignoreForbidden))?.subject)
  }

  /** Those that the credentials may see. */
  subjects(): Promise<string[] | null> {
    return this.#ask('/subjects', async (replica) => subjectsIn(await replica.get('/subjects')))
  }

  /** For a path of another API than Confluent's. `read` gives null for "no such thing". */
  read<T>(path: string, read: (reply: Reply) => T | null): Promise<T | null> {
    return this.#ask(path, async (replica) => read(await replica.get(path)))
  }

  discardToken(): void {
    for (const replica of this.#replicas) replica.discardToken()
  }

  #get(path: string): Promise<RegistrySchema | null> {
    return this.#ask(path, async (replica) => schemaIn(await replica.get(path)))
  }

  #ask<T>(path: string, ask: (replica: Replica) => Promise<T | null>): Promise<T | null> {
    // The replica is chosen only when the request's turn comes, so a queue does not pile up on one that has died.
    return this.#limit(async () => {
      const failures: string[] = []
      let isUnknown = false
      let isForbidden = false
      for (const replica of this.#replicas.toSorted((a, b) => a.failedAt - b.failedAt)) {
        if ((isUnknown || isForbidden) && performance.now() - replica.failedAt < REST_AFTER_FAILURE) break
        try {
          const answer = await ask(replica)
          if (answer) return answer
          isUnknown = true
        } catch (error) {
          if (!(error instanceof SchemaUnavailableError)) throw error
          if (error instanceof SchemaForbiddenError) isForbidden = true
          else replica.failedAt = performance.now()
          failures.push(`${replica.base}: ${error.reason}`)
        }
      }
      if (isUnknown) return null
      const reason = `cannot get ${path} from the schema registry at ${failures.join('; at ')}`
      throw isForbidden ? new SchemaForbiddenError(reason) : new SchemaUnavailableError(reason)
    })
  }
}

/**
 * Most registries have no GUIDs, and answer as a wrong URL does, or a proxy with no server behind it. So such an answer
 * means "no such schema" only if it comes both before and after one that only a registry gives.
 */
async function askForGuid(replica: Replica, path: string): Promise<RegistrySchema | null> {
  let reply = await replica.get(path)
  if (isUnrouted(reply) && !replica.knowsGuids) {
    schemaIn(await replica.get(ANY_ID_PATH))
    reply = await replica.get(path)
    if (isUnrouted(reply)) return null
  }
  const schema = schemaIn(reply)
  replica.knowsGuids = true
  return schema
}

/** The prefix, such as `:.eu:`, of a subject in another context than the default one. Each context has its own ids. */
export const contextOf = (subject: string | null | undefined) => /^:\.[^:]*:/.exec(subject ?? '')?.[0]

// Escaping a schema as a JSON string can double it.
const MAX_REPLY_BYTES = 3 * MAX_SCHEMA_BYTES

/** One address of a registry, and how to sign in to it. */
class Replica {
  /** Without credentials or a final slash, so it may go into messages. */
  readonly base: string
  failedAt = Number.MIN_SAFE_INTEGER
  /** Whether it has ever given a clear answer for a GUID. */
  knowsGuids = false
  readonly #headers: Record<string, string> = { accept: 'application/vnd.schemaregistry.v1+json, application/json' }
  readonly #tokens: TokenCache | undefined
  #lastToken: string | undefined

  constructor(
    url: URL,
    { username, password, token, oauth }: RegistryAccess,
    private readonly http: HttpClient,
  ) {
    this.base = url.origin + url.pathname.replace(/\/$/, '')
    this.#tokens = oauth?.tokens
    const headers = this.#headers
    if (token) headers.authorization = `Bearer ${token}`
    else if (username) headers.authorization = basicAuthorization(`${username}:${password ?? ''}`)
    else if (url.username) headers.authorization = basicAuthorization(percentDecode(`${url.username}:${url.password}`))
    if (oauth?.logicalCluster) headers['target-sr-cluster'] = oauth.logicalCluster
    if (oauth?.identityPoolId) headers['confluent-identity-pool-id'] = oauth.identityPoolId
  }

  /** A token may be revoked, or expire sooner than it said, so a request that is refused is repeated with a new one. */
  async get(path: string): Promise<Reply> {
    const token = await this.#tokens?.get().catch(asOutage)
    const reply = await this.#send(path, token)
    if (reply.status !== 401 || !token) return reply
    this.#tokens?.discard(token)
    const renewed = await this.#tokens?.get().catch(asOutage)
    return renewed === token ? reply : this.#send(path, renewed)
  }

  discardToken(): void {
    if (this.#lastToken) this.#tokens?.discard(this.#lastToken)
  }

  #send(path: string, token: string | undefined): Promise<Reply> {
    this.#lastToken = token
    const headers = token ? { ...this.#headers, authorization: `Bearer ${token}` } : this.#headers
    return this.http.get(new URL(this.base + path), headers, MAX_REPLY_BYTES).catch(asOutage)
  }
}

function asOutage(error: unknown): never {
  throw new SchemaUnavailableError(messageOf(error))
}
