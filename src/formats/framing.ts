import { equalsAt, NO_BYTES } from '../core/bytes.ts'
import { type CauseKind, NonRecoverableEventError } from '../core/errors.ts'
import type { EntityParser } from '../core/parser.ts'
import { type SchemaRef, subjectOf } from '../core/schema-lookup.ts'
import { HEADERS_START, headersAt, KEY_START, type Slice, SPAN, VALUE_START, visitHeaders } from '../core/slice.ts'
import { isFileTopic } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import { ALONE, ANY_VALUE, KNOWN_ID, NO_ID, SAME_WRAPPING } from '../engine/wasm/codes.ts'
import { ApicurioHeaders, hasLongPrefix, LONG_PREFIX } from './apicurio.ts'
import { JSON_LINES_SCHEMA, readFileHeaders, SCHEMA_HEADER } from './container.ts'
import { type EventPart, Frame } from './format.ts'
import { isContainer, isPlainKey, plainKey, unpackContainer } from './formats.ts'
import { JsonText } from './json-framing.ts'
import { enterMessage, messageInHeader } from './messages.ts'
import { otherFraming } from './other-framings.ts'
import { ParserPlugin } from './plugin/parser-plugin.ts'
import type { PluginSchemas } from './plugin/plugin-call.ts'
import { PluginFraming } from './plugin/plugin-framing.ts'
import { keyOf, type SchemaCache } from './schema-cache.ts'
import { withWindow } from './windowed-keys.ts'
import { type Framing, type FramingStop, located, NOTHING, WriterSchema } from './writer-schema.ts'

type Located = WriterSchema | FramingStop

const ID_MAGIC = 0
const ID_PREFIX = 5
const GUID_MAGIC = 1
const GUID_PREFIX = 17
/** The engine compares so many bytes of message indexes. */
const MOST_INDEX_BYTES = 4
const SINGLE_OBJECT_MAGIC = 0xc301
const SINGLE_OBJECT_PREFIX = 10

