import type { Tls } from '../../../core/tls.ts'
import type { TokenCache } from '../../../core/tokens.ts'

interface PasswordSasl {
  mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'
  username: string
  password: string
}

interface TokenSasl {
  mechanism: 'OAUTHBEARER'
  tokens: TokenCache
  extensions: Record<string, string>
  /** What to do about a token that is refused. */
  advice: string
}

export type Sasl = PasswordSasl | TokenSasl

/** How every connection to the cluster is protected. */
export interface Security {
  tls?: Tls
  sasl?: Sasl
}

/** Signs in by RFC 7628, where any reply but an empty one is a refusal. kafkajs's own version takes it for a yes. */
export async function presentToken(sasl: TokenSasl, exchange: (message: Buffer) => Promise<Buffer>) {
  const token = await sasl.tokens.get()
  const pairs = Object.entries({ auth: `Bearer ${token}`, ...sasl.extensions }).map((pair) => pair.join('='))
  const reply = await exchange(Buffer.from(['n,,', ...pairs, '', ''].join('\x01'))).catch((error) => {
    // MSK refuses with an error in place of a reply.
    if (error.type === 'SASL_AUTHENTICATION_FAILED') sasl.tokens.discard(token)
    throw error
  })
  if (reply.length === 0) return
  sasl.tokens.discard(token)
  const status = /"status"\s*:\s*"(invalid_\w+|insufficient_scope)"/.exec(`${reply}`)?.[1] ?? 'no reason given'
  throw new Error(`it refused the token (${status}); ${sasl.advice}`)
}

/** The cause and its remedy, if kafkajs's error is about signing in. */
export function explainSignIn(error: unknown, sasl: Sasl | undefined): string | undefined {
  if (!sasl || !(error instanceof Error)) return undefined
  const { type } = error as { type?: string }
  if (type === 'UNSUPPORTED_SASL_MECHANISM') return `it does not offer ${sasl.mechanism}; check kafka.sasl.mechanism`
  if (type === 'ILLEGAL_SASL_STATE') return 'it did not expect a sign-in; is this a listener without SASL?'
  if (type === 'SASL_AUTHENTICATION_FAILED')
    return `it refused the sign-in (${error.message})${'advice' in sasl ? `; ${sasl.advice}` : ''}`
  if (error.name !== 'KafkaJSSASLAuthenticationError') return undefined
  return `${error.message}; check kafka.sasl.username and password`
}
