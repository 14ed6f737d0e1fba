import { areSame } from './bytes'
import { COMMA, NULL, OPEN_OBJECT, readKey, skipValue } from './json-skip'
import { afterMark, peek, skipSpace, text } from './json-text'

// Which events may join a run of JSON that no prefix frames. One that is no JSON at all fails there, and is framed anew.

/** As little-endian words. */
const SCHEMA: u64 = (u64(0x616d) << 32) | 0x65686373
const PAYLOAD: u64 = (u64(0x64616f) << 32) | 0x6c796170

/**
 * Whether a value has the same bytes around its JSON as the one from `first` to `last`, whose JSON is `body` up to `bodyEnd`. If those are
 * none, it must be no envelope of Connect's either.
 */
export function isWrappedAlike(start: usize, end: usize, first: usize, body: usize, bodyEnd: usize, last: usize): bool {
  const before = body - first
  const after = last - bodyEnd
  if (!before) return !mayBeEnvelope(start, end)
  return end - start >= before + after && areSame(start, first, before) && areSame(end - after, bodyEnd, after)
}

function mayBeEnvelope(start: usize, end: usize): bool {
  // Most keys tell by their first letter.
  const letter = load<u8>(start, 2)
  if (load<u16>(start) === 0x227b && letter !== 0x73 && letter !== 0x70 && letter !== 0x5c) return false
  const brace = skipSpace(afterMark(start, end), end)
  let p = peek(brace, end) === OPEN_OBJECT ? readKey(skipSpace(brace + 1, end), end) : 0
  if (p && isKey(PAYLOAD, 7)) {
    p = skipValue(p, end, 0)
    if (p) p = skipSpace(p, end)
    p = p && peek(p, end) === COMMA ? readKey(skipSpace(p + 1, end), end) : 0
  }
  return !!p && isKey(SCHEMA, 6) && (peek(p, end) === OPEN_OBJECT || load<u32>(p) === NULL)
}

function isKey(word: u64, length: usize): bool {
  return text.length === length && load<u64>(text.start) << u64(64 - (length << 3)) === word << u64(64 - (length << 3))
}
