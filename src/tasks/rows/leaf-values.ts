import { viewOf } from '../../core/bytes.ts'
import { widthOf } from '../../engine/column.ts'
import { type Bound, boundOf } from '../../engine/stats.ts'
import type { Leaf } from '../../engine/tree.ts'

/**
 * A column's levels and values, for TypeScript to read. Outside arrays and maps an entry is a row. Values are in the form
 * of the table's type, however the file stores them.
 */
export class LeafValues {
  /** The bytes of a value; 0 where they vary, and each follows its 4-byte length. */
  readonly width: number
  readonly view: DataView

  constructor(
    readonly leaf: Leaf,
    readonly defs: Uint8Array,
    /** Only inside arrays and maps. An entry with 0 begins a row. */
    readonly reps: Uint8Array | undefined,
    /** With room to read a whole word at the end of the last value. */
    readonly bytes: Buffer,
    /** Where each entry's value is in `bytes`, or -1 for a null. Equal strings may share their place. */
    readonly starts: Int32Array,
  ) {
    this.width = widthOf(leaf.type)
    this.view = viewOf(bytes)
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
