import type { DatasetConfig } from '../../config/load.ts'
import { commandLine } from '../../core/command-line.ts'
import type { CauseCode, CauseDetails } from '../../core/errors.ts'
import { isFileTopic } from '../../core/source.ts'
import type { Dataset } from '../../lake/lake.ts'
import type { LetterFilter } from '../../letters/filter.ts'
import type { BuiltInTransform } from '../../tasks/replay/transform.ts'

/** Commands are quoted for a POSIX shell, and change nothing as they stand. */
export interface Remedy {
  /** What most likely mends letters of this kind. */
  advice: string
  /** How to write the file that the command names, if it names a new one. */
  preparation?: string
  /** Previews the replay that follows, or exports or previews the purge of letters that no replay can land. */
  command: string
  /** What the command does, and what it takes to go further. */
  effect: string
  /** The way out if the advice does not apply. */
  otherwise?: { advice: string; command: string }
}

interface Selection {
  filter: LetterFilter
  /** Whether the filter also finds letters of other kinds, which must not be purged with these. */
  findsOthers?: boolean
  /** The options of a replay that has just failed. The next one needs them too, unless the remedy replaces one. */
  given?: ReplayOptions
}

const EFFECTS = {
  replay: 'This only previews. Add --yes to replay.',
  purge: 'This only previews. Add --yes to erase the letters for good.',
  widen: 'This only previews. Add --yes to widen the table.',
  show: 'This shows the first of the letters, and changes nothing.',
  export: 'This prints the letters with all their bytes, and changes nothing.',
}

export function remedyFor(cause: KnownCause, dataset: Dataset, selection: Selection): Remedy {
  const { filter, findsOthers, given } = selection
  const { id, topic, schemaId, field, message } = filter
  const letters = words({
    dataset: dataset.name,
    id,
    topic,
    cause: filter.cause,
    'schema-id': schemaId,
    field,
    message,
  })
  const replay = (options?: ReplayOptions) => {
    const { writerSchema, transform, bypassParser } = { ...given, ...options }
    const more = [...words({ 'writer-schema': writerSchema, transform }), ...(bypassParser ? ['--bypass-parser'] : [])]
    return commandLine`dlq replay ${[...letters, ...more]}`
  }
  const { advice, preparation, action, options, otherwise } = unlessTried(adviceFor(cause, dataset.config), given)
  const verb = action === 'purge' && findsOthers ? 'export' : action
  const remedy = {
    advice,
    preparation,
    command:
      verb === 'replay'
        ? replay(options)
        : verb === 'widen'
          ? commandLine`widen --dataset ${dataset.name}`
          : commandLine`dlq ${verb} ${[...letters, ...words({ 'writer-schema': options?.writerSchema })]}`,
    effect: EFFECTS[verb],
  }
  if (!otherwise) return remedy
  if (otherwise.options)
    return { ...remedy, otherwise: { advice: `${otherwise.advice} To preview:`, command: replay(otherwise.options) } }
  if (findsOthers) return remedy
  const purge = { advice: `${otherwise.advice} To preview their purge:`, command: commandLine`dlq purge ${letters}` }
  return { ...remedy, otherwise: purge }
}

/** Advice that the failed replay has just followed gives way to a look at the bytes. */
function unlessTried(advice: Advice, given: ReplayOptions = {}): Advice {
  const triedOf = ({ writerSchema, transform }: ReplayOptions = {}) =>
    writerSchema ? given.writerSchema : transform === given.transform ? transform : undefined
  const otherwise = triedOf(advice.otherwise?.options) ? DAMAGED : advice.otherwise
  const tried = triedOf(advice.options)
  if (!tried) return { ...advice, otherwise }
  return {
    advice: `These letters fail with ${tried} too. See where, before you try another remedy.`,
    action: 'show',
    options: { writerSchema: given.writerSchema },
    otherwise,
  }
}

