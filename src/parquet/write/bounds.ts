import type { ByteList } from '../../engine/byte-list.ts'
import { joinWords, wordsOf } from '../../engine/fixed-column.ts'
import { tableOf, viewOf } from '../../engine/grow.ts'
import { BOUND_BYTES, type Bound } from '../../engine/stats.ts'
import type { ScalarType } from '../../engine/types.ts'

/** Null where a NaN leaves the values without an order that readers agree on. */
export type Bounds = { min: Bound; max: Bound } | null

export function widenBounds(a: Bounds, b: Bounds): Bounds {
  return a && b && { min: isLess(b.min, a.min) ? b.min : a.min, max: isLess(a.max, b.max) ? b.max : a.max }
}

const isLess = (a: Bound, b: Bound) => (a instanceof Uint8Array ? Buffer.compare(a, b as Uint8Array) < 0 : a < b)

/** The bounds of one or more fixed-width values. */
export function wordBounds(type: ScalarType, words: Int32Array, count: number): Bounds {
  if (type === 'float') return realBounds(Float64Array.from(new Float32Array(words.buffer, 0, count)))
  if (type === 'double') return realBounds(new Float64Array(words.buffer, 0, count))
  const width = wordsOf(type)
  if (width === 2) return longBounds(words, count)
  if (width === 4) return wideBounds(viewOf(words), count)
  let min = words[0]
  let max = min
  for (let i = 1; i < count; i++) {
    if (words[i] < min) min = words[i]
    if (words[i] > max) max = words[i]
  }
  if (type === 'boolean') return { min: min === 1, max: max === 1 }
  return type.startsWith('decimal') ? { min: BigInt(min), max: BigInt(max) } : { min, max }
}

function realBounds(values: Float64Array): Bounds {
  let min = Infinity
  let max = -Infinity
  for (let i = 0; i < values.length; i++) {
    const value = values[i]
    if (value < min) min = value
    if (value > max) max = value
    if (Number.isNaN(value)) return null
  }
  // The zeros compare as equal, so either may hide behind the other.
  return { min: min === 0 ? -0 : min, max: max === 0 ? 0 : max }
}

function longBounds(words: Int32Array, count: number): Bounds {
  const [minLow, minHigh, maxLow, maxHigh] = extremeWords(words, count)
  return { min: joinWords(minLow, minHigh), max: joinWords(maxLow, maxHigh) }
}

/** A function of its own, or V8 would throw the optimised loop away each time that it reached the bigints. */
function extremeWords(words: Int32Array, count: number): number[] {
  // With its top bit flipped, the unsigned low word compares as a signed one.
  const flip = 1 << 31
  let minLow = words[0] ^ flip
  let minHigh = words[1]
  let maxLow = minLow
  let maxHigh = minHigh
  for (let at = 2; at < count * 2; at += 2) {
    const low = words[at] ^ flip
    const high = words[at + 1]
    if (high < minHigh || (high === minHigh && low < minLow)) {
      minLow = low
      minHigh = high
    } else if (high > maxHigh || (high === maxHigh && low > maxLow)) {
      maxLow = low
      maxHigh = high
    }
  }
  return [minLow ^ flip, minHigh, maxLow ^ flip, maxHigh]
}

function wideBounds(view: DataView, count: number): Bounds {
  const compare = (a: number, b: number) =>
    view.getInt32(a) - view.getInt32(b) ||
    view.getUint32(a + 4) - view.getUint32(b + 4) ||
    view.getUint32(a + 8) - view.getUint32(b + 8) ||
    view.getUint32(a + 12) - view.getUint32(b + 12)
  let min = 0
  let max = 0
  for (let at = 16; at < count * 16; at += 16) {
    if (compare(at, min) < 0) min = at
    else if (compare(at, max) > 0) max = at
  }
  const read = (at: number) => (view.getBigInt64(at) << 64n) | view.getBigUint64(at + 8)
  return { min: read(min), max: read(max) }
}

/** At 4 + n, the bits of a big-endian word that belong to a value which has n bytes left. */
const PREFIX_MASKS = tableOf(0, 0, 0, 0, 0, -1 << 24, -1 << 16, -1 << 8, -1, -1, -1, -1, -1)

/** The bounds of one or more byte strings, in unsigned byte order. */
export function byteBounds(list: ByteList): Bounds {
  const { view, starts, count } = list
  let min = 0
  let max = 0
  // Most values are ruled out by their first eight bytes lying strictly between those of the bounds.
  let minHigh = 0x7fffffff
  let minLow = minHigh
  let maxHigh = ~minHigh
  let maxLow = maxHigh
  const masks = PREFIX_MASKS
  for (let index = 0; index < count; index++) {
    const start = starts[index] + 4
    const length = Math.min(8, starts[index + 1] - start)
    const high = (view.getInt32(start) & masks[length + 4]) ^ (1 << 31)
    const low = (view.getInt32(start + 4) & masks[length]) ^ (1 << 31)
    if ((high < minHigh || (high === minHigh && low <= minLow)) && compareValues(list, index, min) <= 0) {
      min = index
      minHigh = high
      minLow = low
    }
    if ((high > maxHigh || (high === maxHigh && low >= maxLow)) && compareValues(list, index, max) >= 0) {
      max = index
      maxHigh = high
      maxLow = low
    }
  }
  return { min: list.at(min).slice(0, BOUND_BYTES), max: list.at(max).slice(0, BOUND_BYTES) }
}

function compareValues(list: ByteList, a: number, b: number): number {
  const { view } = list
  const startA = list.startOf(a)
  const startB = list.startOf(b)
  const shared = Math.min(list.lengthOf(a), list.lengthOf(b))
  let at = 0
  for (; at + 4 <= shared; at += 4) {
    const wordA = view.getInt32(startA + at)
    const wordB = view.getInt32(startB + at)
    if (wordA !== wordB) return wordA >>> 0 < wordB >>> 0 ? -1 : 1
  }
  for (; at < shared; at++) {
    const difference = view.getUint8(startA + at) - view.getUint8(startB + at)
    if (difference !== 0) return difference
  }
  return list.lengthOf(a) - list.lengthOf(b)
}
