import { unescape as percentDecode } from 'node:querystring'
import { messageOf } from '../../core/errors.ts'
import { basicAuthorization, type HttpClient, type Reply } from '../../core/http.ts'
import { MAX_SCHEMA_BYTES, SchemaUnavailableError } from '../../core/schema-lookup.ts'
import type { TokenCache } from '../../core/tokens.ts'

interface RegistryOAuth {
  tokens: TokenCache
  logicalCluster?: string
  identityPoolId?: string
}

export interface RegistryCredentials {
  username?: string
  password?: string
  token?: string
  oauth?: RegistryOAuth
}

// Escaping a schema as a JSON string can double it.
const MAX_REPLY_BYTES = 3 * MAX_SCHEMA_BYTES

/** One address of a registry, and how to sign in to it. */
export class Replica {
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
    { username, password, token, oauth }: RegistryCredentials,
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
