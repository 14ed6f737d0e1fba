import { z } from 'zod'
import { isObject } from '../../core/json.ts'
import { path, plugin, refuser, section, text, url } from './values.ts'

export function tlsFiles(baseDir: string) {
  // A message about a missing file would quote a key that was pasted in place of its path.
  const file = path(baseDir)
    .refine((name) => !/-----BEGIN|\n/.test(name), 'must be the path of a file, not its text')
    .optional()
  return section({
    ca: file.describe("A PEM file of the certificates to trust. Default: Node's own list."),
    cert: file.describe('For mutual TLS: a PEM file of the client certificate, followed by its chain.'),
    key: file.describe("For mutual TLS: a PEM file of the certificate's private key."),
    passphrase: z.string().optional().describe('Opens an encrypted key.'),
    passphraseFile: file.describe('A file that holds the passphrase.'),
    rejectUnauthorized: z
      .boolean()
      .default(true)
      .describe("Whether the server's certificate and host name are verified."),
  }).superRefine(({ cert, key, passphrase, passphraseFile }, context) => {
    const refuse = refuser(context)
    if (key && !cert) refuse('cert', 'is required with key')
    if (!key && (cert || passphrase || passphraseFile)) refuse('key', 'is required with cert or a passphrase')
    if (passphrase !== undefined && passphraseFile) refuse('passphraseFile', 'cannot be used together with passphrase')
  })
}

export type TlsConfig = z.output<ReturnType<typeof tlsFiles>>

const password = section({
  mechanism: z.enum(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']).describe('Signs in with a password.'),
  username: text.describe("The user's name, or an API key."),
  password: text.describe("The user's password, or the API key's secret."),
})

const ENDPOINT_KEYS = ['tokenUrl', 'clientId', 'clientSecret'] as const

/** Where tokens come from. */
function tokenKeys(baseDir: string) {
  return {
    tokenUrl: url('an https:// or http:// URL', ['http:', 'https:'])
      .optional()
      .describe('The endpoint that gives tokens for client credentials.'),
    clientId: text.optional().describe('With tokenUrl: the client.'),
    clientSecret: text.optional().describe("With tokenUrl: the client's secret."),
    scope: text.optional().describe('With tokenUrl: the scopes to ask for, separated by spaces.'),
    audience: text.optional().describe('With tokenUrl: the audience to ask for.'),
    ssl: tlsFiles(baseDir).optional().describe('With tokenUrl: TLS settings for the endpoint.'),
    provider: plugin(baseDir).optional().describe('In place of tokenUrl: a plugin that supplies tokens.'),
  }
}

export type TokenConfig = z.output<z.ZodObject<ReturnType<typeof tokenKeys>>>

function checkTokenKeys(config: TokenConfig, context: z.RefinementCtx): void {
  const refuse = refuser(context)
  if (config.provider) {
    for (const key of [...ENDPOINT_KEYS, 'scope', 'audience', 'ssl'] as const) {
      if (config[key]) refuse(key, 'cannot be used together with provider')
    }
  } else {
    for (const key of ENDPOINT_KEYS) if (!config[key]) refuse(key, 'is required, unless a provider supplies tokens')
  }
  if (config.ssl && isPlainHttp(config.tokenUrl)) refuse('ssl', 'needs an https:// tokenUrl')
}

const printable = z.string().regex(/^[ -~]+$/, 'must be printable ASCII')

function oauthBearer(baseDir: string) {
  return section({
    mechanism: z.literal('OAUTHBEARER').describe('Signs in with a token.'),
    ...tokenKeys(baseDir),
    extensions: z
      .record(z.string().regex(/^(?!auth$)[A-Za-z]+$/, 'must be letters only, and not "auth"'), printable)
      .default({})
      .describe('Sent to the broker with the token, such as logicalCluster and identityPoolId.'),
  }).superRefine(checkTokenKeys)
}

const mskIam = section({
  mechanism: z.literal('AWS_MSK_IAM').describe("Signs in to Amazon MSK with AWS's usual credentials."),
  region: z
    .string()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'must be an AWS region, such as eu-west-1')
    .describe("The cluster's region."),
})

export const bearerToken = z
  .string()
  .trim()
  .regex(/^[!-~]+$/, 'must be one word of printable ASCII')

export const oauth = (baseDir: string) => section(tokenKeys(baseDir)).superRefine(checkTokenKeys)

export function registryOAuth(baseDir: string) {
  return section({
    ...tokenKeys(baseDir),
    extensions: section({
      logicalCluster: printable.optional().describe("The registry's id, sent as the header target-sr-cluster."),
      identityPoolId: printable
        .optional()
        .describe('The identity pool, sent as the header Confluent-Identity-Pool-Id.'),
    })
      .optional()
      .describe('For Confluent Cloud.'),
  }).superRefine(checkTokenKeys)
}

export const isPlainHttp = (address: unknown) => typeof address === 'string' && /^\s*http:/i.test(address)

export function sasl(baseDir: string) {
  // Java clients write mechanisms in capitals, and Node clients in lower case.
  const inCapitals = (input: unknown) =>
    isObject(input) && typeof input.mechanism === 'string'
      ? { ...input, mechanism: input.mechanism.toUpperCase() }
      : input
  return z.preprocess(inCapitals, z.discriminatedUnion('mechanism', [password, oauthBearer(baseDir), mskIam]))
}

export type SaslConfig = z.output<ReturnType<typeof sasl>>
