import { HEADERS_START, KEY_LENGTH, KEY_START, SPAN, VALUE_LENGTH, VALUE_START } from '../../../core/slice.ts'
import { malformed } from './unpack.ts'

export const SLICE_BYTES = 1 << 20
const SLICE_EVENTS = 8192
export const NO_TIMESTAMP = -1

/** The memory behind one reader's slices, used again for each. */
export class SliceTables {
  readonly offsets = new Float64Array(SLICE_EVENTS)
  readonly timestamps = new Float64Array(SLICE_EVENTS)
  readonly spans = new Int32Array(SLICE_EVENTS * SPAN)
  count = 0
  /** The bytes of the records noted so far. */
  size = 0
  private mergeBuffer: Buffer | undefined

  get full(): boolean {
    return this.count === SLICE_EVENTS || this.size >= SLICE_BYTES
  }

  get heldBytes(): number {
    return (
      this.offsets.byteLength + this.timestamps.byteLength + this.spans.byteLength + (this.mergeBuffer?.length ?? 0)
    )
  }

  /** Where small decompressed batches are put side by side. */
  get merged(): Buffer {
    this.mergeBuffer ??= Buffer.allocUnsafeSlow(SLICE_BYTES)
    return this.mergeBuffer
  }
}

/** Reads the batches of one reply in turn. It can pause inside a batch. */
export interface Cursor {
  /** Where the batch's unread events lie. They may be moved to another buffer. */
  bytes: Buffer
  at: number
  end: number
  /** How many they are. */
  readonly left: number
  /** The offset after those that have been read. */
  readonly nextOffset: number
  /** Goes to the batch that starts at this place in the reply. None are left if it holds no events. */
  open(start: number): void
  /** Notes events from offset `from` on, until the batch ends or the tables are full. */
  readInto(tables: SliceTables, from: number): void
}

/** Reads the records inside a batch of format 2. */
export class RecordCursor {
  at = 0
  end = 0
  /** The records of the batch that are still to be read. */
  left = 0
  baseOffset = 0
  lastOffsetDelta = 0
  previousDelta = -1
  baseTimestamp = 0
  /** Under LogAppendTime every record has the batch's time. */
  sharesTimestamp = false

  constructor(public bytes: Buffer) {}

  /** At its end, past the batch rather than its last record, which compaction may have removed. */
  get nextOffset(): number {
    return this.baseOffset + (this.left > 0 ? this.previousDelta : this.lastOffsetDelta) + 1
  }

  readInto(tables: SliceTables, from: number): void {
    const { offsets, timestamps, spans } = tables
    while (this.left > 0 && !tables.full) {
      const length = this.varint()
      if (length < 0 || length > this.end - this.at) throw malformed('a record runs past the end of the batch')
      const recordEnd = this.at + length
      this.at++ // attributes
      const timeDelta = this.varlong()
      const delta = this.varint()
      if (delta <= this.previousDelta || delta > this.lastOffsetDelta) throw malformed('its offsets are out of order')

      const index = tables.count
      const span = index * SPAN
      const keyLength = this.varint()
      spans[span + KEY_START] = this.skipField(keyLength, recordEnd)
      spans[span + KEY_LENGTH] = keyLength
      const valueLength = this.varint()
      spans[span + VALUE_START] = this.skipField(valueLength, recordEnd)
      spans[span + VALUE_LENGTH] = valueLength
      const headersStart = this.at
      const headers = this.varint()
      spans[span + HEADERS_START] = headers === 0 ? -1 : headersStart
      if (headers !== 0) this.skipHeaders(headers, recordEnd)
      if (this.at !== recordEnd) throw malformed('a record and its fields differ in length')
      if (--this.left === 0 && recordEnd !== this.end) throw malformed('bytes follow its last record')

      this.previousDelta = delta
      const offset = this.baseOffset + delta
      if (offset < from) continue
      const timestamp = this.sharesTimestamp ? this.baseTimestamp : this.baseTimestamp + timeDelta
      offsets[index] = offset
      timestamps[index] = timestamp === NO_TIMESTAMP ? Number.NaN : timestamp
      tables.count = index + 1
      tables.size += length
    }
  }

  /** Reads the type from the key of a control batch's record. */
  controlType(): number {
    this.varint() // length
    this.at++ // attributes
    this.varlong() // timestamp
    this.varint() // offset
    const keyLength = this.varint()
    if (keyLength < 4) throw malformed('a transaction marker has no type')
    return this.bytes.readInt16BE(this.skipField(keyLength, this.end) + 2)
  }

  private skipHeaders(count: number, recordEnd: number): void {
    if (count < 0) throw malformed('a record has a negative number of headers')
    for (let left = count; left > 0; left--) {
      const keyLength = this.varint()
      if (keyLength < 0) throw malformed('a header has no key')
      this.skipField(keyLength, recordEnd)
      this.skipField(this.varint(), recordEnd)
    }
  }

  /** Returns where the field starts. */
  private skipField(length: number, recordEnd: number): number {
    const start = this.at
    if (length > 0) this.at += length
    if (length < -1 || this.at > recordEnd) throw malformed('a field runs past the end of its record')
    return start
  }

  // These may read a few bytes past the end; the callers' checks on `at` catch that.
  private varint(): number {
    // Kept small, so that the compiler inlines every use.
    const { bytes, at } = this
    let zigzag = bytes[at]
    if (zigzag < 0x80) {
      this.at = at + 1
    } else {
      zigzag = (zigzag & 0x7f) | (bytes[at + 1] << 7)
      if (zigzag >= 0x4000) return this.longVarint()
      this.at = at + 2
    }
    return (zigzag >> 1) ^ -(zigzag & 1)
  }

  private longVarint(): number {
    const start = this.at
    const value = this.varlong()
    if (this.at - start > 5 || value !== (value | 0)) throw malformed('a number is too long')
    return value | 0
  }

  private varlong(): number {
    const { bytes } = this
    const first = bytes[this.at++]
    let half = (first & 0x7f) >> 1
    for (let byte = first, scale = 64; byte >= 0x80; scale *= 128) {
      if (scale > 2 ** 62) throw malformed('a number is too long')
      byte = bytes[this.at++]
      half += (byte & 0x7f) * scale
    }
    return first & 1 ? -half - 1 : half
  }
}
