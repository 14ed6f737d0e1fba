import type { Encoding } from 'hyparquet'
import { readVarInt, readZigZagBigInt } from 'hyparquet/src/thrift.js'
import { viewOf } from '../../core/bytes.ts'
import type { StoredElement } from './footer.ts'

export const truncatedPage = () => new Error('a page is cut short')
export const damagedPage = () => new Error('a page is damaged')
export const unknownEncoding = (encoding: Encoding) => new Error(`it uses the encoding ${encoding}`)
export const usesDictionary = (encoding: Encoding) => encoding === 'PLAIN_DICTIONARY' || encoding === 'RLE_DICTIONARY'
export const bitWidth = (greatest: number) => Math.max(1, 32 - Math.clz32(greatest))

/** Reads a page's places in a dictionary of `entries` values. */
export function readIds(bytes: Uint8Array, entries: number, ids: Int32Array, count: number): Int32Array {
  if (readHybrid(bytes, 1, bytes.length, bytes[0], ids, count) >= entries)
    throw new Error('a page points past its dictionary')
  return ids
}

/** Reads `count` values of Parquet's hybrid of run-length encoding and bit packing, and returns the greatest. */
export function readHybrid(bytes: Uint8Array, from: number, to: number, width: number, out: Int32Array, count: number) {
  if (width > 24) throw new Error('a dictionary is too large')
  let at = from
  let greatest = 0
  for (let index = 0; index < count; ) {
    let header = 0
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      if (at >= to) throw truncatedPage()
      byte = bytes[at++]
      header |= (byte & 0x7f) << shift
    }
    const isPacked = (header & 1) === 1
    const end = Math.min(count, index + (header >>> 1) * (isPacked ? 8 : 1))
    const packed = isPacked ? end - index : 1
    const size = (packed * width + 7) >>> 3
    if (at + size > to) throw truncatedPage()
    if (end > index) greatest = Math.max(greatest, unpack(bytes, at, width, out, index, index + packed))
    if (!isPacked) out.fill(out[index], index, end)
    at += size
    index = end
  }
  return greatest
}

function unpack(bytes: Uint8Array, start: number, width: number, out: Int32Array, from: number, to: number): number {
  const mask = (1 << width) - 1
  let at = start | 0
  let buffered = 0
  let bits = 0
  let greatest = 0
  for (let index = from | 0; index < to; index++) {
    for (; bits < width; bits = (bits + 8) | 0) buffered |= bytes[at++] << bits
    const value = buffered & mask
    out[index] = value
    if (value > greatest) greatest = value
    buffered >>= width
    bits = (bits - width) | 0
  }
  return greatest
}

/** The value of a byte or less that is repeated `count` times, if the encoding is one such run. */
export function onlyValue(bytes: Uint8Array, from: number, to: number, count: number): number | undefined {
  let at = from
  for (let header = count * 2; ; header >>>= 7) {
    if (bytes[at++] !== (header < 0x80 ? header : (header & 0x7f) | 0x80)) return undefined
    if (header < 0x80) return at < to ? bytes[at] : undefined
  }
}

/** An array that is reused from page to page, with no promise about what it holds. */
export function scratch(): (length: number) => Int32Array {
  const kept = new Int32Array(1 << 18)
  return (length) => (length <= kept.length ? kept : new Int32Array(length))
}

const long = new BigInt64Array(1)
const halves = new Int32Array(long.buffer)

