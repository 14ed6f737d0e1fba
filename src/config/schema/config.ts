import { z } from 'zod'
import { catalog } from './catalog.ts'
import { withCurrent } from './current.ts'
import { datasetKeys, needsHashKey, withAddedNames } from './dataset.ts'
import { retry } from './retry.ts'
import { bearerToken, isPlainHttp, registryOAuth, sasl, tlsFiles } from './security.ts'
import {
  count,
  duration,
  durationOrZero,
  endpoint,
  nameOrModule,
  oneOrMany,
  parsed,
  path,
  plugin,
  refuser,
  section,
  size,
  storeUrl,
  text,
  unpadded,
  url,
} from './values.ts'

const brokerList = parsed('host:port, such as "localhost:9092"', (input) => {
  const brokers = input.split(',').map((broker) => broker.trim())
  const isAddress = (broker: string) => {
    const port = Number(/^(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d+)$/.exec(broker)?.[1])
    return port >= 1 && port <= 65_535
  }
  return brokers.every(isAddress) ? brokers : undefined
})

const kafka = (baseDir: string) =>
  section({
    brokers: oneOrMany(brokerList)
      .transform((lists) => lists.flat())
      .describe('Bootstrap brokers as host:port, in a list or separated by commas.'),
    ssl: z
      .union([z.boolean(), tlsFiles(baseDir)])
      .optional()
      .describe('Whether to use TLS, or the files for it. Default: no TLS.'),
    sasl: sasl(baseDir).optional().describe('How to sign in.'),
    groupId: unpadded.default('sluice').describe('The consumer group, whose members share the partitions.'),
    clientId: text.default('sluice').describe("Names Sluice in the brokers' logs and quotas, as client.id does."),
    rack: text
      .optional()
      .describe('Reads from a replica in this rack where the brokers offer one, as client.rack does.'),
    sessionTimeout: duration.prefault('30s').describe('How long a silent member keeps its partitions.'),
    topicRefresh: duration.prefault('1m').describe('How often to look for new topics and partitions.'),
  })

const schemaRegistry = (baseDir: string) =>
  section({
    url: oneOrMany(url('an http:// or https:// URL', ['http:', 'https:'])).describe(
      "The registry's address, or a list of replicas to fail over between.",
    ),
    flavor: z
      .enum(['confluent', 'apicurio'])
      .default('confluent')
      .describe("Whose ids and headers the events carry. apicurio adds Apicurio's own to Confluent's."),
    prefixId: z
      .enum(['contentId', 'globalId'])
      .optional()
      .describe('For apicurio: what the id in a prefix is. Default: a contentId in 4 bytes, a globalId in 8.'),
    username: text.optional().describe('For basic authentication.'),
    password: z.string().optional().describe('For basic authentication.'),
    token: bearerToken.optional().describe('A bearer token, in place of username and password.'),
    oauth: registryOAuth(baseDir).optional().describe('Bearer tokens that are renewed, in place of token.'),
    ssl: tlsFiles(baseDir).optional().describe('For https:// URLs: a private CA, or a client certificate.'),
    notFoundGrace: durationOrZero
      .prefault('30s')
      .describe('How old an event must be before "no such schema" is believed, as a replica may lag.'),
  }).superRefine(({ url, flavor, prefixId, username, password, token, oauth, ssl }, context) => {
    const refuse = refuser(context)
    if (prefixId && flavor !== 'apicurio') refuse('prefixId', 'needs "flavor": "apicurio"')
    if (token !== undefined && username !== undefined) refuse('token', 'cannot be used together with username')
    if (oauth && (token ?? username) !== undefined) refuse('oauth', 'cannot be used together with token or username')
    if (password !== undefined && username === undefined) refuse('username', 'is required with password')
    if (ssl && [url].flat().some(isPlainHttp)) refuse('ssl', 'needs every url to start with https://')
  })

export const LEAST_MEMORY = 16 << 20

const bufferMemory = size
  .refine((bytes) => bytes >= LEAST_MEMORY, 'must be at least 16MiB')
  .prefault('256MiB')
  .describe('The memory for events between broker and store, for all datasets and workers together.')

const thresholds = z
  .array(z.number())
  .optional()
  .describe('The share of recent bytes at which each level after the best begins. Default: 0.125, 0.25, 0.5 for four.')

