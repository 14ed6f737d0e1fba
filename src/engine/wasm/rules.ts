import { areSame } from './bytes'
import * as code from './codes'
import { Column } from './column'
import { Columns } from './columns'
import { hashLater } from './hmac'
import { decodedBytes } from './host'
import { Bytes, report } from './memory'
import { reading } from './wire'

// Field rules, for any format. Conditions judge each row once it is read. The rest change a column's newest values
// before its strings are absorbed, and so before any dictionary, statistic, partition or file sees them.

/** Places count from the start of the list, whose first word is that of the first check. */
@unmanaged
class Check {
  op: i32
  next: usize
  column: usize
  bytes: usize
  length: usize
}

/** Returns `IN_RULES` if the row fails, `SKIPPED`, or -1. A null has the length -1. */
export function checkRow(checks: usize, columns: Columns, valueLength: i32, keyLength: i32): i32 {
  let hashes: usize = 0
  let hashesInText: usize = 0
  for (let at = load<u32>(checks); at; at = changetype<Check>(checks + at).next) {
    const check = changetype<Check>(checks + at)
    const column = columns.at(check.column)
    if (check.op === code.REFUSE_VALUE || check.op === code.REFUSE_KEY) {
      if ((check.op === code.REFUSE_KEY ? keyLength : valueLength) < 0) continue
      reading.defect = code.MISMATCH
      reading.step = check.op
      return code.IN_RULES
    }
    if (check.op === code.IS_COPY) {
      if (!isCopy(columns, column, checks + check.bytes, check.length)) continue
      reading.defect = code.MISMATCH
      reading.step = code.IS_COPY + i32(check.column)
      return code.IN_RULES
    }
    if (check.op === code.COUNT_HASHES) hashes += column.noted.length >> 3
    // JSON text is hashed after its row is taken, and each byte of the event may turn out to be a value.
    else if (check.op === code.COUNT_TEXT) hashesInText |= column.noted.length ? max(valueLength, 0) : 0
    else if (check.op === code.IS_NULL) {
      // The length is the level at which the field is present.
      if (valueLength >= 0 && usize(load<u8>(column.defs.start + columns.rows)) < check.length) return code.SKIPPED
    } else if (lastEquals(column, columns.rows, checks + check.bytes, check.length)) return code.SKIPPED
  }
  if (hashes + hashesInText <= usize(decodedBytes / code.HASH_BYTES)) return -1
  reading.defect = code.TOO_LARGE
  return code.IN_RULES
}

/** Whether the row that has just been read has these bytes, in a column outside arrays and maps. */
export function lastEquals(column: Column, row: usize, bytes: usize, length: usize): bool {
  if (load<u8>(column.defs.start + row) !== column.def) return false
  return length === lastLength(column) && areSame(lastStart(column), bytes, length)
}

/** Of the value that a column was last given. */
export function lastStart(column: Column): usize {
  return column.width ? column.values.end - column.width : load<u32>(column.noted.end - 8)
}

export function lastLength(column: Column): usize {
  return column.width ? usize(column.width) : load<u32>(column.noted.end - 4)
}

/** A merge must still find the placeholder, so it is never hashed. */
function isUnavailable(span: usize): bool {
  return (
    spells(span, code.UNAVAILABLE) ||
    spells(span, code.UNAVAILABLE_BASE64) ||
    spells(span, code.UNAVAILABLE_HSTORE) ||
    spells(span, code.UNAVAILABLE_UUID)
  )
}

function spells(span: usize, ascii: string): bool {
  if (load<i32>(span, 4) !== ascii.length) return false
  for (let at = 0; at < ascii.length; at++)
    if (i32(load<u8>(load<u32>(span) + at)) !== ascii.charCodeAt(at)) return false
  return true
}

/** Shorter texts, such as "unknown", are alike by chance. */
const LEAST_COPIED: u32 = 8

/** How many strings the row that has just been read has in a column. */
function stringsIn(column: Column, row: usize): usize {
  if (!column.rep) return usize(load<u8>(column.defs.start + row) === column.def)
  let count: usize = 0
  for (let entry = column.defs.length; entry; ) {
    count += usize(load<u8>(column.defs.start + --entry) === column.def)
    if (!load<u8>(column.reps.start + entry)) break
  }
  return min(count, column.noted.length >> 3)
}

/**
 * Whether the row has a string in this column that it also has in one of the others, whose indexes are at `others`. Lists are
 * compared item by item from their ends, and a single string with each item, so the time goes by the event's size.
 */
function isCopy(columns: Columns, column: Column, others: usize, size: usize): bool {
  const count = stringsIn(column, columns.rows)
  for (let at = others; count && at < others + size; at += 4) {
    const other = columns.at(load<u32>(at))
    const otherCount = stringsIn(other, columns.rows)
    for (let back = otherCount ? max(count, otherCount) : 0; back; back--) {
      const span = column.noted.end - (min(back, count) << 3)
      const otherSpan = other.noted.end - (min(back, otherCount) << 3)
      const length = load<u32>(span, 4)
      if (length !== load<u32>(otherSpan, 4) || length < LEAST_COPIED) continue
      if (areSame(load<u32>(span), load<u32>(otherSpan), length) && !isUnavailable(span)) return true
    }
  }
  return false
}

