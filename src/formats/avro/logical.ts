import { isTimeName, type TimeName } from '../../engine/meanings.ts'
export type Logical =
  | { name: 'decimal'; precision: number; scale: number }
  /** Debezium's record of a scale and an unscaled value. */
  | { name: 'variable-decimal' }
  /**
   * `julian`: old days are counted in the Julian calendar, as in this time zone, which is empty if unknown.
   * `endsAreInfinite`: the least and the greatest long stand for infinities, as they do for Debezium.
   */
  | { name: TimeName; julian?: string; endsAreInfinite?: true }
  /** Debezium's instant as ISO text. */
  | { name: 'zoned-timestamp' }
  | { name: 'uuid' | 'duration' | 'big-decimal' }

/** Sluice puts this attribute on the dates and timestamps of a file whose header tells of the Julian calendar. */
export const JULIAN_ZONE = 'sluice.julianCalendarZone'

const CONNECT_NAMES = new Map<unknown, Logical['name']>([
  ['org.apache.kafka.connect.data.Date', 'date'],
  ['org.apache.kafka.connect.data.Time', 'time-millis'],
  ['org.apache.kafka.connect.data.Timestamp', 'timestamp-millis'],
  ['org.apache.kafka.connect.data.Decimal', 'decimal'],
  ['io.debezium.time.Date', 'date'],
  ['io.debezium.time.Time', 'time-millis'],
  ['io.debezium.time.MicroTime', 'time-micros'],
  ['io.debezium.time.NanoTime', 'time-nanos'],
  ['io.debezium.time.ZonedTimestamp', 'zoned-timestamp'],
  // Debezium's other timestamps come from columns without a time zone.
  ['io.debezium.time.Timestamp', 'local-timestamp-millis'],
  ['io.debezium.time.MicroTimestamp', 'local-timestamp-micros'],
  ['io.debezium.time.NanoTimestamp', 'local-timestamp-nanos'],
])

/** What Confluent's converter assumes of a decimal that states no precision. */
const CONNECT_PRECISION = 64

/** The logical type of a schema object. As Avro asks, one that is unknown or invalid leaves the plain type. */
export function logicalOf(json: Record<string, unknown>, kind: string, size?: number): Logical | undefined {
  const connectName = CONNECT_NAMES.get(json['connect.name'])
  const name = json.logicalType ?? connectName
  if (isTimeName(name)) {
    const base = name === 'date' || name === 'time-millis' ? 'int' : 'long'
    const julian = json[JULIAN_ZONE]
    if (kind !== base) return undefined
    const isDebezium = connectName?.startsWith('local-timestamp')
    return { name, ...(typeof julian === 'string' && { julian }), ...(isDebezium && { endsAreInfinite: true }) }
  }
  if (connectName === 'zoned-timestamp' && kind === 'string') return { name: connectName }
  if (name === 'big-decimal') return kind === 'bytes' ? { name } : undefined
  if (name === 'uuid') return size === 16 ? { name } : undefined
  if (name === 'duration') return size === 12 ? { name } : undefined
  if (name !== 'decimal' || (kind !== 'bytes' && kind !== 'fixed')) return undefined

  const fromConnect = json.logicalType === undefined
  const parameters: Record<string, unknown> = Object(json['connect.parameters'])
  const precision = Number(
    fromConnect ? (parameters['connect.decimal.precision'] ?? CONNECT_PRECISION) : json.precision,
  )
  const scale = Number((fromConnect ? parameters.scale : json.scale) ?? 0)
  if (!Number.isSafeInteger(precision) || !Number.isSafeInteger(scale) || precision < 1) return undefined
  // Databases allow scales that Avro does not, and Connect passes them on.
  if (connectName !== name && (scale < 0 || scale > precision)) return undefined
  if (size !== undefined && precision > Math.floor((size * 8 - 1) * Math.log10(2))) return undefined
  return { name, precision, scale }
}