const builtInScheduler = z.discriminatedUnion('type', [
  section({
    type: z.literal('decay').describe("Each topic's count of bytes is halved every period."),
    period: duration.optional().describe('The time between halvings. Default: 5s.'),
    thresholds,
  }),
  section({
    type: z.literal('history').describe('Only the latest bytes count, however old they are.'),
    window: size.optional().describe('How many bytes are remembered. Default: 256MiB.'),
    thresholds,
  }),
])

function fairness(baseDir: string) {
  return section({
    levels: count.max(16).default(4).describe('The number of levels. With 1, partitions take turns in order.'),
    weights: z
      .array(count)
      .optional()
      .describe('The turns that each level gets in a round, best first. Default: 8, 4, 2, 1 for four.'),
    scheduler: z
      .union([nameOrModule(baseDir, ['decay', 'history']), plugin(baseDir), builtInScheduler])
      .prefault('decay')
      .describe('What gives a topic its level: decay, history, or a plugin.'),
    multiplexer: z
      .union([nameOrModule(baseDir, ['weighted']), plugin(baseDir)])
      .prefault('weighted')
      .describe('What picks the level to serve next: weighted round robin, or a plugin.'),
  })
    .prefault({})
    .describe('How topics share a worker.')
}

/** Relative paths are resolved against `baseDir`. */
export function configSchema(baseDir: string) {
  const dataset = datasetKeys(baseDir)
  return section({
    $schema: z.string().optional().describe('The JSON Schema of this file, for editors.'),
    kafka: kafka(baseDir).optional().describe('The cluster to read. Only commands that reach Kafka need it.'),
    schemaRegistry: schemaRegistry(baseDir)
      .optional()
      .describe('The Confluent-compatible registry that resolves schema ids.'),
    schemas: section({
      files: z.array(path(baseDir)).default([]).describe('.avsc files and folders, for single-object encoding.'),
      allowedUrls: z
        .array(url('an http://, https:// or file:// URL', ['http:', 'https:', 'file:']))
        .default([])
        .describe('The URL prefixes that a flume.avro.schema.url header may name.'),
    })
      .prefault({})
      .describe('Writer schemas from outside a registry.'),
    store: section({
      url: storeUrl(baseDir).describe('A path or URL. Each Delta table is a folder in it.'),
      endpoint: endpoint
        .optional()
        .describe("A server other than the vendor's own. It also holds for a deadLetters.url of the same scheme."),
      region: text.optional().describe("On S3: the bucket's region. Default: from the environment."),
      forcePathStyle: z
        .boolean()
        .optional()
        .describe("On S3: puts the bucket's name in the path, not in the host. Default: true with an endpoint."),
    }).describe("Where Delta tables are kept, and every table's side state."),
    catalog: catalog(baseDir).optional().describe('The Iceberg REST catalog of the datasets whose format is iceberg.'),
    workers: count.max(256).default(1).describe('Threads, each a whole member of the group. They share bufferMemory.'),
    bufferMemory,
    fairness: fairness(baseDir),
    shutdownTimeout: duration.prefault('25s').describe('How long a stop may take to commit what is open.'),
    http: section({
      port: z.int().min(0).max(65_535).optional().describe('With 0, a free port, which is logged. Default: no server.'),
      host: text.default('127.0.0.1').describe('The address to listen on. 0.0.0.0 opens the port to other machines.'),
      token: z
        .string()
        .trim()
        .regex(/^[!-~]{16,}$/, 'must be one word of 16 or more printable ASCII characters')
        .optional()
        .describe('The password of the console. Without one, only a server on loopback shows dead letters.'),
    })
      .prefault({})
      .describe('Serves /metrics, /healthz, /readyz, and the console at /.'),
    retry: retry(baseDir).optional().describe('Retries for the whole process.'),
    log: section({
      level: z
        .enum(['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'])
        .default('info')
        .describe('The least severe level that is written.'),
    })
      .prefault({})
      .describe('The log: JSON lines on standard error.'),
    defaults: section({ ...dataset, name: dataset.name.optional() })
      .optional()
      .describe('Any dataset key, for every dataset that does not set it.'),
    datasets: z
      .array(section(dataset).superRefine(needsHashKey).transform(withAddedNames).transform(withCurrent))
      .min(1)
      .describe('The tables to fill.'),
  }).superRefine(({ catalog, datasets }, context) => {
    if (!catalog && datasets.some(({ format }) => format === 'iceberg'))
      context.addIssue({ code: 'custom', path: ['catalog'], message: 'is required where a format is "iceberg"' })
  })
}

export type Config = Omit<z.output<ReturnType<typeof configSchema>>, '$schema' | 'defaults'>
export type DatasetConfig = Config['datasets'][number]
