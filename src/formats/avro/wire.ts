import { joinWords } from '../../engine/fixed-column.ts'
import { tableOf } from '../../engine/grow.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { BAD_COUNT, BAD_INTEGER, BAD_LENGTH, TOO_LARGE, TRUNCATED } from './causes.ts'
import { type AvroType, takesNoBytes } from './schema.ts'

/** Reads the value at `at` on the stage, not past `end`. Returns the position after it, or a defect, which is negative. */
export type Reader = (at: number, end: number) => number

const words = tableOf(0, 0)

/** What the last read gave: an int, a length or a count; or the low and high words of a long. */
export const result = words

export function readLong(bytes: Uint8Array, start: number, end: number): number {
  // Unrolled, and the end is checked last: bytes past it are at worst read in vain.
  let at = start
  let byte = bytes[at++]
  let low = byte & 0x7f
  let high = 0
  if (byte >= 0x80) {
    byte = bytes[at++]
    low |= (byte & 0x7f) << 7
    if (byte >= 0x80) {
      byte = bytes[at++]
      low |= (byte & 0x7f) << 14
      if (byte >= 0x80) {
        byte = bytes[at++]
        low |= (byte & 0x7f) << 21
        if (byte >= 0x80) {
          byte = bytes[at++]
          low |= byte << 28
          high = (byte & 0x7f) >> 4
          for (let shift = 3; byte >= 0x80; shift += 7) {
            byte = bytes[at++]
            if (shift === 31 && byte > 1) return at > end ? TRUNCATED : BAD_INTEGER
            high |= (byte & 0x7f) << shift
          }
        }
      }
    }
  }
  const sign = (low << 31) >> 31
  words[0] = ((low >>> 1) | (high << 31)) ^ sign
  words[1] = (high >>> 1) ^ sign
  return at > end ? TRUNCATED : at
}

export function readInt(bytes: Uint8Array, at: number, end: number): number {
  if (at >= end) return TRUNCATED
  const byte = bytes[at]
  if (byte >= 0x80) return readLongerInt(bytes, at, end)
  words[0] = (byte >> 1) ^ ((byte << 31) >> 31)
  return at + 1
}

function readLongerInt(bytes: Uint8Array, at: number, end: number): number {
  const next = readLong(bytes, at, end)
  return next < 0 || words[1] === words[0] >> 31 ? next : BAD_INTEGER
}

export const lastLong = () => joinWords(words[0], words[1])

/** The long that was read last, rounded if it is past 2^53. */
export const lastNumber = () => words[1] * 2 ** 32 + (words[0] >>> 0)

/** The size of a value that carries its own length, and of one that is the rest of the event. */
export const SIZED = -1
export const REST = -2

export function sizeOf(type: AvroType): number {
  if (type.kind === 'fixed') return type.size
  return 'unsized' in type && type.unsized ? REST : SIZED
}

/** Finds a run of bytes: returns where it starts, and leaves its length as the result. */
export function readSpan(bytes: Uint8Array, at: number, end: number, size: number): number {
  let start = at
  if (size === SIZED) {
    start = readInt(bytes, at, end)
    if (start < 0) return start
    if (words[0] < 0) return BAD_LENGTH
  } else words[0] = size === REST ? end - at : size
  return words[0] > end - start ? TRUNCATED : start
}

export interface ItemCost {
  /** The memory that one item may take beyond its own bytes. */
  weight: number
  /** 1, or 0 for items that take no bytes. */
  leastBytes: number
}

export function itemCost({ kind, items }: { kind: 'array' | 'map'; items: AvroType }, weight: number): ItemCost {
  if (kind === 'map' || !takesNoBytes(items)) return { weight, leastBytes: 1 }
  return { weight: Math.max(weight, LIMITS.decodedBytes / LIMITS.emptyItems), leastBytes: 0 }
}

/** Reads the head of an array's or map's block, and leaves the number of its items as the result. */
export function readBlock(bytes: Uint8Array, start: number, end: number, weight: number, leastBytes: number): number {
  const first = start < end ? bytes[start] : 0xff
  if ((first & 0x81) !== 0) return readLongBlock(bytes, start, end, weight, leastBytes)
  return admitItems(first >> 1, start + 1, end, weight, leastBytes)
}

function readLongBlock(bytes: Uint8Array, start: number, end: number, weight: number, leastBytes: number): number {
  let at = readLong(bytes, start, end)
  if (at < 0) return at
  let count = lastNumber()
  if (count < 0) {
    count = -count
    at = readSpan(bytes, at, end, SIZED)
    if (at < 0) return at
  }
  return admitItems(count, at, end, weight, leastBytes)
}

function admitItems(count: number, at: number, end: number, weight: number, leastBytes: number): number {
  if (count * leastBytes > end - at) return BAD_COUNT
  if (!charge(count * weight)) return TOO_LARGE
  words[0] = count
  return at
}
