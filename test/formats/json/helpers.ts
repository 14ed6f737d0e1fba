import { describeType } from '../../../src/engine/types.ts'
import { createLake, framed } from '../../support/lake.ts'
import { runPython } from '../../support/python.ts'
import { columnTypes, land as landMessages } from '../avro/helpers.ts'

/** Text and bytes stay as they are. */
export const bytesOf = (value) =>
  Buffer.isBuffer(value) ? value : Buffer.from(typeof value === 'string' ? value : JSON.stringify(value))

export const jsonLake = (dataset = {}) => createLake({ dataset: { parser: 'json', ...dataset } })

export const land = (lake, values, options = {}) => landMessages(lake, values.map(bytesOf), options)

export const object = (properties, more = {}) => ({ type: 'object', properties, ...more })

/** Registers a JSON Schema, and returns a function that frames a value. */
export function schemaWriter(lake, schema, { subject = 'events-value', references = [] } = {}) {
  const id = lake.registry.register(subject, JSON.stringify(schema), references, 'JSON')
  return Object.assign((value) => framed(id, bytesOf(value)), { id })
}

/** Those of the values' own columns. */
export async function typesOf(lake) {
  const types = Object.entries(await columnTypes(lake)).filter(([name]) => name === '_rest' || !name.startsWith('_'))
  return Object.fromEntries(types.map(([name, type]) => [name, describeType(type)]))
}

/** Messages from Confluent's serializer for Python, which registers their schemas. */
export async function serializedByConfluent(url, topic, place = 'prefix') {
  const script = 'from json_confluent import *\nprint(json.dumps(list(serialized(*input))))'
  const bytes = (hex) => Buffer.from(hex, 'hex')
  return (await runPython(script, [url, topic, place])).map(([key, value, headers]) => ({
    key: bytes(key),
    value: bytes(value),
    headers: headers.map(([key, value]) => ({ key, value: bytes(value) })),
  }))
}

/** Rejects at the first row that is not what Python's json reads from its message. */
export async function expectAsPythonReads(lake, messages) {
  const pairs = messages.map(({ key, value }) => [key.toString('hex'), value.toString('hex')])
  await runPython('from json_confluent import *\ncheck(*input)', [lake.path(), (await lake.table()).schema, pairs])
}
