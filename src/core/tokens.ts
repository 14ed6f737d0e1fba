import { z } from 'zod'
import type { Clock } from './clock.ts'
import { within } from './concurrency.ts'
import { messageOf } from './errors.ts'
import { basicAuthorization, HttpClient, type Reply } from './http.ts'
import { jsonOf } from './json.ts'
import type { Tls } from './tls.ts'

export interface Token {
  value: string
  /** Milliseconds since 1970. Default: a minute from now. */
  expiresAt?: number
}

export type TokenProvider = () => Token | Promise<Token>

const TOKEN_TIMEOUT = 10_000
const ASSUMED_LIFE = 60_000
/** Sooner than connections sign in again, so that they find a new token. */
const RENEW_AT = 0.75
/** However many connections fail, the provider is asked no more often. */
const LEAST_INTERVAL = 1000

const token = z.object({ value: z.string().regex(/^[!-~]+$/), expiresAt: z.number().optional() })

/** One token for all connections. It is renewed on use, so nothing runs while idle. */
export class TokenCache {
  #held: { value: string; renewAt: number; expiresAt: number } | undefined
  #renewal: Promise<string> | undefined
  #nextRenewal = 0

  constructor(
    private readonly provider: TokenProvider,
    private readonly clock: Clock,
  ) {}

  async get(): Promise<string> {
    const now = this.clock.now()
    if (this.#held && now < this.#held.renewAt) return this.#held.value
    if (!this.#renewal || now >= this.#nextRenewal) {
      this.#nextRenewal = Number.POSITIVE_INFINITY
      this.#renewal = this.#renew().finally(() => {
        this.#nextRenewal = this.clock.now() + LEAST_INTERVAL
      })
    }
    try {
      return await this.#renewal
    } catch (error) {
      if (this.#held && this.clock.now() < this.#held.expiresAt) return this.#held.value
      throw new Error(`cannot get a token: ${messageOf(error)}`)
    }
  }

  /** A server has refused this token. */
  discard(value: string): void {
    if (this.#held?.value === value) this.#held = undefined
  }

  async #renew(): Promise<string> {
    const late = () => Promise.reject(new Error(`none came in ${TOKEN_TIMEOUT} ms`))
    const given = token.safeParse(await within(TOKEN_TIMEOUT, this.provider(), late, this.clock)).data
    if (!given) throw new Error('a token must be { value, expiresAt }: one word of ASCII, and milliseconds since 1970')
    const now = this.clock.now()
    const { value, expiresAt = now + ASSUMED_LIFE } = given
    this.#held = { value, expiresAt, renewAt: now + (expiresAt - now) * RENEW_AT }
    return value
  }
}

const MAX_REPLY_BYTES = 1 << 20

interface ClientCredentials {
  tokenUrl: string
  clientId: string
  clientSecret: string
  scope?: string
  audience?: string
  tls?: Tls
}

const grant = z.object({ access_token: z.string(), expires_in: z.coerce.number().positive().nullish() })

// Only these standard codes are quoted: any other text of a reply may repeat the credentials.
const refusal = z.object({
  error: z.enum([
    'invalid_request',
    'invalid_client',
    'invalid_grant',
    'invalid_scope',
    'unauthorized_client',
    'unsupported_grant_type',
  ]),
})

/** OAuth 2.0's client credentials grant (RFC 6749, section 4.4). `key` is where the config has the options. */
export function clientCredentials(options: ClientCredentials, key: string, clock: Clock): TokenProvider {
  const { clientId, clientSecret, scope, audience, tls } = options
  const url = new URL(options.tokenUrl)
  const http = new HttpClient(TOKEN_TIMEOUT, { tls, key: `${key}.ssl` })
  const headers = {
    accept: 'application/json',
    authorization: basicAuthorization(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`),
    'content-type': 'application/x-www-form-urlencoded',
  }
  const form = { grant_type: 'client_credentials', ...(scope && { scope }), ...(audience && { audience }) }
  return async () => {
    const askedAt = clock.now()
    try {
      return tokenOf(await http.post(url, headers, `${new URLSearchParams(form)}`, MAX_REPLY_BYTES), askedAt, key)
    } catch (error) {
      throw new Error(`${url.origin}${url.pathname}: ${messageOf(error)}`)
    }
  }
}

function tokenOf({ status, body }: Reply, askedAt: number, key: string): Token {
  const reply = jsonOf(body)
  const granted = status === 200 && grant.safeParse(reply).data
  if (granted) {
    const { access_token: value, expires_in: seconds } = granted
    return { value, expiresAt: seconds ? askedAt + seconds * 1000 : undefined }
  }
  const code = refusal.safeParse(reply).data?.error
  if (code || status === 401 || status === 403) {
    throw new Error(`HTTP ${status}, ${code ?? 'access refused'}; check ${key}.clientId, clientSecret and scope`)
  }
  throw new Error(`HTTP ${status} without a token${status < 500 ? `; check ${key}.tokenUrl` : ''}`)
}
