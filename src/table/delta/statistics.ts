import { DAY } from '../../core/clock.ts'
import { jsonOf } from '../../core/json.ts'
import { type ColumnStats, type FileStats, type Side, stringBound } from '../../engine/stats.ts'
import { decimalOf, decimalText } from '../../engine/types.ts'
import type { NumberRange, RangedType } from '../table-format.ts'

const INDEXED_COLUMNS = 32
const FIRST_MILLISECOND = Date.parse('0001-01-01T00:00:00.000Z')
const LAST_MILLISECOND = Date.parse('9999-12-31T23:59:59.999Z')

const LOOSE = ',"tightBounds":false}'

type Tree = Map<string, Tree | string>

/** The `stats` of an add action. Readers skip files by them, so a bound may be loose but never too tight. */
export function statsJson({ rows, columns }: FileStats, partitionColumns: string[]): string {
  const indexed = columns
    .filter(({ path }) => !partitionColumns.includes(path[0]))
    .filter(({ path }, index) => index < INDEXED_COLUMNS || (path.length === 1 && path[0].startsWith('_')))
  return encodeStats(rows, indexed)
}

/** Other engines may know a column's bounds and not its nulls. */
export type KnownStats = Omit<ColumnStats, 'nullCount'> & { nullCount?: number }

export function encodeStats(rows: number, columns: KnownStats[]): string {
  const minValues: Tree = new Map()
  const maxValues: Tree = new Map()
  const nullCount: Tree = new Map()
  for (const column of columns) {
    if (column.nullCount !== undefined) insert(nullCount, column.path, String(column.nullCount))
    const min = boundJson(column, 'min')
    const max = boundJson(column, 'max')
    if (min === undefined || max === undefined) continue
    insert(minValues, column.path, min)
    insert(maxValues, column.path, max)
  }
  return `{"numRecords":${rows},"minValues":${json(minValues)},"maxValues":${json(maxValues)},"nullCount":${json(nullCount)}}`
}

/** The number of rows, if the statistics have it. Most begin with it, and need not be parsed. */
export function rowsOf(stats = '{}'): number | undefined {
  const [, rows] = /^\{"numRecords":(\d+)[,}]/.exec(stats) ?? []
  return rows ? Number(rows) : (Object(jsonOf(stats)).numRecords ?? undefined)
}

/** For a file with a deletion vector: its bounds may be those of deleted rows, and it must count its rows. */
export function loosened(stats: string | undefined, rows: number): string {
  if (stats?.endsWith(LOOSE)) return stats
  // They are changed as text, which keeps longs and decimals whole.
  const plain = stats?.trimEnd().replace(/,"tightBounds":true}$/, '}') ?? '{}'
  const { numRecords, tightBounds } = Object(jsonOf(plain))
  const canKeep = numRecords === rows && tightBounds === undefined
  return (canKeep ? plain.slice(0, -1) : `{"numRecords":${rows}`) + LOOSE
}

export function nullCounts(stats = '{}'): (path: string[]) => number | undefined {
  const { nullCount } = Object(jsonOf(stats))
  return (path) => {
    const count = path.reduce((tree, name) => tree?.[name], nullCount)
    return typeof count === 'number' ? count : undefined
  }
}

export function ranges(stats = '{}'): (column: string, type: RangedType) => NumberRange | undefined {
  const { minValues, maxValues } = Object(jsonOf(stats))
  return (column, type) => {
    const numberOf = (bound: unknown) =>
      type === 'timestamp' ? Date.parse(String(bound)) : Number(bound ?? Number.NaN)
    const [min, max] = [numberOf(minValues?.[column]), numberOf(maxValues?.[column])]
    // Other engines round a time's maximum down.
    return min <= max ? { min, max: type === 'timestamp' ? max + 1 : max } : undefined
  }
}

function insert(tree: Tree, path: string[], value: string, depth = 0): void {
  const name = path[depth]
  const isLast = depth === path.length - 1
  if (!tree.has(name)) tree.set(name, isLast ? value : new Map())
  if (!isLast) insert(tree.get(name) as Tree, path, value, depth + 1)
}

/** Leaves are JSON text already, so that longs and decimals never pass through a double. */
function json(tree: Tree | string): string {
  if (typeof tree === 'string') return tree
  const members: string[] = []
  for (const [name, child] of tree) members.push(`${JSON.stringify(name)}:${json(child)}`)
  return `{${members.join(',')}}`
}

function boundJson(column: KnownStats, side: Side): string | undefined {
  const bound = column[side]
  if (bound === undefined) return undefined
  switch (column.type) {
    case 'binary':
      return undefined
    case 'string':
      return JSON.stringify(stringBound(bound as Uint8Array, side))
    case 'float':
    case 'double':
      // Some readers order -0 below 0 and some do not.
      if (bound === 0) return side === 'min' ? '-0.0' : '0.0'
      return Number.isFinite(bound) ? (bound as number).toExponential() : undefined
    case 'date':
      return JSON.stringify(isoTime((bound as number) * DAY)?.slice(0, 10))
    case 'timestamp':
      return JSON.stringify(isoTime(roundOutwards(bound as bigint, side)))
    case 'timestamp_ntz':
      return JSON.stringify(isoTime(roundOutwards(bound as bigint, side))?.slice(0, -1))
    default: {
      const scale = decimalOf(column.type)?.scale
      return scale ? decimalText(bound as bigint, scale) : String(bound)
    }
  }
}

/** Statistics hold milliseconds, and not every reader allows for a maximum that was rounded down. */
function roundOutwards(micros: bigint, side: Side): number {
  const rest = micros % 1000n
  const step = side === 'min' ? -Number(rest < 0n) : Number(rest > 0n)
  return Number(micros / 1000n) + step
}

function isoTime(millis: number): string | undefined {
  return millis >= FIRST_MILLISECOND && millis <= LAST_MILLISECOND ? new Date(millis).toISOString() : undefined
}
