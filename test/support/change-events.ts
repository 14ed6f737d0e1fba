import avro from 'avsc'
import protobuf from 'protobufjs'
import { framed } from './lake.ts'

// Events as Kafka Connect's converters write them, Debezium's envelopes among them.

export const CONVERTERS = ['avro', 'protobuf', 'json-schema', 'connect-json', 'json'] as const
export type Converter = (typeof CONVERTERS)[number]

/** One of Connect's types, such as "int64", which "?" makes optional; "strings", an array of those; or a struct, which always is. */
export type Type = string | Struct
export interface Struct {
  name: string
  fields: Record<string, Type>
}

const scalarOf = (type: string) => ({ name: type.replace('?', ''), optional: type.endsWith('?') })
const STRINGS = { type: 'array', items: { type: 'string' } }
const AVRO_NAMES = { int32: 'int', int64: 'long', strings: STRINGS }
const PROTO_NAMES = { boolean: 'bool', strings: 'repeated string' }

function avroSchema({ name, fields }: Struct, named = new Set<string>()) {
  if (named.has(name)) return name
  named.add(name)
  const fieldOf = ([name, type]: [string, Type]) => {
    const scalar = typeof type === 'string' ? scalarOf(type) : undefined
    const schema = scalar ? (AVRO_NAMES[scalar.name] ?? scalar.name) : avroSchema(type as Struct, named)
    return scalar?.optional === false ? { name, type: schema } : { name, type: ['null', schema], default: null }
  }
  return { type: 'record', name, fields: Object.entries(fields).map(fieldOf) }
}

const lastName = (name: string) => name.split('.').at(-1)

/** @param numbers by field name, so that a field keeps its number when another is dropped */
function protoMessage({ name, fields }: Struct, numbers: Map<string, number>, tracksPresence: boolean): string {
  const structs = new Set(Object.values(fields).filter((type) => typeof type !== 'string'))
  const lines = Object.entries(fields).map(([field, type]) => {
    if (!numbers.has(field)) numbers.set(field, numbers.size + 1)
    const scalar = typeof type === 'string' ? scalarOf(type) : { name: lastName(type.name), optional: false }
    const label = scalar.optional && tracksPresence ? 'optional ' : ''
    return `${label}${PROTO_NAMES[scalar.name] ?? scalar.name} ${field} = ${numbers.get(field)};`
  })
  const nested = [...structs].map((struct) => protoMessage(struct, numbers, tracksPresence))
  return `message ${lastName(name)} { ${[...lines, ...nested].join(' ')} }`
}

function connectSchema(type: Type) {
  if (type === 'strings') return STRINGS
  if (typeof type === 'string') return { type: scalarOf(type).name, optional: scalarOf(type).optional }
  const fields = Object.entries(type.fields).map(([field, each]) => ({ ...connectSchema(each), field }))
  return { type: 'struct', fields, optional: true, name: type.name }
}

function jsonSchema(type: Type, isRoot = true) {
  const orNull = (schema) => ({ oneOf: [{ type: 'null' }, schema] })
  if (typeof type !== 'string') {
    const properties = Object.entries(type.fields).map(([field, each]) => [field, jsonSchema(each, false)])
    const object = { type: 'object', title: type.name, properties: Object.fromEntries(properties) }
    return isRoot ? object : orNull(object)
  }
  if (type === 'strings') return STRINGS
  const { name, optional } = scalarOf(type)
  const numeric = name === 'double' ? { type: 'number', 'connect.type': 'float64' } : undefined
  const schema = numeric ?? (name.startsWith('int') ? { type: 'integer', 'connect.type': name } : { type: name })
  return optional ? orNull(schema) : schema
}

/** With every field of the struct, in its order, and no other. */
function filled(type: Type, value) {
  if (typeof type === 'string' || value === null || value === undefined) return value ?? null
  return Object.fromEntries(Object.entries(type.fields).map(([field, each]) => [field, filled(each, value[field])]))
}

/**
 * A converter of one producer: give it a subject and a struct, and get the function that writes a value.
 * @param tracksPresence as `optional.for.nullables` has Protobuf keep nulls. Without it they are zeros
 */
export function converterFor(lake, converter: Converter, { tracksPresence = true } = {}) {
  const numbers = new Map<string, number>()
  return (subject: string, struct: Struct): ((value: object) => Buffer) => {
    const text = (json) => Buffer.from(JSON.stringify(json))
    if (converter === 'json') return (value) => text(filled(struct, value))
    if (converter === 'connect-json')
      return (value) => text({ schema: connectSchema(struct), payload: filled(struct, value) })
    if (converter === 'json-schema') {
      const id = lake.registry.register(subject, jsonSchema(struct), [], 'JSON')
      return (value) => framed(id, text(filled(struct, value)))
    }
    if (converter === 'avro') {
      const id = lake.registry.register(subject, avroSchema(struct))
      const type = avro.Type.forSchema(avroSchema(struct))
      return (value) => framed(id, type.toBuffer(filled(struct, value)))
    }
    const file = `syntax = "proto3"; package shop; ${protoMessage(struct, numbers, tracksPresence)}`
    const id = lake.registry.register(subject, file, [], 'PROTOBUF')
    const type = protobuf.parse(file, { keepCase: true }).root.lookupType(`shop.${lastName(struct.name)}`)
    return (value) => framed(id, Buffer.concat([Buffer.of(0), type.encode(type.fromObject(value)).finish()]))
  }
}

const COMMON_SOURCE = { version: 'string', connector: 'string', name: 'string', ts_ms: 'int64', snapshot: 'string?' }

/** The fields of `source`, by connector. */
const SOURCES = {
  postgresql: { ...COMMON_SOURCE, db: 'string', table: 'string', txId: 'int64?', lsn: 'int64?', xmin: 'int64?' },
  mysql: {
    ...COMMON_SOURCE,
    db: 'string',
    table: 'string?',
    gtid: 'string?',
    file: 'string',
    pos: 'int64',
    row: 'int32',
  },
}

export function envelopeOf(columns: Record<string, Type>, connector: keyof typeof SOURCES = 'postgresql'): Struct {
  const row = { name: 'shop.public.customers.Value', fields: columns }
  const source = { name: `io.debezium.connector.${connector}.Source`, fields: SOURCES[connector] }
  const transaction = { name: 'event.block', fields: { id: 'string', total_order: 'int64' } }
  const fields = { before: row, after: row, source, transaction, op: 'string', ts_ms: 'int64?' }
  return { name: 'shop.public.customers.Envelope', fields }
}

export const keyOf = (fields: Record<string, Type>): Struct => ({ name: 'shop.public.customers.Key', fields })

/** @param position `lsn`; or `file`, `pos` and `row` */
export function change(op: string, after: object | null, position: object, before: object | null = null) {
  const connector = 'file' in position ? 'mysql' : 'postgresql'
  const source = { version: '3.3.1.Final', connector, name: 'shop', ts_ms: 1, db: 'shop', table: 'customers' }
  return { before, after, source: { ...source, snapshot: `${op === 'r'}`, ...position }, op, ts_ms: 2 }
}
