import { viewOf } from '../core/bytes.ts'
import type { ScalarType } from './types.ts'

/**
 * A bound in its stored form: a number for byte, short, integer, date (days), float and double; a bigint for long,
 * timestamps (microseconds) and decimals (unscaled); a boolean; the bytes of a string or binary.
 */
export type Bound = number | bigint | boolean | Uint8Array

/** What a file holds in one column that is not inside an array or map. */
export interface ColumnStats {
  /** Field names from the top level down. */
  path: string[]
  type: ScalarType
  nullCount: number
  /**
   * Both are absent if all values are null or any is NaN. Bytes keep their first `BOUND_BYTES`, and may end inside a
   * character, so a `max` of that length is only a prefix of the greatest value.
   */
  min?: Bound
  max?: Bound
}

export { BOUND_BYTES } from './wasm/codes.ts'

export interface FileStats {
  rows: number
  columns: ColumnStats[]
}

/** Null where a NaN leaves the values without an order that readers agree on. */
export type Bounds = { min: Bound; max: Bound } | null

export function widenBounds(a: Bounds, b: Bounds): Bounds {
  return a && b && { min: isLess(b.min, a.min) ? b.min : a.min, max: isLess(a.max, b.max) ? b.max : a.max }
}

const isLess = (a: Bound, b: Bound) => (a instanceof Uint8Array ? Buffer.compare(a, b as Uint8Array) < 0 : a < b)

/** From a value's bytes in a column, which are also those in a Parquet footer. */
export function boundOf(bytes: Uint8Array, type: ScalarType): Bound {
  if (type === 'string' || type === 'binary') return new Uint8Array(bytes)
  const view = viewOf(bytes)
  if (type === 'boolean') return bytes[0] === 1
  if (type === 'float') return view.getFloat32(0, true)
  if (type === 'double') return view.getFloat64(0, true)
  if (bytes.length === 16) return (view.getBigInt64(0) << 64n) | view.getBigUint64(8)
  if (bytes.length === 8) return view.getBigInt64(0, true)
  return type.startsWith('decimal') ? BigInt(view.getInt32(0, true)) : view.getInt32(0, true)
}

const STRING_CHARACTERS = 32

export type Side = 'min' | 'max'

/** A bound that is short enough for a table's metadata, if there is one. */
export function stringBound(bytes: Uint8Array, side: Side): string | undefined {
  const text = Buffer.from(bytes).toString()
  if (text.length <= STRING_CHARACTERS) return text
  const characters = [...text]
  const kept = characters.slice(0, STRING_CHARACTERS)
  if (side === 'min' || kept.length === characters.length) return kept.join('')
  // A prefix is no upper bound until one of its characters is raised. Raising these two gives no character.
  const last = kept.findLastIndex((character) => character !== '\u{10FFFF}' && character !== '\uD7FF')
  if (last < 0) return undefined
  return kept.slice(0, last).join('') + String.fromCodePoint((kept[last].codePointAt(0) as number) + 1)
}
