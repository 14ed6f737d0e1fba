import type { NonRecoverableEventError } from '../core/errors.ts'
import type { SchemaRef } from '../core/schema-lookup.ts'
import type { Slice } from '../core/slice.ts'
import { StagedBytes } from '../engine/stage.ts'
import type { EventType, Frame } from './format.ts'
import { eventFormat } from './formats.ts'

/** The schema with which an event was written. */
export class WriterSchema {
  readonly recordName: string
  readonly stagedId: StagedBytes

  /** @param id what lands in `_schema_id`: a registry's id or GUID, or else the schema's fingerprint */
  constructor(
    readonly type: EventType,
    readonly id = type.fingerprint(),
    readonly fromRegistry = false,
  ) {
    this.recordName = type.recordName
    this.stagedId = new StagedBytes(Buffer.from(id))
  }
}

/** Stands in for the schema of a null value or key. */
export const NOTHING = new WriterSchema(eventFormat.nullType, '')

/** A schema, or why the events that name it fail. */
export type Known = WriterSchema | NonRecoverableEventError

/** Why an event's schema cannot be named yet, or at all. */
export type FramingStop =
  | { reason: 'failed'; cause: NonRecoverableEventError }
  | { reason: 'schema'; ref: SchemaRef }
  /** A parser plugin is still at work; once `done`, run again from the same event. */
  | { reason: 'parse'; done: Promise<void> }

/** Finds the writer schema of an event's value or key, and points its frame at the encoded bytes. */
export interface Framing {
  readonly frame: Frame
  /** Whether an event must not be located again once a later one has been. */
  readonly isForwardOnly?: boolean
  locate(slice: Slice, index: number, epoch: number): WriterSchema | FramingStop
  /** After `locate`: up to where, but not past `to`, the events have that one's schema and length of prefix. */
  alikeUntil?(slice: Slice, index: number, to: number): number
}

export const located = (known: Known): WriterSchema | FramingStop =>
  known instanceof WriterSchema ? known : { reason: 'failed', cause: known }
