import * as code from './codes'
import { Column } from './column'
import { Wide } from './conversions'
import { convert, decodedBytes } from './host'
import { fillGaps, Members } from './members'
import { make } from './memory'
import * as op from './protobuf-codes'
import { addConfluentDecimal, addDate, addTimestamp } from './protobuf-known'
import { groupEnd, isPadding, isTag, readSized, readTag, skipValue } from './protobuf-wire'
import { lastAreDistinct } from './strings'
import { asciiLength, isUtf8 } from './utf8'
import { reading, readLong, readVarint } from './wire'

/**
 * How the fields of one message fill a struct. Places count from the program's start, and columns from the first. It is
 * followed by the place of the `Field` for each number below `size`, then by `sparse` pairs of a number and a place in
 * rising order, then by the places of its `maps`.
 */
@unmanaged
class Message {
  size: u32
  sparse: u32
  maps: u32
  members: usize
  /** What takes the fields that the schema lacks. */
  unknown: usize
  /** In a map's entry, a value that is a message: left out, it is an empty one. */
  implied: usize
  // Types that have columns are not recursive, so a message can keep its own state: the unknown fields so far.
  keptStart: usize
  keptEnd: usize
  isKeptApart: u32

  @inline
  word(index: usize): usize {
    return load<u32>(changetype<usize>(this) + (index << 2), offsetof<Message>())
  }
}

/** Those that need more than these words have a class below. */
@unmanaged
class Field {
  op: i32
  tag: u32
  column: usize
  /** Its place among the members, and that of its oneof or 0. */
  index: usize
  oneof: usize
  /** Of a repeated field: its level, the memory that an item may take, and how many have come. Otherwise 0. */
  rep: u32
  weight: u32
  items: usize
  /** For the values that the engine does not convert itself. */
  converter: u32
  /** For a message, its place; and a map's `column` has the keys. For an enum, that of its count of numbers from 0, which each name's place and length follow. */
  target: usize
}

/** Adds the integer if it is at most `range` above `least`. */
@unmanaged
class IntegerField extends Field {
  least: i64
  range: u64
}

/** It is followed by the limit of its column's digits. */
@unmanaged
class DecimalField extends Field {
  scale: i32
}

let program: usize = 0
let columns: usize = 0
let row: usize = 0

/** Reads one message into a row. Returns `end`, or where padding starts, or 0. */
export function readProtobuf(base: usize, first: usize, index: usize, start: usize, end: usize): usize {
  program = base
  columns = first
  row = index
  const reached = readMessage(changetype<Message>(base + load<u32>(base)), start, end, 0, 0)
  return reached || !isPadding(start, reading.position, end) ? reached : reading.position
}

/** Returns the position after it, or 0. `closing` is the tag that ends a group, or 0. */
function readMessage(message: Message, start: usize, end: usize, outerRep: u8, closing: u32): usize {
  const base = program
  const members = changetype<Members>(base + message.members)
  const size = message.size
  members.begin()
  message.keptStart = 0
  let p = start
  let isOpen = closing !== 0
  while (p < end) {
    const at = p
    let tag = u32(load<u8>(p++))
    if (tag >= 0x80) {
      const second = u32(load<u8>(p))
      if (second < 0x80 && p++ < end) tag += (second << 7) - 0x80
      else {
        p = readTag(at, end)
        if (!p) return fail(reading.defect, changetype<Field>(base + message.unknown), at)
        tag = u32(reading.number)
      }
    }
    const field = changetype<Field>(base + (tag >> 3 < size ? message.word(tag >> 3) : findSparse(message, tag >> 3)))
    if (field.tag !== tag) {
      if (isOpen && tag === closing) {
        isOpen = false
        break
      }
      p = readOther(message, field, tag, at, p, end, outerRep)
      if (!p) return fail(reading.defect, field, at)
      continue
    }
    let rep = outerRep
    const isFirst = members.see(field.index)
    if (u32(!isFirst) | field.rep | field.oneof) {
      if (!inline.always(admit(members, field, isFirst))) return fail(reading.defect, field, at)
      if (!isFirst) rep = u8(field.rep)
    }
    p = inline.always(readValue(field, at, p, end, rep))
    if (!p) return 0
  }
  if (isOpen) return fail(code.TRUNCATED, changetype<Field>(base + message.unknown), p)
  if (message.implied | message.keptStart && !complete(message, members, outerRep)) return 0
  if (!inline.always(fillGaps(members, base, columns, row, outerRep))) {
    reading.position = p
    return 0
  }
  return message.maps && !keysAreDistinct(message, members) ? reading.fail(op.UNMERGED) : p
}

function fail(defect: i32, field: Field, position: usize): usize {
  reading.step = changetype<usize>(field) - program
  // What a converter throws has a byte of its own, which counts from where it began.
  if (defect !== code.THROWN) reading.position = position
  return reading.fail(defect)
}

function findSparse(message: Message, number: u32): usize {
  for (let low: u32 = 0, high = message.sparse; low < high; ) {
    const middle = (low + high) >> 1
    const found = u32(message.word(message.size + (middle << 1)))
    if (found === number) return message.word(message.size + (middle << 1) + 1)
    if (found < number) low = middle + 1
    else high = middle
  }
  return message.unknown
}