/** Reads DELTA_BINARY_PACKED integers of one or two words. hyparquet's reader makes several bigints for each. */
export function readDeltas(bytes: Uint8Array, words: number, out: Int32Array, count: number): void {
  const reader = { view: viewOf(bytes), offset: 0 }
  const blockSize = readVarInt(reader)
  const miniblocks = readVarInt(reader)
  const perMiniblock = blockSize / miniblocks
  if (readVarInt(reader) !== count || !(perMiniblock > 0 && perMiniblock % 8 === 0)) throw damagedPage()
  long[0] = readZigZagBigInt(reader)
  let low = halves[0]
  let high = halves[1]
  // With one word, the low half overwrites the high one.
  out[words - 1] = high
  out[0] = low
  for (let index = 1; index < count; ) {
    long[0] = readZigZagBigInt(reader)
    const leastLow = halves[0] >>> 0
    const leastHigh = halves[1]
    const widths = reader.offset
    reader.offset += miniblocks
    for (let miniblock = 0; miniblock < miniblocks && index < count; miniblock++) {
      const width = reader.view.getUint8(widths + miniblock)
      const end = Math.min(count, index + perMiniblock)
      let bit = reader.offset * 8
      if (width > 64 || bit + (end - index) * width > bytes.length * 8) throw truncatedPage()
      for (; index < end; index++, bit += width) {
        const sum = (low >>> 0) + leastLow + bitsAt(bytes, bit, Math.min(width, 32))
        const deltaHigh = width > 32 ? bitsAt(bytes, bit + 32, width - 32) : 0
        low = sum | 0
        high = (high + leastHigh + deltaHigh + Math.floor(sum / 2 ** 32)) | 0
        out[index * words + words - 1] = high
        out[index * words] = low
      }
      reader.offset += (perMiniblock * width) / 8
    }
  }
}

function bitsAt(bytes: Uint8Array, bit: number, width: number): number {
  if (width === 0) return 0
  let at = bit >>> 3
  let value = bytes[at] >>> (bit & 7)
  for (let got = 8 - (bit & 7); got < width; got += 8) value |= bytes[++at] << got
  return (value << (32 - width)) >>> (32 - width)
}

export const JULIAN_DAY_OF_1970 = 2_440_588
const WORD = 2 ** 32
/** A day's microseconds are this times 2 ** 13. */
const DAY_FACTOR = 10_546_875

/** Reads PLAIN values of a fixed width as a column keeps them, in `width` words each. A boolean takes one here. */
export function readPlainWords(
  bytes: Uint8Array,
  element: StoredElement,
  width: number,
  out: Int32Array,
  count: number,
) {
  const { type, length = 0 } = element
  const size = type === 'BOOLEAN' ? 1 / 8 : type === 'INT96' ? 12 : type === 'FIXED_LEN_BYTE_ARRAY' ? length : width * 4
  if (count * size > bytes.length) throw truncatedPage()
  if (type === 'BOOLEAN') for (let at = 0; at < count; at++) out[at] = (bytes[at >> 3] >> (at & 7)) & 1
  else if (type === 'INT96') readInt96(viewOf(bytes), out, count)
  else if (type === 'FIXED_LEN_BYTE_ARRAY') readDecimals(bytes, length, width * 4, new Uint8Array(out.buffer), count)
  else new Uint8Array(out.buffer).set(bytes.subarray(0, count * size))
}

/** Spark's timestamps: nanoseconds of the day, then the Julian day. */
function readInt96(view: DataView, out: Int32Array, count: number): void {
  for (let index = 0; index < count; index++) {
    const nanos = view.getUint32(index * 12, true) + view.getInt32(index * 12 + 4, true) * WORD
    if (nanos % 1000 !== 0 || !Number.isSafeInteger(nanos)) throw new Error('a timestamp is finer than microseconds')
    // Split so that no step leaves the integers that a double holds.
    const days = (view.getInt32(index * 12 + 8, true) - JULIAN_DAY_OF_1970) * DAY_FACTOR
    const high = Math.floor(days / 2 ** 19)
    const rest = (days - high * 2 ** 19) * 2 ** 13 + nanos / 1000
    out[index * 2] = rest | 0
    out[index * 2 + 1] = high + Math.floor(rest / WORD)
  }
}

/** From big-endian integers of `length` bytes to ones of `size` bytes, which stay big-endian only at 16. */
function readDecimals(bytes: Uint8Array, length: number, size: number, out: Uint8Array, count: number): void {
  for (let index = 0; index < count; index++) {
    const last = (index + 1) * length - 1
    const sign = bytes[index * length] < 0x80 ? 0 : 0xff
    for (let place = 0; place < size; place++) {
      out[index * size + (size === 16 ? 15 - place : place)] = place < length ? bytes[last - place] : sign
    }
  }
}
