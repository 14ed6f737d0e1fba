import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto'
import { createSecureContext } from 'node:tls'
import type { Config } from '../config/load.ts'
import type { SaslConfig, TlsConfig, TokenConfig } from '../config/schema/security.ts'
import { systemClock } from '../core/clock.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import { type Log, silentLog } from '../core/log.ts'
import { readTextFile } from '../core/text-file.ts'
import type { Tls, TlsOptions } from '../core/tls.ts'
import { clientCredentials, TokenCache, type TokenProvider } from '../core/tokens.ts'
import type { RegistryAccess } from '../formats/registry/registry-client.ts'
import type { Sasl, Security } from '../sources/kafka/protocol/sasl.ts'
import { buildPlugin } from './plugins.ts'

/** Reads the files and loads the plugin that the section names. Whatever is wrong with them is a `ConfigError`. */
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
  const { url: urls, oauth, ssl, notFoundGrace, prefixId, ...credentials } = config
  return {
    urls,
    ...credentials,
    oauth: oauth && { ...oauth.extensions, tokens: await loadTokens(oauth, 'schemaRegistry.oauth', log) },
    tls: ssl && (await loadTls(ssl, 'schemaRegistry.ssl')),
  }
}

async function loadSasl(config: SaslConfig, log: Log): Promise<Sasl> {
  if (config.mechanism === 'AWS_MSK_IAM') {
    const { mskToken } = await import('../sources/kafka/protocol/msk-token.ts')
    const tokens = new TokenCache(() => mskToken(config.region, systemClock.now()), systemClock)
    const advice = 'check kafka.sasl.region, and that an IAM policy allows kafka-cluster:Connect'
    return { mechanism: 'OAUTHBEARER', tokens, extensions: {}, advice }
  }
  if (config.mechanism !== 'OAUTHBEARER') return config
  const { mechanism, extensions } = config
  const advice = 'check the issuer, audience and scope that it expects'
  return { mechanism, tokens: await loadTokens(config, 'kafka.sasl', log), extensions, advice }
}

/** `at` is the section's key. */
export async function loadTokens(config: TokenConfig, at: string, log: Log): Promise<TokenCache> {
  const { provider, tokenUrl = '', clientId = '', clientSecret = '', scope, audience, ssl } = config
  if (!provider) {
    const tls = ssl && (await loadTls(ssl, `${at}.ssl`))
    const credentials = { tokenUrl, clientId, clientSecret, scope, audience, tls }
    return new TokenCache(clientCredentials(credentials, at, systemClock), systemClock)
  }
  const built = await buildPlugin(provider, { log }, `${at}.provider`)
  if (typeof built === 'function') return new TokenCache(built as TokenProvider, systemClock)
  throw new ConfigError(`${at}.provider: ${provider.module} must build a function that returns a token`)
}

/** A burst of connections shares one reading of the files. */
const FRESH_FOR = 1000

/** `at` is the section's key. */
export async function loadTls(config: TlsConfig, at: string): Promise<Tls> {
  let latest = Promise.resolve(await readTls(config, at))
  let readAt = performance.now()
  return () => {
    if (performance.now() - readAt < FRESH_FOR) return latest
    readAt = performance.now()
    // Halfway through a renewal, the key is not that of the certificate.
    latest = latest.then((old) => readTls(config, at).catch(() => old))
    return latest
  }
}

/** Checks the files, as Node would pass over a bad CA in silence. */
async function readTls(config: TlsConfig, at: string): Promise<TlsOptions> {
  const trusted = config.ca === undefined ? undefined : await readCertificates(config.ca, `${at}.ca`)
  const identity = await readIdentity(config, at)
  try {
    const secureContext = createSecureContext({ ca: trusted?.map(String), ...identity })
    return { secureContext, rejectUnauthorized: config.rejectUnauthorized }
  } catch (error) {
    throw new ConfigError(`${at}.cert: cannot use ${config.cert}: ${messageOf(error)}`)
  }
}

async function readIdentity({ cert, key, passphrase, passphraseFile }: TlsConfig, at: string) {
  if (cert === undefined || key === undefined) return undefined
  const chain = await readCertificates(cert, `${at}.cert`)
  const phrase = passphraseFile
    ? (await readTextFile(passphraseFile, `${at}.passphraseFile`)).split(/[\r\n]/, 1)[0]
    : passphrase
  const privateKey = await readKey(key, phrase, `${at}.key`, `${at}.passphrase${passphraseFile ? 'File' : ''}`)
  if (!chain[0].checkPrivateKey(privateKey)) {
    throw new ConfigError(`${at}.key: ${key} is not the key of the first certificate in ${cert}`)
  }
  return { cert: chain.join(''), key: privateKey.export({ type: 'pkcs8', format: 'pem' }) }
}

async function readCertificates(file: string, at: string): Promise<X509Certificate[]> {
  const blocks = await readPemBlocks(file, 'CERTIFICATE', at)
  try {
    return blocks.map((block) => new X509Certificate(block))
  } catch {
    throw new ConfigError(`${at}: ${file} holds a damaged certificate`)
  }
}

async function readKey(file: string, passphrase: string | undefined, at: string, phraseAt: string): Promise<KeyObject> {
  const [key] = await readPemBlocks(file, 'PRIVATE KEY', at)
  try {
    return createPrivateKey({ key, passphrase: passphrase ?? '' })
  } catch {
    if (!/ENCRYPTED( PRIVATE|\s)/.test(key)) throw new ConfigError(`${at}: ${file} holds a damaged key`)
    throw new ConfigError(`${phraseAt}: ${passphrase ? 'does not open' : 'is required for'} the encrypted key ${file}`)
  }
}

/** One file may hold a key, certificates and comments together. */
async function readPemBlocks(file: string, label: string, at: string): Promise<string[]> {
  const text = await readTextFile(file, at).catch((error) => {
    const isBinary = error.cause?.code === 'ERR_ENCODING_INVALID_ENCODED_DATA'
    throw isBinary ? new ConfigError(`${error.message}, in PEM form (not DER, PKCS#12 or JKS)`) : error
  })
  // OpenSSL takes neither old Mac line ends nor the indentation of a block that was copied from YAML.
  const plain = text.replace(/\r\n?/g, '\n').replace(/^[ \t]+/gm, '')
  const blocks = plain.split(/(?=-----BEGIN )/).filter((block) => block.split('-----', 2)[1]?.endsWith(label))
  if (blocks.length === 0) throw new ConfigError(`${at}: ${file} holds no ${label.toLowerCase()} in PEM form`)
  return blocks.map((block) => block.slice(0, block.lastIndexOf('-----') + '-----'.length))
}
