import { isUtf8 } from 'node:buffer'
import { NonRecoverableEventError } from '../core/errors.ts'
import { jsonOf } from '../core/json.ts'
import { type Slice, SPAN, VALUE_LENGTH, VALUE_START } from '../core/slice.ts'
import { isFileTopic } from '../core/source.ts'
import { ALONE } from '../engine/wasm/codes.ts'
import { Frame } from './format.ts'
import { BuiltInFraming, type ValueOptions } from './framing.ts'
import { JsonText } from './json-framing.ts'
import { enterMessage } from './messages.ts'
import { type Dialect, SchemaCache } from './schema-cache.ts'
import type { SchemaResolver } from './schema-resolver.ts'
import { type Framing, type FramingStop, type Known, located, NOTHING, WriterSchema } from './writer-schema.ts'

// The ways in which a person can have letters read otherwise than their dataset read them.

/** Answers every name of a schema with the same one. */
class OneSchema extends SchemaCache {
  constructor(
    private readonly schema: WriterSchema,
    dialect: Dialect,
  ) {
    super({ dialect })
  }

  override get = () => this.schema
  override literal = () => this.schema
}

/** Reads every value with a schema that a person has named: after its prefix if it has one, else as a bare datum. */
export class GivenFraming implements Framing {
  /** Whether the event at an index has never named a schema that exists, so that its prefix may be none. */
  lacksSchema = (_index: number) => false
  private readonly inner: BuiltInFraming
  private readonly message: string | undefined

  constructor(
    private readonly schema: WriterSchema,
    { writerSchema: isBare, resolver }: ValueOptions,
  ) {
    this.message = resolver.cache.dialect.message ?? (isBare?.type.message && isBare.type.name)
    this.inner = new BuiltInFraming(new OneSchema(schema, resolver.cache.dialect), 'value', isBare ? schema : undefined)
  }

  get frame() {
    return this.inner.frame
  }

  locate(slice: Slice, index: number): WriterSchema | FramingStop {
    const found = this.inner.locate(slice, index)
    // A file's damaged block stays a failure, whatever its bytes might pass for.
    if (found === NOTHING || isFileTopic(slice.topic)) return found
    const { frame } = this
    const { origin, start } = frame
    // A container file's records have been taken out of it, or soon will be.
    if (origin < 0 || ('reason' in found && found.reason === 'parse')) return found
    // A bare datum may well begin with the bytes of a prefix.
    const isBare =
      !(found instanceof WriterSchema) ||
      (start > origin && this.fits(origin) && !this.fits(start) && this.lacksSchema(index))
    if (!isBare && found !== this.schema) return found
    if (isBare) frame.start = origin
    return located(enterMessage(this.schema, { name: this.message }, 'value'))
  }

  private fits(start: number): boolean {
    const { bytes, end } = this.frame
    return this.schema.type.spans(bytes, start, end)
  }
}

/** Takes the schema of a value from the transform that has made it. The value is then its bare bytes. */
export class MendedFraming implements Framing {
  /** Undefined if the transform has left the event at an index to the dataset's own framing. */
  knownAt = (_index: number): Known | undefined => undefined

  constructor(private readonly inner: Framing) {}

  get frame() {
    return this.inner.frame
  }

  locate(slice: Slice, index: number, epoch: number): WriterSchema | FramingStop {
    const known = this.knownAt(index)
    if (!known) return this.inner.locate(slice, index, epoch)
    const start = slice.spans[index * SPAN + VALUE_START]
    this.frame.point(slice.bytes, start, start + slice.spans[index * SPAN + VALUE_LENGTH], -1)
    return located(known)
  }
}

/** Reads values that are JSON text as values of a schema; or, in a topic that has none, as the JSON parser does. */
export class JsonFraming implements Framing {
  readonly frame = new Frame()
  private readonly newest = new Map<string, WriterSchema | undefined>()
  private readonly text: JsonText

  /** @param schema in place of each topic's newest */
  constructor(
    private readonly resolver: SchemaResolver,
    private readonly schema: WriterSchema | undefined,
  ) {
    this.text = new JsonText(resolver.cache)
  }

  likeness = () => ALONE

  locate({ topic, bytes, spans }: Slice, index: number): WriterSchema | FramingStop {
    const [start, length] = [spans[index * SPAN + VALUE_START], spans[index * SPAN + VALUE_LENGTH]]
    if (length < 0) return NOTHING
    const schema = this.schema ?? this.newest.get(topic)
    if (!schema && !this.newest.has(topic)) return { reason: 'parse', done: this.fetch(topic) }
    // JSON's own types read the text as it is, with every digit.
    this.frame.point(bytes, start, start + length, start)
    if (!schema) return located(this.text.open(this.frame))
    if (schema.type.isJson) return schema
    const text = bytes.subarray(start, start + length)
    const json = isUtf8(text) ? jsonOf(text) : undefined
    if (json === undefined) return unfit('the value is not JSON')
    try {
      const body = schema.type.encodeJson(json)
      this.frame.point(body, 0, body.length, -1)
      return schema
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      return unfit(error.message, error.path)
    }
  }

  private async fetch(topic: string): Promise<void> {
    const type = await this.resolver.latest(topic)
    this.newest.set(topic, type && new WriterSchema(type))
  }
}

const unfit = (message: string, path?: string) =>
  located(new NonRecoverableEventError('SCHEMA_MISMATCH', message, { kind: 'unfit-json', path: path || undefined }))
