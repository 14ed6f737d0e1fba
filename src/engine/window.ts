import { KEY_LENGTH, KEY_START, type Slice, SPAN, VALUE_LENGTH, VALUE_START } from '../core/slice.ts'
import { stage } from './stage.ts'

/** Small enough to be still in the processor's cache when columns absorb its strings. */
const WINDOW_BYTES = 128 << 10
/** Text that is made from events, such as JSON, ends a window once there is this much. */
const MOST_MADE = 1 << 20

/** The part of a slice that is on the stage: the events from `first` up to `last`, and the bytes `from` up to `to`. */
const staged = {
  slice: null as Slice | null,
  bytes: null as Uint8Array | null,
  generation: -1,
  first: 0,
  last: 0,
  from: 0,
  to: 0,
}

/**
 * Brings the keys and values of some events from `first` on to the stage in one copy, and returns the index after the
 * last of them. The first must be within the limit on size.
 */
export function openWindow(slice: Slice, first: number): number {
  // After a bad event, the decoder comes back for the rest of the same window.
  const isOpen = slice === staged.slice && stage.generation === staged.generation && !isWindowSpent()
  if (isOpen && first >= staged.first && first < staged.last) return staged.last

  const { bytes, spans, count } = slice
  const from = spans[first * SPAN + (spans[first * SPAN + KEY_LENGTH] < 0 ? VALUE_START : KEY_START)]
  let last = first + 1
  while (last < count && endOf(spans, last) - from <= WINDOW_BYTES) last++
  const to = endOf(spans, last - 1)
  stage.clear()
  stage.put(bytes.subarray(from, to))
  Object.assign(staged, { slice, bytes, generation: stage.generation, first, last, from, to })
  return last
}

const endOf = (spans: Int32Array, index: number) =>
  spans[index * SPAN + VALUE_START] + Math.max(0, spans[index * SPAN + VALUE_LENGTH])

/** What to add to a place in the slice's bytes to find it on the stage. */
export const windowShift = () => 0 - staged.from

export const isWindowSpent = () => stage.used - (staged.to - staged.from) > MOST_MADE

/** Where these bytes are on the stage. Any that the window lacks are put there. */
export function place(bytes: Uint8Array, start: number, length: number): number {
  const isInWindow = bytes === staged.bytes && start >= staged.from && start + length <= staged.to
  return isInWindow ? start - staged.from : stage.put(bytes.subarray(start, start + length))
}
