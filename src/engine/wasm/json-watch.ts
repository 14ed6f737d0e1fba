import * as json from './json-codes'
import { peek, skipSpace } from './json-text'

// An event must not have a field that may be a ruled one renamed, and lack that one. For each such rule the program has a
// word of state: 0, `HAS_RULED`, or the step that explains a suspect which has come so far without it.

const HAS_RULED = u32.MAX_VALUE
const LETTER_N: u32 = 0x6e
const OPEN_ARRAY: u32 = 0x5b
const CLOSE_ARRAY: u32 = 0x5d

@unmanaged
class Notice {
  state: usize
  role: i32
  step: u32
}

/** A member's value starts at `p`. */
export function notice(program: usize, first: usize, count: usize, p: usize, end: usize): void {
  const byte = u32(peek(p, end))
  const isEmpty = byte === LETTER_N || (byte === OPEN_ARRAY && u32(peek(skipSpace(p + 1, end), end)) === CLOSE_ARRAY)
  for (let index: usize = 0; index < count; index++) {
    const each = changetype<Notice>(program + first + index * offsetof<Notice>())
    const state = program + each.state
    if (each.role === json.RULED || (each.role === json.HOLDER && isEmpty)) store<u32>(state, HAS_RULED)
    else if (each.role === json.SUSPECT && !isEmpty && !load<u32>(state)) store<u32>(state, each.step)
  }
}

/** The step of a suspect that has come alone, or 0. */
export function loneSuspect(states: usize, count: usize): u32 {
  for (let index: usize = 0; index < count; index++) {
    const state = load<u32>(states + (index << 2))
    if (state && state !== HAS_RULED) return state
  }
  return 0
}
