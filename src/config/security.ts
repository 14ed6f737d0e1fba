import { clientCredentials } from '../core/client-credentials.ts'
import { systemClock } from '../core/clock.ts'
import { ConfigError } from '../core/errors.ts'
import { type Log, silentLog } from '../core/log.ts'
import { TokenCache, type TokenProvider } from '../core/token-cache.ts'
import type { RegistryAccess } from '../formats/registry/registry-client.ts'
import type { Sasl, Security } from '../sources/kafka/sasl.ts'
import type { Config } from './load.ts'
import { buildPlugin } from './plugins.ts'
import type { SaslConfig, TokenConfig } from './schema/security.ts'
import { loadTls } from './tls.ts'

/** Reads the files and loads the plugin that the section names. A fault in them is a `ConfigError`. */
export async function loadKafkaSecurity({ ssl, sasl }: NonNullable<Config['kafka']>, log: Log): Promise<Security> {
  return {
    tls: ssl ? await loadTls(ssl === true ? { rejectUnauthorized: true } : ssl, 'kafka.ssl') : undefined,
    sasl: sasl && (await loadSasl(sasl, log)),
  }
}

export async function loadRegistryAccess(
  config: NonNullable<Config['schemaRegistry']>,
  log = silentLog,
): Promise<RegistryAccess> {
  const { url: urls, username, password, token, oauth, ssl } = config
  return {
    urls,
    username,
    password,
    token,
    oauth: oauth && { ...oauth.extensions, tokens: await loadTokens(oauth, 'schemaRegistry.oauth', log) },
    tls: ssl && (await loadTls(ssl, 'schemaRegistry.ssl')),
  }
}

async function loadSasl(config: SaslConfig, log: Log): Promise<Sasl> {
  if (config.mechanism !== 'OAUTHBEARER') return config
  return {
    mechanism: config.mechanism,
    tokens: await loadTokens(config, 'kafka.sasl', log),
    extensions: config.extensions,
  }
}

/** `at` is the section's key. */
async function loadTokens(config: TokenConfig, at: string, log: Log): Promise<TokenCache> {
  return new TokenCache(await loadTokenProvider(config, at, log), systemClock)
}

async function loadTokenProvider(config: TokenConfig, at: string, log: Log): Promise<TokenProvider> {
  const { provider, tokenUrl = '', clientId = '', clientSecret = '', scope, audience, ssl } = config
  if (!provider) {
    const tls = ssl && (await loadTls(ssl, `${at}.ssl`))
    return clientCredentials({ tokenUrl, clientId, clientSecret, scope, audience, tls }, at, systemClock)
  }
  const built = await buildPlugin(provider, { log }, `${at}.provider`)
  if (typeof built === 'function') return built as TokenProvider
  throw new ConfigError(`${at}.provider: ${provider.module} must build a function that returns a token`)
}
