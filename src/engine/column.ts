import { grown, NO_BYTES } from './grow.ts'
import type { Leaf } from './tree.ts'

/** For so few values, a loop is quicker than a call of `fill`. */
export const FEW = 16

/** Where each row of a column starts, with one more entry for the end. */
interface RowIndex {
  /** Null outside arrays and maps, where a row is one entry. */
  entries: Int32Array | null
  /** Null where each row has one value. */
  values: Int32Array | null
}

/**
 * One leaf's values, without its nulls, and Parquet's levels. A value is added first and its levels second, so the
 * levels always say how many values a half-written row has added.
 *
 * Outside arrays and maps `defs` is indexed by row and starts out zero, so a null at the top level costs nothing.
 */
export abstract class Column {
  defs = NO_BYTES
  reps = NO_BYTES
  /** Levels and rows begun so far; kept only inside arrays and maps. */
  entries = 0
  private rowsBegun = 0
  count = 0
  /** The most memory that its rows have been seen to take. It keeps that much until it is released. */
  peakBytes = 0

  constructor(readonly leaf: Leaf) {}

  /** The size of the values in Parquet's plain encoding. */
  abstract get plainBytes(): number
  abstract emptyLike(): this
  protected abstract dropValues(count: number): void
  protected abstract clearValues(): void
  protected abstract copyValues(source: this, indexes: Int32Array, count: number): void

  /** A bound of the memory that the values take. */
  get heldBytes(): number {
    return this.plainBytes
  }

  /** Adds an entry inside an array or map. */
  level(rep: number, def: number): void {
    const at = this.entries
    if (at === this.defs.length) this.reserveEntries(at + 1)
    this.defs[at] = def
    this.reps[at] = rep
    this.entries = at + 1
    if (rep === 0) this.rowsBegun++
  }

  /** Marks the `count` rows before `end` as present. For columns outside arrays and maps. */
  present(end: number, count: number): void {
    if (count > FEW) this.defs.fill(this.leaf.def, end - count, end)
    else for (let row = end - count; row < end; row++) this.defs[row] = this.leaf.def
  }

  reserveRows(rows: number): void {
    if (this.leaf.rep === 0 && rows > this.defs.length) this.defs = grown(this.defs, rows)
  }

  /** Takes back the rows from `from` up to `to`, which are the last. The very last may be half written. */
  takeBack(from: number, to: number): void {
    const { defs, reps } = this
    let values = 0
    if (this.leaf.rep === 0) {
      for (let row = from; row < to; row++) {
        values += Number(defs[row] === this.leaf.def)
        defs[row] = 0
      }
    }
    while (this.rowsBegun > from) {
      const at = --this.entries
      values += Number(defs[at] === this.leaf.def)
      if (reps[at] === 0) this.rowsBegun--
    }
    if (values > 0) this.dropValues(values)
  }

  clear(rows: number): void {
    if (this.leaf.rep === 0) this.defs.fill(0, 0, rows)
    this.entries = 0
    this.rowsBegun = 0
    this.clearValues()
  }

  /** Gives an empty column's memory back. */
  release(): void {
    this.defs = NO_BYTES
    this.reps = NO_BYTES
    this.peakBytes = 0
  }

  /**
   * Fills this empty column with nulls, as a field that a struct has gained.
   * @param sibling an older column of that struct, whose levels tell where the struct is; none at the top level
   */
  addNulls(rows: number, struct: { def: number; rep: number }, sibling: Column | undefined): void {
    const isRepeated = sibling !== undefined && sibling.leaf.rep > 0
    const entries = isRepeated ? sibling.entries : rows
    for (let at = 0, row = 0; at < entries; at++) {
      const rep = isRepeated ? sibling.reps[at] : 0
      if (rep > struct.rep) continue
      const def = sibling ? Math.min(sibling.defs[at], struct.def) : 0
      if (this.leaf.rep === 0) this.defs[row++] = def
      else this.level(rep, def)
    }
  }

  indexRows(rows: number): RowIndex {
    const { defs, reps } = this
    const { def, rep } = this.leaf
    if (rep === 0 && this.count === rows) return { entries: null, values: null }
    const values = new Int32Array(rows + 1)
    const entries = rep === 0 ? null : new Int32Array(rows + 1)
    let value = 0
    if (entries) {
      for (let at = 0, row = 0; at < this.entries; at++) {
        if (reps[at] === 0) {
          entries[row] = at
          values[row++] = value
        }
        if (defs[at] === def) value++
      }
      entries[rows] = this.entries
    } else {
      for (let row = 0; row < rows; row++) {
        values[row] = value
        value += Number(defs[row] === def)
      }
    }
    values[rows] = value
    return { entries, values }
  }

  /** Fills this empty column with some rows of another. `scratch` has room for all the other's values, and one more. */
  copyRows(source: this, { entries, values }: RowIndex, rows: Int32Array, scratch: Int32Array): void {
    const from = source.defs
    let count = 0
    if (!values) {
      count = rows.length
      this.reserveRows(count)
      this.present(count, count)
      scratch.set(rows)
    } else if (entries) {
      for (let i = 0; i < rows.length; i++) {
        const row = rows[i]
        for (let at = entries[row], end = entries[row + 1]; at < end; at++) this.level(source.reps[at], from[at])
        for (let value = values[row], end = values[row + 1]; value < end; value++) scratch[count++] = value
      }
    } else {
      this.reserveRows(rows.length)
      const { defs } = this
      const present = this.leaf.def
      for (let i = 0; i < rows.length; i++) {
        const row = rows[i]
        const def = from[row]
        defs[i] = def
        scratch[count] = values[row]
        count += Number(def === present)
      }
    }
    this.copyValues(source, scratch, count)
  }

  private reserveEntries(entries: number): void {
    this.defs = grown(this.defs, entries)
    this.reps = grown(this.reps, entries)
  }
}
