import { viewOf } from '../core/bytes.ts'
import type { Engine } from './engine.ts'
import { type Bounds, boundOf } from './stats.ts'
import type { Leaf } from './tree.ts'
import { decimalOf, type ScalarType } from './types.ts'
import { TRUNCATED } from './wasm/codes.ts'

const WIDTHS = { boolean: 1, long: 8, double: 8, timestamp: 8, timestamp_ntz: 8, string: 0, binary: 0 } as const

/** The bytes of a value in a column; 0 where they vary. Sixteen hold a big-endian decimal; all others are little-endian. */
export function widthOf(type: ScalarType): 0 | 1 | 4 | 8 | 16 {
  const precision = decimalOf(type)?.precision
  if (precision !== undefined) return precision <= 9 ? 4 : precision <= 18 ? 8 : 16
  return WIDTHS[type as keyof typeof WIDTHS] ?? 4
}

/** The addresses of a column's arrays, which wasm/column.ts describes. They hold until the engine is next called. */
export interface ColumnArrays {
  engine: Engine
  memory: DataView
  defs: number
  reps: number
  values: number
  list: number
  listBytes: number
  starts: number
  usesDictionary: boolean
  /** The size of the values in Parquet's plain encoding. */
  plainBytes: number
  /** Counted only inside arrays and maps. */
  entries: number
}

/** A column in the encoding chosen for it. Bytes hold until the engine is next called. */
interface EncodedColumn {
  entries: number
  nullCount: number
  /** Undefined if all entries are null. */
  bounds: Bounds | undefined
  dictionary: { entries: number; body: Uint8Array } | undefined
}

export interface Page {
  entries: number
  values: number
  body: Uint8Array
}

/** One leaf's levels and values, in an engine's memory. */
export class Column {
  constructor(
    private readonly engine: Engine,
    private readonly address: number,
    readonly leaf: Leaf,
  ) {}

  arrays(): ColumnArrays {
    const { engine } = this
    const usesDictionary = engine.wasm.describeColumn(this.address) !== 0
    const [defs, values, list, starts, plainBytes, entries, reps, listBytes] = engine.results
    const memory = viewOf(engine.bytes)
    return { engine, memory, defs, reps, values, list, listBytes, starts, usesDictionary, plainBytes, entries }
  }

  /** Nothing can be added afterwards. `nextPage` follows, until it has given all entries. */
  encode(rows: number): EncodedColumn {
    const { engine } = this
    const { type } = this.leaf
    engine.window = undefined
    const entries = engine.wasm.beginChunk(this.address, rows)
    const { results } = engine
    const count = results[4]
    const isOrdered = count > 0 && results[0] !== 0
    const bounds = isOrdered
      ? { min: boundOf(engine.reportedBytes(0), type), max: boundOf(engine.reportedBytes(2), type) }
      : null
    const dictionary = results[5] > 0 ? { entries: results[5], body: engine.reportedBytes(6) } : undefined
    return { entries, nullCount: entries - count, bounds: count > 0 ? bounds : undefined, dictionary }
  }

  nextPage(): Page {
    const entries = this.engine.wasm.nextPage()
    return { entries, values: this.engine.results[2], body: this.engine.reportedBytes(0) }
  }

  /** The last page in snappy's format, made quickly. It must have plain longs, and shrinks if they are near each other. */
  compressLongs({ values }: Page): Uint8Array {
    this.engine.wasm.compressLongs(values)
    return this.engine.reportedBytes(0).slice()
  }

  // These take the pages of a stored column.

  /** Adds the levels of so many rows, after `firstRow` others. */
  addLevels(firstRow: number, rows: number, reps: Uint8Array, defs: Uint8Array): void {
    const { engine } = this
    const start = engine.put(engine.stage(defs.length * 2), reps)
    engine.put(start + defs.length, defs)
    engine.wasm.addStoredLevels(this.address, firstRow, rows, start, defs.length)
  }

  /** Adds values of the column's width. */
  addValues(values: ArrayBufferView, count: number): void {
    this.engine.put(this.engine.wasm.addStoredValues(this.address, count), values)
  }

  /** Adds plain strings, or those of them that `picks` gives, unless they would take more than `room`. */
  addStrings(list: Uint8Array, entries: number, picks: Int32Array | undefined, room: number, isDictionary: boolean) {
    const { engine, leaf } = this
    const start = engine.put(engine.stage(list.length + (picks?.byteLength ?? 0)), list)
    const picked = picks ? engine.put(start + list.length, picks) : 0
    const defect = engine.wasm.indexStoredStrings(start, list.length, entries, Number(leaf.type === 'string'))
    if (defect) return defect === TRUNCATED ? 'truncated' : 'not-text'
    return engine.wasm.addStoredStrings(
      this.address,
      start,
      picked,
      picks?.length ?? entries,
      room,
      Number(isDictionary),
    )
      ? 'added'
      : 'too-large'
  }
}
