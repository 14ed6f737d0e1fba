import { equalsAt } from '../core/bytes.ts'
import type { Frame } from './format.ts'
import { findEnvelope, inferredJson, isFollowed } from './formats.ts'
import type { SchemaCache } from './schema-cache.ts'
import { type Known, WriterSchema } from './writer-schema.ts'

const INFERRED = new WriterSchema(inferredJson)
const CLOSE_OBJECT = 0x7d

/** Finds the schema of JSON that names none by a prefix or a header: that of Connect's envelope, or else none. */
export class JsonText {
  /** The last envelope that had a schema, up to its payload. */
  private last: { head: Buffer; known: Known } | undefined

  constructor(private readonly cache: SchemaCache) {}

  /** Moves the frame, which is at the whole text, to an envelope's payload. */
  open(frame: Frame): Known {
    const { start, end } = frame
    const bytes = frame.bytes as Buffer
    const { last } = this
    const length = last?.head.length ?? 0
    const isAlike =
      last && end - start > length && bytes[end - 1] === CLOSE_OBJECT && equalsAt(bytes, start, length, last.head)
    if (isAlike && !isFollowed(bytes, start + length, end)) {
      frame.point(bytes, start + length, end - 1, frame.origin)
      return last.known
    }
    const envelope = findEnvelope(bytes, start, end)
    if (!envelope) return INFERRED
    frame.point(bytes, envelope.start, envelope.end, frame.origin)
    if (envelope.schema === undefined) return INFERRED
    const known = this.cache.literal(envelope.schema)
    if (envelope.isLast) this.last = { head: Buffer.from(bytes.subarray(start, envelope.start)), known }
    return known
  }
}
