import { BAD_UTF8 } from './codes'
import { Column } from './column'
import { isUtf8 } from './utf8'
import { reading } from './wire'

/**
 * Takes a whole key as a string. The framing has seen only a run's first key, so this refuses those that its `isPlainKey`
 * would, and they are framed anew.
 */
export function readPlainKey(program: usize, columns: usize, row: usize, start: usize, end: usize): usize {
  let first = start
  while (first < end && load<u8>(first) === 0x20) first++
  const lead = first < end ? load<u8>(first) : 0
  const isMarked = end - first >= 3 && load<u32>(first) << 8 === 0xbfbbef00
  let isPlain = lead !== 0x22 && lead !== 0x5b && lead !== 0x7b && !isMarked
  for (let at = first; isPlain && at < end; at++) isPlain = load<u8>(at) >= 0x20
  if (!isPlain || !isUtf8(start, end - start)) return reading.fail(BAD_UTF8)
  const column = changetype<Column>(columns + load<u32>(program + load<u32>(program)))
  column.note(start, end - start)
  store<u8>(column.defs.start + row, column.def)
  return end
}
