import { viewOf } from '../../core/bytes.ts'
import { type Column, widthOf } from '../../engine/column.ts'
import { type Bound, boundOf } from '../../engine/stats.ts'
import type { Leaf } from '../../engine/tree.ts'

/**
 * A copy of a column's levels and values, for TypeScript to read. Outside arrays and maps an entry is a row. Values are
 * in the form of the table's type, however the file stores them.
 */
export class LeafValues {
  readonly leaf: Leaf
  /** The bytes of a value; 0 where they vary. */
  readonly width: number
  readonly defs: Uint8Array
  /** Only inside arrays and maps. An entry with 0 begins a row. */
  readonly reps: Uint8Array | undefined
  readonly bytes: Buffer
  readonly view: DataView
  /** Where each entry's value is in `bytes`, or -1 for a null. Equal strings may share their place. */
  readonly starts: Int32Array

  constructor(column: Column, rows: number) {
    const arrays = column.arrays()
    const { leaf } = column
    const { buffer } = arrays.memory
    const copy = (address: number, length: number) => new Uint8Array(buffer, address, length).slice()
    const entries = leaf.rep > 0 ? arrays.entries : rows
    const width = widthOf(leaf.type)
    const defs = copy(arrays.defs, entries)
    // With room to read whole words past the last value.
    const bytes = width ? copy(arrays.values, arrays.plainBytes + 4) : copy(arrays.list, arrays.listBytes + 4)
    const starts = new Int32Array(entries)
    const { def } = leaf
    if (width) {
      for (let at = 0, next = -width; at < entries; at++) {
        if (defs[at] === def) next += width
        starts[at] = defs[at] === def ? next : -1
      }
    } else {
      const listed = new Uint32Array(buffer, arrays.starts, (buffer.byteLength - arrays.starts) >>> 2)
      const ids =
        arrays.usesDictionary && new Uint16Array(buffer, arrays.values, (buffer.byteLength - arrays.values) >>> 1)
      for (let at = 0, next = 0; at < entries; at++)
        starts[at] = defs[at] === def ? listed[ids ? ids[next++] : next++] + 4 : -1
    }
    this.leaf = leaf
    this.width = width
    this.defs = defs
    this.reps = leaf.rep > 0 ? copy(arrays.reps, entries) : undefined
    this.bytes = Buffer.from(bytes.buffer)
    this.view = viewOf(bytes)
    this.starts = starts
  }

  get entries(): number {
    return this.starts.length
  }

  /** Of an entry that is not null. */
  lengthAt(entry: number): number {
    return this.width || this.view.getInt32(this.starts[entry] - 4, true)
  }

  bytesAt(entry: number): Buffer | null {
    const start = this.starts[entry]
    return start < 0 ? null : this.bytes.subarray(start, start + this.lengthAt(entry))
  }

  /** Exact: a bigint for a long, a time or a decimal's digits. */
  valueAt(entry: number): Bound | null {
    const bytes = this.bytesAt(entry)
    return bytes && boundOf(bytes, this.leaf.type)
  }

  /** For booleans, whole numbers and times. NaN stands for null, and a long past 2^53 is rounded. */
  numbers(): Float64Array {
    const { starts, view, width } = this
    const numbers = new Float64Array(starts.length)
    for (let at = 0; at < starts.length; at++) {
      const start = starts[at]
      if (start < 0) numbers[at] = Number.NaN
      else if (width === 8) numbers[at] = view.getInt32(start + 4, true) * 2 ** 32 + view.getUint32(start, true)
      else numbers[at] = width === 4 ? view.getInt32(start, true) : view.getUint8(start)
    }
    return numbers
  }
}
