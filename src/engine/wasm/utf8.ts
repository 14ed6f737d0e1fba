import { head } from './bytes'

// The check of Keiser and Lemire, "Validating UTF-8 in less than one instruction per byte". Each bit stands for one way
// in which two bytes in a row can be wrong. Three tables give the ways that each nibble allows; what all allow is wrong.
const FIRST_HIGH = memory.data<u8>([2, 2, 2, 2, 2, 2, 2, 2, 128, 128, 128, 128, 33, 1, 21, 73])
const FIRST_LOW = memory.data<u8>([231, 163, 131, 131, 139, 203, 203, 203, 203, 203, 203, 203, 203, 219, 203, 203])
const SECOND_HIGH = memory.data<u8>([1, 1, 1, 1, 1, 1, 1, 1, 230, 174, 186, 186, 1, 1, 1, 1])

function errorsIn(block: v128, before: v128): v128 {
  const back1 = i8x16.shuffle(before, block, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30)
  const back2 = i8x16.shuffle(before, block, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29)
  const back3 = i8x16.shuffle(before, block, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28)
  const nibble = i8x16.splat(15)
  const firstHigh = i8x16.swizzle(v128.load(FIRST_HIGH), v128.and(i16x8.shr_u(back1, 4), nibble))
  const firstLow = i8x16.swizzle(v128.load(FIRST_LOW), v128.and(back1, nibble))
  const secondHigh = i8x16.swizzle(v128.load(SECOND_HIGH), v128.and(i16x8.shr_u(block, 4), nibble))
  // The top bit says that two continuation bytes meet, which is right just in the third or fourth place of a character.
  const isLate = v128.or(i8x16.sub_sat_u(back2, i8x16.splat(0x60)), i8x16.sub_sat_u(back3, i8x16.splat(0x70)))
  return v128.xor(v128.and(v128.and(firstHigh, firstLow), secondHigh), v128.and(isLate, i8x16.splat(-128)))
}

/** How many of the 64 bytes at `p` are ASCII, up to the first that is not. */
export function asciiLength(p: usize): i32 {
  const first = u32(i8x16.bitmask(v128.load(p)) | (i8x16.bitmask(v128.load(p, 16)) << 16))
  const second = u32(i8x16.bitmask(v128.load(p, 32)) | (i8x16.bitmask(v128.load(p, 48)) << 16))
  return i32(ctz(u64(first) | (u64(second) << 32)))
}

export function isUtf8(p: usize, length: usize): bool {
  return usize(inline.always(asciiLength(p))) >= length || isLongOrWideText(p, p + length)
}

function isLongOrWideText(start: usize, end: usize): bool {
  let p = start
  for (; p + 64 < end; p += 64) {
    const all = v128.or(v128.or(v128.load(p), v128.load(p, 16)), v128.or(v128.load(p, 32), v128.load(p, 48)))
    if (i8x16.bitmask(all)) break
  }
  if (p + usize(inline.always(asciiLength(p))) >= end) return true
  let before = i32x4.splat(0)
  let errors = before
  for (; p + 16 <= end; p += 16) {
    const block = v128.load(p)
    errors = v128.or(errors, inline.always(errorsIn(block, before)))
    before = block
  }
  // The last block ends in at least one zero, which shows a character that is cut short.
  return !v128.any_true(v128.or(errors, inline.always(errorsIn(head(p, end - p), before))))
}
