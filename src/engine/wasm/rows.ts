import { readAvro } from './avro'
import * as code from './codes'
import { Column } from './column'
import { Columns } from './columns'
import { meetsDemands } from './demands'
import { decodedBytes, maxHeaders } from './host'
import { readJson } from './json'
import { isWrappedAlike } from './json-runs'
import { Bytes, made, report, stage } from './memory'
import { finer, writeNanos } from './nanos'
import { readPlainKey } from './plain-key'
import { mayNeedMerging, mergeFields, readProtobuf } from './protobuf'
import { checkRow } from './rules'
import { addRepeated } from './strings'
import { isUtf8 } from './utf8'
import { reading, readLong } from './wire'

/** An event's entries in a slice's `spans`. A length of -1 stands for null, and so does a start of -1 for no headers. */
@unmanaged
class Event {
  keyStart: i32
  keyLength: i32
  valueStart: i32
  valueLength: i32
  headersStart: i32
}

/** Some consecutive events of a slice, on the stage. Its addresses are such that the slice's own numbers index them. */
@unmanaged
class Window {
  offsets: usize
  timestamps: usize
  events: usize
  bytes: usize
  end: usize

  @inline
  event(index: usize): Event {
    return changetype<Event>(this.events + index * offsetof<Event>())
  }
}

const staged = changetype<Window>(memory.data(offsetof<Window>()))

/** Returns where to put the events' offsets, then their timestamps, their spans, and the slice's bytes from `from` on. */
export function openWindow(first: usize, count: usize, from: usize, length: usize): usize {
  const start = stage.restart(count * (16 + offsetof<Event>()) + length)
  staged.offsets = start - first * 8
  staged.timestamps = staged.offsets + count * 8
  staged.events = start + count * 16 - first * offsetof<Event>()
  staged.bytes = stage.end - length - from
  staged.end = stage.end
  return start
}

/** What the events of a run have in common. Names follow their 4-byte length. */
@unmanaged
class Run {
  topic: usize
  partition: i32
  epoch: i32
  /** Bit n is set if a header whose name has n bytes may name a schema. */
  headerLengths: u32
  /** 0 if keys are not decoded. */
  keyProgram: usize
  keyStart: usize
  keyEnd: usize
  /** What field rules ask of each row, or 0. */
  checks: usize
  /** What a current table demands of it, or 0. */
  demands: usize
  /** How many of `WRITERS` are known. */
  writers: usize
  /** The message indexes that follow the id in all their events. */
  indexes: u64
}

const run = changetype<Run>(memory.data(offsetof<Run>()))

/** How the events of one writer schema become rows. */
@unmanaged
class Writer {
  columns: Columns
  program: usize
  /** 0 for a tombstone. */
  schemaId: usize
  /** The most memory that a row takes beyond its bytes and what is charged to it. */
  rowWeight: f32
}

/** That of a run's first event. */
const firstWriter = changetype<Writer>(memory.data(offsetof<Writer>()))

// The writers that earlier runs have begun with, and the ids in their events' prefixes. Producers of several versions
// often share a topic, and a run goes on through the events of all that are known.
const MOST_WRITERS: usize = 16
const WRITERS = memory.data(16 * 16, 16)
const WRITER_IDS = memory.data(16 * 4, 16)

export function forgetWriters(): void {
  run.writers = 0
}

/** Its index, or one that is not below `run.writers`. */
function findWriter(id: u32): usize {
  const wanted = i32x4.splat(id)
  const first = i16x8.narrow_i32x4_s(
    i32x4.eq(v128.load(WRITER_IDS), wanted),
    i32x4.eq(v128.load(WRITER_IDS, 16), wanted),
  )
  const second = i16x8.narrow_i32x4_s(
    i32x4.eq(v128.load(WRITER_IDS, 32), wanted),
    i32x4.eq(v128.load(WRITER_IDS, 48), wanted),
  )
  return ctz(i8x16.bitmask(i8x16.narrow_i16x8_s(first, second)))
}