const words = (options: Record<string, string | string[] | undefined>) =>
  Object.entries(options).flatMap(([name, values = []]) => [values].flat().flatMap((value) => [`--${name}`, value]))

/** What is known of some letters' cause. Their `kind` is absent if they differ in it, or were stored without one. */
interface KnownCause extends Omit<CauseDetails, 'byte'> {
  code: CauseCode
  topic?: string
}

export interface ReplayOptions {
  writerSchema?: string
  transform?: string
  bypassParser?: boolean
}

interface Advice {
  advice: string
  preparation?: string
  action: 'replay' | 'widen' | 'show' | 'export' | 'purge'
  options?: ReplayOptions
  /** Another replay, or without `options` a purge. */
  otherwise?: { advice: string; options?: ReplayOptions }
}

const UNWANTED = { advice: 'Or give them up.' }
const DAMAGED = { advice: 'Otherwise the bytes are damaged, and only the producer can send the events again.' }
const EXPORTED = { advice: 'Once they are exported, give them up.' }
const WRITER_SCHEMA = { writerSchema: 'writer.avsc' }

const replay = (advice: string, otherwise?: Advice['otherwise']): Advice => ({ advice, action: 'replay', otherwise })
const keep = (advice: string): Advice => ({ advice, action: 'export', otherwise: EXPORTED })
const builtIn = (transform: BuiltInTransform, advice: string, otherwise: Advice['otherwise']): Advice => ({
  ...replay(advice, otherwise),
  options: { transform },
})
const withSchema = (advice: string, otherwise: Advice['otherwise']): Advice => ({
  ...replay(advice, otherwise),
  options: WRITER_SCHEMA,
  preparation:
    'First write writer.avsc: the Avro schema, in JSON, with which the producer encoded these events. For Protobuf, name its .proto file instead.',
})
const withTransform = (advice: string, value: string): Advice => ({
  ...replay(advice, UNWANTED),
  options: { transform: 'mend.mjs' },
  preparation: `First write mend.mjs: export default (event) => ({ ...event, value }), where value is a Buffer with ${value}.`,
})

const withValueTransform = (advice: string): Advice => ({
  ...withTransform(advice, ''),
  preparation:
    'First write mend.mjs: export default (event, cause, { decode }) => ({ schema, value: convert(decode(event).value) }), ' +
    'where schema is the text of a schema that fits the table, and convert gives a value of it.',
})
const withKeyTransform = (advice: string): Advice => ({
  ...withTransform(`${advice} Mend the producer, and give these events their keys in a transform.`, ''),
  preparation:
    'First write mend.mjs: export default (event) => ({ ...event, key }), where key is a Buffer, encoded as the other keys of the topic are.',
})
const ruleFor = (path = '<field>') => JSON.stringify(`${path}?`)

const ENCODED = 'the event as a producer of this topic would frame and encode it'

const CUT_GLUE =
  "import { inflateSync } from 'node:zlib'; " +
  'export default ({ value }) => ({ value: value[1] === 5 ? inflateSync(value.subarray(18)) : value.subarray(18) })'

