import { z } from 'zod'
import type { Clock } from './clock.ts'
import { messageOf } from './errors.ts'
import { basicAuthorization, HttpClient, jsonOf, type Reply } from './http.ts'
import type { Tls } from './tls.ts'
import { TOKEN_TIMEOUT, type Token, type TokenProvider } from './token-cache.ts'

const MAX_REPLY_BYTES = 1 << 20

export interface ClientCredentials {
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
