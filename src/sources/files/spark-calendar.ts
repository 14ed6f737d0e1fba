import { visit } from 'jsonc-parser'
import { JULIAN_ZONE } from '../../formats/avro/logical.ts'

const [VERSION, LEGACY, ZONE] = ['version', 'legacyDateTime', 'timeZone'].map((name) => `org.apache.spark.${name}`)
export const SPARK_KEYS = [VERSION, LEGACY, ZONE]

const SHIFTED_TYPES = ['date', 'timestamp-millis', 'timestamp-micros']

/**
 * Spark before 3.0, and later ones in their legacy mode, count the days before October 1582 in the Julian calendar.
 * Only the file's header says so. This moves the fact into the schema, which goes with each record, into its letter too.
 */
export function withSparkCalendar(schema: string, header: ReadonlyMap<string, string>): string {
  if (!header.has(LEGACY) && !/^[012]\./.test(header.get(VERSION) ?? '')) return schema
  const attribute = `,"${JULIAN_ZONE}":${JSON.stringify(header.get(ZONE)?.slice(0, 100) ?? '')}`
  const pieces: string[] = []
  let from = 0
  visit(schema, {
    onLiteralValue(value, offset, length, _line, _column, path) {
      if (!SHIFTED_TYPES.includes(value) || path().at(-1) !== 'logicalType') return
      pieces.push(schema.slice(from, offset + length))
      from = offset + length
    },
  })
  return [...pieces, schema.slice(from)].join(attribute)
}
