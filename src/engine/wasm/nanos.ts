import { COLUMN_SIZE, LACKS_NANOS } from './codes'
import { Column } from './column'
import { Bytes, report } from './memory'
import { reading } from './wire'

// A timestamp column holds microseconds, and its sibling the nanoseconds below them. They are noted while a row is read, and
// written once it is whole, so no format knows of the sibling: each has made it null, as any column that it does not feed.

@unmanaged
class Note {
  column: Column
  /** Where the time is among the column's values, in bytes. */
  place: usize
  nanos: u32
}

/** The notes of the row that is being read. */
export const finer = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/** A note, and the sibling's value and levels. */
const NOTE_WEIGHT = 20

/** For the value that is added next. */
export function noteNanos(column: Column, nanos: u32): void {
  const note = changetype<Note>(finer.extend(offsetof<Note>()))
  note.column = column
  note.place = column.values.length
  note.nanos = nanos
  reading.allowance -= NOTE_WEIGHT
}

/** The keys of the maps that hold a time lie right before its column, and before its sibling. */
export function defineNanos(column: Column, sibling: usize, keyColumns: u8): void {
  column.sibling = sibling
  column.keyColumns = keyColumns
}

/** Returns false, and writes nothing, if a sibling is missing. */
export function writeNanos(row: usize): bool {
  for (let at = finer.start; at < finer.end; at += offsetof<Note>()) {
    const note = changetype<Note>(at)
    if (note.nanos && !note.column.sibling) return !!reading.fail(LACKS_NANOS)
  }
  for (let at = finer.start; at < finer.end; at += offsetof<Note>()) {
    const note = changetype<Note>(at)
    if (note.nanos && !note.column.isMirrored) mirror(note.column, row)
  }
  for (let at = finer.start; at < finer.end; at += offsetof<Note>()) {
    const note = changetype<Note>(at)
    const length = note.column.values.length
    if (!note.column.isMirrored || note.place >= length) continue
    store<u32>(changetype<Column>(note.column.sibling).values.end - ((length - note.place) >> 1), note.nanos)
  }
  for (let at = finer.start; at < finer.end; at += offsetof<Note>()) changetype<Note>(at).column.isMirrored = false
  return true
}

/** After `writeNanos` has failed: reports where the columns that lack a sibling are, as words that may repeat. */
export function reportLackingNanos(): void {
  let end = finer.start
  for (let at = finer.start; at < finer.end; at += offsetof<Note>()) {
    const note = changetype<Note>(at)
    if (!note.nanos || note.column.sibling) continue
    store<usize>(end, changetype<usize>(note.column))
    end += 4
  }
  report(0, finer.start)
  report(1, end - finer.start)
}

/** Gives the sibling's row the shape of the times', with a zero for each. */
function mirror(column: Column, row: usize): void {
  for (let back: usize = column.keyColumns * COLUMN_SIZE; back; back -= COLUMN_SIZE) {
    const keys = changetype<Column>(changetype<usize>(column) - back)
    const copy = changetype<Column>(column.sibling - back)
    const count = copyLevels(keys, copy, row)
    if (keys.width) copy.values.append(keys.values.end - count * keys.width, count * keys.width)
    else copy.noted.append(keys.noted.end - (count << 3), count << 3)
  }
  const sibling = changetype<Column>(column.sibling)
  const size = copyLevels(column, sibling, row) << 2
  memory.fill(sibling.values.extend(size), 0, size)
  column.isMirrored = true
}

/** Of the last row. Returns how many values it has. */
function copyLevels(from: Column, to: Column, row: usize): usize {
  to.rewind(row)
  const end = from.rep ? from.defs.length : row + 1
  let first = end - 1
  while (from.rep && load<u8>(from.reps.start + first)) first--
  let values: usize = 0
  for (let entry = first; entry < end; entry++) {
    const def = load<u8>(from.defs.start + entry)
    to.addLevels(row, from.rep ? load<u8>(from.reps.start + entry) : 0, def)
    values += usize(def === from.def)
  }
  return values
}
