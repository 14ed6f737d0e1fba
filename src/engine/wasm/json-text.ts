import { copy } from './bytes'
import { BAD_UTF8, TRUNCATED } from './codes'
import { BAD_ESCAPE, CONTROL_CHARACTER, LONE_SURROGATE } from './json-codes'
import { make } from './memory'
import { isUtf8 } from './utf8'
import { reading } from './wire'

// JSON's white space and strings.

export const QUOTE = 0x22
const BACKSLASH = 0x5c
const LETTER_U = 0x75

/** Leaves the step for the innermost node to fill in. */
export function failAt(defect: i32, position: usize): usize {
  reading.step = 0
  reading.position = position
  return reading.fail(defect)
}

/** For a place where something else belongs. */
export function unexpected(defect: i32, p: usize, end: usize): usize {
  return failAt(p < end ? defect : TRUNCATED, p)
}

const BYTE_ORDER_MARK: u32 = 0xbfbbef

export function afterMark(start: usize, end: usize): usize {
  return (load<u32>(start) & 0xffffff) === BYTE_ORDER_MARK && end - start >= 3 ? start + 3 : start
}

const SPACES: u64 = (u64(1) << 0x20) | (1 << 0x09) | (1 << 0x0a) | (1 << 0x0d)

export function skipSpace(start: usize, end: usize): usize {
  let p = start
  while (load<u8>(p) <= 0x20 && p < end && (SPACES >> u64(load<u8>(p))) & 1) p++
  return p
}

/** The byte at `p`, or 0 at the end. */
export function peek(p: usize, end: usize): u32 {
  return select<u32>(load<u8>(p), 0, p < end)
}

function quotesAndBackslashes(block: v128): v128 {
  return v128.or(i8x16.eq(block, i8x16.splat(i8(QUOTE))), i8x16.eq(block, i8x16.splat(i8(BACKSLASH))))
}

/** Taken as signed, the bytes past ASCII are below a space too. */
function unusualIn(block: v128): u32 {
  return i8x16.bitmask(v128.or(quotesAndBackslashes(block), i8x16.lt_s(block, i8x16.splat(0x20))))
}

/** Where the ASCII ends that stands for itself in a string. It may be past `end`. */
export function plainEnd(start: usize, end: usize): usize {
  let p = start
  while (true) {
    const unusual = unusualIn(v128.load(p)) | (unusualIn(v128.load(p, 16)) << 16)
    p += ctz(unusual)
    if (unusual || p >= end) return p
  }
}

/** The same for any characters. */
function literalEnd(start: usize, end: usize): usize {
  let p = start
  while (true) {
    const block = v128.load(p)
    const special = i8x16.bitmask(v128.or(quotesAndBackslashes(block), i8x16.lt_u(block, i8x16.splat(0x20))))
    p += ctz(special | (1 << 16))
    if (special || p >= end) return p
  }
}

@unmanaged
class Text {
  start: usize
  length: usize
}

/** The characters of the string that was read last. */
export const text = changetype<Text>(memory.data(offsetof<Text>()))

/** Reads the string whose quote is at `quote`. Unless it is `wanted`, its escapes are only checked. */
export function readString(quote: usize, end: usize, wanted: bool): usize {
  const start = quote + 1
  let p = inline.always(plainEnd(start, end))
  const isPlain = peek(p, end) === QUOTE
  let hasEscapes = false
  while (peek(p, end) !== QUOTE) {
    if (p >= end) return failAt(TRUNCATED, quote)
    if (load<u8>(p) < 0x20) return failAt(CONTROL_CHARACTER, p)
    if (load<u8>(p) === BACKSLASH) {
      hasEscapes = true
      p = readEscape(p, end)
      if (!p) return 0
    }
    if (load<u8>(p) !== BACKSLASH) p = inline.always(literalEnd(p, end))
  }
  if (!isPlain && !isUtf8(start, p - start)) return failAt(BAD_UTF8, quote)
  text.start = start
  text.length = p - start
  if (hasEscapes && wanted) resolveEscapes(start, p)
  return p + 1
}

/** The letters that may follow a backslash, and what each stands for. */
const ESCAPES = memory.data<u8>([34, 92, 47, 98, 102, 110, 114, 116], 16)
const ESCAPED = memory.data<u8>([34, 92, 47, 8, 12, 10, 13, 9])

/** Leaves the code point as the number. */
function readEscape(p: usize, end: usize): usize {
  const letter = peek(p + 1, end)
  if (letter !== LETTER_U) {
    const found = i8x16.bitmask(i8x16.eq(v128.load(ESCAPES), i8x16.splat(i8(letter)))) & 0xff
    if (!found) return failAt(p + 1 < end ? BAD_ESCAPE : TRUNCATED, p)
    reading.number = load<u8>(ESCAPED + ctz(found))
    return p + 2
  }
  if (end - p < 6) return failAt(TRUNCATED, p)
  const unit = hexAt(p + 2)
  if (unit < 0) return failAt(BAD_ESCAPE, p)
  reading.number = unit
  if (unit >> 11 !== 0xd800 >> 11) return p + 6
  const low = end - p >= 12 && load<u16>(p, 6) === (BACKSLASH | (LETTER_U << 8)) ? hexAt(p + 8) : 0
  if (unit >= 0xdc00 || low >> 10 !== 0xdc00 >> 10) return failAt(LONE_SURROGATE, p)
  reading.number = 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff)
  return p + 12
}

/** Four digits; negative if one is none. */
function hexAt(p: usize): i32 {
  let unit = 0
  for (let at = p; at < p + 4; at++) {
    const digit = u32(load<u8>(at)) - 0x30
    const letter = (u32(load<u8>(at)) | 0x20) - 0x61
    unit = (unit << 4) | (digit < 10 ? i32(digit) : letter < 6 ? i32(letter + 10) : -1)
  }
  return unit
}

/** For a string that has been checked. No escape is shorter than what it stands for. */
function resolveEscapes(start: usize, end: usize): void {
  let to = make(end - start)
  text.start = to
  for (let p = start; p < end; ) {
    if (load<u8>(p) === BACKSLASH) {
      p = readEscape(p, end)
      to = writeUtf8(to, u32(reading.number))
      continue
    }
    const length = inline.always(literalEnd(p, end)) - p
    inline.always(copy(to, p, length))
    p += length
    to += length
  }
  text.length = to - text.start
}

function writeUtf8(to: usize, point: u32): usize {
  const more = u32(point >= 0x80) + u32(point >= 0x800) + u32(point >= 0x10000)
  store<u8>(to, more ? (0xff80 >> more) | (point >> (6 * more)) : point)
  for (let index: u32 = 1; index <= more; index++)
    store<u8>(to + index, 0x80 | ((point >> (6 * (more - index))) & 0x3f))
  return to + more + 1
}
