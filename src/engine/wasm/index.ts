// The engine: the loops that run for each event or value, in AssemblyScript. ../exports.ts gives the types of these exports.
// Linear memory checks no bounds inside itself, so every length that comes from an event is checked before it is used.

import { Column } from './column'
import { made, report, results, stage } from './memory'
import { finer } from './nanos'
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
export { beginHashing, endHashing } from './hmac'
export { reportIsoTime } from './iso-time'
export { allocate, free, heldBytes, make } from './memory'
export { defineNanos, reportLackingNanos } from './nanos'
export { compressLongs } from './near-longs'
export { beginChunk, nextPage } from './pages'
export { restoreRows, saveRows, sortRows, takePart } from './partitions'
export {
  addRows,
  defineAdded,
  defineHeaders,
  defineKey,
  defineRowNumbers,
  forgetWriters,
  numberNextRow,
  openWindow,
  setChecks,
  setKey,
  setSource,
  setWriter,
} from './rows'
export { blankColumn, describeNoted, hashColumn, ruleEntries } from './rules'
export { addStoredLevels, addStoredStrings, addStoredValues, indexStoredStrings } from './stored'

export function resultsAddress(): usize {
  return results
}

export function restartStage(length: usize): usize {
  return stage.restart(length)
}

export function freeMade(): void {
  made.free()
  finer.free()
}

export function allowance(): i32 {
  return i32(reading.allowance)
}

export function setAllowance(bytes: i32): void {
  reading.allowance = bytes
}

/**
 * Reports where a column's `defs`, `values`, `list` and `starts` are, its plain size, its entries if it is repeated,
 * where its `reps` are, and the size of its list. Returns whether it has ids.
 */
export function describeColumn(column: Column): bool {
  report(0, column.defs.start)
  report(1, column.values.start)
  report(2, column.list.start)
  report(3, column.starts.start)
  report(4, column.plainBytes)
  report(5, column.entries(0))
  report(6, column.reps.start)
  report(7, column.list.length)
  return column.usesDictionary
}
