import { describeType } from '../../../src/engine/types.ts'
import { createLake, framed } from '../../support/lake.ts'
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
