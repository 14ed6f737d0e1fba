import { Bytes } from './memory'

const ARRAYS: usize = 7

/**
 * One leaf's values, without its nulls, and Parquet's levels. A value is added first and its levels second, so the
 * levels always say how many values a half-written row has added.
 *
 * Outside arrays and maps, `defs` is indexed by row and starts out zero. A null at the top level thus costs nothing, and
 * fields may come in any order.
 *
 * Its arrays lie right after its fields.
 */
@unmanaged
export class Column {
  def: u8
  rep: u8
  /** The bytes of a value: 1, 4 or 8 little-endian, or 16 big-endian. Strings and binaries have 0. */
  width: u8
  isReal: bool
  /** Whether `values` has ids, and `list` each distinct string once. If not, `list` has them all. */
  usesDictionary: bool
  /** For how many more row groups no dictionary is tried. */
  plainGroups: u8
  /** For nanos.ts: how many maps hold these times, whether the sibling has this row's levels, and where it is, or 0. */
  keyColumns: u8
  isMirrored: bool
  sibling: usize
  /** Kept only inside arrays and maps. */
  rowsBegun: usize
  /** The lengths of the strings that the ids stand for, added up. */
  internedBytes: usize
  /** How many entries and values have been passed on, while the rows are handed out by partition. */
  entriesTaken: usize
  valuesTaken: usize

  @inline
  array(index: usize): Bytes {
    return changetype<Bytes>(changetype<usize>(this) + offsetof<Column>() + index * offsetof<Bytes>())
  }

  @inline
  get defs(): Bytes {
    return this.array(0)
  }

  @inline
  get reps(): Bytes {
    return this.array(1)
  }

  /** Values of one width, or 16-bit ids. */
  @inline
  get values(): Bytes {
    return this.array(2)
  }

  /** Strings in Parquet's plain encoding: each follows its 4-byte length, so a page is a plain copy. */
  @inline
  get list(): Bytes {
    return this.array(3)
  }

  /** Where in the list each string's length stands. */
  @inline
  get starts(): Bytes {
    return this.array(4)
  }

  /** The address and the length of each string that has yet to be absorbed. */
  @inline
  get noted(): Bytes {
    return this.array(5)
  }

  /** The dictionary's hash table. */
  @inline
  get slots(): Bytes {
    return this.array(6)
  }

  /** How many strings the list has. */
  @inline
  get listed(): usize {
    return this.starts.length >> 2
  }

  /** Noted strings do not count. */
  get count(): usize {
    if (this.width) return this.values.length >> ctz(usize(this.width))
    return this.usesDictionary ? this.values.length >> 1 : this.listed
  }

  entries(rows: usize): usize {
    return this.rep ? this.defs.length : rows
  }

  /** The size of the values in Parquet's plain encoding. */
  get plainBytes(): usize {
    if (this.width) return this.values.length
    return this.usesDictionary ? this.internedBytes + this.count * 4 : this.list.length
  }

  /** A bound of the memory that the rows need, which allows for the dictionary to be given up. */
  weight(rows: usize): usize {
    const used = this.values.length + this.list.length + this.starts.length + this.slots.length
    return max(this.plainBytes, used) + this.entries(rows) + this.reps.length
  }

  get capacity(): usize {
    let bytes: usize = 0
    for (let index: usize = 0; index < ARRAYS; index++) bytes += this.array(index).capacity
    return bytes
  }

  /** The string stays where it is until the next `absorb`. */
  @inline
  note(start: usize, length: usize): void {
    const span = this.noted.extend(8)
    store<u32>(span, start)
    store<u32>(span, length, 4)
  }

  /** For a width of up to 8 bytes. */
  @inline
  add(bits: u64): void {
    store<u64>(this.values.extend(this.width), bits)
  }

  /** `row` must have been reserved. */
  @inline
  addLevels(row: usize, rep: u8, def: u8): void {
    if (this.rep) {
      this.defs.push<u8>(def)
      this.reps.push<u8>(rep)
      this.rowsBegun += usize(!rep)
    } else store<u8>(this.defs.start + row, def)
  }

  /** Adds the levels of whole rows, which follow `firstRow` others. `reps` is not read outside arrays and maps. */
  addManyLevels(firstRow: usize, rows: usize, reps: usize, defs: usize, entries: usize): void {
    this.reserveRows(firstRow + rows)
    if (this.rep) {
      this.defs.append(defs, entries)
      this.reps.append(reps, entries)
      this.rowsBegun += rows
    } else memory.copy(this.defs.start + firstRow, defs, rows)
  }

  reserveRows(rows: usize): void {
    const defs = this.defs
    const known = defs.capacity
    if (this.rep || rows <= known) return
    defs.end = defs.limit
    defs.grow(rows - known)
    memory.fill(defs.end, 0, defs.capacity - known)
  }

  /** Takes back the half-written row that follows the whole ones. Its strings have only been noted. */
  rewind(rows: usize): void {
    let values: usize = 0
    if (!this.rep) {
      values = usize(load<u8>(this.defs.start + rows) === this.def)
      store<u8>(this.defs.start + rows, 0)
    }
    this.dropValues(values)
    if (this.rowsBegun > rows) this.takeBack(this.rowsBegun - rows, 0)
  }

  /** Takes back the last so many items of the array or map whose repetition level is `rep`; or, with 0, rows. */
  takeBack(items: usize, rep: u8): void {
    let values: usize = 0
    for (let left = items; left; ) {
      values += usize(load<u8>(--this.defs.end) === this.def)
      const level = load<u8>(--this.reps.end)
      this.rowsBegun -= usize(!level)
      left -= usize(level <= rep)
    }
    this.dropValues(values)
  }

  dropValues(count: usize): void {
    if (this.width) this.values.end -= count * this.width
    else this.noted.end -= count << 3
  }

  /** Keeps the memory. */
  clear(rows: usize): void {
    if (!this.rep) memory.fill(this.defs.start, 0, rows)
    for (let index: usize = 0; index < ARRAYS; index++) this.array(index).clear()
    this.rowsBegun = this.internedBytes = this.entriesTaken = this.valuesTaken = 0
    this.usesDictionary = !this.width && !this.plainGroups
  }

  free(): void {
    for (let index: usize = 0; index < ARRAYS; index++) this.array(index).free()
  }
}

/** For a column that is all zeros, or whose memory is to serve another leaf. */
export function defineColumn(column: Column, def: u8, rep: u8, width: u8, isReal: bool): void {
  column.def = def
  column.rep = rep
  column.width = width
  column.isReal = isReal
  column.clear(0)
}

/**
 * Fills an empty column with nulls, as a field that a struct has gained.
 * @param sibling an older column of that struct, whose levels tell where the struct is; null at the top level
 */
export function addNulls(column: Column, rows: usize, structDef: u8, structRep: u8, sibling: Column | null): void {
  const entries = sibling ? sibling.entries(rows) : rows
  column.reserveRows(rows)
  for (let at: usize = 0, row: usize = 0; at < entries; at++) {
    const rep = sibling && sibling.rep > 0 ? load<u8>(sibling.reps.start + at) : 0
    if (rep <= structRep) column.addLevels(row++, rep, sibling ? min(load<u8>(sibling.defs.start + at), structDef) : 0)
  }
}