const LIKELY_JSON = /^\s*(\{\s*["}]|\[\s*["{[\]\d])/

const PLAIN_KEY = new WriterSchema(plainKey)

const FLUME_URL = Buffer.from('flume.avro.schema.url')
const FLUME_LITERAL = Buffer.from(SCHEMA_HEADER)
const JSON_LINES = Buffer.from(JSON_LINES_SCHEMA)

/** How a dataset's values name their schema. */
export interface ValueOptions {
  resolver: { cache: SchemaCache }
  /** The schema of bare datums. */
  writerSchema?: WriterSchema
  /** Whether a value or a key that names no schema is JSON. */
  takesJson?: boolean
  parser?: EntityParser
  /** For messages, as in "the parser plugin ./parser.mjs". */
  parserName?: string
  /** Finds the values' schemas in place of those two. */
  framing?: Framing
}

export function valueFraming({
  framing,
  parser,
  parserName,
  writerSchema,
  takesJson,
  resolver: { cache },
}: ValueOptions): Framing {
  if (framing) return framing
  return parser
    ? new PluginFraming(pluginSchemas(cache), new ParserPlugin(parser, parserName))
    : new BuiltInFraming(cache, 'value', writerSchema, takesJson)
}

/** @param value finds the values' schemas, if not as the built-in parser does by default */
export function pluginSchemas(
  cache: SchemaCache,
  value: Framing = new BuiltInFraming(cache, 'value', undefined, 'if-likely'),
): PluginSchemas {
  return { cache, value, key: new BuiltInFraming(cache, 'key', undefined, 'if-likely') }
}

/** The built-in parser. An ingested file's own schema goes first, then a configured one, then headers, then the prefix. */
export class BuiltInFraming implements Framing {
  readonly frame = new Frame()
  readonly headerLengths: number
  private readonly spanAt: number
  /** The headers that name a schema, the strongest first, and where the last event had each one's value. */
  private readonly headerNames: Buffer[]
  private readonly headerSpans = new Int32Array(6)
  private readonly apicurio: ApicurioHeaders | undefined
  private readonly json: JsonText
  /** Whether the last event was JSON, or a plain key, that names no schema by a prefix or a header. */
  private isJsonText = false
  private lastId = 0
  private lastSchema: WriterSchema | undefined
  private lastLiteral: { bytes: Buffer; schema: Located } | undefined
  /** Where the last event's message indexes would be, if an id has named its schema. */
  private indexes: Frame | undefined
  private readonly headerRest = new Frame()
  /** The length of its prefix, if that tells all about its schema to the engine. */
  private prefix = 0
  /** Where it starts, with its prefix. */
  private start = 0
  private isBare = false
  private topic = ''
  private subject = ''
  private isFile = false
  /** It has no schema if the records are JSON Lines. */
  private lastFile: { headers: Slice['commonHeaders']; schema: Located | undefined } | undefined

  /** @param bare the schema of datums that carry no framing */
  constructor(
    private readonly cache: SchemaCache,
    private readonly part: EventPart,
    private readonly bare = part === 'key' ? cache.bareKey : undefined,
    private readonly takesJson: boolean | 'if-likely' = false,
  ) {
    this.json = new JsonText(cache)
    this.spanAt = part === 'value' ? VALUE_START : KEY_START
    this.headerNames = [Buffer.from(`__${part}_schema_id`), ...(part === 'value' ? [FLUME_URL, FLUME_LITERAL] : [])]
    this.apicurio = cache.dialect.flavor === 'apicurio' ? new ApicurioHeaders(part) : undefined
    this.headerLengths = [...this.headerNames, ...(this.apicurio?.names ?? [])].reduce(
      (bits, { length }) => bits | (1 << length),
      0,
    )
  }

  locate(slice: Slice, index: number): Located {
    let found = this.find(slice, index)
    if (this.indexes && found instanceof WriterSchema && found.type.message) found = this.enter(found, slice, index)
    if (this.part === 'value' || !(found instanceof WriterSchema) || found === NOTHING) return found
    return located(withWindow(found, this.frame))
  }

  private enter(writer: WriterSchema, slice: Slice, index: number): Located {
    const { frame, part, indexes, apicurio } = this
    const { start, origin } = frame
    const name = (part === 'value' && this.cache.dialect.message) || (apicurio && messageInHeader(slice, index, part))
    const naming = { indexes, name, mayBeNamed: apicurio !== undefined || indexes !== frame }
    const known = enterMessage(writer, naming, part, origin < 0 ? undefined : start - origin)
    const length = frame.start - start
    this.prefix =
      this.prefix && length > 0 && length <= MOST_INDEX_BYTES && !(apicurio && name) ? ID_PREFIX + length : 0
    return located(known)
  }

  private find(slice: Slice, index: number): Located {
    const { bytes, spans } = slice
    const at = index * SPAN
    const start = spans[at + this.spanAt]
    const length = spans[at + this.spanAt + 1]
    this.isJsonText = false
    this.indexes = undefined
    this.prefix = 0
    this.isBare = false
    if (length < 0) return NOTHING
    const { frame } = this
    this.start = start
    frame.point(bytes, start, start + length, this.part === 'value' ? start : -1)
    if (slice.topic !== this.topic) {
      this.topic = slice.topic
      this.subject = subjectOf(slice.topic, this.part)
      this.lastSchema = undefined
      this.isFile = this.part === 'value' && isFileTopic(slice.topic)
    }
    const fromFile = this.isFile && this.fromFile(slice, index)
    if (fromFile) return fromFile
    if (this.bare && !this.cache.dialect.idsGoFirst) return this.bare
    const fromHeaders = spans[at + HEADERS_START] >= 0 && this.fromHeaders(slice, index)
    if (fromHeaders) return fromHeaders
    this.isBare = this.bare !== undefined && (length === 0 || bytes[start] > GUID_MAGIC)
    if (this.isBare) return this.bare as WriterSchema
    if (length < ID_PREFIX || bytes[start] !== ID_MAGIC) return this.fromOtherPrefix(slice, index, start, length)
    frame.start = start + ID_PREFIX
    this.indexes = frame
    this.prefix = ID_PREFIX
    return this.apicurio ? this.fromApicurioPrefix(bytes, start, length) : this.byId(bytes.readInt32BE(start + 1))
  }

  likeness({ commonHeaders }: Slice): number {
    if (this.isJsonText) return this.isFile && !commonHeaders ? ALONE : SAME_WRAPPING
    if (this.frame.start - this.start === this.prefix && this.prefix > 0) return KNOWN_ID
    if (this.cache.dialect.idsGoFirst && !this.isFile) return this.isBare ? NO_ID : ALONE
    return (this.isFile ? commonHeaders && commonHeaders === this.lastFile?.headers : this.bare) ? ANY_VALUE : ALONE
  }

  private fromFile(slice: Slice, index: number): Located | undefined {
    const headers = slice.commonHeaders
    if (headers && headers === this.lastFile?.headers) return this.lastFile.schema ?? this.fromJson()
    const found = readFileHeaders(headersAt(slice, index))
    if (!found) return undefined
    const schema =
      found instanceof NonRecoverableEventError
        ? located(found)
        : found.equals(JSON_LINES)
          ? undefined
          : this.fromLiteral(found)
    this.lastFile = { headers, schema }
    return schema ?? this.fromJson()
  }

  private byId(id: number): Located {
    if (id === this.lastId && this.lastSchema) return this.lastSchema
    const { subject } = this
    const known = this.cache.get(id, subject)
    if (!(known instanceof WriterSchema)) return this.byRef({ kind: 'id', id, subject })
    this.lastId = id
    this.lastSchema = known
    return known
  }

  private byGuid(bytes: Buffer, start: number): Located {
    const guid = bytes
      .toString('hex', start + 1, start + GUID_PREFIX)
      .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
    return this.byRef({ kind: 'guid', guid, subject: this.subject })
  }

  private byRef(ref: SchemaRef): Located {
    const known = this.cache.get(keyOf(ref), ref.subject)
    return known ? located(known) : { reason: 'schema', ref }
  }

  private fromApicurioPrefix(bytes: Buffer, start: number, length: number): Located {
    const isLong = hasLongPrefix(bytes, start, length)
    if (isLong) this.frame.start = start + LONG_PREFIX
    if (isLong) this.prefix = 0
    const id = bytes.readInt32BE(this.frame.start - 4)
    const kind = this.cache.dialect.prefixId ?? (isLong ? 'globalId' : undefined)
    return kind ? this.byRef({ kind, digits: `${id}`, subject: this.subject }) : this.byId(id)
  }

  private fromApicurioHeaders(slice: Slice, index: number): Located | undefined {
    const header = this.apicurio?.find(slice, index)
    if (!header) return undefined
    if (header.isJson) return this.failure('json-text', "is JSON text, as Apicurio's header of its encoding says")
    this.indexes = this.frame
    if (header.id) return this.byRef({ ...header.id, subject: this.subject })
    return this.failure('unknown-framing', `names its schema by the header ${header.name}, and not by an id of 8 bytes`)
  }

  private fromOtherPrefix(slice: Slice, index: number, start: number, length: number): Located {
    const { bytes } = slice
    const unframed = (kind: CauseKind, why: string) => {
      const other = otherFraming(slice, index, this.part, this.cache.dialect) ?? { kind, why }
      return this.failure(other.kind, other.why)
    }
    const mayBePlain = this.part === 'key' && this.cache.dialect.hasPlainKeys
    if (mayBePlain && isPlainKey(this.frame) && !otherFraming(slice, index, this.part, this.cache.dialect)) {
      this.isJsonText = true
      return PLAIN_KEY
    }
    if (length === 0) return unframed('no-body', 'is empty: it has neither a schema id nor a body')
    if (this.part === 'value' && isContainer(bytes, start, length))
      return this.fromContainer(bytes.subarray(start, start + length))
    const magic = bytes[start]
    const isSingleObject = length >= 2 && bytes.readUInt16BE(start) === SINGLE_OBJECT_MAGIC
    if (magic !== ID_MAGIC && magic !== GUID_MAGIC && !isSingleObject) {
      const looksLikeJson = () => LIKELY_JSON.test(bytes.toString('latin1', start, start + Math.min(length, 32)))
      const isJson = this.takesJson === 'if-likely' ? looksLikeJson() : this.takesJson
      if (isJson && !otherFraming(slice, index, this.part, this.cache.dialect)) return this.fromJson()
      if (looksLikeJson()) return unframed('json-text', 'is JSON text, not Avro, and no header names its schema')
      return unframed('unknown-framing', 'starts with an unknown magic byte, and no header names its schema')
    }
    const prefix = isSingleObject ? SINGLE_OBJECT_PREFIX : magic === GUID_MAGIC ? GUID_PREFIX : ID_PREFIX
    if (length < prefix) return unframed('no-body', `is truncated: it ends inside its ${prefix}-byte schema prefix`)
    this.frame.start = start + prefix
    this.indexes = isSingleObject ? undefined : this.frame
    if (!isSingleObject) return this.byGuid(bytes, start)
    const fingerprint = bytes.toString('hex', start + 2, start + prefix)
    const known = this.cache.get(fingerprint)
    return known
      ? located(known)
      : this.failure('unknown-fingerprint', 'has a fingerprint that no file in schemas.files has', fingerprint)
  }

  private fromJson(): Located {
    this.isJsonText = true
    return located(this.json.open(this.frame))
  }

  private fromContainer(file: Buffer): Located {
    const unpacked = unpackContainer(file)
    if (unpacked instanceof NonRecoverableEventError) return located(unpacked)
    if (unpacked instanceof Promise) {
      // A caller that only looks ahead does not wait for it.
      unpacked.catch(() => {})
      return { reason: 'parse', done: unpacked }
    }
    const { schema, blocks } = unpacked
    const count = sumOf(blocks, ({ count }) => count)
    const body = count === 1 ? blocks[0].bytes : NO_BYTES
    this.frame.point(body, 0, body.length, -1)
    const writer = this.cache.literal(schema)
    if (count === 1 || !(writer instanceof WriterSchema)) return located(writer)
    const message = `the value is an Avro container file of ${count} records, and not one value`
    return {
      reason: 'failed',
      cause: new NonRecoverableEventError('LIMIT_EXCEEDED', message),
      records: { writer, blocks },
    }
  }

  private fromHeaders(slice: Slice, index: number): Located | undefined {
    const { bytes } = slice
    const { headerNames, headerSpans } = this
    headerSpans[1] = headerSpans[3] = headerSpans[5] = -1
    visitHeaders(slice, index, (keyStart, keyLength, valueStart, valueLength) => {
      for (let name = 0; name < headerNames.length; name++) {
        if (!equalsAt(bytes, keyStart, keyLength, headerNames[name])) continue
        headerSpans[name * 2] = valueStart
        headerSpans[name * 2 + 1] = valueLength
      }
    })
    if (headerSpans[1] >= 0) return this.fromIdHeader(bytes, headerSpans[0], headerSpans[1])
    if (headerSpans[3] >= 0) {
      return this.byRef({ kind: 'url', url: bytes.toString('utf8', headerSpans[2], headerSpans[2] + headerSpans[3]) })
    }
    return headerSpans[5] >= 0
      ? this.fromLiteral(bytes.subarray(headerSpans[4], headerSpans[4] + headerSpans[5]))
      : this.fromApicurioHeaders(slice, index)
  }

  private fromIdHeader(bytes: Buffer, start: number, length: number): Located {
    const size = bytes[start] === ID_MAGIC ? ID_PREFIX : bytes[start] === GUID_MAGIC ? GUID_PREFIX : Infinity
    if (length >= size) {
      this.indexes = this.headerRest
      this.indexes.point(bytes, start + size, start + length, -1)
      const found = size === ID_PREFIX ? this.byId(bytes.readInt32BE(start + 1)) : this.byGuid(bytes, start)
      // Only message indexes may follow.
      if (length === size || !(found instanceof WriterSchema) || found.type.message) return found
    }
    return this.failure('unknown-framing', `has a header ${this.headerNames[0]} that is neither a schema id nor a GUID`)
  }

  private fromLiteral(text: Buffer): Located {
    if (!this.lastLiteral?.bytes.equals(text)) {
      this.lastLiteral = {
        bytes: Buffer.from(text),
        schema: located(this.cache.literal(new TextDecoder().decode(text))),
      }
    }
    return this.lastLiteral.schema
  }

  private failure(kind: CauseKind, why: string, schemaId?: string): FramingStop {
    const code = kind === 'no-body' ? 'MALFORMED_BODY' : 'MISSING_SCHEMA'
    const details = this.part === 'key' ? { kind, schemaId, path: '_key' } : { kind, schemaId, byte: 0 }
    return { reason: 'failed', cause: new NonRecoverableEventError(code, `the ${this.part} ${why}`, details) }
  }
}
