import type { NonRecoverableEventError } from './errors.ts'
import type { Event } from './event.ts'
import type { PluginContext } from './policy.ts'

/** An Avro schema, as JSON text or as parsed JSON. */
export type SchemaJson = string | object

/** The schema that an event was decoded with. A plugin can return it with a changed value. */
export interface KnownSchema {
  /** As in `_schema_id`. */
  readonly id: string
  /** The record's or message's full name. */
  readonly name: string
}

export interface DecodedEvent {
  schema: KnownSchema
  // biome-ignore lint/suspicious/noExplicitAny: as with JSON.parse, only the plugin knows its shape
  value: any
}

/** What a parser or a transform gets with each event. */
export interface PluginTools {
  /**
   * Reads an event's value or key by the schema that it names, as a dataset without a plugin would. Null if that part is
   * null. Throws `NonRecoverableEventError` if it cannot be read.
   */
  decode(event: Event, part?: 'value' | 'key'): DecodedEvent | null
}

export type ParsedEntity =
  | { schema: SchemaJson | KnownSchema; body: Uint8Array }
  | { schema: SchemaJson | KnownSchema; value: unknown }
  /** The event is counted, and becomes neither a row nor a letter. */
  | { skip: true }

/**
 * Finds an event's writer schema and its Avro bytes or value. Tombstones never reach it. A result is copied before the
 * next call, so its buffers and objects may be used again.
 */
export interface EntityParser {
  /** Throws `NonRecoverableEventError` if the event itself is bad. After any other error the event is tried again. */
  parse(event: Event, tools: PluginTools): ParsedEntity | PromiseLike<ParsedEntity>
  /**
   * The same for a record of an ingested file, whose value is a bare Avro datum of `schema`. Without this method, files
   * land only if a person asks to bypass the parser.
   */
  parseFileRecord?(event: Event, schema: string, tools: PluginTools): ParsedEntity | PromiseLike<ParsedEntity>
  /** Whether calls may overlap. By default they do once the first results have shared no buffer or object. */
  isConcurrent?: boolean
}

export interface ParserContext<Options = Record<string, unknown>> extends PluginContext<Options> {
  /** Handed over, as a module cannot import from a Sluice that is installed globally or in a container. */
  NonRecoverableEventError: typeof NonRecoverableEventError
}

export type EntityParserBuilder<Options = Record<string, unknown>> = (
  context: ParserContext<Options>,
) => EntityParser | Promise<EntityParser>