/** True of every letter with this cause, and as exact as the cause allows. */
function adviceFor(cause: KnownCause, dataset: DatasetConfig): Advice {
  const { code, kind, path, schemaId, topic } = cause
  const isOfFile = topic !== undefined && isFileTopic(topic)
  const hasPlugin = dataset.parser.type === 'plugin'
  // A file's records always have a schema, which tells a block that was stored without its kind.
  const isBlock = isOfFile && !kind && !hasPlugin && code !== 'SCHEMA_MISMATCH' && (schemaId ?? path) === undefined
  if (kind === 'unreadable-block' || isBlock)
    return keep(
      'Each letter holds a whole block of an ingested file, so no replay can land it. Ingest only the missing records, ' +
        'from a new file: a whole sound copy would land the others a second time.',
    )
  if (kind === 'parser-takes-no-files')
    return replay(
      'Give the parser plugin a parseFileRecord method, then replay. With --bypass-parser the records would land as they are.',
    )
  if (kind === 'ruled-field')
    return replay(
      `Add ${ruleFor(path)} to the dataset's fields, with "drop", "hash" or "keep", in place of any rule for that path. Then replay. The question mark lets events lack it. If a ruled field is gone for good, end its path in one too.`,
      UNWANTED,
    )
  if (kind === 'ruled-name')
    return replay(`Add ${ruleFor(path)} to the dataset's fields, with "drop" or "hash", then replay.`, UNWANTED)
  if (kind === 'unfit-rule' || kind === 'missing-ruled-field')
    return replay(
      `Correct the rule for ${path} and run sluice accept-rules --yes, or end its path in "?" if events may lack that field. Then replay.`,
      UNWANTED,
    )
  if (kind === 'apicurio-framing')
    return replay(
      'Set schemaRegistry.flavor to "apicurio", with the URL of the Apicurio Registry that the producer uses, then replay.',
    )
  if (kind === 'narrow-column')
    return {
      advice: `The column ${path} is too narrow for these events. Widen it, then replay.`,
      action: 'widen',
      otherwise: { advice: 'Once it is widened, replay.', options: {} },
    }
  const forCurrent = forChange(cause)
  if (forCurrent) return forCurrent
  if (path === '_headers')
    return builtIn(
      'builtin:drop-headers',
      'The headers cannot be kept. This lands the events without them; export the letters first to keep a copy.',
      UNWANTED,
    )
  if (code === 'MISSING_SCHEMA' && schemaId !== undefined && kind !== 'other-format' && kind !== 'unknown-message') {
    if (!hasPlugin || path === '_key') return forNamedSchema(cause, schemaId)
  }
  const isOfKey = path !== undefined && /^_key\b/.test(path)
  if (code === 'SCHEMA_MISMATCH' && !isOfKey) {
    const pinned = dataset.schema !== undefined && forPinnedSchema(cause)
    if (pinned) return pinned
  }
  if (isOfKey && kind === 'json-text' && dataset.parser.type === 'json') return forValue(cause, dataset)
  // A tombstone has keyFields only in its key. Debezium's deletes have them in before too.
  if (isOfKey && dataset.current && (!dataset.current.keyFields || dataset.current.changes === 'upsert'))
    return withKeyTransform('The keys cannot be read as the dataset wants them, and its current table needs them.')
  if (isOfKey)
    return builtIn(
      'builtin:drop-key',
      'The keys cannot be read as the dataset wants them. This lands the events with a null key; export the letters first to keep a copy.',
      UNWANTED,
    )
  // Any other way would pass the plugin by, with whatever it hides or checks.
  if (hasPlugin) return replay('Mend the parser plugin so that it gives rows for these events, then replay.', UNWANTED)
  return forValue(cause, dataset)
}

const BUILT_ANEW = 'a current table that exists then needs another current.name'

/** For an event that a current table could apply only by a guess. */
function forChange({ kind, path = '' }: KnownCause): Advice | undefined {
  switch (kind) {
    case 'no-key':
      if (/^_key\b/.test(path)) return withKeyTransform('The current table cannot tell which row these events change.')
      return withValueTransform(
        `The rows lack ${path}. If current.keyFields is wrong, correct it and replay; ${BUILT_ANEW}. If not, mend the producer, and fill the field in a transform.`,
      )
    case 'no-order':
      return withValueTransform(
        `Without ${path}, the current table cannot tell whether these events are their keys' newest. Fill it in a transform; or name a field that every event has in current.orderBy, and replay; ${BUILT_ANEW}.`,
      )
    case 'no-envelope':
      return replay(
        `If the topic holds plain rows, as after Debezium's ExtractNewRecordState, set current.changes to "upsert", then replay; ${BUILT_ANEW}.`,
        { advice: "If it holds Debezium's heartbeats, transactions or schema changes, take it out of the dataset." },
      )
    case 'unknown-op':
      return withValueTransform('No database change has this op. Mend the producer, and correct these in a transform.')
    case 'no-row':
      return withValueTransform(
        'These changes do not carry their rows, as records in after. Mend the connector or its transforms, and have it take a new snapshot; or fill after in a transform.',
      )
    default:
      return undefined
  }
}

