import { charge, LIMITS } from '../../engine/limits.ts'
import { BAD_COUNT, BAD_INTEGER, BAD_LENGTH, REST, SIZED, TOO_LARGE, TRUNCATED } from '../../engine/wasm/codes.ts'
import { type AvroType, takesNoBytes } from './schema.ts'

// Avro's primitives, for the code that makes text of a value. Each reader returns the position after what it has read,
// which is not past `end`; or a defect, which is negative.

/** What the last read gave: an int, a length or a count; or the low and high words of a long. */
export const result = new Int32Array(2)
const long = new BigInt64Array(result.buffer)

export function readLong(bytes: Uint8Array, start: number, end: number): number {
  let [low, high] = [0, 0]
  for (let at = start, shift = 0; at < end; shift += 7) {
    const byte = bytes[at++]
    if (shift === 63 && byte > 1) return BAD_INTEGER
    if (shift < 32) low |= (byte & 0x7f) << shift
    if (shift >= 28) high |= shift === 28 ? (byte & 0x7f) >> 4 : (byte & 0x7f) << (shift - 32)
    if (byte >= 0x80) continue
    result[0] = ((low >>> 1) | (high << 31)) ^ -(low & 1)
    result[1] = (high >>> 1) ^ -(low & 1)
    return at
  }
  return TRUNCATED
}

export function readInt(bytes: Uint8Array, at: number, end: number): number {
  const next = readLong(bytes, at, end)
  return next < 0 || result[1] === result[0] >> 31 ? next : BAD_INTEGER
}

export const lastLong = () => long[0]

/** The long that was read last, rounded if it is past 2^53. */
export const lastNumber = () => result[1] * 2 ** 32 + (result[0] >>> 0)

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
    if (result[0] < 0) return BAD_LENGTH
  } else result[0] = size === REST ? end - at : size
  return result[0] > end - start ? TRUNCATED : start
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
  let at = readLong(bytes, start, end)
  if (at < 0) return at
  const count = Math.abs(lastNumber())
  // A negative count is followed by the block's size.
  if (result[1] < 0) at = readSpan(bytes, at, end, SIZED)
  if (at < 0) return at
  if (count * leastBytes > end - at) return BAD_COUNT
  if (!charge(count * weight)) return TOO_LARGE
  result[0] = count
  return at
}