function rememberWriter(id: u32, indexes: u64): void {
  if (indexes !== run.indexes) forgetWriters()
  run.indexes = indexes
  if (run.writers === MOST_WRITERS && findWriter(id) >= MOST_WRITERS) forgetWriters()
  const index = min(findWriter(id), run.writers)
  store<u32>(WRITER_IDS + (index << 2), id)
  v128.store(WRITERS + (index << 4), v128.load(changetype<usize>(firstWriter)))
  run.writers = max(run.writers, index + 1)
}

export function setSource(columns: Columns, topic: usize, partition: i32, epoch: i32, headerLengths: u32): void {
  run.topic = topic
  run.partition = partition
  run.epoch = epoch
  run.headerLengths = headerLengths
  run.keyProgram = 0
  firstWriter.columns = columns
}

export function setWriter(schemaId: usize, program: usize, rowWeight: f32): void {
  firstWriter.schemaId = schemaId
  firstWriter.program = program
  firstWriter.rowWeight = rowWeight
}

/** After `setSource`, for the first event. Others join its run if their keys have the same bytes around their bodies. */
export function setKey(program: usize, start: usize, length: usize): void {
  run.keyProgram = program
  run.keyStart = start
  run.keyEnd = start + length
}

export function setChecks(checks: usize, demands: usize): void {
  run.checks = checks
  run.demands = demands
}

/** The indexes of the events that the last run has skipped. */
const skipped = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/** A zero and a schema id. */
const ID_PREFIX: usize = 5

/**
 * Adds the event `first`, whose body is at `start`, and those after it that are alike, until one fails or a limit is
 * reached. Returns the index after the last event. Reports the bytes and the weight that it took, the size of what has been
 * made, the defect or 0, and for a defect its part, its step, its place in the body or -1, and the bytes after that.
 * Then where the indexes of the skipped events are, and how many.
 */
