import { viewOf } from '../core/bytes.ts'
import { NonRecoverableEventError } from '../core/errors.ts'
import type { SchemaText } from '../core/schema-lookup.ts'
import type { Frame } from './format.ts'
import { avro, windowedBody, windowedSchema } from './formats.ts'
import { type Known, WriterSchema } from './writer-schema.ts'

// ksqlDB and Kafka Streams put the window after the key of a windowed aggregate: its start, or for a session its end
// and then its start, each as 8 bytes of milliseconds.

const TIME_SIZE = 8

const windowed = new WeakMap<WriterSchema, Known>()

/** Whether the bytes before `end` could be a time from 1970 to 2109. */
export const endsInTime = (bytes: Uint8Array, start: number, end: number) =>
  end - start >= TIME_SIZE && bytes[end - 8] === 0 && bytes[end - 7] === 0 && bytes[end - 6] < 4

/** If a window follows the key, the schema of both, at whose value the frame then points. Otherwise the key's own. */
export function withWindow(writer: WriterSchema, frame: Frame): Known {
  const { bytes, start, end } = frame
  const { source } = writer
  if (!endsInTime(bytes, start, end) || !source || source.format) return writer
  const last = end - TIME_SIZE
  const isSession = endsInTime(bytes, start, last) && fits(writer, frame, last - TIME_SIZE)
  if (!isSession && !fits(writer, frame, last)) return writer
  // Top-level bytes have no length, so they end wherever they are cut.
  if (fits(writer, frame, end)) return writer

  const view = viewOf(bytes)
  const keyEnd = isSession ? last - TIME_SIZE : last
  const body = windowedBody(
    bytes.subarray(start, keyEnd),
    view.getBigInt64(last),
    isSession ? view.getBigInt64(keyEnd) : undefined,
  )
  frame.point(body, 0, body.length, -1)
  const known = windowed.get(writer) ?? parseWindowed(source, writer)
  windowed.set(writer, known)
  return known
}

function fits({ type }: WriterSchema, { bytes, start }: Frame, end: number): boolean {
  try {
    return type.spans(bytes, start, end)
  } catch (error) {
    // It nests too deeply, which the decoder will say.
    if (error instanceof RangeError) return false
    throw error
  }
}

function parseWindowed({ text, references }: SchemaText, { id }: WriterSchema): Known {
  try {
    return new WriterSchema(avro.parse(windowedSchema(text), references), id)
  } catch (error) {
    if (error instanceof NonRecoverableEventError) return error
    throw error
  }
}
