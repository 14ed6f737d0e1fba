import { NonRecoverableEventError } from '../../core/errors.ts'
import type { Event } from '../../core/event.ts'
import type { DecodedEvent, KnownSchema, ParsedEntity, PluginTools, SchemaJson } from '../../core/parser.ts'
import { type Slice, sliceOf } from '../../core/slice.ts'
import type { EventPart, EventType } from '../format.ts'
import { keyOf, type SchemaCache } from '../schema-cache.ts'
import { type Framing, type FramingStop, type Known, NOTHING, SKIPPED, WriterSchema } from '../writer-schema.ts'
import { textOf } from './schema-json.ts'

/** How the events that a plugin decodes name their schemas, and where those that it returns are kept. */
export interface PluginSchemas extends Record<EventPart, Framing> {
  cache: SchemaCache
}

/** What a plugin has made of an event, in bytes that it can no longer change. */
export interface Parsed {
  known: Known
  body?: Uint8Array
}

// A plugin holds only a schema's name, so that it can neither change the schema nor come to rely on its insides.
const handles = new WeakMap<WriterSchema, KnownSchema>()
const writers = new WeakMap<object, WriterSchema>()
const revisions = new WeakMap<EventType, WriterSchema>()

function handleOf(writer: WriterSchema): KnownSchema {
  let handle = handles.get(writer)
  if (!handle) {
    handle = Object.freeze({ id: writer.id, name: writer.type.name })
    handles.set(writer, handle)
    writers.set(handle, writer)
  }
  return handle
}

export class SchemaAwaited extends Error {
  override message = "the event's schema has yet to be fetched; the plugin will be called again"
}

/**
 * One event's way through a parser or a transform. `decode` never waits, which keeps plain plugins quick. If it needs a
 * schema, it throws; whatever the plugin then does counts for nothing, and it is called again once the schema is there.
 */
export class PluginCall {
  /** What `decode` has needed, and for which event. */
  wait: { stop: Exclude<FramingStop, { reason: 'failed' }>; slice: Slice } | undefined
  /** The causes that `decode` has thrown. */
  readonly failures: NonRecoverableEventError[] = []
  readonly tools: PluginTools = { decode: (event, part = 'value') => this.decode(event, part) }
  private decoded: WriterSchema | undefined

  /** @param missing why the schemas that were waited for will not come, by `keyOf` their references */
  constructor(
    private readonly schemas: PluginSchemas,
    private readonly missing?: ReadonlyMap<string | number, NonRecoverableEventError | undefined>,
  ) {}

  /** Throws a `TypeError` if the result is of no known form. */
  read(entity: ParsedEntity): Parsed {
    const given: Partial<{ skip: unknown; schema: SchemaJson; body: unknown; value: unknown }> = Object(entity)
    if (given.skip === true) return { known: SKIPPED }
    const { schema, body } = given
    if (!schema || ('body' in given ? !(body instanceof Uint8Array) : !('value' in given)))
      throw new TypeError('it must return { schema, body } with the body as bytes, { schema, value } or { skip: true }')
    const known = writers.get(schema as object) ?? this.revised(schema) ?? this.schemas.cache.literal(textOf(schema))
    if (!(known instanceof WriterSchema)) return { known }
    return { known, body: body ? Buffer.from(body as Uint8Array) : known.type.encode(given.value) }
  }

  /** Text has no folder or registry of its own, so its imports are those of the value that was decoded. */
  private revised(schema: SchemaJson): WriterSchema | undefined {
    const type = typeof schema === 'string' ? this.decoded?.type.revised?.(schema) : undefined
    if (type && !revisions.has(type)) revisions.set(type, new WriterSchema(type))
    return type && revisions.get(type)
  }

  private decode(event: Event, part: EventPart): DecodedEvent | null {
    const framing = this.schemas[part === 'key' ? 'key' : 'value']
    const slice = sliceOf(event.topic, event.partition, [event], 0)
    const found = framing.locate(slice, 0, event.epoch)
    if (found === NOTHING) return null
    if (found instanceof WriterSchema && part !== 'key') this.decoded = found
    try {
      if (found instanceof WriterSchema) return { schema: handleOf(found), value: found.type.decode(framing.frame) }
      if (found.reason === 'failed') throw found.cause
      const missing = found.reason === 'schema' && this.missing?.get(keyOf(found.ref))
      if (missing) throw missing
      this.wait ??= { stop: found, slice }
      throw new SchemaAwaited()
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      if (found instanceof WriterSchema) error.schemaId = found.id
      this.failures.push(error)
      throw error
    }
  }
}