function hashSpan(span: usize): void {
  const length = load<u32>(span, 4)
  if (isUnavailable(span)) return
  store<u32>(span, hashLater(load<u32>(span), length))
  store<u32>(span, code.HASH_BYTES, 4)
}

export function hashColumn(column: Column): void {
  for (let span = column.noted.start; span < column.noted.end; span += 8) hashSpan(span)
}

/** Where the values are that have yet to be absorbed, or else all of them. */
function valuesOf(column: Column): Bytes {
  return column.width ? column.values : column.noted
}

function sizeOfValue(column: Column): usize {
  return column.width ? column.width : 8
}

/** Makes the values null, in a column that keeps none. Returns how many there were. */
export function blankColumn(column: Column, rows: usize): usize {
  const count = valuesOf(column).length / sizeOfValue(column)
  for (let left = count, level = column.defs.start + column.entries(rows); left; ) {
    if (load<u8>(--level) !== column.def) continue
    store<u8>(level, column.def - 1)
    left--
  }
  valuesOf(column).clear()
  return count
}

/** Returns how many strings are noted, and reports where their addresses and lengths are. */
export function describeNoted(column: Column): usize {
  report(0, column.noted.start)
  return column.noted.length >> 3
}

function isNamed(check: Check, wanted: usize, name: usize): bool {
  if (check.column !== code.ANY_CASE) return areSame(wanted, name, check.length)
  for (let at: usize = 0; at < check.length; at++) {
    const byte = u32(load<u8>(name + at))
    if ((byte - 0x41 < 26 ? byte | 0x20 : byte) !== u32(load<u8>(wanted + at))) return false
  }
  return true
}

/** `names` is a list of checks, whose `op` is the action. One without bytes is for any name. */
function actionFor(names: usize, span: usize): i32 {
  const length = load<u32>(span, 4)
  let check = changetype<Check>(names + load<u32>(names))
  while (check.bytes && !(check.length === length && isNamed(check, names + check.bytes, load<u32>(span))))
    check = changetype<Check>(names + check.next)
  return check.op
}

function setLevels(column: Column, entry: usize, rep: u8, def: u8): void {
  store<u8>(column.reps.start + entry, rep)
  store<u8>(column.defs.start + entry, def)
}

/**
 * Drops and hashes a map's new entries, or headers, by their names. The column after `keys` has the values.
 * @param emptyDef the level of a map without entries
 */
export function ruleEntries(keys: Column, names: usize, emptyDef: u8): void {
  const values = changetype<Column>(changetype<usize>(keys) + code.COLUMN_SIZE)
  const size = sizeOfValue(values)
  const end = keys.defs.length
  let entry = end
  let value = valuesOf(values).end
  for (let left = keys.noted.length >> 3; left; ) {
    left -= usize(load<u8>(keys.defs.start + --entry) === keys.def)
    if (load<u8>(values.defs.start + entry) === values.def) value -= size
  }

  let key = keys.noted.start
  let kept = entry
  let keptKey = key
  let keptValue = value
  // A map's first entry has an outer level. If it is dropped, it stays as an empty map until another takes its place.
  let isEmptied = false
  for (; entry < end; entry++) {
    let rep = load<u8>(keys.reps.start + entry)
    const keyDef = load<u8>(keys.defs.start + entry)
    const valueDef = load<u8>(values.defs.start + entry)
    const isFirst = rep < keys.rep
    const action = keyDef === keys.def ? actionFor(names, key) : code.KEEP
    const keySize: usize = keyDef === keys.def ? 8 : 0
    const valueSize = valueDef === values.def ? size : 0
    if (action !== code.DROP) {
      if (isEmptied && !isFirst) rep = load<u8>(keys.reps.start + --kept)
      isEmptied = false
      setLevels(keys, kept, rep, keyDef)
      setLevels(values, kept++, rep, valueDef)
      if (action === code.HASH && valueSize) hashSpan(value)
      memory.copy(keptKey, key, keySize)
      memory.copy(keptValue, value, valueSize)
      keptKey += keySize
      keptValue += valueSize
    } else if (isFirst) {
      isEmptied = true
      setLevels(keys, kept, rep, emptyDef)
      setLevels(values, kept++, rep, emptyDef)
    }
    key += keySize
    value += valueSize
  }
  keys.noted.end = keptKey
  valuesOf(values).end = keptValue
  keys.defs.end = keys.defs.start + kept
  keys.reps.end = keys.reps.start + kept
  values.defs.end = values.defs.start + kept
  values.reps.end = values.reps.start + kept
}
