import { compare, head } from './bytes'
import { BOUND_BYTES } from './codes'
import { Column } from './column'
import { report } from './memory'

// Each of these reports where the least value is and its length, then the same of the greatest. They report an address
// of 0 where a NaN leaves the values without an order that readers agree on.

const EXTREMES = memory.data(16, 8)

function reportBounds(least: usize, leastLength: usize, greatest: usize, greatestLength: usize): void {
  report(0, least)
  report(1, leastLength)
  report(2, greatest)
  report(3, greatestLength)
}

/** Of one or more values of the column's type. */
export function findFixedBounds(column: Column, start: usize, end: usize): void {
  const width = column.width
  if (width === 16) findWideBounds(start, end)
  else if (width === 1) findNumberBounds<u8>(start, end)
  else if (width === 4 && column.isReal) findNumberBounds<f32>(start, end)
  else if (width === 4) findNumberBounds<i32>(start, end)
  else if (column.isReal) findNumberBounds<f64>(start, end)
  else findNumberBounds<i64>(start, end)
}

function findNumberBounds<T extends number>(start: usize, end: usize): void {
  let least = load<T>(start)
  let greatest = least
  let isOrdered = true
  for (let at = start; at < end; at += sizeof<T>()) {
    const value = load<T>(at)
    if (value < least) least = value
    else if (value > greatest) greatest = value
    else if (!(value >= least)) isOrdered = false
  }
  // The zeros compare as equal, so either may hide behind the other.
  store<T>(EXTREMES, isFloat<T>() && least === 0 ? (-0.0 as T) : least)
  store<T>(EXTREMES, greatest === 0 ? (0 as T) : greatest, 8)
  reportBounds(isOrdered ? EXTREMES : 0, sizeof<T>(), EXTREMES + 8, sizeof<T>())
}

function isLessWide(a: usize, b: usize): bool {
  const aHigh = bswap(load<i64>(a))
  const bHigh = bswap(load<i64>(b))
  return aHigh === bHigh ? bswap(load<u64>(a, 8)) < bswap(load<u64>(b, 8)) : aHigh < bHigh
}

function findWideBounds(start: usize, end: usize): void {
  let least = start
  let greatest = start
  for (let at = start + 16; at < end; at += 16) {
    if (isLessWide(at, least)) least = at
    else if (isLessWide(greatest, at)) greatest = at
  }
  reportBounds(least, 16, greatest, 16)
}

const REVERSED = memory.data<u8>([7, 6, 5, 4, 3, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0])

function prefixOf(value: usize): u64 {
  const bytes = head(value + 4, min<usize>(load<u32>(value), 8))
  return i64x2.extract_lane(i8x16.swizzle(bytes, v128.load(REVERSED)), 0)
}

function compareListed(a: usize, b: usize): i32 {
  return compare(a + 4, load<u32>(a), b + 4, load<u32>(b))
}

/** Of a list of one or more strings. */
export function findStringBounds(column: Column): void {
  const list = column.list.start
  let least = list
  let greatest = list
  let leastPrefix = prefixOf(list)
  let greatestPrefix = leastPrefix
  for (let start = column.starts.start; start < column.starts.end; start += 4) {
    const value = list + load<u32>(start)
    // Most values are ruled out by their first eight bytes.
    const prefix = prefixOf(value)
    if (prefix <= leastPrefix && compareListed(value, least) < 0) {
      least = value
      leastPrefix = prefix
    } else if (prefix >= greatestPrefix && compareListed(value, greatest) > 0) {
      greatest = value
      greatestPrefix = prefix
    }
  }
  reportBounds(least + 4, min(load<u32>(least), BOUND_BYTES), greatest + 4, min(load<u32>(greatest), BOUND_BYTES))
}