/** Whether a field that is repeated, or in a oneof, or seen before, may add a value. */
function admit(members: Members, field: Field, isFirst: bool): bool {
  if (!field.rep) return (isFirst && members.see(field.oneof)) || !!reading.fail(op.UNMERGED)
  field.items = isFirst ? 1 : field.items + 1
  return reading.charge(field.weight) || !!reading.fail(code.TOO_LARGE)
}

/** Adds a value with its levels. Returns the position after it; or 0, with the failure of the field that starts `at`. */
function readValue(field: Field, at: usize, p: usize, end: usize, rep: u8): usize {
  const column = changetype<Column>(columns + field.column)
  let next: usize = 0
  switch (field.op) {
    case op.TEXT: {
      // Most have a length of one byte, and are ASCII. One branch tells.
      const length = i32(load<u8>(p))
      if (((i32(end - p) - length - 1) | (inline.always(asciiLength(p + 1)) - length)) < 0) {
        next = addSized(column, p, end, true)
        break
      }
      column.note(p + 1, length)
      next = p + 1 + length
      break
    }
    case op.INTEGER:
      next = inline.always(readVarint<u64>(p, end))
      if (next && !inline.always(addInteger(field, column))) next = addConverted(field, column, p, end)
      break
    case op.BITS_64:
      if (end - p < 8) return fail(code.TRUNCATED, field, at)
      column.add(load<u64>(p))
      next = p + 8
      break
    case op.MESSAGE: {
      const start = inline.always(readSized(p, end))
      if (!start) break
      return readMessage(changetype<Message>(program + field.target), start, start + usize(reading.number), rep, 0)
    }
    case op.ENUM: {
      next = inline.always(readVarint<u64>(p, end))
      if (!next) break
      const names = program + field.target
      const name = names + (usize(reading.number) << 3)
      if (u64(reading.number) < u64(load<u32>(names))) column.note(program + load<u32>(name, 4), load<u32>(name, 8))
      else next = addConverted(field, column, p, end)
      break
    }
    case op.BOOLEAN:
      if (p < end && load<u8>(p) <= 1) {
        column.add(load<u8>(p))
        next = p + 1
      } else next = addConverted(field, column, p, end)
      break
    case op.BITS_32:
      if (end - p < 4) return fail(code.TRUNCATED, field, at)
      column.add(load<u32>(p))
      next = p + 4
      break
    case op.GROUP:
      return readMessage(changetype<Message>(program + field.target), p, end, rep, field.tag + 1)
    default:
      next = addRarer(field, column, p, end)
  }
  if (!next) return fail(reading.defect, field, at)
  column.addLevels(row, rep, column.def)
  return next
}

function addRarer(field: Field, column: Column, p: usize, end: usize): usize {
  const size: usize = i32(field.tag & 7) === op.I32 ? 4 : 8
  switch (field.op) {
    case op.BYTES:
      return addSized(column, p, end, false)
    case op.ZIGZAG: {
      const next = inline.always(readLong(p, end))
      if (!next || inline.always(addInteger(field, column))) return next
      break
    }
    case op.FIXED_INTEGER:
      if (end - p < size) break
      reading.number =
        size === 8 ? load<i64>(p) : changetype<IntegerField>(field).least ? load<i32>(p) : i64(load<u32>(p))
      if (addInteger(field, column)) return p + size
      break
    case op.WIDE_INTEGER: {
      const isFixed = i32(field.tag & 7) === op.I64
      const next = isFixed ? (end - p < 8 ? 0 : p + 8) : readVarint<u64>(p, end)
      if (!next) break
      column.values.push<u64>(0)
      column.values.push<i64>(bswap(isFixed ? load<i64>(p) : reading.number))
      return next
    }
    case op.FLOAT_AS_DOUBLE:
      if (end - p < 4) break
      column.add(reinterpret<u64>(f64(load<f32>(p))))
      return p + 4
    case op.TIMESTAMP:
    case op.DATE:
    case op.DECIMAL: {
      if (i32(field.tag & 7) === op.START_GROUP) {
        const after = skipValue(field.tag, p, end, 0)
        if (after && addKnown(field, column, p, groupEnd)) return after
        break
      }
      const start = inline.always(readSized(p, end))
      const next = start + usize(reading.number)
      if (start && addKnown(field, column, start, next)) return next
    }
  }
  return addConverted(field, column, p, end)
}

function addKnown(field: Field, column: Column, start: usize, end: usize): bool {
  if (field.op === op.TIMESTAMP) return addTimestamp(column, start, end)
  if (field.op === op.DATE) return addDate(column, start, end)
  const limit = changetype<Wide>(changetype<usize>(field) + offsetof<DecimalField>())
  return addConfluentDecimal(column, start, end, changetype<DecimalField>(field).scale, limit)
}

/** Adds the number that was read last, if it is in the field's range. */
function addInteger(field: Field, column: Column): bool {
  const value = reading.number
  const fits = u64(value - changetype<IntegerField>(field).least) <= changetype<IntegerField>(field).range
  if (fits) column.add(value)
  return fits
}

