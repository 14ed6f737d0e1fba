import { isUtf8 } from 'node:buffer'
import { NonRecoverableEventError } from './errors.ts'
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
  /** The source has checked that every span, and every header, lies inside `bytes`. Each event's key, value and headers follow those of the one before, in that order. */
  readonly spans: Int32Array
  /** Where reading goes on. Every event below it has been handed out. */
  readonly nextOffset: number
  /** Kafka's leader epoch for all offsets that the slice moves past, where the source has one. A slice never spans two. */
  readonly leaderEpoch?: number
  /** Headers of every event, in place of its own, which cost nothing until an event is copied out. Rows lack them. */
  readonly commonHeaders?: readonly Header[]
  /** Nothing will ever write to `bytes` again, so an event may keep a view of them. */
  readonly isNeverReused?: boolean
}

/** A header takes two bytes in Kafka and hundreds as an object, so no more than these become objects or enter a row. */
export const MAX_HEADERS = 100_000
/** A longer name is shortened, and whole only in `rawKey`. */
const MAX_NAME_BYTES = 64 << 10
/** A copy of a larger key or value would double what an oversized event takes. */
const MOST_COPIED = 64 << 20
const EMPTY = Buffer.alloc(0)

/** Copies one event out of its slice. */
export function eventAt(slice: Slice, index: number, epoch: number): Event {
  const { spans } = slice
  const at = index * SPAN
  const timestamp = slice.timestamps[index]
  const event: Event = {
    topic: slice.topic,
    partition: slice.partition,
    offset: BigInt(slice.offsets[index]),
    epoch,
    timestamp: Number.isNaN(timestamp) ? null : timestamp,
    key: partOf(slice, spans[at + KEY_START], spans[at + KEY_LENGTH]),
    value: partOf(slice, spans[at + VALUE_START], spans[at + VALUE_LENGTH]),
    headers: headersAt(slice, index),
  }
  if (headerCountAt(slice, index) > MAX_HEADERS) event.moreHeaders = moreHeadersAt(slice, index)
  return event
}

/** No more than `MAX_HEADERS`. */
export function headersAt(slice: Slice, index: number): Header[] {
  const { bytes, spans, commonHeaders } = slice
  if (commonHeaders) return commonHeaders.map(({ key, value }) => ({ key, value: value && Buffer.from(value) }))
  const headers: Header[] = []
  const start = spans[index * SPAN + HEADERS_START]
  if (start < 0) return headers
  for (const cursor = new HeaderCursor(bytes, start); headers.length < MAX_HEADERS && cursor.next(); )
    headers.push(cursor.header((start, length) => partOf(slice, start, length)))
  return headers
}

function moreHeadersAt({ bytes, spans }: Slice, index: number): Buffer {
  const cursor = new HeaderCursor(bytes, spans[index * SPAN + HEADERS_START])
  for (let passed = 0; passed < MAX_HEADERS; passed++) cursor.next()
  const { at, left } = cursor
  while (cursor.next());
  return Buffer.concat([varint(left), bytes.subarray(at, cursor.at)])
}

export function headerCountAt({ bytes, spans }: Slice, index: number): number {
  const start = spans[index * SPAN + HEADERS_START]
  return start < 0 ? 0 : new HeaderCursor(bytes, start).left
}

/** The cause with which an event fails where all of its headers are needed, if it has too many. */
export function tooManyHeaders(slice: Slice, index: number): NonRecoverableEventError | undefined {
  if (headerCountAt(slice, index) <= MAX_HEADERS) return undefined
  const message = `the event has more than ${MAX_HEADERS} headers`
  return new NonRecoverableEventError('LIMIT_EXCEEDED', message, { kind: 'too-many-headers', path: '_headers' })
}

/** Steps through headers in Kafka's record encoding. */
export class HeaderCursor {
  /** How many have yet to be read. */
  left: number
  keyStart = 0
  keyLength = 0
  valueStart = 0
  /** -1 for null. */
  valueLength = 0

  /** @param at where their count is; from then on, where the next one starts */
  constructor(
    private readonly bytes: Buffer,
    public at = 0,
  ) {
    this.left = this.readVarint()
  }

  next(): boolean {
    if (this.left <= 0) return false
    this.left--
    this.keyLength = this.readVarint()
    this.keyStart = this.at
    this.at += this.keyLength
    this.valueLength = this.readVarint()
    this.valueStart = this.at
    this.at += Math.max(this.valueLength, 0)
    return true
  }

  /** The one read last. Unless `take` copies them, its buffers are views. */
  header(take = (start: number, length: number): Buffer | null => this.bytes.subarray(start, start + length)): Header {
    const { bytes, keyStart, keyLength, valueStart, valueLength } = this
    const key = bytes.toString('utf8', keyStart, keyStart + Math.min(keyLength, MAX_NAME_BYTES))
    const header: Header = { key, value: valueLength < 0 ? null : take(valueStart, valueLength) }
    const isLossy =
      keyLength > MAX_NAME_BYTES || (key.includes('\ufffd') && !isUtf8(bytes.subarray(keyStart, keyStart + keyLength)))
    if (isLossy) header.rawKey = take(keyStart, keyLength) as Buffer
    return header
  }

  private readVarint(): number {
    let zigzag = 0
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      byte = this.bytes[this.at++]
      zigzag |= (byte & 0x7f) << shift
    }
    return (zigzag >>> 1) ^ -(zigzag & 1)
  }
}

type HeaderVisitor = (keyStart: number, keyLength: number, valueStart: number, valueLength: number) => void

export function visitHeaders({ bytes, spans }: Slice, index: number, visit: HeaderVisitor): void {
  const start = spans[index * SPAN + HEADERS_START]
  if (start < 0) return
  for (const cursor = new HeaderCursor(bytes, start); cursor.next(); )
    visit(cursor.keyStart, cursor.keyLength, cursor.valueStart, cursor.valueLength)
}

export type SliceEvent = Pick<Event, 'offset' | 'timestamp' | 'key' | 'value' | 'headers' | 'moreHeaders'>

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
  events.forEach(({ key, value, headers, moreHeaders }, index) => {
    const more = moreHeaders && new HeaderCursor(moreHeaders)
    const headerCount = headers.length + (more?.left ?? 0)
    const at = index * SPAN
    spans[at + KEY_START] = append(key)
    spans[at + KEY_LENGTH] = key?.length ?? -1
    spans[at + VALUE_START] = append(value)
    spans[at + VALUE_LENGTH] = value?.length ?? -1
    spans[at + HEADERS_START] = headerCount === 0 ? -1 : append(varint(headerCount))
    for (const header of headers) {
      appendSized(header.rawKey ?? Buffer.from(header.key))
      appendSized(header.value)
    }
    if (more) append(moreHeaders.subarray(more.at))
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

function partOf({ bytes, isNeverReused }: Slice, start: number, length: number): Buffer | null {
  if (length < 0) return null
  if (length === 0) return EMPTY
  if (isNeverReused && length > MOST_COPIED) return bytes.subarray(start, start + length)
  const own = Buffer.allocUnsafe(length)
  own.set(new Uint8Array(bytes.buffer, bytes.byteOffset + start, length))
  return own
}
