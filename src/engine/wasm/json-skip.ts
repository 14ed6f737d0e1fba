import { COLUMN_SIZE, DUPLICATE_KEY, TOO_DEEP } from './codes'
import { Column } from './column'
import { valueDepth } from './host'
import { NO_COLON, NO_COMMA, NO_KEY, NO_VALUE } from './json-codes'
import { MINUS, readNumber } from './json-numbers'
import { failAt, peek, plainEnd, QUOTE, readString, skipSpace, text, unexpected } from './json-text'
import { lastAreDistinct } from './strings'

// JSON's punctuation, and the check of values that fill no columns of their own.

export const OPEN_OBJECT = 0x7b
export const CLOSE_OBJECT = 0x7d
export const OPEN_ARRAY = 0x5b
export const CLOSE_ARRAY = 0x5d
export const COMMA = 0x2c
const COLON = 0x3a

// As little-endian words. "false" has its first letter before these four.
export const NULL: u32 = 0x6c6c756e
export const TRUE: u32 = 0x65757274
const ALSE: u32 = 0x65736c61

export function isWord(word: u32, p: usize, end: usize): bool {
  return (u32(load<u32>(p) === word) & u32(end - p >= 4)) !== 0
}

export function isFalse(p: usize, end: usize): bool {
  return (u32(load<u8>(p) === 0x66) & u32(load<u32>(p, 1) === ALSE) & u32(end - p >= 5)) !== 0
}

export function startsNumber(byte: u32): bool {
  return (u32(byte - 0x30 < 10) | u32(byte === MINUS)) !== 0
}

/** From what follows an item of an array or an object, which is not its end, to the next item. */
export function passComma(p: usize, end: usize): usize {
  return peek(p, end) === COMMA ? inline.always(skipSpace(p + 1, end)) : unexpected(NO_COMMA, p, end)
}

/** Leaves the key as the text, and returns where its value starts. */
export function readKey(start: usize, end: usize): usize {
  if (peek(start, end) !== QUOTE) return unexpected(NO_KEY, start, end)
  const quote = inline.always(plainEnd(start + 1, end))
  text.start = start + 1
  text.length = quote - text.start
  const after = peek(quote, end) === QUOTE ? quote + 1 : readString(start, end, true)
  if (!after) return 0
  const colon = inline.always(skipSpace(after, end))
  return peek(colon, end) === COLON ? inline.always(skipSpace(colon + 1, end)) : unexpected(NO_COLON, colon, end)
}

/** Notes, for each object that is being read, the keys that no column takes. */
export const looseKeys = changetype<Column>(memory.data(COLUMN_SIZE, 8))

/** Forgets the last so many, which are those of the object at `start`. Returns whether they all differ. */
export function closeLooseKeys(count: usize, start: usize): bool {
  if (!lastAreDistinct(looseKeys, count)) return !!failAt(DUPLICATE_KEY, start)
  looseKeys.noted.end -= count << 3
  return true
}

/** Checks the value that starts at `start`. */
export function skipValue(start: usize, end: usize, depth: i32): usize {
  const first = peek(start, end)
  if (first === QUOTE) return readString(start, end, false)
  if (startsNumber(first)) return readNumber(start, end)
  if (first !== OPEN_OBJECT && first !== OPEN_ARRAY) {
    if (isWord(NULL, start, end) || isWord(TRUE, start, end)) return start + 4
    return isFalse(start, end) ? start + 5 : unexpected(NO_VALUE, start, end)
  }
  if (depth >= valueDepth) return failAt(TOO_DEEP, start)
  const isObject = first === OPEN_OBJECT
  const close: u32 = isObject ? CLOSE_OBJECT : CLOSE_ARRAY
  let p = skipSpace(start + 1, end)
  let count: usize = 0
  for (; peek(p, end) !== close; count++) {
    if (count) p = passComma(p, end)
    if (p && isObject) {
      p = readKey(p, end)
      looseKeys.note(text.start, text.length)
    }
    if (p) p = skipValue(p, end, depth + 1)
    if (!p) return 0
    p = skipSpace(p, end)
  }
  return !isObject || closeLooseKeys(count, start) ? p + 1 : 0
}