export function addRows(
  first: usize,
  to: usize,
  start: usize,
  length: usize,
  likeness: i32,
  bytesLeft: f64,
  weightLeft: f64,
): usize {
  const columns = firstWriter.columns
  // The added columns are filled for a stretch of rows at once, which a skipped event ends.
  let firstRow = columns.rows
  skipped.clear()
  // In Protobuf it ends with up to four bytes of message indexes, which are the same throughout a run.
  const prefix = likeness === code.KNOWN_ID ? start - staged.bytes - staged.event(first).valueStart : 0
  const indexMask = prefix ? u32((u64(1) << ((prefix - ID_PREFIX) << 3)) - 1) : 0
  const indexes = prefix ? load<u32>(start - prefix + ID_PREFIX) & indexMask : 0
  if (prefix) rememberWriter(load<u32>(start - prefix + 1), (u64(indexMask) << 32) | indexes)
  const keyBody = run.keyStart
  const keyBodyEnd = run.keyEnd
  let writer = firstWriter
  let writersFirstRow = firstRow
  let body = start
  let end = start + length
  let index = first
  let bytes: f64 = 0
  let weight: f64 = 0
  let part = -1
  while (true) {
    const event = staged.event(index)
    if (columns.rows >= columns.reservedRows) columns.reserveRows(columns.rows + 1)
    part = inline.always(addRow(columns, writer, event, body, end))
    if (part >= 0 && mayNeedMerging(reading.defect)) part = addMergedRow(columns, writer, event, body, end, part)
    if (run.checks && part < 0) part = checkRow(run.checks, columns, event.valueLength, event.keyLength)
    if (run.demands && part < 0 && !meetsDemands(run.demands, columns, !writer.schemaId)) part = code.IN_DEMANDS
    // Last, since only an event that lands may add a column.
    if (finer.length && part < 0 && !writeNanos(columns.rows)) part = code.IN_VALUE
    if (part < 0) columns.rows++
    else if (part !== code.SKIPPED) break
    else {
      part = -1
      columns.rewind()
      skipped.push<u32>(index)
      fillSchemaId(columns, writer, writersFirstRow)
      fillAdded(columns, firstRow, index)
      firstRow = writersFirstRow = columns.rows
    }
    const size = f64(max(event.valueLength, 0) + max(event.keyLength, 0))
    bytes += size
    weight += size + writer.rowWeight + f64(decodedBytes - i32(reading.allowance))
    if (++index === to || bytes >= bytesLeft || weight >= weightLeft || made.size > usize(code.MOST_MADE)) break

    const next = staged.event(index)
    if (likeness === code.ALONE || next.valueLength < i32(prefix)) break
    if (run.keyProgram && !takeKey(next, staged.event(first), keyBody, keyBodyEnd)) break
    if (likeness === code.SAME_WRAPPING) {
      const value = staged.bytes + next.valueStart
      const valueEnd = value + next.valueLength
      const own = staged.bytes + event.valueStart
      const ownEnd = own + event.valueLength
      if (!isWrappedAlike(value, valueEnd, own, body, end, ownEnd) || (next.headersStart >= 0 && mayNameSchema(next)))
        break
      body = value + (body - own)
      end = valueEnd - (ownEnd - end)
      continue
    }
    body = staged.bytes + next.valueStart + prefix
    end = body + next.valueLength - prefix
    if (
      likeness === code.NO_ID &&
      ((body < end && load<u8>(body) <= 1) || (next.headersStart >= 0 && mayNameSchema(next)))
    )
      break
    if (!prefix) continue
    const magic = body - prefix
    const found = inline.always(findWriter(load<u32>(magic, 1)))
    const differs = u32(load<u8>(magic)) | ((load<u32>(magic, ID_PREFIX) & indexMask) ^ indexes)
    if (found >= run.writers || differs || (next.headersStart >= 0 && mayNameSchema(next))) break
    const nextWriter = changetype<Writer>(WRITERS + (found << 4))
    if (nextWriter.columns !== columns) break
    if (nextWriter.program === writer.program) continue
    fillSchemaId(columns, writer, writersFirstRow)
    writersFirstRow = columns.rows
    writer = nextWriter
  }
  if (part >= 0) columns.rewind()
  // An event of another writer is left to begin a run, in which its failure can be explained. So is one whose key
  // has only been presumed to be like the first.
  if (writer.program !== firstWriter.program || (run.keyProgram && index !== first)) part = -1
  fillSchemaId(columns, writer, writersFirstRow)
  fillAdded(columns, firstRow, index)
  report(0, bytes)
  report(1, weight)
  report(2, made.size)
  report(3, part < 0 ? 0 : reading.defect)
  report(4, part)
  report(5, reading.step)
  // A default lies outside the event.
  report(6, reading.position - body <= end - body ? i32(reading.position - body) : -1)
  report(7, (part === code.IN_KEY ? run.keyEnd : end) - reading.position)
  report(8, skipped.start)
  report(9, skipped.length >> 2)
  return index
}

/** Moves on to an event's key, if that is wrapped as the first event's is around its `body`. */
function takeKey(event: Event, first: Event, body: usize, bodyEnd: usize): bool {
  if (event.keyLength < 0 || (event.headersStart >= 0 && mayNameSchema(event))) return false
  const key = staged.bytes + event.keyStart
  const keyEnd = key + event.keyLength
  const firstKey = staged.bytes + first.keyStart
  const firstEnd = firstKey + first.keyLength
  run.keyStart = key + (body - firstKey)
  run.keyEnd = keyEnd - (firstEnd - bodyEnd)
  return isWrappedAlike(key, keyEnd, firstKey, body, bodyEnd, firstEnd)
}

/** Returns the part that fails, or -1. */
function addRow(columns: Columns, writer: Writer, event: Event, body: usize, end: usize): i32 {
  const row = columns.rows
  reading.allowance = decodedBytes
  finer.clear()
  if (!readWhole(writer.program, columns, body, end)) return code.IN_VALUE
  if (run.keyProgram && !readWhole(run.keyProgram, columns, run.keyStart, run.keyEnd)) return code.IN_KEY
  const key = columns.key
  if (key && event.keyLength >= 0) {
    const start = staged.bytes + event.keyStart
    if (columns.checksKey && !isUtf8(start, event.keyLength)) {
      reading.defect = code.BAD_UTF8
      return code.IN_KEY
    }
    key.note(start, event.keyLength)
    store<u8>(key.defs.start + row, 1)
  }
  const names = columns.headerNames
  return names && !addHeaders(names, event, columns.keepsHeaders) ? code.IN_HEADERS : -1
}

