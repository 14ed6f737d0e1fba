import { isUtf8 } from 'node:buffer'
import type { Event, Header } from './event.ts'

/** Each event has SPAN entries in `Slice.spans`, at these places. A length of -1 stands for null. */
export const SPAN = 5
export const KEY_START = 0
export const KEY_LENGTH = 1
export const VALUE_START = 2
export const VALUE_LENGTH = 3
/** Where the event's headers start, count first, in Kafka's record encoding; -1 if it has none. */
export const HEADERS_START = 4

/** Consecutive events of one partition, as places in one buffer: the hot path makes no object per event. */
export interface Slice {
  readonly topic: string
  readonly partition: number
  readonly bytes: Buffer
  /** May be 0, when a read passed only over transaction markers, aborted records or compacted batches. */
  readonly count: number
  /** Strictly rising. */
  readonly offsets: Float64Array
  /** Milliseconds since 1970; NaN for none. */
  readonly timestamps: Float64Array
  /** The source has checked that every span, and every header, lies inside `bytes`. Keys and values are in order. */
  readonly spans: Int32Array
  /** Where reading goes on. Every event below it has been handed out. */
  readonly nextOffset: number
  /** Kafka's leader epoch for all offsets that the slice moves past, where the source has one. A slice never spans two. */
  readonly leaderEpoch?: number
  /** Headers of every event, in place of its own, which cost nothing until an event is copied out. Rows lack them. */
  readonly commonHeaders?: readonly Header[]
}

/** Copies one event out of its slice. */
export function eventAt(slice: Slice, index: number, epoch: number): Event {
  const { bytes, spans } = slice
  const at = index * SPAN
  const timestamp = slice.timestamps[index]
  return {
    topic: slice.topic,
    partition: slice.partition,
    offset: BigInt(slice.offsets[index]),
    epoch,
    timestamp: Number.isNaN(timestamp) ? null : timestamp,
    key: copy(bytes, spans[at + KEY_START], spans[at + KEY_LENGTH]),
    value: copy(bytes, spans[at + VALUE_START], spans[at + VALUE_LENGTH]),
    headers: headersAt(slice, index),
  }
}

export function headersAt(slice: Slice, index: number): Header[] {
  const { bytes, commonHeaders } = slice
  if (commonHeaders) return commonHeaders.map(({ key, value }) => ({ key, value: value && Buffer.from(value) }))
  const headers: Header[] = []
  visitHeaders(slice, index, (keyStart, keyLength, valueStart, valueLength) => {
    const key = bytes.subarray(keyStart, keyStart + keyLength)
    const header: Header = { key: key.toString(), value: copy(bytes, valueStart, valueLength) }
    if (!isUtf8(key)) header.rawKey = Buffer.from(key)
    headers.push(header)
  })
  return headers
}

export type HeaderVisitor = (keyStart: number, keyLength: number, valueStart: number, valueLength: number) => void

export function visitHeaders({ bytes, spans }: Slice, index: number, visit: HeaderVisitor): void {
  let at = spans[index * SPAN + HEADERS_START]
  if (at < 0) return
  const readVarint = () => {
    let zigzag = 0
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      byte = bytes[at++]
      zigzag |= (byte & 0x7f) << shift
    }
    return (zigzag >>> 1) ^ -(zigzag & 1)
  }
  for (let left = readVarint(); left > 0; left--) {
    const keyLength = readVarint()
    const keyStart = at
    at += keyLength
    const valueLength = readVarint()
    visit(keyStart, keyLength, at, valueLength)
    at += Math.max(valueLength, 0)
  }
}

export type SliceEvent = Pick<Event, 'offset' | 'timestamp' | 'key' | 'value' | 'headers'>

/** Packs events into a slice, for sources that hold them as objects. */
export function sliceOf(topic: string, partition: number, events: readonly SliceEvent[], nextOffset: number): Slice {
  const parts: Buffer[] = []
  const spans = new Int32Array(events.length * SPAN)
  let size = 0
  const append = (part: Buffer | null) => {
    const start = size
    if (part) {
      parts.push(part)
      size += part.length
    }
    return start
  }
  const appendSized = (part: Buffer | null) => {
    append(varint(part?.length ?? -1))
    append(part)
  }
  events.forEach(({ key, value, headers }, index) => {
    const at = index * SPAN
    spans[at + KEY_START] = append(key)
    spans[at + KEY_LENGTH] = key?.length ?? -1
    spans[at + VALUE_START] = append(value)
    spans[at + VALUE_LENGTH] = value?.length ?? -1
    spans[at + HEADERS_START] = headers.length === 0 ? -1 : append(varint(headers.length))
    for (const header of headers) {
      appendSized(header.rawKey ?? Buffer.from(header.key))
      appendSized(header.value)
    }
  })
  return {
    topic,
    partition,
    bytes: Buffer.concat(parts, size),
    count: events.length,
    offsets: Float64Array.from(events, (event) => Number(event.offset)),
    timestamps: Float64Array.from(events, (event) => event.timestamp ?? Number.NaN),
    spans,
    nextOffset,
  }
}

/** The zigzag varint that Kafka and Avro share. */
export function varint(value: number | bigint): Buffer {
  const signed = BigInt(value)
  const bytes: number[] = []
  let rest = (signed << 1n) ^ (signed >> 63n)
  for (; rest >= 0x80n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80)
  return Buffer.from([...bytes, Number(rest)])
}

function copy(bytes: Buffer, start: number, length: number): Buffer | null {
  if (length < 0) return null
  const own = Buffer.allocUnsafe(length)
  own.set(new Uint8Array(bytes.buffer, bytes.byteOffset + start, length))
  return own
}