function forNamedSchema({ kind }: KnownCause, id: string): Advice {
  if (kind === 'unknown-fingerprint' || (!kind && /^[\da-f]{16}$/.test(id)))
    return replay("Add the writer's schema to schemas.files, then replay.")
  if (kind === 'unusable-schema')
    return replay(`Name a file with a sound form of the schema ${id} in schemaOverrides, then replay.`, UNWANTED)
  const restore = `the schema ${id} in the registry, or name its file in schemaOverrides, then replay.`
  return kind === 'unknown-schema-id'
    ? replay(`Restore ${restore}`, { advice: 'If there never was such a schema, the events are garbage.' })
    : replay(
        `Events of Protobuf or JSON land by a replay alone. For others, put ${restore} The preview tells which it is.`,
        UNWANTED,
      )
}

function forPinnedSchema({ kind, path }: KnownCause): Advice | undefined {
  switch (kind) {
    case 'unknown-number':
      return replay(
        `The events have fields that their own schema lacks. To drop them, set the dataset's unknownFields to "ignore", then replay. To land them, add them to the dataset's schema, and replay with the producer's newer .proto file as --writer-schema.`,
      )
    case 'unknown-field':
      return replay(`Add ${path} to the dataset's schema, or set its unknownFields to "ignore", then replay.`)
    case 'missing-field':
      return replay(`Give ${path} a default in the dataset's schema, then replay.`)
    case 'unknown-symbol':
      return replay(`Add the symbol, or a default, to the enum ${path} in the dataset's schema, then replay.`)
    case 'type-mismatch':
      return replay(
        `If the dataset's schema can give ${path} a type that takes the writer's, change it, run sluice widen --yes and restart the daemons. Then replay. The preview tells what is still wrong.`,
        UNWANTED,
      )
    case undefined:
      if (path === undefined) return undefined
      return replay(
        `If the dataset's schema or its unknownFields can be changed to take ${path}, do so, then replay. The preview tells what is still wrong.`,
        UNWANTED,
      )
    default:
      return undefined
  }
}

