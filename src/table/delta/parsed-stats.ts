import type { SchemaElement } from 'hyparquet'
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from 'hyparquet/src/schema.js'
import type { Bound } from '../../engine/stats.ts'
import type { ScalarType } from '../../engine/types.ts'
import type { Action } from './actions.ts'
import type { Column } from './checkpoint-pages.ts'
import { encodeStats, type KnownStats } from './statistics.ts'

interface Found {
  rows?: number
  /** By the column's path, as JSON. */
  columns: Map<string, KnownStats>
}

/** The Julian day of 1970-01-01. */
const EPOCH_DAY = 2_440_588n
const DAY_MICROS = 86_400_000_000n

/** A checkpoint's `add.stats_parsed`: statistics as typed columns, which some tables keep in place of the JSON. */
export class ParsedStats {
  private readonly columns: Column[]

  constructor(columns: Column[]) {
    this.columns = columns.filter(
      ({ path, schemaPath }) => path[1] === 'stats_parsed' && getMaxRepetitionLevel(schemaPath) === 0,
    )
  }

  /** Gives `stats` to the added files of these rows that lack it. */
  fillIn(rows: Map<number, Action>, start: number, end: number): void {
    if (this.columns.length === 0) return
    const lacking = new Map<number, Found>()
    for (const [row, { add }] of rows) if (add && add.stats === undefined) lacking.set(row, { columns: new Map() })
    if (lacking.size === 0) return
    for (const column of this.columns) {
      const note = noterOf(column)
      column.cursor.read(start, end, getMaxDefinitionLevel(column.schemaPath), (row, _level, value) => {
        const found = lacking.get(row)
        if (found) note(found, value)
      })
    }
    for (const [row, found] of lacking) {
      const add = rows.get(row)?.add
      if (add && found.rows !== undefined) add.stats = encodeStats(found.rows, [...found.columns.values()])
    }
  }
}

function noterOf({ path: [, , part, ...path], schemaPath }: Column): (found: Found, value: unknown) => void {
  const key = JSON.stringify(path)
  const [type, boundOf] = boundReader(schemaPath[schemaPath.length - 1].element)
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
function boundReader(element: SchemaElement): [ScalarType, (value: unknown) => Bound] {
  const { type, converted_type: converted, logical_type: logical } = element
  const asIs = (value: unknown) => value as Bound
  if (converted === 'DECIMAL' || logical?.type === 'DECIMAL') {
    const { precision = 38, scale = 0 } = logical?.type === 'DECIMAL' ? logical : element
    return [`decimal(${precision},${scale})`, unscaled]
  }
  if (type === 'INT96') return ['timestamp', (value) => microsOfInt96(value as bigint)]
  if (logical?.type === 'TIMESTAMP' || converted?.startsWith('TIMESTAMP')) {
    const unit = logical?.type === 'TIMESTAMP' ? logical.unit : converted?.slice('TIMESTAMP_'.length)
    const isLocal = logical?.type === 'TIMESTAMP' && !logical.isAdjustedToUTC
    const nanos = unit === 'MILLIS' ? 1_000_000n : unit === 'MICROS' ? 1000n : 1n
    return [isLocal ? 'timestamp_ntz' : 'timestamp', (value) => ((value as bigint) * nanos) / 1000n]
  }
  if (converted === 'DATE' || logical?.type === 'DATE') return ['date', asIs]
  if (converted === 'UTF8' || logical?.type === 'STRING') return ['string', asIs]
  return [PLAIN_TYPES[type ?? ''] ?? 'binary', asIs]
}

const PLAIN_TYPES: Record<string, ScalarType> = {
  BOOLEAN: 'boolean',
  INT32: 'integer',
  INT64: 'long',
  FLOAT: 'float',
  DOUBLE: 'double',
}

function unscaled(value: unknown): bigint {
  if (!(value instanceof Uint8Array)) return BigInt(value as number)
  return BigInt.asIntN(8 * value.length, BigInt(`0x0${Buffer.from(value).toString('hex')}`))
}

/** A Julian day above the nanoseconds of that day. */
const microsOfInt96 = (value: bigint) => ((value >> 64n) - EPOCH_DAY) * DAY_MICROS + BigInt.asUintN(64, value) / 1000n
