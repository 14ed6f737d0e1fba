import { findFixedBounds, findStringBounds } from './bounds'
import { areSame, GOLDEN, occurrences } from './bytes'
import { Column } from './column'
import { appendBits, appendHybrid, appendRun, bitWidth } from './hybrid'
import { Bytes, report, stage } from './memory'
import { MOST_ENTRIES, rarelyRepeat, turnPlain } from './strings'

/** Small enough to be compressed while it is still in the processor's cache. */
const PAGE_BYTES: usize = 256 << 10

/** The column that is being encoded, and how far its pages have come. */
@unmanaged
class Chunk {
  column: Column
  rows: usize
  entries: usize
  entriesPerPage: usize
  /** How many values the dictionary has; 0 if the values are plain. */
  distinct: usize
  ids: usize
  nextEntry: usize
  nextValue: usize
}

const chunk = changetype<Chunk>(memory.data(offsetof<Chunk>()))
// The dictionary of a column of numbers.
const distinctNumbers = changetype<Bytes>(memory.data(offsetof<Bytes>()))
const numberIds = changetype<Bytes>(memory.data(offsetof<Bytes>()))
const numberSlots = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/**
 * Chooses an encoding for a column, and returns its count of entries. Reports its bounds if it has values; then the count
 * of those, and the dictionary's count of values, address and size.
 */
export function beginChunk(column: Column, rows: usize): usize {
  const count = column.count
  chunk.column = column
  chunk.rows = rows
  chunk.entries = column.entries(rows)
  chunk.distinct = chunk.nextEntry = chunk.nextValue = 0
  if (count && column.width) chooseForNumbers(column, count)
  else if (count) chooseForStrings(column, count)

  const dictionary = column.width ? distinctNumbers : column.list
  let bytes = column.width === 1 ? count >> 3 : column.plainBytes
  if (chunk.distinct) bytes = idBytes(count, chunk.distinct)
  const pages = (bytes + (chunk.entries >> 2)) / PAGE_BYTES + 1
  chunk.entriesPerPage = (chunk.entries + pages - 1) / pages
  report(4, count)
  report(5, chunk.distinct)
  report(6, dictionary.start)
  report(7, dictionary.length)
  return chunk.entries
}

function idBytes(count: usize, distinct: usize): usize {
  return ((count + 7) >> 3) * bitWidth(distinct - 1)
}

function chooseForStrings(column: Column, count: usize): void {
  findStringBounds(column)
  if (!column.usesDictionary) return
  if (column.list.length + idBytes(count, column.listed) < column.plainBytes) {
    chunk.distinct = column.listed
    chunk.ids = column.values.start
  } else {
    turnPlain(column)
    findStringBounds(column)
  }
}

function chooseForNumbers(column: Column, count: usize): void {
  const values = column.values
  const width = usize(column.width)
  distinctNumbers.clear()
  if (count > 1 && areSame(values.start, values.start + width, values.length - width)) {
    if (width === 4 || width === 8) {
      distinctNumbers.append(values.start, width)
      chunk.distinct = 1
    }
    findFixedBounds(column, values.start, values.start + width)
    return
  }
  if (width === 4) chunk.distinct = numberValues<u32>(values.start, count)
  if (width === 8) chunk.distinct = numberValues<u64>(values.start, count)
  chunk.ids = numberIds.start
  const source = chunk.distinct ? distinctNumbers : values
  findFixedBounds(column, source.start, source.end)
}

const MOST_PROBES = 32

/** Gives each distinct value an id, and returns how many there are; 0 if plain values are the better deal. */
function numberValues<T>(values: usize, count: usize): usize {
  const mostEntries = min(count >> 1, MOST_ENTRIES)
  const bits = min<usize>(18, 33 - clz(count))
  const mask = (usize(4) << bits) - 4
  const slots = numberSlots.restart(mask + 4)
  memory.fill(slots, 0, mask + 4)
  const ids = numberIds.restart(count << 1)
  const distinct = distinctNumbers.reserve((mostEntries + 2) * sizeof<T>()) + sizeof<T>()
  let entries: usize = 0
  for (let index: usize = 0; index < count; index++) {
    const value = load<T>(values + index * sizeof<T>())
    let at = usize((u64(value) * GOLDEN) >> u64(64 - bits)) << 2
    // A slot has an id plus one. A free one finds the value before the first, so being new takes no branch.
    store<T>(distinct - sizeof<T>(), value)
    let slot = usize(load<u32>(slots + at))
    for (let probes = 0; load<T>(distinct + (slot - 1) * sizeof<T>()) !== value; probes++) {
      if (probes === MOST_PROBES) return 0
      at = (at + 4) & mask
      slot = load<u32>(slots + at)
    }
    store<T>(distinct + entries * sizeof<T>(), value)
    entries += usize(!slot)
    slot |= entries & (usize(!!slot) - 1)
    store<u32>(slots + at, slot)
    store<u16>(ids + (index << 1), slot - 1)
    if (entries > mostEntries || (index === 4096 && rarelyRepeat(entries, index + 1))) return 0
  }
  memory.copy(distinctNumbers.extend(entries * sizeof<T>()), distinct, entries * sizeof<T>())
  return entries
}

/**
 * Builds the body of the next version 1 data page on the stage. Returns its entries. Reports its address, its size and its count of values.
 */
export function nextPage(): usize {
  const column = chunk.column
  const count = column.count
  const from = chunk.nextEntry
  let to = min(chunk.entries, from + chunk.entriesPerPage)
  if (column.rep) while (to < chunk.entries && load<u8>(column.reps.start + to)) to++
  const isDense = count === chunk.entries
  const values = isDense ? to - from : occurrences(column.defs.start + from, to - from, column.def)

  stage.clear()
  if (column.rep) appendLevels(column.reps.start + from, to - from, column.rep, chunk.entries === chunk.rows)
  appendLevels(column.defs.start + from, to - from, column.def, isDense || (!count && column.def === 1))
  appendValues(column, chunk.nextValue, values)
  chunk.nextEntry = to
  chunk.nextValue += values
  report(0, stage.start)
  report(1, stage.length)
  report(2, values)
  return to - from
}

/** @param isUniform whether all levels are known to be the same, which saves looking at them */
function appendLevels(levels: usize, count: usize, greatest: u8, isUniform: bool): void {
  const lengthAt = stage.length
  stage.extend(4)
  if (isUniform) appendRun(stage, load<u8>(levels), count, bitWidth(greatest))
  else appendHybrid<u8>(stage, levels, count, bitWidth(greatest))
  store<u32>(stage.start + lengthAt, stage.length - lengthAt - 4)
}

function appendValues(column: Column, first: usize, count: usize): void {
  const width = usize(column.width)
  if (chunk.distinct) {
    const bits = bitWidth(chunk.distinct - 1)
    stage.push<u8>(u8(bits))
    if (count && chunk.distinct === 1) appendRun(stage, 0, count, bits)
    else if (count) appendHybrid<u16>(stage, chunk.ids + (first << 1), count, bits)
  } else if (width === 1) appendBits(stage, column.values.start + first, count)
  else if (width) stage.append(column.values.start + first * width, count * width)
  else stage.append(column.list.start + startOf(column, first), startOf(column, first + count) - startOf(column, first))
}

function startOf(column: Column, index: usize): usize {
  return index < column.listed ? load<u32>(column.starts.start + (index << 2)) : column.list.length
}
