import { type Bound, type ColumnStats, type FileStats, type Side, stringBound } from '../../engine/stats.ts'
import { decimalOf, type ScalarType } from '../../engine/types.ts'
import { isReal } from '../../engine/widening.ts'
import type { EncodedStats, NumberRange, RangedType } from '../table-format.ts'
import type { ByColumn, Metrics } from './manifest-schemas.ts'
import type { Column } from './schema.ts'

// Readers skip files by their metrics, so a bound may be loose but never too tight.

/** As in Iceberg's own writers. The added columns come last, and count wherever they are. */
const MEASURED_COLUMNS = 100
const BINARY_BYTES = 32

/** By path, as an outbox may hold them while another engine changes the table. Bounds are in base64. */
type ColumnMetrics = [
  path: string[],
  nulls: number | null,
  nans?: number | null,
  lower?: string | null,
  upper?: string | null,
]
type FileMetrics = [rows: number, columns: ColumnMetrics[]]

/** Iceberg's binary form of a single value. */
export function boundBytes(type: ScalarType, bound: Bound): Buffer {
  if (bound instanceof Uint8Array) return Buffer.from(bound)
  if (typeof bound === 'boolean') return Buffer.of(Number(bound))
  if (decimalOf(type)) {
    let size = 1
    while (BigInt.asIntN(8 * size, bound as bigint) !== bound) size++
    return Buffer.from(
      BigInt.asUintN(8 * size, bound as bigint)
        .toString(16)
        .padStart(2 * size, '0'),
      'hex',
    )
  }
  const bytes = Buffer.alloc(['integer', 'date', 'float'].includes(type) ? 4 : 8)
  if (type === 'float') bytes.writeFloatLE(bound as number)
  else if (type === 'double') bytes.writeDoubleLE(bound as number)
  else if (bytes.length === 4) bytes.writeInt32LE(bound as number)
  else bytes.writeBigInt64LE(BigInt(bound))
  return bytes
}

function boundOf(column: ColumnStats, side: Side): Buffer | undefined {
  const { type, [side]: bound } = column
  if (bound === undefined) return undefined
  if (type === 'string') {
    const text = stringBound(bound as Uint8Array, side)
    return text === undefined ? undefined : Buffer.from(text)
  }
  // The start of a value is no upper bound.
  if (bound instanceof Uint8Array)
    return side === 'min' || bound.length <= BINARY_BYTES ? Buffer.from(bound.subarray(0, BINARY_BYTES)) : undefined
  // Some readers order -0 below 0 and some do not.
  return boundBytes(type, isReal(type) && bound === 0 ? (side === 'min' ? -0 : 0) : bound)
}

export function encodeStats({ rows, columns }: FileStats): EncodedStats {
  const measured = columns.filter(
    ({ path }, at) => at < MEASURED_COLUMNS || (path.length === 1 && path[0].startsWith('_')),
  )
  const metrics = measured.map((column): ColumnMetrics => {
    const { path, type, nullCount, min } = column
    // Values that have bounds have no NaN.
    const nans = isReal(type) && (min !== undefined || nullCount === rows) ? 0 : null
    const [lower, upper] = [boundOf(column, 'min'), boundOf(column, 'max')]
    return lower && upper
      ? [path, nullCount, nans, lower.toString('base64'), upper.toString('base64')]
      : [path, nullCount, nans]
  })
  return JSON.stringify([rows, metrics] satisfies FileMetrics)
}

const decode = (stats: EncodedStats | undefined): FileMetrics => (stats ? JSON.parse(stats) : [-1, []])

export function rowsIn(stats: EncodedStats | undefined): number | undefined {
  const [rows] = decode(stats)
  return rows < 0 ? undefined : rows
}

export function nullCounts(stats: EncodedStats | undefined): (path: string[]) => number | undefined {
  const counts = new Map(decode(stats)[1].map(([path, nulls]) => [JSON.stringify(path), nulls]))
  return (path) => counts.get(JSON.stringify(path)) ?? undefined
}

export function ranges(stats: EncodedStats | undefined): (column: string, type: RangedType) => NumberRange | undefined {
  const [, columns] = decode(stats)
  return (column, type) => {
    const [, , , lower, upper] = columns.find(([path]) => path.length === 1 && path[0] === column) ?? []
    if (!lower || !upper) return undefined
    const [min, max] = [lower, upper].map((text) => {
      const bytes = Buffer.from(text, 'base64')
      const value = bytes.length === 4 ? bytes.readInt32LE() : Number(bytes.readBigInt64LE())
      return type === 'timestamp' ? value / 1000 : value
    })
    return { min, max }
  }
}

/** Gives the metrics of a manifest's entry, as far as the table's properties want them. */
export function metricsMaker(columns: Column[], properties: Record<string, string>) {
  const ids = new Map(columns.map(({ id, path }) => [JSON.stringify(path), id]))
  const modeOf = (path: string[]) =>
    properties[`write.metadata.metrics.column.${path.join('.')}`] ?? properties['write.metadata.metrics.default']
  return (stats: FileStats | EncodedStats | undefined): Metrics => {
    const [rows, all] = decode(typeof stats === 'object' ? encodeStats(stats) : stats)
    const known = all.flatMap((metrics) => {
      const [key, mode] = [ids.get(JSON.stringify(metrics[0])), modeOf(metrics[0])?.toLowerCase()]
      return key === undefined || mode === 'none'
        ? []
        : { key, metrics: mode === 'counts' ? metrics.slice(0, 3) : metrics }
    })
    const each = <Value>(at: number, convert: (value: never) => Value): ByColumn<Value> =>
      known.flatMap(({ key, metrics: { [at]: value = null } }) =>
        value === null ? [] : { key, value: convert(value as never) },
      )
    const bytes = (text: string) => Buffer.from(text, 'base64')
    return {
      record_count: rows,
      value_counts: each(0, () => rows),
      null_value_counts: each(1, Number),
      nan_value_counts: each(2, Number),
      lower_bounds: each(3, bytes),
      upper_bounds: each(4, bytes),
    }
  }
}

/** The way back. */
export function statsOf(metrics: Metrics, columns: ReadonlyMap<number, Column>): EncodedStats {
  const { null_value_counts, nan_value_counts, lower_bounds, upper_bounds } = metrics
  const byId = <Value>(pairs: ByColumn<Value> | undefined) => new Map(pairs?.map(({ key, value }) => [key, value]))
  const [nans, lower, upper] = [byId(nan_value_counts), byId(lower_bounds), byId(upper_bounds)]
  const known = (null_value_counts ?? []).flatMap(({ key, value }): ColumnMetrics[] => {
    const path = columns.get(key)?.path
    const bounds = [lower.get(key)?.toString('base64'), upper.get(key)?.toString('base64')] as const
    return path ? [[path, Number(value), nans.has(key) ? Number(nans.get(key)) : null, ...bounds]] : []
  })
  return JSON.stringify([Number(metrics.record_count), known] satisfies FileMetrics)
}
