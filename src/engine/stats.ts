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

export const BOUND_BYTES = 256

export interface FileStats {
  rows: number
  columns: ColumnStats[]
}
