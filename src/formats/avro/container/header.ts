import { isUtf8 } from 'node:buffer'
import { visit } from 'jsonc-parser'
import { TRUNCATED } from '../../../engine/wasm/codes.ts'
import type { ByteWindow } from '../../container.ts'
import { JULIAN_ZONE } from '../logical.ts'
import { lastNumber, readLong } from '../wire.ts'

interface ContainerHeader {
  schema: string
  codec: string
  sync: Buffer
}

export const SYNC_SIZE = 16
export const LONGEST_LONG = 10

export const MAGIC = 'Obj\x01'
const MAX_HEADER_BYTES = 64 << 20

/** What people mistake for a container file, by its first bytes. */
const LOOKALIKES: [start: string, what: string][] = [
  ['PAR1', 'a Parquet file'],
  ['ORC', 'an ORC file'],
  ['\x1f\x8b', 'compressed with gzip; unpack it first'],
  ['\x28\xb5\x2f\xfd', 'compressed with zstd; unpack it first'],
  ['BZh', 'compressed with bzip2; unpack it first'],
  ['\xfd7zXZ', 'compressed with xz; unpack it first'],
  ['PK\x03\x04', 'a zip archive; unpack it first'],
  ['\xc3\x01', 'one datum in single-object encoding'],
  ['Obj\x00', 'in the format from before Avro 1.3'],
]

/** Moves the window past the header. Throws an error that says what the file is instead. */
export async function readHeader(window: ByteWindow): Promise<ContainerHeader> {
  await window.fill(64)
  if (window.bytes.toString('latin1', 0, MAGIC.length) !== MAGIC) {
    throw new Error(`not an Avro container file: ${describe(window.bytes.subarray(0, 64))}`)
  }
  for (;;) {
    const parsed = parseHeader(window.bytes)
    if (parsed) {
      window.take(parsed.size)
      return parsed.header
    }
    if (window.bytes.length === window.left) throw damaged('the file ends inside it')
    if (window.bytes.length >= MAX_HEADER_BYTES) throw damaged(`it is longer than ${MAX_HEADER_BYTES >> 20} MiB`)
    await window.fill(window.bytes.length * 2)
  }
}

/** Null if the header goes on past these bytes. */
export function parseHeader(bytes: Buffer): { header: ContainerHeader; size: number } | null {
  let at = MAGIC.length
  let isShort = false
  const long = () => {
    const next = readLong(bytes, at, bytes.length)
    isShort ||= next === TRUNCATED
    if (isShort) return 0
    if (next < 0) throw damaged('a number in it is too long')
    at = next
    return lastNumber()
  }
  const span = (length: number) => {
    if (length < 0) throw damaged('a length in it is negative')
    at += length
    isShort ||= at > bytes.length
    return bytes.subarray(at - length, at)
  }
  let schema: Buffer | undefined
  let codec = 'null'
  const spark = new Map<string, string>()
  for (let count = long(); count !== 0; count = long()) {
    // A negative count is followed by the size of its entries.
    if (count < 0) long()
    for (let left = Math.abs(count); left > 0 && !isShort; left--) {
      const key = span(long()).toString()
      const value = span(long())
      if (key === 'avro.schema') schema = value
      if (key === 'avro.codec') codec = value.toString()
      if (SPARK_KEYS.includes(key)) spark.set(key, value.toString())
    }
  }
  const sync = Buffer.from(span(SYNC_SIZE))
  if (isShort) return null
  if (!schema) throw damaged('it has no avro.schema')
  if (!isUtf8(schema)) throw damaged('its schema is not valid UTF-8')
  return { header: { schema: withSparkCalendar(new TextDecoder().decode(schema), spark), codec, sync }, size: at }
}

const damaged = (why: string) => new Error(`its Avro header is damaged: ${why}`)

function describe(start: Buffer): string {
  if (/^\s*[{[]/.test(new TextDecoder().decode(start)))
    return `it is JSON text; for JSON Lines, name it *.jsonl, or set the dataset's parser to "json"`
  const known = LOOKALIKES.find(([magic]) => start.toString('latin1').startsWith(magic))
  return known ? `it is ${known[1]}` : 'it does not start with "Obj" and the byte 1'
}

const [VERSION, LEGACY, ZONE] = ['version', 'legacyDateTime', 'timeZone'].map((name) => `org.apache.spark.${name}`)
const SPARK_KEYS = [VERSION, LEGACY, ZONE]

const SHIFTED_TYPES = ['date', 'timestamp-millis', 'timestamp-micros']

/**
 * Spark before 3.0, and later ones in their legacy mode, count the days before October 1582 in the Julian calendar.
 * Only the file's header says so. This moves the fact into the schema, which goes with each record, into its letter too.
 */
function withSparkCalendar(schema: string, header: ReadonlyMap<string, string>): string {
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