function forValue({ code, kind, path, schemaId }: KnownCause, { name, parser }: DatasetConfig): Advice {
  const isUnread = kind === 'json-text' || (code === 'MISSING_SCHEMA' && (!kind || kind === 'unknown-framing'))
  if (isUnread && parser.type === 'json')
    return replay('The dataset now reads JSON. If these events are JSON, replay.', UNWANTED)
  if (kind === 'type-mismatch' && parser.type === 'json')
    return withTransform(`${path ?? 'The value'} does not fit the table. Convert it in a transform.`, 'JSON that fits')
  switch (kind) {
    case 'json-text':
      return builtIn(
        'builtin:json',
        `If the topic is meant to hold JSON, set the dataset's parser to "json", so that new events land. If not, mend the producer. This reads the letters by the dataset's schema, or else by the topic's newest one; with neither, it infers their columns.`,
        UNWANTED,
      )
    case 'invalid-protobuf':
      return {
        ...replay('If the producer wrote another schema than it named, replay with that one.', DAMAGED),
        options: { writerSchema: 'writer.proto' },
        preparation:
          'First write writer.proto: the file with which the producer encoded these events, with its imports beside it.',
      }
    case 'unusable-schema':
      return withSchema(
        'If a transform gave this schema, mend it there. If it came with the events, replay with a sound one.',
        UNWANTED,
      )
    case 'invalid-json':
      return {
        ...withTransform(
          'The JSON is invalid: mend the producer. If the text can be mended, a transform can land it.',
          'valid JSON, behind the prefix that the value has, if any',
        ),
        otherwise: DAMAGED,
      }
    case 'type-conflict':
      return {
        advice: `${path} has values of another kind than its column. Widening makes it a struct with a field for each kind, which queries must follow. If these are only strays, or the preview has nothing to widen, set the dataset's typeConflicts to "keep" instead: ${path} is then null in their rows, and the value lands as JSON in the column _rest beside it.`,
        action: 'widen',
        otherwise: { advice: 'After either, replay.', options: {} },
      }
    case 'glue-framing':
      return {
        ...replay(
          "Sluice cannot ask AWS Glue for schemas. Cut off Glue's prefix, and replay with the schema, one version at a time. For new events, give the dataset a parser plugin.",
          UNWANTED,
        ),
        options: { ...WRITER_SCHEMA, transform: 'glue.mjs' },
        preparation: `First write writer.avsc: the schema's version whose UUID is bytes 2 to 17 of the value. Then write glue.mjs: ${CUT_GLUE}`,
      }
    case 'container-file':
      // An earlier release took no file of several records.
      if (code === 'LIMIT_EXCEEDED') return replay('Each value is a whole Avro file, whose records a replay lands.')
      return keep(
        'Each value is a damaged Avro file, which no replay can land. To save its sound blocks, export the letters, decode ' +
          'each value from base64 into a file, and land those with sluice ingest.',
      )
    case 'unknown-codec':
      return withTransform('Have the producer use another codec. Unpack these files in a transform.', ENCODED)
    case 'unfit-json':
      return withTransform('The JSON does not fit the schema as it stands. Convert it in a transform.', ENCODED)
    case 'other-format':
      return replay(
        'If the events are Protobuf or JSON, replay: an earlier release read only Avro. Convert any other format with --transform.',
        UNWANTED,
      )
    case 'unknown-message':
      return replay(
        `Name the events' message in the dataset's parser, as in { "type": "protobuf", "message": "shop.Order" }, then replay. All its events are then read as that message.`,
        DAMAGED,
      )
    case 'no-body':
      return { advice: 'The events hold no data, so nothing can land. Mend the producer.', action: 'purge' }
    case 'bytes-left-over':
      return builtIn(
        'builtin:trim',
        'If dlq show has only padding after the last field, such as a line break, this cuts it off.',
        {
          advice: 'If those bytes are further fields, cutting would lose them: write their true schema to writer.avsc.',
          options: WRITER_SCHEMA,
        },
      )
  }
  switch (code) {
    case 'MISSING_SCHEMA':
      return withSchema(
        'The events name no schema that Sluice can load. If they are Avro or Protobuf, replay them with their schema.',
        { advice: 'If they are not, mend the producer.' },
      )
    case 'SCHEMA_MISMATCH':
      if (path !== undefined && !kind)
        return replay(
          `A replay widens the column ${path} where it can. The preview tells what is still wrong.`,
          UNWANTED,
        )
      if (path !== undefined)
        return withValueTransform(
          `The writer's ${path} does not fit its column. Convert it in a transform; or, if only its logical type is new, name a schema without that in schemaOverrides.`,
        )
      return keep(
        `The table holds another kind of record, so no replay can land these in it.${name.includes('{record}') ? '' : ' A dataset with {record} in its name gives each kind a table.'}`,
      )
    case 'LIMIT_EXCEEDED':
      return withTransform('The events pass a fixed limit. Shrink them in a transform.', 'a smaller form of the event')
    case 'MALFORMED_BODY':
      // Only bytes that are left over lie in no field, but for the index of a top-level union.
      if (!kind && schemaId !== undefined && path === undefined)
        return builtIn(
          'builtin:trim',
          'If dlq show has only padding after the last field, this cuts it off. The preview tells what else is wrong.',
          { advice: 'If the producer wrote another schema, write that to writer.avsc.', options: WRITER_SCHEMA },
        )
      return withSchema('If the producer wrote another schema than it named, replay with that one.', DAMAGED)
  }
}