function addSized(column: Column, p: usize, end: usize, isText: bool): usize {
  const start = readSized(p, end)
  if (!start) return 0
  const length = usize(reading.number)
  if (isText && !isUtf8(start, length)) return reading.fail(code.BAD_UTF8)
  column.note(start, length)
  return start + length
}

function addConverted(field: Field, column: Column, p: usize, end: usize): usize {
  reading.position = p
  const length = convert(program, field.converter, changetype<usize>(column), p, end)
  return length < 0 ? reading.fail(length) : p + length
}

/** For a tag that is not its field's own: packed items, or a field that has no column. Returns the next position, or 0. */
function readOther(message: Message, field: Field, tag: u32, at: usize, p: usize, end: usize, rep: u8): usize {
  const members = changetype<Members>(program + message.members)
  if (!isTag(tag) || i32(tag & 7) === op.END_GROUP) return reading.fail(op.BAD_TAG)
  if (field.op < op.SKIP) {
    const isPacked = field.rep && i32(tag & 7) === op.LEN && i32(field.tag & 7) !== op.START_GROUP
    return isPacked ? readPacked(members, field, p, end, rep) : reading.fail(op.WRONG_WIRE_TYPE)
  }
  const next = skipValue(tag, p, end, 0)
  if (!next) return 0
  if (field.op === op.FAIL) return reading.fail(code.MISMATCH)
  if (field.oneof && !members.see(field.oneof)) return reading.fail(op.UNMERGED)
  return field.op === op.SKIP || keep(message, at, next, end) ? next : reading.fail(code.TOO_LARGE)
}

function readPacked(members: Members, field: Field, at: usize, limit: usize, outerRep: u8): usize {
  let p = readSized(at, limit)
  const end = p + usize(reading.number)
  while (p && p < end) {
    const isFirst = members.see(field.index)
    const rep = isFirst ? outerRep : u8(field.rep)
    if (!inline.always(admit(members, field, isFirst))) return 0
    p = inline.always(readValue(field, at, p, end, rep))
  }
  return p
}

/** Unknown fields stay where they are while they follow each other. `limit` is the end of their message. */
function keep(message: Message, start: usize, end: usize, limit: usize): bool {
  if (!message.keptStart) {
    message.keptStart = message.keptEnd = start
    message.isKeptApart = 0
  }
  if (!message.isKeptApart && message.keptEnd !== start) {
    const length = message.keptEnd - message.keptStart
    if (!reading.charge(length + limit - start)) return false
    const copy = make(length + limit - start)
    memory.copy(copy, message.keptStart, length)
    message.keptStart = copy
    message.keptEnd = copy + length
    message.isKeptApart = 1
  }
  if (message.isKeptApart) memory.copy(message.keptEnd, start, end - start)
  message.keptEnd += end - start
  return true
}

/** The length of an empty message. */
const NOTHING = memory.data(16)

function complete(message: Message, members: Members, rep: u8): bool {
  const field = changetype<Field>(program + (message.keptStart ? message.unknown : message.implied))
  if (!members.see(field.index)) return true
  if (!message.keptStart) return !!readValue(field, NOTHING, NOTHING, NOTHING + 1, rep)
  const column = changetype<Column>(columns + field.column)
  column.note(message.keptStart, message.keptEnd - message.keptStart)
  column.addLevels(row, rep, column.def)
  return true
}

function keysAreDistinct(message: Message, members: Members): bool {
  for (let map: u32 = 0; map < message.maps; map++) {
    const field = changetype<Field>(program + message.word(message.size + (message.sparse << 1) + map))
    if (members.see(field.index) || field.items < 2) continue
    const keys = changetype<Column>(columns + field.column)
    // Numbers are compared as strings are, by noting their bytes for a moment.
    const numbers = keys.width ? field.items : 0
    for (let key = numbers; key; key--) keys.note(keys.values.end - key * keys.width, keys.width)
    const areDistinct = lastAreDistinct(keys, field.items)
    keys.noted.end -= numbers << 3
    if (!areDistinct) return false
  }
  return true
}

/** Whether an event that has failed so may be good once its later values have replaced or joined the earlier ones. */
export function mayNeedMerging(defect: i32): bool {
  const isOfWhole = defect === op.HAS_UNKNOWN || defect === op.LACKS_REQUIRED || defect === code.DOES_NOT_FIT
  return isOfWhole || defect === op.UNMERGED || defect === code.MISMATCH
}

/** It takes the place and the length of what the merger makes. */
const merged = changetype<Column>(memory.data(code.COLUMN_SIZE, 8))

/** Returns where the message is with each field once, and leaves its length as the number; or 0. */
export function mergeFields(base: usize, start: usize, end: usize): usize {
  merged.noted.clear()
  reading.allowance = decodedBytes
  reading.position = start
  const length = convert(base, op.MERGER, changetype<usize>(merged), start, end)
  if (length < 0) return reading.fail(length)
  reading.number = load<u32>(merged.noted.start, 4)
  return load<u32>(merged.noted.start)
}