function isProtobuf(program: usize): bool {
  return program !== 0 && load<i32>(program, 4) === code.PROTOBUF_LOOP
}

/** Tries a row that has failed in `part` again, with each of Protobuf's fields once. Returns the part that fails, or -1. */
function addMergedRow(columns: Columns, writer: Writer, event: Event, body: usize, end: usize, part: i32): i32 {
  if (!isProtobuf(part === code.IN_KEY ? run.keyProgram : writer.program)) return part
  const step = reading.step
  const position = reading.position
  columns.rewind()
  let start = body
  let limit = end
  if (isProtobuf(writer.program)) {
    start = mergeFields(writer.program, body, end)
    if (!start) return code.IN_VALUE
    limit = start + usize(reading.number)
  }
  if (isProtobuf(run.keyProgram)) {
    const key = mergeFields(run.keyProgram, run.keyStart, run.keyEnd)
    if (!key) return code.IN_KEY
    setKey(run.keyProgram, key, usize(reading.number))
  }
  const failed = addRow(columns, writer, event, start, limit)
  // The merged bytes have no place in the event.
  if (failed === part && reading.step === step) reading.position = position
  return failed
}

/** Each loop returns the position after the value, or 0. */
function read(program: usize, columns: Columns, start: usize, end: usize): usize {
  const loop = load<i32>(program, 4)
  if (loop === code.AVRO_LOOP) return readAvro(program, columns.first, columns.rows, start, end)
  switch (loop) {
    case code.JSON_LOOP:
      return readJson(program, columns.first, columns.rows, start, end)
    case code.PROTOBUF_LOOP:
      return readProtobuf(program, columns.first, columns.rows, start, end)
    default:
      return readPlainKey(program, columns.first, columns.rows, start, end)
  }
}

function readWhole(program: usize, columns: Columns, start: usize, end: usize): bool {
  const reached = inline.always(read(program, columns, start, end))
  if (reached === end) return true
  if (reached) {
    reading.defect = code.LEFT_OVER
    reading.position = reached
  }
  return false
}

/** The source has checked that headers lie inside the slice, but the window need not hold those of its last event. */
function mayNameSchema(event: Event): bool {
  const end = staged.end
  let p = staged.bytes + event.headersStart
  if (p >= end) return true
  p = readLong(p, end)
  for (let left = p ? reading.number << 1 : 0; left && p; left--) {
    p = p < end ? readLong(p, end) : 0
    const length = reading.number
    if (!p || (!(left & 1) && length < 32 && (run.headerLengths >> u32(length)) & 1)) return true
    p += usize(max(length, 0))
  }
  return !p
}

/** The lengths and levels of a header's key and value. */
const HEADER_WEIGHT = 20

function addHeaders(names: Column, event: Event, keepsHeaders: bool): bool {
  const values = changetype<Column>(changetype<usize>(names) + code.COLUMN_SIZE)
  let p = keepsHeaders && event.headersStart >= 0 ? readLong(staged.bytes + event.headersStart, staged.end) : 0
  const count = p ? i32(reading.number) : 0
  if (count > maxHeaders) return !!reading.fail(code.TOO_MANY_HEADERS)
  if (!count) {
    names.addLevels(0, 0, u8(keepsHeaders))
    values.addLevels(0, 0, u8(keepsHeaders))
  }
  for (let index = 0; index < count; index++) {
    const name = readLong(p, staged.end)
    const nameLength = usize(reading.number)
    if (!isUtf8(name, nameLength)) return !!reading.fail(code.BAD_UTF8)
    names.note(name, nameLength)
    names.addLevels(0, u8(index > 0), names.def)
    const value = readLong(name + nameLength, staged.end)
    const valueLength = i32(reading.number)
    if (valueLength >= 0) values.note(value, valueLength)
    values.addLevels(0, u8(index > 0), values.def - u8(valueLength < 0))
    p = value + max(valueLength, 0)
    // Else a batch of small events with large headers would seem to take no memory.
    reading.allowance -= i64(p - name + HEADER_WEIGHT)
  }
  return true
}

