import { viewOf } from '../../core/bytes.ts'
import { widthOf } from '../../engine/column.ts'
import type { Leaf } from '../../engine/tree.ts'
import { readLeaf, rowsToRead } from '../../parquet/read/row-groups.ts'
import { type ColumnSink, MAX_COLUMN_BYTES } from '../../parquet/read/values.ts'
import type { Input } from '../merger.ts'
import { LeafValues } from './leaf-values.ts'

/** @param at the leaf's place among the input's sources */
export function readValues(input: Input, at: number, leaf: Leaf): LeafValues {
  const source = input.sources[at]
  const chunk = input.chunks[source.column]
  const rows = rowsToRead(input)
  const entries = Math.min(leaf.rep > 0 && chunk ? Math.max(chunk.entries, rows) : rows, MAX_COLUMN_BYTES)
  const bytes = source.element ? widthOf(leaf.type) * entries || chunk.uncompressedSize : 0
  const collector = new Collector(leaf, entries, Math.min(bytes, MAX_COLUMN_BYTES))
  readLeaf(input, source, collector, 0)
  return collector.values
}

const SLACK = 4

/** Takes pages as they are. Unlike the engine's columns, it builds no dictionary and copies no string by itself. */
class Collector implements ColumnSink {
  private readonly defs: Uint8Array
  private readonly reps: Uint8Array | undefined
  private readonly starts: Int32Array
  private bytes: Buffer
  private size = 0
  private entries = 0
  /** The first entry that the next values may belong to. */
  private next = 0
  private dictionary: { list: Uint8Array; starts: Int32Array } | undefined

  constructor(
    readonly leaf: Leaf,
    entries: number,
    bytes: number,
  ) {
    this.defs = new Uint8Array(entries)
    this.reps = leaf.rep > 0 ? new Uint8Array(entries) : undefined
    this.starts = new Int32Array(entries).fill(-1)
    this.bytes = Buffer.allocUnsafe(bytes + SLACK)
  }

  get values(): LeafValues {
    const { leaf, defs, reps, bytes, starts, entries } = this
    return new LeafValues(
      leaf,
      defs.subarray(0, entries),
      reps?.subarray(0, entries),
      bytes,
      starts.subarray(0, entries),
    )
  }

  arrays() {
    return { entries: this.entries, plainBytes: this.size }
  }

  addLevels(_firstRow: number, _rows: number, reps: Uint8Array, defs: Uint8Array): void {
    this.defs.set(defs, this.entries)
    this.reps?.set(reps, this.entries)
    this.next = this.entries
    this.entries += defs.length
  }

  addValues(values: ArrayBufferView, count: number): void {
    const { defs, starts, entries } = this
    const { def, type } = this.leaf
    const width = widthOf(type)
    let start = this.append(new Uint8Array(values.buffer, values.byteOffset, count * width))
    for (let entry = this.next; entry < entries; entry++) {
      if (defs[entry] !== def) continue
      starts[entry] = start
      start += width
    }
  }

  addStrings(list: Uint8Array, count: number, picks: Int32Array | undefined, room: number, isDictionary: boolean) {
    const { defs, starts, entries, next } = this
    const isKnown = this.dictionary?.list === list
    if (!isKnown && list.length > room) return 'too-large'
    // Most pages have neither nulls nor rows to leave out.
    const isDense = !picks && count === entries - next
    const listed = isKnown
      ? this.dictionary?.starts
      : this.index(list, isDense ? starts.subarray(next, entries) : new Int32Array(count))
    if (!listed) return 'truncated'
    if (isDictionary) this.dictionary = { list, starts: listed }
    const { def } = this.leaf
    for (let entry = isDense ? entries : next, at = 0; entry < entries; entry++)
      if (defs[entry] === def) starts[entry] = listed[picks ? picks[at++] : at++]
    return 'added'
  }

  /** Keeps a list of plain strings, and fills in where each is. Undefined if it ends too soon. */
  private index(list: Uint8Array, starts: Int32Array): Int32Array | undefined {
    const first = this.append(list)
    const view = viewOf(list)
    const { length } = list
    let at = 0
    for (let entry = 0; entry < starts.length; entry++) {
      if (at + 4 > length) return undefined
      starts[entry] = first + at + 4
      at += 4 + view.getUint32(at, true)
    }
    return at > length ? undefined : starts
  }

  private append(more: Uint8Array): number {
    const { size } = this
    this.size += more.length
    if (this.size + SLACK > this.bytes.length)
      this.bytes = Buffer.concat([this.bytes.subarray(0, size)], this.size * 2 + SLACK)
    this.bytes.set(more, size)
    return size
  }
}
