import { head } from './bytes'
import { Bytes } from './memory'

// Parquet's hybrid of run-length encoding and bit packing, for widths up to 16.

/** A bit-packed run's header stays one byte, so it can be filled in afterwards. */
const MOST_GROUPS = 63

export function bitWidth(greatest: usize): u32 {
  return max<u32>(1, 32 - u32(clz(greatest)))
}

export function appendRun(page: Bytes, value: u16, length: usize, width: u32): void {
  page.end = writeRun(page.reserve(8), value, length, width)
}

function writeRun(start: usize, value: u16, length: usize, width: u32): usize {
  let at = start
  let header = length << 1
  for (; header >= 0x80; header >>= 7) store<u8>(at++, header | 0x80)
  store<u8>(at++, header)
  store<u16>(at, value)
  return at + (width > 8 ? 2 : 1)
}

function eightAt<T>(values: usize, index: usize): v128 {
  return sizeof<T>() === 1 ? v128.load8x8_u(values + index) : v128.load(values + (index << 1))
}

/** `T` is `u8` or `u16`. */
export function appendHybrid<T>(page: Bytes, values: usize, count: usize, width: u32): void {
  let out = page.reserve(((count >> 3) + 1) * (width + 1))
  const shortestRun: usize = width < 4 ? 32 : 16
  const half = width >> 1
  // With an odd width, the second four values start in the middle of a byte.
  const odd = u64(width & 1) << 2
  const lowPairs = i32x4.splat(0xffff)
  const lowFours = i64x2.splat(0xffffffff)
  let header: usize = 0
  let groups = 0
  let index: usize = 0
  while (index < count) {
    let eight = eightAt<T>(values, index)
    const first = u16(load<T>(values + index * sizeof<T>()))
    const same = i16x8.splat(first)
    // Only values below 256 make runs, because parquetjs-lite misreads others.
    if (!v128.any_true(v128.xor(eight, same)) && first < 256) {
      let end = index + 8
      while (end < count && !v128.any_true(v128.xor(eightAt<T>(values, end), same))) end += 8
      end = min(end, count)
      if (end - index >= shortestRun) {
        out = writeRun(out, first, end - index, width)
        groups = 0
        index = end
        continue
      }
    }
    if (count - index < 8) eight = v128.and(eight, head(ONES, (count - index) << 1))
    if (!groups) header = out++
    const pairs = v128.or(v128.and(eight, lowPairs), i32x4.shl(i32x4.shr_u(eight, 16), width))
    const fours = v128.or(v128.and(pairs, lowFours), i64x2.shl(i64x2.shr_u(pairs, 32), width << 1))
    const low = u64(i64x2.extract_lane(fours, 0))
    store<u64>(out, low)
    store<u64>(out + half, (u64(i64x2.extract_lane(fours, 1)) << odd) | (odd ? low >> u64(half << 3) : 0))
    out += width
    index += 8
    store<u8>(header, (++groups << 1) | 1)
    if (groups === MOST_GROUPS) groups = 0
  }
  page.end = out
}

const ONES = memory.data<i64>([-1, -1])

/** Packs bytes that are 0 or 1. */
export function appendBits(page: Bytes, values: usize, count: usize): void {
  const out = page.extend((count + 7) >> 3)
  for (let index: usize = 0; index < count; index += 16)
    store<u16>(out + (index >> 3), i8x16.bitmask(i16x8.shl(head(values + index, min<usize>(count - index, 16)), 7)))
}
