import { varint } from '../../../src/core/slice.ts'
import { framed } from '../../support/lake.ts'

/** A field is its type, or `{ type, ...more }` under the key `field`. */
export const record = (name, fields, more = {}) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, ...(type.field ?? { type }) })),
  ...more,
})
export const withDefault = (type, value, more = {}) => ({ field: { type, default: value, ...more } })
export const array = (items) => ({ type: 'array', items })
export const map = (values) => ({ type: 'map', values })
export const logical = (type, logicalType, more = {}) => ({ type, logicalType, ...more })
export const connect = (type, name, more = {}) => ({ type, 'connect.name': name, ...more })
export const debezium = (type, name) => connect(type, `io.debezium.time.${name}`)
export const decimal = (precision, scale) => logical('bytes', 'decimal', { precision, scale })
export const enumOf = (symbols, more = {}) => ({ type: 'enum', name: 'Kind', symbols: [...symbols], ...more })

export const raw = (...bytes) => Buffer.from(bytes)
export const sized = (bytes) => Buffer.concat([varint(bytes.length), bytes])
export const double = (value) => Buffer.from(Float64Array.of(value).buffer)
export const float = (value) => Buffer.from(Float32Array.of(value).buffer)
export const unscaled = (value) => sized(Buffer.from(BigInt.asUintN(256, value).toString(16).padStart(64, '0'), 'hex'))

/** Avro bytes, piece by piece: integers become varints, strings get their length, and buffers stay. */
export const body = (...parts) =>
  Buffer.concat(
    parts.map((part) =>
      Buffer.isBuffer(part) ? part : typeof part === 'string' ? sized(Buffer.from(part)) : varint(part),
    ),
  )

/** Registers a schema, and returns a function that frames the `body` of its arguments. */
export function rawWriter(lake, schema, subject = 'events-value') {
  const id = lake.registry.register(subject, schema)
  return Object.assign((...parts) => framed(id, body(...parts)), { id })
}

export function pin(lake, schema, more = {}) {
  Object.assign(lake.json.datasets[0], { schema: lake.file('pinned.avsc', schema), ...more })
}

/** Lands the messages. Returns the rows, whole and as the events' own fields, and each letter's cause in a line. */
export async function land(lake, messages, options = {}) {
  lake.send(messages)
  await lake.catchUp()
  const letters = await lake.letters()
  const rows = (await lake.table()).files.size === 0 ? [] : await lake.rows(options)
  const isAdded = (name) => /^_(topic|partition|offset|epoch|timestamp|key|schema_id|tombstone|headers)$/.test(name)
  return {
    rows,
    letters,
    fields: rows.map((row) => Object.fromEntries(Object.entries(row).filter(([name]) => !isAdded(name)))),
    causes: letters.map(({ offset, cause }) => `${offset} ${cause.code} ${cause.path ?? '-'}: ${cause.message}`),
  }
}

export async function columnTypes(lake) {
  const { schema } = await lake.table()
  return Object.fromEntries(schema.fields.map(({ name, type }) => [name, type]))
}

const long = (id) => Buffer.from(BigInt.asUintN(64, BigInt(id)).toString(16).padStart(16, '0'), 'hex')
/** As Apicurio's serializers name a schema. */
export const apicurioHeader = (name, id) => ({ key: `apicurio.${name}`, value: long(id) })
export const longFramed = (id, bytes) => body(raw(0), long(id), bytes)
