// The engine: the loops that run for each event or value, in AssemblyScript. ../engine.ts gives the types of these exports.
// Linear memory checks no bounds inside itself, so every length that comes from an event is checked before it is used.

import { Column } from './column'
import { Bytes, made, report, results, stage } from './memory'
import { addListed, addPicked } from './strings'
import { isUtf8 } from './utf8'
import { reading } from './wire'

export { findEnds } from './avro-skip'
export { addNulls, defineColumn } from './column'
export {
  absorbColumns,
  clearColumns,
  columnAt,
  freeColumns,
  measureColumns,
  moveColumn,
  newColumns,
  placeConstant,
  setRows,
} from './columns'
export { addMade } from './conversions'
export { allocate, free, heldBytes, make } from './memory'
export { compressLongs } from './near-longs'
export { beginChunk, nextPage } from './pages'
export { restoreRows, saveRows, sortRows, takePart } from './partitions'
export { addRows, beginRun, defineAdded, defineHeaders, defineKey, forgetWriters, openWindow, setKey } from './rows'

export function resultsAddress(): usize {
  return results
}

export function restartStage(length: usize): usize {
  return stage.restart(length)
}

export function freeMade(): void {
  made.free()
}

export function allowance(): i32 {
  return i32(reading.allowance)
}

export function setAllowance(bytes: i32): void {
  reading.allowance = bytes
}

/**
 * Reports where a column's `defs`, `values`, `list` and `starts` are, its plain size, and its entries if it is repeated.
 * Returns whether it has ids.
 */
export function describeColumn(column: Column): bool {
  report(0, column.defs.start)
  report(1, column.values.start)
  report(2, column.list.start)
  report(3, column.starts.start)
  report(4, column.plainBytes)
  report(5, column.entries(0))
  return column.usesDictionary
}

// These take the pages of a stored column.

export function addStoredLevels(column: Column, firstRow: usize, rows: usize, reps: usize, entries: usize): void {
  column.addManyLevels(firstRow, rows, reps, reps + entries, entries)
}

/** Returns where to put them. */
export function addStoredValues(column: Column, count: usize): usize {
  return column.values.extend(count * column.width)
}

const storedStarts = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/**
 * Adds `entries` plain strings; or, if `picks` is not 0, those of them that `count` 32-bit ids pick, which must be in
 * range. Returns the plain size of what it adds, or would add if that were not over `room`. Returns -1 if the strings run
 * past `length`, and -2 if one is not UTF-8 though it must be.
 */
export function addStoredStrings(
  column: Column,
  list: usize,
  length: usize,
  entries: usize,
  picks: usize,
  count: usize,
  room: f64,
  isText: bool,
): f64 {
  if (entries > length >> 2) return -1
  const starts = storedStarts.restart(entries << 2)
  let at: usize = 0
  for (let index: usize = 0; index < entries; index++) {
    if (length - at < 4 || load<u32>(list + at) > length - at - 4) return -1
    if (isText && !isUtf8(list + at + 4, load<u32>(list + at))) return -2
    store<u32>(starts + (index << 2), at)
    at += 4 + load<u32>(list + at)
  }
  let size = picks ? 0 : u64(at)
  for (let index: usize = 0; picks && index < count; index++)
    size += 4 + load<u32>(list + load<u32>(starts + (load<u32>(picks + (index << 2)) << 2)))
  if (f64(size) > room) return f64(size)
  if (picks) addPicked<u32>(column, list, starts, entries, picks, count, false)
  else addListed(column, list, starts, entries)
  return f64(size)
}
