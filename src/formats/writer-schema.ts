import type { NonRecoverableEventError } from '../core/errors.ts'
import type { SchemaRef, SchemaText } from '../core/schema-lookup.ts'
import type { Slice } from '../core/slice.ts'
import type { EventType, Frame, RecordBlock } from './format.ts'
import { avro } from './formats.ts'

/** The schema with which an event was written. */
export class WriterSchema {
  readonly recordName: string
  private messages: Map<EventType, WriterSchema> | undefined
  private listed: WriterSchema[] | undefined

  /** @param id what lands in `_schema_id`: a registry's id or GUID, or else the schema's fingerprint */
  constructor(
    readonly type: EventType,
    readonly id = type.fingerprint(),
    readonly fromRegistry = false,
    /** As a registry gave it. */
    readonly source?: SchemaText,
  ) {
    this.recordName = type.recordName
  }

  /** One of its messages, under the same id. */
  holding(type: EventType): WriterSchema {
    this.messages ??= new Map()
    const writer = this.messages.get(type) ?? new WriterSchema(type, this.id, this.fromRegistry)
    this.messages.set(type, writer)
    return writer
  }

  /** If it is a union of records, each of them under the same id. Otherwise none. */
  get branches(): WriterSchema[] {
    const { type, id, fromRegistry } = this
    this.listed ??= type.members().flatMap((each) => (each === type ? [] : [new WriterSchema(each, id, fromRegistry)]))
    return this.listed
  }
}

/** Stands in for the schema of a null value or key. */
export const NOTHING = new WriterSchema(avro.nullType, '')

/** Stands in for the schema of an event that a plugin skips. */
export const SKIPPED = new WriterSchema(avro.nullType, '')

/** A schema, or why the events that name it fail. */
export type Known = WriterSchema | NonRecoverableEventError

/** A value that is not one record, but any number of them. */
export interface Records {
  writer: WriterSchema
  blocks: RecordBlock[]
}

/** Why an event's schema cannot be named yet, or at all. */
export type FramingStop =
  /** With `records`, the event fails only for those who can take no more than one. */
  | { reason: 'failed'; cause: NonRecoverableEventError; records?: Records }
  | { reason: 'schema'; ref: SchemaRef }
  /** A parser plugin is still at work, or a codec is loading; once `done`, run again from the same event. */
  | { reason: 'parse'; done: Promise<void> }

/** Finds the writer schema of an event's value or key, and points its frame at the encoded bytes. */
export interface Framing {
  readonly frame: Frame
  /** Bit n is set if a header whose name has n bytes may name a schema. */
  readonly headerLengths?: number
  locate(slice: Slice, index: number, epoch: number): WriterSchema | FramingStop
  /** After `locate`: how the engine can tell that the next events have the same schema. By default it cannot. */
  likeness?(slice: Slice): number
}

export const located = (known: Known): WriterSchema | FramingStop =>
  known instanceof WriterSchema ? known : { reason: 'failed', cause: known }
