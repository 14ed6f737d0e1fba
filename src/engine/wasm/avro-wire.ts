import { BAD_COUNT, BAD_INDEX, BAD_LENGTH, REST, SIZED, TOO_LARGE, TRUNCATED } from './codes'
import { isShort, readInt, reading, readLong } from './wire'

/** Finds a run of bytes: returns where it starts, and leaves its length as the number. */
export function readSpan(p: usize, end: usize, size: i32): usize {
  let start = p
  if (size === SIZED) {
    start = readInt(p, end)
    if (!start) return 0
    if (reading.number < 0) return reading.fail(BAD_LENGTH)
  } else reading.number = size === REST ? i64(end - p) : i64(size)
  return reading.number > i64(end - start) ? reading.fail(TRUNCATED) : start
}

/** Reads which of `count` branches or symbols is meant. */
export function readIndex(p: usize, end: usize, count: u32): usize {
  const next = readInt(p, end)
  return next && u32(reading.number) >= count ? reading.fail(BAD_INDEX) : next
}

/** Reads the head of an array's or map's block, and leaves the count of its items as the number. */
export function readBlock(start: usize, end: usize, weight: u32, leastBytes: u32): usize {
  let p = start + 1
  let count = u64(load<u8>(start) >> 1)
  if (!isShort(start, end)) {
    p = readLong(start, end)
    if (!p) return 0
    count = u64(abs(reading.number))
    // A negative count is followed by the block's size.
    if (reading.number < 0) p = readSpan(p, end, SIZED)
    if (!p) return 0
  }
  if (count * leastBytes > u64(end - p)) return reading.fail(BAD_COUNT)
  if (!reading.charge(i64(min(count, u64(1) << 31) * weight))) return reading.fail(TOO_LARGE)
  reading.number = i64(count)
  return p
}
