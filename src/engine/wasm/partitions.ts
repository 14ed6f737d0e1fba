import { occurrences } from './bytes'
import { COLUMN_SIZE } from './codes'
import { Column, defineColumn } from './column'
import { Columns, setRows } from './columns'
import { Bytes, report, stage } from './memory'
import { addListed, addPicked } from './strings'

// Splits rows by table partition. The columns are first sorted, each as a whole, which keeps it in the processor's cache.
// Each partition is then the next stretch of every column.

// Where each row's entries and values start, and the entries and values in their new order.
const rowEntries = changetype<Bytes>(memory.data(offsetof<Bytes>()))
const rowValues = changetype<Bytes>(memory.data(offsetof<Bytes>()))
const entryOrder = changetype<Bytes>(memory.data(offsetof<Bytes>()))
const valueOrder = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/** `order` lists the rows in their new order, and is not on the stage. The columns can then only be taken from. */
export function sortRows(columns: Columns, order: usize): void {
  const rows = columns.rows
  for (let index: usize = 0; index < columns.size; index++) {
    const column = columns.at(index)
    const count = column.count
    if (!column.rep && !count && column.def === 1) continue
    const values = column.rep || count < rows ? sortLevels(column, order, rows) : order
    if (column.width === 1) permute<u8>(column.values, values, count)
    else if (column.width === 4) permute<u32>(column.values, values, count)
    else if (column.width === 8) permute<u64>(column.values, values, count)
    else if (column.width === 16) permute<v128>(column.values, values, count)
    else if (!column.usesDictionary) permute<u32>(column.starts, values, count)
    else if (column.listed > 1) permute<u16>(column.values, values, count)
  }
  rowEntries.free()
  rowValues.free()
  entryOrder.free()
  valueOrder.free()
}

/** Returns the new order of the values. */
function sortLevels(column: Column, order: usize, rows: usize): usize {
  const entries = column.entries(rows)
  const defs = column.defs.start
  const firstEntries = rowEntries.restart((rows + 1) << 2)
  const firstValues = rowValues.restart((rows + 1) << 2)
  let value: usize = 0
  let row: usize = 0
  for (let entry: usize = 0; entry < entries; entry++) {
    // An entry that begins no row is overwritten by the one that begins the next.
    store<u32>(firstEntries + row, entry)
    store<u32>(firstValues + row, value)
    row += column.rep ? usize(!load<u8>(column.reps.start + entry)) << 2 : 4
    value += usize(load<u8>(defs + entry) === column.def)
  }
  store<u32>(firstEntries + row, entries)
  store<u32>(firstValues + row, value)

  const sorted = column.rep ? expand(entryOrder, entries, firstEntries, order, rows) : order
  permute<u8>(column.defs, sorted, entries)
  if (column.rep) permute<u8>(column.reps, sorted, entries)
  return expand(valueOrder, value, firstValues, order, rows)
}

/** Lists the `count` items of the rows in their order. Row n has those from `firsts[n]` up to `firsts[n + 1]`. */
function expand(list: Bytes, count: usize, firsts: usize, order: usize, rows: usize): usize {
  let out = list.restart((count + 1) << 2)
  const steps = i32x4(0, 1, 2, 3)
  for (let index: usize = 0; index < rows; index++) {
    const at = firsts + (load<u32>(order + (index << 2)) << 2)
    const first = load<u32>(at)
    const length = load<u32>(at, 4) - first
    let done: u32 = 0
    do {
      v128.store(out + (done << 2), i32x4.add(i32x4.splat(first + done), steps))
      done += 4
    } while (done < length)
    out += length << 2
  }
  return list.start
}

function permute<T>(array: Bytes, order: usize, count: usize): void {
  const before = stage.restart(count * sizeof<T>())
  const after = array.start
  memory.copy(before, after, count * sizeof<T>())
  for (let index: usize = 0; index < count; index++)
    store<T>(after + index * sizeof<T>(), load<T>(before + load<u32>(order + (index << 2)) * sizeof<T>()))
}

/** Adds the next `rows` of one column to another, which has `firstRow` so far. */
function takeRows(target: Column, firstRow: usize, source: Column, rows: usize, isLast: bool): void {
  const from = source.entriesTaken
  const entries = source.rep ? entriesOf(source, from, rows) : rows
  const count = occurrences(source.defs.start + from, entries, source.def)
  const first = source.valuesTaken
  source.entriesTaken += entries
  source.valuesTaken += count
  target.addManyLevels(firstRow, rows, source.reps.start + from, source.defs.start + from, entries)
  const list = source.list.start
  if (source.width) target.values.append(source.values.start + first * source.width, count * source.width)
  else if (!source.usesDictionary) addListed(target, list, source.starts.start + (first << 2), count)
  else
    addPicked<u16>(target, list, source.starts.start, source.listed, source.values.start + (first << 1), count, isLast)
}

function entriesOf(column: Column, from: usize, rows: usize): usize {
  const start = column.reps.start + from
  let end = start
  for (let begun: usize = 0; end < column.reps.end; end++) {
    begun += usize(!load<u8>(end))
    if (begun > rows) break
  }
  return end - start
}

const part = changetype<Column>(memory.data(COLUMN_SIZE))

/** A column with the next `rows` of a sorted one. It lasts until the next call. */
export function takePart(source: Column, rows: usize): Column {
  defineColumn(part, source.def, source.rep, source.width, source.isReal)
  part.usesDictionary = source.usesDictionary
  takeRows(part, 0, source, rows, true)
  return part
}

/** A column's first arrays hold its levels and values. */
const SAVED_ARRAYS: usize = 5

/** Saves the next `rows` of sorted columns on the stage, and reports their address and size. */
export function saveRows(columns: Columns, rows: usize): void {
  stage.clear()
  for (let index: usize = 0; index < columns.size; index++) {
    takePart(columns.at(index), rows)
    if (!part.rep) part.defs.end = part.defs.start + rows
    stage.push<bool>(part.usesDictionary)
    for (let array: usize = 0; array < SAVED_ARRAYS; array++) {
      stage.push<u32>(u32(part.array(array).length))
      stage.append(part.array(array).start, part.array(array).length)
    }
  }
  report(0, stage.start)
  report(1, stage.length)
}

/** Its arrays are only views of saved ones. */
const saved = changetype<Column>(memory.data(COLUMN_SIZE))

/** Adds rows that `saveRows` saved from columns of the same schema, and that are on the stage again. */
export function restoreRows(columns: Columns, rows: usize): void {
  let p = stage.start
  for (let index: usize = 0; index < columns.size; index++) {
    const column = columns.at(index)
    defineColumn(saved, column.def, column.rep, column.width, column.isReal)
    saved.usesDictionary = load<bool>(p++)
    for (let array: usize = 0; array < SAVED_ARRAYS; array++) {
      saved.array(array).start = p + 4
      p += 4 + load<u32>(p)
      saved.array(array).end = p
    }
    takeRows(column, columns.rows, saved, rows, false)
  }
  setRows(columns, columns.rows + rows)
}
