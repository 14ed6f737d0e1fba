import { BAD_UTF8, TRUNCATED } from './codes'
import { Column } from './column'
import { Bytes } from './memory'
import { addListed, addPicked } from './strings'
import { isUtf8 } from './utf8'

// Adds the pages of a stored column, which compaction reads.

/** The definition levels follow the repetition levels. */
export function addStoredLevels(column: Column, firstRow: usize, rows: usize, reps: usize, entries: usize): void {
  column.addManyLevels(firstRow, rows, reps, reps + entries, entries)
}

/** Returns where to put them. */
export function addStoredValues(column: Column, count: usize): usize {
  return column.values.extend(count * column.width)
}

const starts = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/** Finds the `entries` plain strings of a list. Returns 0, or a defect. */
export function indexStoredStrings(list: usize, length: usize, entries: usize, isText: bool): i32 {
  starts.clear()
  for (let index: usize = 0, at: usize = 0; index < entries; index++, at += 4 + load<u32>(list + at)) {
    if (length - at < 4 || load<u32>(list + at) > length - at - 4) return TRUNCATED
    if (isText && !isUtf8(list + at + 4, load<u32>(list + at))) return BAD_UTF8
    starts.push<u32>(at)
  }
  return 0
}

/**
 * Adds `count` strings of the list that was indexed last: those that 32-bit ids pick, which must be in range; or its first,
 * if `picks` is 0. Returns false, and adds none, if their plain size is over `room`.
 * @param isDictionary if not, the picks ascend
 */
export function addStoredStrings(
  column: Column,
  list: usize,
  picks: usize,
  count: usize,
  room: f64,
  isDictionary: bool,
): bool {
  let size: u64 = 0
  for (let index: usize = 0; index < count; index++) {
    const entry = picks ? load<u32>(picks + (index << 2)) : index
    const start = load<u32>(starts.start + (entry << 2))
    size += 4 + load<u32>(list + start)
    if (!isDictionary) store<u32>(starts.start + (index << 2), start)
  }
  if (f64(size) > room) return false
  if (isDictionary) addPicked<u32>(column, list, starts.start, starts.length >> 2, picks, count, false)
  else addListed(column, list, starts.start, count)
  return true
}
