import { randomWord } from './host'

// Byte strings, 32 bytes at a time. Most are no longer than that, and so take no loop, whose end would be mispredicted.

const MASKS = memory.data(64, 16)
const KEYS = memory.data(32, 16)
memory.fill(MASKS, 0xff, 32)
for (let at: usize = 0; at < 32; at += 4) store<u32>(KEYS + at, randomWord())

/** The 16 bytes at `p`, with zeros in place of all but the first `length`, which is at most 32. */
export function head(p: usize, length: usize): v128 {
  return v128.and(v128.load(p), v128.load(MASKS + 32 - length))
}

/** The same for the 16 bytes that follow. */
function tail(p: usize, length: usize): v128 {
  return v128.and(v128.load(p, 16), v128.load(MASKS + 48 - length))
}

/** Adds a block to a hash, by the NH function of UMAC. */
function mix(hash: u64, first: v128, second: v128): u64 {
  const a = i32x4.add(first, v128.load(KEYS))
  const b = i32x4.add(second, v128.load(KEYS, 16))
  const sums = i64x2.add(i64x2.extmul_low_i32x4_u(a, b), i64x2.extmul_high_i32x4_u(a, b))
  const sum = hash + u64(i64x2.extract_lane(sums, 0)) + u64(i64x2.extract_lane(sums, 1))
  return (sum ^ (sum >> 32)) * GOLDEN
}

/** 2^64 over the golden ratio. The high bits of a product with it are well spread. */
export const GOLDEN: u64 = (u64(0x9e3779b9) << 32) | 0x7f4a7c15

export function hashOf(p: usize, length: usize): u32 {
  let hash = u64(length)
  if (length <= 32) return u32(inline.always(mix(hash, head(p, length), tail(p, length))) >> 32)
  const last = p + length - 32
  for (let at = p; at < last; at += 32) hash = inline.always(mix(hash, v128.load(at), v128.load(at, 16)))
  return u32(inline.always(mix(hash, v128.load(last), v128.load(last, 16))) >> 32)
}

function blocksDiffer(p: usize, q: usize): bool {
  return v128.any_true(v128.or(v128.xor(v128.load(p), v128.load(q)), v128.xor(v128.load(p, 16), v128.load(q, 16))))
}

export function areSame(p: usize, q: usize, length: usize): bool {
  if (length <= 32) {
    const equal =
      i8x16.bitmask(i8x16.eq(v128.load(p), v128.load(q))) |
      (i8x16.bitmask(i8x16.eq(v128.load(p, 16), v128.load(q, 16))) << 16)
    return usize(ctz(~equal)) >= length
  }
  const last = length - 32
  for (let at: usize = 0; at < last; at += 32) if (blocksDiffer(p + at, q + at)) return false
  return !blocksDiffer(p + last, q + last)
}

/** In unsigned byte order: negative if the first is less. */
export function compare(p: usize, pLength: usize, q: usize, qLength: usize): i32 {
  const shared = min(pLength, qLength)
  for (let at: usize = 0; at < shared; at += 16) {
    const differing = i8x16.bitmask(i8x16.ne(v128.load(p + at), v128.load(q + at)))
    if (!differing) continue
    at += ctz(differing)
    if (at < shared) return i32(load<u8>(p + at)) - i32(load<u8>(q + at))
  }
  return i32(pLength) - i32(qLength)
}

/** It may write up to 48 bytes past the end. */
export function copy(to: usize, from: usize, length: usize): void {
  if (length > 512) {
    memory.copy(to, from, length)
    return
  }
  let at: usize = 0
  do {
    v128.store(to + at, v128.load(from + at))
    v128.store(to + at, v128.load(from + at, 16), 16)
    v128.store(to + at, v128.load(from + at, 32), 32)
    at += 48
  } while (at < length)
}

/** How many of the bytes are `value`. */
export function occurrences(p: usize, length: usize, value: u8): usize {
  const wanted = i8x16.splat(value)
  let count: usize = 0
  let at: usize = 0
  for (; at + 16 <= length; at += 16) count += popcnt(i8x16.bitmask(i8x16.eq(v128.load(p + at), wanted)))
  return count + popcnt(i8x16.bitmask(i8x16.eq(v128.load(p + at), wanted)) & ((1 << i32(length - at)) - 1))
}
