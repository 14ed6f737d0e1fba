import { z } from 'zod'
import { addedNames } from '../../engine/added-columns.ts'
import { propertyProblem, TRAITS } from '../../table/formats.ts'
import type { TableFormatName } from '../../table/table-format.ts'
import type { CurrentConfig } from './current.ts'
import { attempts, retry } from './retry.ts'
import {
  count,
  duration,
  durationOrZero,
  ISO_TIME,
  nameOrModule,
  oneOrMany,
  parsed,
  parseTime,
  path,
  plugin,
  section,
  size,
  storeUrl,
  text,
  wholeNameRegex,
} from './values.ts'

const FOLDER = /^(?![._])(?:[\p{L}\p{M}\p{N}_.-]|\{topic\}|\{record\})+$/u

export const tableName = text.refine(
  (value) => value === '' || value.split('/').every((folder) => FOLDER.test(folder)),
  'must be a folder inside the store: letters, digits, "_", "-", ".", {topic} and {record}, with "/" between folders, none of which starts with "." or "_"',
)

export const TOPIC_NAME = /^(?!\.\.?$)[\w.-]{1,249}$/

const topicName = z.string().regex(TOPIC_NAME, 'must be a Kafka topic name; for a regular expression use topicPattern')

export interface TopicConfig {
  name: string
  retry?: z.output<ReturnType<typeof retry>>
}

/** The keys that say which topics go to which tables. */
export function routingKeys(baseDir: string) {
  const topic = z.union([
    topicName.transform((name): TopicConfig => ({ name })),
    section({
      name: topicName.describe("The topic's name."),
      retry: retry(baseDir).optional().describe('Retries for this topic.'),
    }),
  ])
  return {
    name: tableName.describe(
      "The table's folder in the store, or its name in the catalog. With {topic} or {record}: a table per topic or record name.",
    ),
    topics: z.array(topic).default([]).describe('The topics to read.'),
    topicPattern: wholeNameRegex
      .optional()
      .describe('In place of topics: read each topic whose whole name matches this regular expression.'),
    exclude: oneOrMany(wholeNameRegex)
      .default([])
      .describe('Names, or regular expressions, that topicPattern leaves out.'),
  }
}

function parser(baseDir: string) {
  const avro = section({
    type: z.literal('avro').describe('The built-in parser.'),
    writerSchema: path(baseDir).optional().describe('The .avsc file with which bare datums were written.'),
  })
  const json = section({ type: z.literal('json').describe('Also reads JSON that names no schema.') })
  const protobuf = section({
    type: z.literal('protobuf').describe('Also reads Protobuf that names no schema.'),
    file: path(baseDir)
      .optional()
      .describe(
        'The .proto file for events without a schema id. Imports are looked for in its folder and those above.',
      ),
    message: text
      .optional()
      .describe(
        "The values' message, unless the file has only one. Without a file: that of all values, whatever their message indexes say.",
      ),
    keyMessage: text.optional().describe('The message of that file with which keys are decoded.'),
  })
    .refine(({ file, message }) => file ?? message, 'needs a file, or a message')
    .refine(({ file, keyMessage }) => file || !keyMessage, 'needs a file for its keyMessage')
  const forms = z.union([
    nameOrModule(baseDir, ['avro', 'json']),
    plugin(baseDir),
    z.discriminatedUnion('type', [avro, json, protobuf]),
  ])
  return forms as z.ZodType<
    Exclude<z.output<typeof forms>, { type: 'avro' }> | z.output<typeof avro>,
    z.input<typeof forms>
  >
}

function failurePolicy(baseDir: string) {
  const save = section({ type: z.literal('save').describe('Stores the event as a dead letter.') })
  const discard = section({ type: z.literal('discard').describe('Drops the event, and counts it.') })
  const retrying = section({
    type: z.literal('retry').describe("Holds the event's partition and tries the event again."),
    attempts,
    // biome-ignore lint/suspicious/noThenProperty: the key's public name; its value is never a function
    then: z
      .union([
        text
          .refine((name) => name !== 'retry', 'must be another policy than retry')
          .pipe(nameOrModule(baseDir, ['save', 'discard'])),
        plugin(baseDir),
        z.discriminatedUnion('type', [save, discard]),
      ])
      .optional()
      .describe('The policy that takes the event when attempts run out. Default: the partition is parked.'),
  })
  const forms = z.union([
    nameOrModule(baseDir, ['save', 'retry', 'discard']),
    plugin(baseDir),
    z.discriminatedUnion('type', [save, retrying, discard]),
  ])
  return forms as z.ZodType<
    Exclude<z.output<typeof forms>, { type: 'retry' }> | z.output<typeof retrying>,
    z.input<typeof forms>
  >
}

