import type { NonRecoverableEventError } from '../core/errors.ts'
import type { SchemaRef } from '../core/schema-lookup.ts'
import type { Slice } from '../core/slice.ts'
import { viewOf } from '../engine/grow.ts'
import type { Known } from './avro/schema-cache.ts'
import { WriterSchema } from './avro/writer-schema.ts'

/** Why an event's schema cannot be named yet, or at all. */
export type FramingStop =
  | { reason: 'failed'; cause: NonRecoverableEventError }
  | { reason: 'schema'; ref: SchemaRef }
  /** A parser plugin is still at work; once `done`, run again from the same event. */
  | { reason: 'parse'; done: Promise<void> }

const NO_BYTES = new Uint8Array(0)

/** Where an event's Avro bytes are. */
export class Frame {
  bytes: Uint8Array = NO_BYTES
  view = viewOf(NO_BYTES)
  start = 0
  end = 0
  /** Where the event's value starts; -1 if these bytes are not part of it. */
  origin = -1

  point(bytes: Uint8Array, start: number, end: number, origin: number): void {
    if (bytes !== this.bytes) {
      this.bytes = bytes
      this.view = viewOf(bytes)
    }
    this.start = start
    this.end = end
    this.origin = origin
  }
}

/** Finds the writer schema of an event's value or key, and points its frame at the Avro bytes. */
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
