import { crc32 } from '@node-rs/crc32'
import { withHeaderChecksum } from '../../../core/codecs/lz4-frame.ts'
import { HEADERS_START, KEY_LENGTH, KEY_START, SPAN, VALUE_LENGTH, VALUE_START } from '../../../core/slice.ts'
import { CODEC, LENGTH, LOG_APPEND_TIME, MAGIC, MESSAGE_ATTRIBUTES, SMALLEST_MESSAGE } from './header.ts'
import { type Cursor, NO_TIMESTAMP, type SliceTables } from './record-cursor.ts'
import { badChecksum, decompressRecords, malformed } from './unpack.ts'

/** The checksum covers everything after it. */
const CRC = 12
/** Only format 1 has it. The key follows, and then the value, each behind its length. */
const TIMESTAMP = 18
const LZ4 = 3

/** Reads messages of formats 0 and 1. A compressed one is a wrapper, whose value is a run of plain ones. */
export class MessageCursor implements Cursor {
  bytes: Buffer
  at = 0
  end = 0
  left = 0
  nextOffset = 0
  /** What the offsets inside the wrapper count from. */
  private baseOffset = 0
  /** The wrapper's, if it stands for those inside. */
  private sharedTimestamp: number | undefined

  constructor(private readonly reply: Buffer) {
    this.bytes = reply
  }

  open(start: number): void {
    const { reply } = this
    this.bytes = reply
    this.at = start
    this.end = messageEnd(reply, start)
    if (!isSound(reply, start, this.end)) throw badChecksum()
    this.left = 1
    this.baseOffset = 0
    this.sharedTimestamp = undefined
    if (reply[start + MESSAGE_ATTRIBUTES] & CODEC) this.unwrap(start)
  }

  readInto(tables: SliceTables, from: number): void {
    const { bytes } = this
    for (; this.left > 0 && !tables.full; this.left--) {
      const start = this.at
      const { keyStart, keyLength, valueStart, valueLength } = fieldsOf(bytes, start)
      const offset = this.baseOffset + int64In(bytes, start)
      if (offset < this.nextOffset) throw malformed('its offsets are out of order')
      this.nextOffset = offset + 1
      this.at = messageEnd(bytes, start)
      if (offset < from) continue
      const index = tables.count++
      const span = index * SPAN
      const timestamp = this.sharedTimestamp ?? timestampOf(bytes, start)
      tables.offsets[index] = offset
      tables.timestamps[index] = timestamp === NO_TIMESTAMP ? Number.NaN : timestamp
      tables.spans[span + KEY_START] = keyStart
      tables.spans[span + KEY_LENGTH] = keyLength
      tables.spans[span + VALUE_START] = valueStart
      tables.spans[span + VALUE_LENGTH] = valueLength
      tables.spans[span + HEADERS_START] = -1
      tables.size += this.at - start
    }
  }

  private unwrap(start: number): void {
    const { reply } = this
    const [format, attributes] = [reply[start + MAGIC], reply[start + MESSAGE_ATTRIBUTES]]
    const codec = attributes & CODEC
    const packed = reply.subarray(fieldsOf(reply, start).valueStart, this.end)
    this.bytes = decompressRecords(codec, format === 0 && codec === LZ4 ? withHeaderChecksum(packed) : packed)
    const { count, lastOffset } = checkWrapped(this.bytes, format)
    this.at = 0
    this.end = this.bytes.length
    this.left = count
    // A wrapper has the offset of its last message. Format 0 gives those inside in full, and format 1 from the first.
    this.baseOffset = int64In(reply, start) - lastOffset
    if (format === 0 && this.baseOffset !== 0) throw malformed('its offset is not that of its last message')
    if (attributes & LOG_APPEND_TIME) this.sharedTimestamp = timestampOf(reply, start)
  }
}

function checkWrapped(bytes: Buffer, format: number): { count: number; lastOffset: number } {
  let [count, lastOffset] = [0, -1]
  for (let at = 0; at < bytes.length; count++) {
    const end = at + SMALLEST_MESSAGE <= bytes.length ? messageEnd(bytes, at) : Infinity
    if (end > bytes.length || end < at + SMALLEST_MESSAGE) throw malformed('a message inside it has a wrong length')
    if (!isSound(bytes, at, end)) throw malformed('a message inside it fails its CRC check')
    if (bytes[at + MAGIC] !== format) throw malformed('a message inside it has another format')
    if (bytes[at + MESSAGE_ATTRIBUTES] & CODEC) throw malformed('a message inside it is compressed again')
    const offset = int64In(bytes, at)
    if (offset <= lastOffset || offset > Number.MAX_SAFE_INTEGER) throw malformed('its offsets are out of order')
    lastOffset = offset
    at = end
  }
  if (count === 0) throw malformed('it wraps no message')
  return { count, lastOffset }
}

function fieldsOf(bytes: Buffer, start: number) {
  const end = messageEnd(bytes, start)
  // A length that does not fit spoils the sum below.
  const lengthBefore = (field: number) => (field <= end ? bytes.readInt32BE(field - 4) : 0)
  const keyStart = start + TIMESTAMP + (bytes[start + MAGIC] === 1 ? 8 : 0) + 4
  const keyLength = lengthBefore(keyStart)
  const valueStart = keyStart + Math.max(keyLength, 0) + 4
  const valueLength = lengthBefore(valueStart)
  if (keyLength < -1 || valueLength < -1 || valueStart + Math.max(valueLength, 0) !== end) {
    throw malformed('a message and its fields differ in length')
  }
  return { keyStart, keyLength, valueStart, valueLength }
}

const int64In = (bytes: Buffer, at: number) => bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4)

const messageEnd = (bytes: Buffer, start: number) => start + CRC + bytes.readInt32BE(start + LENGTH)

const isSound = (bytes: Buffer, start: number, end: number) =>
  crc32(bytes.subarray(start + MAGIC, end)) === bytes.readUInt32BE(start + CRC)

const timestampOf = (bytes: Buffer, start: number) =>
  bytes[start + MAGIC] === 1 ? int64In(bytes, start + TIMESTAMP) : NO_TIMESTAMP