const startFrom = parsed(`"earliest", "latest" or ${ISO_TIME}`, (input): 'earliest' | 'latest' | number | undefined =>
  input === 'earliest' || input === 'latest' ? input : parseTime(input),
)

const schemaId = z
  .string()
  .regex(
    /^(0|(globalId:|contentId:)?[1-9]\d*|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/,
    'must be a schema id, or a GUID in lower case',
  )

// Delta's VACUUM takes any folder that starts with a partition column's name for data, so none may start with "_".
const COLUMN_NAME = /^[A-Za-z]\w*$/

const source = text.describe('A field path, such as "customer.country", or an added column.')
const columnName = z
  .string()
  .regex(COLUMN_NAME, 'must start with a letter and hold only letters, digits and "_"')
  .optional()

const timeZone = parsed('an IANA time zone, such as "UTC" or "Asia/Shanghai"', (zone) => {
  new Intl.DateTimeFormat('en', { timeZone: zone })
  return zone
})

const derivedName = (path: string, suffix: string) => `${path.replace(/\W/g, '_')}_${suffix}`.replace(/^[\d_]+/, '')

const partition = z
  .discriminatedUnion('type', [
    section({
      type: z.enum(['year', 'month', 'day', 'hour', 'minute', 'date']).describe('That part of a time.'),
      source: text.optional().describe('A field path. Default: the added column "_timestamp".'),
      name: columnName.describe("The partition column's name. Default: the type."),
      timeZone: timeZone.prefault('UTC').describe('The zone in which the time is read.'),
      unit: z
        .enum(['s', 'ms', 'us', 'ns'])
        // A table records these settings, and those made without a unit count milliseconds.
        .transform((unit) => (unit === 'ms' ? undefined : unit))
        .optional()
        .describe('What a source that is a plain number counts since 1970. Default: "ms".'),
    }),
    section({
      type: z.literal('identity').describe("The source's own value."),
      source,
      name: columnName.describe('The partition column\'s name. Default: the source followed by "_copy".'),
    }),
    section({
      type: z.literal('hash').describe("A bucket chosen by the source's hash."),
      source,
      name: columnName.describe('The partition column\'s name. Default: the source followed by "_hash".'),
      buckets: count.max(2 ** 31 - 1).describe('The number of buckets.'),
    }),
  ])
  .transform((field) => {
    const suffix = field.type === 'identity' ? 'copy' : field.type
    return { ...field, name: field.name ?? ('timeZone' in field ? field.type : derivedName(field.source, suffix)) }
  })

const partitionBy = z.array(partition).superRefine((fields, context) => {
  // Delta's column names must differ by more than case.
  const taken = new Map(fields.map(({ source }) => [source?.split('.')[0].toLowerCase(), 'a source field']))
  fields.forEach((field, index) => {
    const owner = taken.get(field.name.toLowerCase())
    const message = `"${field.name}" is already the name of ${owner}; give this partition column another`
    if (owner) context.addIssue({ code: 'custom', path: [index, 'name'], message })
    else taken.set(field.name.toLowerCase(), `partitionBy[${index}]`)
  })
})

const fields = z
  .record(text, z.enum(['drop', 'hash', 'keep']))
  .refine((rules) => rules['*'] !== 'hash', { path: ['*'], error: 'must be "drop" or "keep"' })

const skipCondition = section({
  field: text.describe('A field path, outside arrays and maps.'),
  equals: z.union([z.string(), z.number(), z.boolean(), z.null()]).describe('The value that has an event skipped.'),
})

/** A dataset's key may come from the defaults, so this is asked only once those are merged. */
export function needsHashKey(
  { fields = {}, hashKey }: { fields?: object; hashKey?: string },
  context: z.RefinementCtx,
) {
  if (hashKey === undefined && Object.values(fields).includes('hash'))
    context.addIssue({ code: 'custom', path: ['hashKey'], message: 'is required where fields has a "hash"' })
}

const tableProperties = z
  .record(
    z.string().regex(/^\S+$/, 'must be a name without spaces'),
    // A fraction is refused, as 1.10 would become "1.1".
    z.union([z.string(), z.boolean(), z.int()]).transform(String),
  )
  .superRefine((properties, context) => {
    for (const [key, value] of Object.entries(properties)) {
      const message = propertyProblem(key, value)
      if (message) context.addIssue({ code: 'custom', path: [key], message })
    }
  })

const fieldPaths = oneOrMany(text).refine((paths) => paths.length > 0, 'must name a field')

const current = section({
  name: tableName.describe(
    "Its folder in the store, or its name in the catalog. It holds {topic} if the dataset's does.",
  ),
  changes: z
    .enum(['upsert', 'debezium'])
    .describe("upsert: a value is the row, and a tombstone deletes it. debezium: a value is Debezium's envelope."),
  keyFields: fieldPaths.optional().describe("The row's fields that make its key. Default: the event's key."),
  orderBy: fieldPaths
    .optional()
    .describe("The event's fields whose highest values win. Default: Debezium's position, or else Kafka's order."),
  deletes: z
    .enum(['vectors', 'rewrite'])
    .default('vectors')
    .describe('Whether old rows are marked as deleted, or their files rewritten for readers that cannot take that.'),
  keyless: z
    .enum(['refuse', 'skip'])
    .default('refuse')
    .describe("Whether rows without a key, in the dataset's history, stop the merge or are left out."),
  expiredKeys: z
    .enum(['refuse', 'skip'])
    .default('refuse')
    .describe('Whether rows that expired before the table took them in stop the merge, or are done without.'),
  retention: durationOrZero
    .prefault('6h')
    .describe('How long its old versions stay, for running queries. It takes the place of both of maintenance.vacuum.'),
  tableProperties: tableProperties.optional().describe("Property name to value. It does not get the dataset's."),
}) satisfies z.ZodType<CurrentConfig>

const compact = section({
  every: duration.prefault('1h').describe('The time between runs.'),
  targetSize: size.prefault('128MiB').describe('Files below half this size are merged into files of about this size.'),
})

const vacuum = section({
  every: duration.prefault('1d').describe('The time between runs.'),
  retention: durationOrZero
    .prefault('7d')
    .describe('How long removed files stay, for running queries and for time travel.'),
  logRetention: durationOrZero.prefault('30d').describe('How long log entries stay, if longer than retention.'),
})

const widen = section({
  maxBytes: size.prefault('100GiB').describe('A larger table is widened only by sluice widen.'),
})

/** What the commands go by where the daemon's runs are turned off. */
export const MAINTENANCE_DEFAULTS = { compact: compact.parse({}), vacuum: vacuum.parse({}), widen: widen.parse({}) }

const orOff = <Section extends z.ZodType<object, object>>(settings: Section, defaults: z.output<Section>) =>
  z.union([z.boolean().transform((isOn) => isOn && defaults), settings]).prefault(true)

function maintenance(baseDir: string) {
  const settings = section({
    compact: orOff(compact, MAINTENANCE_DEFAULTS.compact).describe('Merging small files; false turns it off.'),
    vacuum: orOff(vacuum, MAINTENANCE_DEFAULTS.vacuum).describe('Deleting what nothing needs; false turns it off.'),
    widen: orOff(widen, MAINTENANCE_DEFAULTS.widen).describe(
      "Rewriting a table when its writers' types widen; false turns it off.",
    ),
    retry: retry(baseDir).optional().describe("Retries for this dataset's tasks."),
  })
  return orOff(settings, MAINTENANCE_DEFAULTS).describe(
    'Compaction, vacuum and widening; false turns the first two off.',
  )
}

export function datasetKeys(baseDir: string) {
  return {
    ...routingKeys(baseDir),
    format: z.enum(['delta', 'iceberg']).default('delta').describe("The table's format. iceberg needs a catalog."),
    startFrom: startFrom
      .prefault('earliest')
      .describe('"earliest", "latest" or an ISO time. Used only where the table has no offset yet.'),
    schema: path(baseDir)
      .optional()
      .describe('An .avsc file that pins the columns. Without it they follow the writers.'),
    unknownFields: z
      .enum(['fail', 'ignore'])
      .default('fail')
      .describe(
        "Whether a field that the pinned schema lacks fails the event or is dropped. Without one, ignore drops the keys that an event's JSON Schema lacks.",
      ),
    typeConflicts: z
      .enum(['fail', 'keep'])
      .default('fail')
      .describe('Whether a JSON value that its column can never take fails the event, or is kept in _rest.'),
    parser: parser(baseDir)
      .prefault('avro')
      .describe("How an event's schema and body are found: avro, json, protobuf, or a plugin."),
    schemaOverrides: z
      .record(schemaId, path(baseDir))
      .default({})
      .describe('Schema id to schema file, for ids that are lost or wrong.'),
    key: z
      .enum(['bytes', 'string', 'decoded', 'avro', 'none'])
      .transform((key) => (key === 'avro' ? 'decoded' : key))
      .optional()
      .describe(
        'How an event\'s key lands in _key. decoded, or avro: by its schema, as a value does. Default: "bytes"; "decoded" where current has debezium or keyFields.',
      ),
    headers: z.boolean().default(false).describe("Whether an event's headers land in _headers."),
    addedPrefix: z
      .string()
      .regex(/^[A-Za-z_]\w{0,63}$/, 'must be 1 to 64 letters, digits and "_", and not start with a digit')
      .optional()
      .describe(
        'What the added columns\' names start with. A table keeps the one that it was made with. Default: "_" in Delta, "_kafka_" in Iceberg.',
      ),
    tombstones: z.enum(['row', 'skip']).default('row').describe('Whether an event with no value becomes a row.'),
    fields: fields
      .optional()
      .describe('Field path to "drop", "hash" or "keep". With "*": "drop", only what is named lands.'),
    hashKey: text.optional().describe('The secret under which fields are hashed, with HMAC-SHA-256.'),
    skip: z.array(skipCondition).optional().describe('An event that meets any of these is counted, and does not land.'),
    partitionBy: partitionBy.default([]).describe("The table's partition columns, outermost first."),
    current: current.optional().describe('A second table, with the newest row of each key.'),
    batch: section({
      maxAge: duration.prefault('30s').describe('Commit when the batch is this old.'),
      maxBytes: size.prefault('256MiB').describe('Commit when the batch is this large.'),
      maxEvents: count.optional().describe('Commit when the batch holds this many events.'),
    })
      .prefault({})
      .describe('When to commit: at the first limit reached.'),
    compression: z.enum(['snappy', 'zstd', 'gzip', 'none']).default('snappy').describe("The Parquet files' codec."),
    tableProperties: tableProperties
      .optional()
      .describe('Property name to value, set on the table by its next commit.'),
    failurePolicy: failurePolicy(baseDir)
      .prefault('save')
      .describe('What becomes of an event that cannot land: save, retry, discard, or a plugin.'),
    deadLetters: section({
      url: storeUrl(baseDir)
        .optional()
        .describe("A place outside the store, for stricter access. Default: the store's _sluice/."),
    })
      .prefault({})
      .describe('Where dead letters are kept.'),
    expireAfter: duration
      .optional()
      .describe(
        'Rows and letters whose Kafka timestamp is older than this are removed. Current rows stay. Default: never.',
      ),
    maintenance: maintenance(baseDir),
    retry: retry(baseDir).optional().describe('Retries for this dataset.'),
  }
}

/** Applies what depends on the added columns' names. */
export function withAddedNames<
  Dataset extends { format: TableFormatName; addedPrefix?: string; partitionBy: z.output<typeof partitionBy> },
>(dataset: Dataset, context: z.RefinementCtx) {
  const traits = TRAITS[dataset.format]
  const { addedPrefix = traits.addedPrefix } = dataset
  const added = addedNames(addedPrefix)
  const reserved = Object.values(added).find((name) => traits.reservedNames.includes(name.toLowerCase()))
  if (reserved) {
    const message = `would add a column ${reserved}, and readers of ${dataset.format} have one of their own`
    context.addIssue({ code: 'custom', path: ['addedPrefix'], message })
  }
  const partitions = dataset.partitionBy.map((spec, index) => {
    if (Object.values(added).some((name) => name.toLowerCase() === spec.name.toLowerCase())) {
      const message = `"${spec.name}" is already the name of an added column; give this partition column another`
      context.addIssue({ code: 'custom', path: ['partitionBy', index, 'name'], message })
    }
    return { ...spec, source: spec.source ?? added.timestamp }
  })
  return { ...(dataset as Omit<Dataset, 'addedPrefix' | 'partitionBy'>), addedPrefix, partitionBy: partitions }
}