/** For the rows from `row` on. */
function fillSchemaId(columns: Columns, writer: Writer, row: usize): void {
  if (!writer.schemaId || row === columns.rows) return
  addRepeated(columns.schemaId, writer.schemaId + 4, load<u32>(writer.schemaId), columns.rows - row)
  fill(columns.schemaId.defs.start + row, columns.rows - row, i8x16.splat(1))
}

/** Fills the other columns that cannot fail, for the rows from `row` on, whose events end before `end`. */
function fillAdded(columns: Columns, row: usize, end: usize): void {
  const count = columns.rows - row
  const first = end - count
  if (!count) return
  addRepeated(columns.topic, run.topic + 4, load<u32>(run.topic), count)
  fill(columns.topic.defs.start + row, count, i8x16.splat(1))
  repeat(columns.partition, row, count, i32x4.splat(run.partition))
  repeat(columns.epoch, row, count, i32x4.splat(run.epoch))
  repeat(columns.tombstone, row, count, i8x16.splat(i8(!firstWriter.schemaId)))

  const offsets = columns.offset.values.extend(count << 3)
  fill(columns.offset.defs.start + row, count, i8x16.splat(1))
  const timestamp = columns.timestamp
  for (let index: usize = 0; index < count; index++) {
    store<i64>(offsets + (index << 3), i64(load<f64>(staged.offsets + ((first + index) << 3))))
    const millis = load<f64>(staged.timestamps + ((first + index) << 3))
    // Also false for NaN. Past 2^53 a time is no time, and microseconds could not hold it.
    if (!(abs(millis) <= f64.MAX_SAFE_INTEGER)) continue
    timestamp.values.push<i64>(i64(millis) * 1000)
    store<u8>(timestamp.defs.start + row + index, 1)
  }
}

function repeat(column: Column, row: usize, count: usize, pattern: v128): void {
  fill(column.values.extend(count * column.width), count * column.width, pattern)
  fill(column.defs.start + row, count, i8x16.splat(1))
}

/** Leaves zeros in the 16 bytes that follow, as levels need. */
function fill(start: usize, length: usize, pattern: v128): void {
  for (let at: usize = 0; at < length; at += 16) v128.store(start + at, pattern)
  v128.store(start + length, i32x4.splat(0))
}

export function defineAdded(
  columns: Columns,
  topic: Column,
  partition: Column,
  offset: Column,
  epoch: Column,
  timestamp: Column,
  schemaId: Column,
  tombstone: Column,
): void {
  columns.topic = topic
  columns.partition = partition
  columns.offset = offset
  columns.epoch = epoch
  columns.timestamp = timestamp
  columns.schemaId = schemaId
  columns.tombstone = tombstone
}

export function defineKey(columns: Columns, key: Column, isText: bool): void {
  columns.key = key
  columns.checksKey = isText
}

/** The column after `names` has the values. A table may have them though its dataset no longer keeps headers. */
export function defineHeaders(columns: Columns, names: Column, keepsHeaders: bool): void {
  columns.headerNames = names
  columns.keepsHeaders = keepsHeaders
}

export function defineRowNumbers(columns: Columns, index: Column, count: Column): void {
  columns.rowIndex = index
  columns.rowCount = count
}

/** Begins the next row with these two values. */
export function numberNextRow(columns: Columns, index: u32, count: u32): void {
  if (columns.rows >= columns.reservedRows) columns.reserveRows(columns.rows + 1)
  columns.rowIndex.add(index)
  columns.rowIndex.addLevels(columns.rows, 0, 1)
  columns.rowCount.add(count)
  columns.rowCount.addLevels(columns.rows, 0, 1)
}
