import { z } from 'zod'
import type { Clock } from './clock.ts'
import { within } from './concurrency.ts'
import { messageOf } from './errors.ts'

export interface Token {
  value: string
  /** Milliseconds since 1970. Default: a minute from now. */
  expiresAt?: number
}

export type TokenProvider = () => Token | Promise<Token>

export const TOKEN_TIMEOUT = 10_000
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
    const given = token.safeParse(await this.#ask()).data
    if (!given) throw new Error('a token must be { value, expiresAt }: one word of ASCII, and milliseconds since 1970')
    const now = this.clock.now()
    const { value, expiresAt = now + ASSUMED_LIFE } = given
    this.#held = { value, expiresAt, renewAt: now + (expiresAt - now) * RENEW_AT }
    return value
  }

  #ask(): Promise<unknown> {
    const late = () => Promise.reject(new Error(`none came in ${TOKEN_TIMEOUT} ms`))
    return within(TOKEN_TIMEOUT, this.provider(), late, this.clock)
  }
}
