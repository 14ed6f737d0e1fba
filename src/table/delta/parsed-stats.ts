import type { Bound } from '../../engine/stats.ts'
import type { ScalarType } from '../../engine/types.ts'
import { type ColumnCursor, decimalsOf, holdsDates, holdsStrings, timestampsOf } from '../../parquet/read/entries.ts'
import type { StoredColumn, StoredElement } from '../../parquet/read/footer.ts'
import type { Action, AddFile } from './actions.ts'
import { encodeStats, type KnownStats } from './statistics.ts'

interface Found {
  add: AddFile
  rows?: number
  /** By the column's path, as JSON. */
  columns: Map<string, KnownStats>
}

export interface Column extends StoredColumn {
  cursor: ColumnCursor
}

/**
 * Gives `stats` to the added files of these rows that lack it, from a checkpoint's `add.stats_parsed`: statistics as typed
 * columns, which some tables keep in place of the JSON.
 */
export function fillInStats(columns: Column[], rows: Map<number, Action>, start: number, end: number): void {
  const parsed = columns.filter(({ path, leaf }) => path[1] === 'stats_parsed' && leaf.rep === 0)
  if (parsed.length === 0) return
  const lacking = new Map<number, Found>()
  for (const [row, { add }] of rows) if (add && add.stats === undefined) lacking.set(row, { add, columns: new Map() })
  if (lacking.size === 0) return
  for (const column of parsed) {
    const note = noterOf(column)
    column.cursor.read(start, end, column.leaf.def, (row, _level, value) => {
      const found = lacking.get(row)
      if (found) note(found, value)
    })
  }
  for (const { add, rows, columns } of lacking.values())
    if (rows !== undefined) add.stats = encodeStats(rows, [...columns.values()])
}

function noterOf({ path: [, , part, ...path], leaf }: Column): (found: Found, value: unknown) => void {
  const key = JSON.stringify(path)
  const [type, boundOf] = boundReader(leaf)
  const columnIn = ({ columns }: Found) => {
    if (!columns.has(key)) columns.set(key, { path, type: 'binary' })
    return columns.get(key) as KnownStats
  }
  return (found, value) => {
    if (part === 'numRecords') found.rows = Number(value)
    else if (part === 'nullCount') columnIn(found).nullCount = Number(value)
    else if (part === 'minValues') Object.assign(columnIn(found), { type, min: boundOf(value) })
    else if (part === 'maxValues') Object.assign(columnIn(found), { type, max: boundOf(value) })
  }
}

/** The type of a column of bounds, and what turns its stored values into them. `binary` has no bounds in JSON. */
function boundReader(element: StoredElement): [ScalarType, (value: unknown) => Bound] {
  const decimals = decimalsOf(element)
  if (decimals) return [`decimal(${decimals.precision},${decimals.scale})`, decimals.unscaled]
  const times = timestampsOf(element)
  if (times) return [times.isLocal ? 'timestamp_ntz' : 'timestamp', (value) => times.micros(value as bigint)]
  const type = holdsDates(element) ? 'date' : holdsStrings(element) ? 'string' : PLAIN_TYPES[element.type ?? '']
  return [type ?? 'binary', (value) => value as Bound]
}

const PLAIN_TYPES: Record<string, ScalarType> = {
  BOOLEAN: 'boolean',
  INT32: 'integer',
  INT64: 'long',
  FLOAT: 'float',
  DOUBLE: 'double',
}
