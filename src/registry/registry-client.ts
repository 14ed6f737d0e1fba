import { unescape as percentDecode } from 'node:querystring'
import pLimit from 'p-limit'
import { z } from 'zod'
import { messageOf } from '../core/errors.ts'
import { basicAuthorization, type HttpClient, jsonOf, REQUESTS_AT_ONCE, type Reply } from '../core/http.ts'
import { MAX_SCHEMA_BYTES, SchemaUnavailableError } from '../core/schema-lookup.ts'
import type { Tls } from '../core/tls.ts'
import { tooLarge, UnusableSchemaError } from './limits.ts'

export interface RegistryAccess {
  urls: string[]
  username?: string
  password?: string
  token?: string
  tls?: Tls
}

const rules = z
  .array(z.object({ kind: z.string().nullish(), mode: z.string().nullish(), disabled: z.boolean().nullish() }))
  .nullish()

const schemaReply = z.object({
  schema: z.string(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ subject: z.string(), version: z.int() })).nullish(),
  ruleSet: z.object({ domainRules: rules, encodingRules: rules }).nullish(),
})
export type RegistrySchema = z.output<typeof schemaReply>

/** No such subject, version or schema. */
const notFoundReply = z.object({ error_code: z.literal([40401, 40402, 40403]) })

// Escaping a schema as a JSON string can double it.
const MAX_REPLY_BYTES = 3 * MAX_SCHEMA_BYTES

/** For this long, a replica that failed is not asked for a second opinion on "no such schema". */
const REST_AFTER_FAULT = 30_000

interface Replica {
  /** Without credentials or a final slash, so it may go into messages. */
  base: string
  headers: Record<string, string>
  failedAt: number
}

/** Reads schemas from whichever replica of a registry answers. */
export class RegistryClient {
  readonly #replicas: Replica[]
  readonly #limit = pLimit(REQUESTS_AT_ONCE)

  constructor(
    access: RegistryAccess,
    private readonly http: HttpClient,
  ) {
    this.#replicas = access.urls.map((url) => replicaAt(new URL(url), access))
  }

  /** Null if every replica that answers says that there is no such schema. Rejects if none gives a clear answer. */
  get(path: string): Promise<RegistrySchema | null> {
    // The replica is chosen only when the request's turn comes, so a queue does not pile up on one that has died.
    return this.#limit(() => this.#askReplicas(path))
  }

  async #askReplicas(path: string): Promise<RegistrySchema | null> {
    const faults: string[] = []
    let isUnknown = false
    for (const replica of this.#replicas.toSorted((a, b) => a.failedAt - b.failedAt)) {
      if (isUnknown && performance.now() - replica.failedAt < REST_AFTER_FAULT) break
      try {
        const schema = interpret(await this.http.get(new URL(replica.base + path), replica.headers, MAX_REPLY_BYTES))
        if (schema) return schema
        isUnknown = true
      } catch (error) {
        if (error instanceof UnusableSchemaError) throw error
        replica.failedAt = performance.now()
        faults.push(`${replica.base}: ${messageOf(error)}`)
      }
    }
    if (isUnknown) return null
    throw new SchemaUnavailableError(`cannot get ${path} from the schema registry at ${faults.join('; at ')}`)
  }
}

function replicaAt(url: URL, { username, password, token }: RegistryAccess): Replica {
  const headers: Replica['headers'] = { accept: 'application/vnd.schemaregistry.v1+json, application/json' }
  if (token) headers.authorization = `Bearer ${token}`
  else if (username) headers.authorization = basicAuthorization(`${username}:${password ?? ''}`)
  else if (url.username) headers.authorization = basicAuthorization(percentDecode(`${url.username}:${url.password}`))
  return { base: url.origin + url.pathname.replace(/\/$/, ''), headers, failedAt: -REST_AFTER_FAULT }
}

/** A reply's text never goes into a message: a proxy's error page may repeat the request's credentials. */
function interpret({ status, contentType, body }: Reply): RegistrySchema | null {
  if (status === 200) {
    if (!body && contentType?.includes('json')) throw tooLarge()
    const schema = schemaReply.safeParse(jsonOf(body)).data
    if (schema) return schema
    throw new Error('the reply is not a schema (an HTML page from a proxy, perhaps); check schemaRegistry.url')
  }
  if (status === 404 && notFoundReply.safeParse(jsonOf(body)).success) return null
  if (status === 401 || status === 403) {
    throw new Error(`HTTP ${status}, access refused; check schemaRegistry.username and password, or token`)
  }
  const wrongAddress = status === 404 || (status >= 300 && status < 400)
  throw new Error(
    `HTTP ${status}${wrongAddress ? ', which is not how a registry answers; check schemaRegistry.url' : ''}`,
  )
}
