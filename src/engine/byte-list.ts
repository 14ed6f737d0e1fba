import { isUtf8 } from 'node:buffer'
import { grown, NO_BYTES, viewOf } from './grow.ts'
import { SLACK } from './stage.ts'

/** Above this length a native copy beats a loop, even with the cost of calling it. */
const LONG_VALUE = 256
const NOT_ASCII = 0x80808080 | 0
const NO_VIEW = viewOf(NO_BYTES)
const NO_STARTS = new Int32Array(1)

/** Bytes with some slack after their last value. */
export interface ByteSource {
  readonly bytes: Uint8Array
  readonly view: DataView
}

/** Byte strings in Parquet's plain encoding: each follows its 4-byte length, so a page is a plain copy. */
export class ByteList implements ByteSource {
  bytes = NO_BYTES
  view = NO_VIEW
  /** Where each value's length stands; one more entry marks the end. */
  starts = NO_STARTS
  count = 0
  /** From this value on, the bytes of every length read as ASCII. */
  private plainLengthsFrom = 0

  get used(): number {
    return this.starts[this.count]
  }

  /** Adds the values that `spans` gives from `from` up to `to`, each as a start and a length. */
  append(source: ByteSource, spans: Int32Array, from: number, to: number): void {
    if (from === to) return
    let size = 0
    let lengths = 0
    for (let index = from; index < to; index++) {
      const length = spans[(index << 1) | 1]
      size += length
      lengths |= length
    }
    this.plainLengthsFrom =
      (lengths & NOT_ASCII) === 0 ? Math.min(this.plainLengthsFrom, this.count) : this.count + to - from
    this.reserve(to - from, size)
    const { bytes, view, starts } = this
    let { count } = this
    let at = starts[count]
    if (size > (to - from) * LONG_VALUE) {
      for (let index = from; index < to; index++) {
        const start = spans[index * 2]
        const length = spans[index * 2 + 1]
        view.setInt32(at, length, true)
        bytes.set(source.bytes.subarray(start, start + length), at + 4)
        at += 4 + length
        starts[++count] = at
      }
    } else {
      const sourceView = source.view
      for (let index = from; index < to; index++) {
        at = writeValue(view, at, sourceView, spans[index << 1], spans[(index << 1) | 1])
        starts[++count] = at
      }
    }
    this.count = count
  }

  /** Whether the values from this one on are all UTF-8. */
  isTextFrom(first: number): boolean {
    const { view, starts, count } = this
    if (first === count) return true
    // One call checks them all, if the lengths between them read as ASCII. Those that do not are blanked meanwhile.
    const last = Math.min(count, this.plainLengthsFrom)
    for (let index = first; index < last; index++) view.setInt32(starts[index], 0)
    const isText = isUtf8(this.bytes.subarray(starts[first], starts[count]))
    for (let index = first; index < last; index++) view.setInt32(starts[index], this.lengthOf(index), true)
    return isText
  }

  startOf(index: number): number {
    return this.starts[index] + 4
  }

  lengthOf(index: number): number {
    return this.starts[index + 1] - this.starts[index] - 4
  }

  at(index: number): Uint8Array {
    return this.bytes.subarray(this.startOf(index), this.starts[index + 1])
  }

  /** Makes room for more values, whose lengths add up to `size`. */
  private reserve(values: number, size: number): void {
    if (this.count + values >= this.starts.length) this.starts = grown(this.starts, this.count + values + 1)
    const needed = this.used + values * 4 + size + SLACK
    if (needed > this.bytes.length) {
      this.bytes = grown(this.bytes, needed, this.used)
      this.view = viewOf(this.bytes)
    }
  }
}

/** Writes a value after its length, and returns where it ends. It scribbles on the slack after that. */
function writeValue(target: DataView, to: number, source: DataView, from: number, length: number): number {
  target.setInt32(to, length, true)
  for (let at = from, there = to, end = (from + length) | 0; at < end; at = (at + 16) | 0, there = (there + 16) | 0) {
    const a = source.getInt32(at, true)
    const b = source.getInt32((at + 4) | 0, true)
    const c = source.getInt32((at + 8) | 0, true)
    const d = source.getInt32((at + 12) | 0, true)
    target.setInt32((there + 4) | 0, a, true)
    target.setInt32((there + 8) | 0, b, true)
    target.setInt32((there + 12) | 0, c, true)
    target.setInt32((there + 16) | 0, d, true)
  }
  return (to + 4 + length) | 0
}
