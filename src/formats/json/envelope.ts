import { jsonOf } from '../../core/json.ts'
import { LIMITS } from '../../engine/limits.ts'
import { isSpace, JsonReader } from './reader.ts'

// Kafka Connect's JsonConverter writes {"schema": ..., "payload": ...}.

/** Where an envelope's parts lie. */
interface Envelope {
  /** A JSON Schema that says the same as its schema; undefined if that is null. */
  schema: string | undefined
  start: number
  end: number
  /** Whether the payload follows a schema, so that all before it tells that schema. */
  isLast: boolean
}

const OPEN_OBJECT = 0x7b
const CLOSE_OBJECT = 0x7d
const QUOTE = 0x22
/** Of "schema" and "payload", which may also begin with an escape. */
const FIRST_LETTERS = [...Buffer.from('sp\\')]

/**
 * Undefined unless the object has just these two keys, and a schema that is Connect's or null. The payload is not
 * checked, and after a schema it is all the rest, so that a damaged one fails in the right field.
 */
export function findEnvelope(bytes: Uint8Array, start: number, end: number): Envelope | undefined {
  // Most first keys tell by their first letter, at far less cost than a reader that stops.
  if (bytes[start] === OPEN_OBJECT && bytes[start + 1] === QUOTE && !FIRST_LETTERS.includes(bytes[start + 2]))
    return undefined
  const reader = new JsonReader(bytes, start, end)
  let schema: string | null | undefined
  let payload: { start: number; end: number } | undefined
  let isRest = false
  const isWhole = reader.attempt(() => {
    if (reader.kind() !== 'object') reader.stop()
    reader.members((key) => {
      if (key === 'payload' && schema && !payload) {
        isRest = !isFollowed(bytes, reader.at, end)
        payload = { start: reader.at, end: beforeBrace(bytes, reader.at, end) }
        reader.stop()
      }
      if (key !== 'schema' && key !== 'payload') reader.stop()
      if ((key === 'schema' ? schema : payload) !== undefined) reader.stop()
      const from = reader.at
      reader.skip()
      if (key === 'payload') payload = { start: from, end: reader.at }
      else schema = schemaOf(bytes.subarray(from, reader.at))
      if (key === 'schema' && schema === undefined) reader.stop()
    })
  })
  if (!payload || schema === undefined || payload.end < 0) return undefined
  return isRest || (isWhole && reader.isAtEnd) ? { ...payload, schema: schema ?? undefined, isLast: isRest } : undefined
}

/** Whether another member comes after the value at `start`. */
export function isFollowed(bytes: Uint8Array, start: number, end: number): boolean {
  const reader = new JsonReader(bytes, start, end)
  return reader.attempt(() => reader.skip()) && reader.isAtComma
}

/** Where the closing brace is, or -1. */
function beforeBrace(bytes: Uint8Array, start: number, end: number): number {
  let last = end - 1
  while (last >= start && isSpace(bytes[last])) last--
  return last >= start && bytes[last] === CLOSE_OBJECT ? last : -1
}

/** By Connect's name for a type: JSON Schema's, and what Confluent's converter notes beside that. */
const SCALARS = new Map<unknown, [type: string, connectType?: string]>([
  ...['int8', 'int16', 'int32', 'int64'].map((name): [string, [string, string]] => [name, ['integer', name]]),
  ['float', ['number', 'float32']],
  ['double', ['number', 'float64']],
  ['bytes', ['string', 'bytes']],
  ['boolean', ['boolean']],
  ['string', ['string']],
])

/** Null for null, and undefined for what is no schema of Connect's. */
function schemaOf(text: Uint8Array): string | null | undefined {
  const json = text.length > LIMITS.schemaBytes ? undefined : jsonOf(Buffer.from(text))
  if (json === null) return null
  const schema = translated(json)
  return schema && JSON.stringify({ $schema: 'http://json-schema.org/draft-07/schema#', ...schema })
}

function translated(json: unknown): object | undefined {
  const { type, name: title, doc: description, parameters, fields, items, keys, values } = Object(json)
  const notes = { title, description }
  const scalar = SCALARS.get(type)
  if (scalar) return { ...notes, type: scalar[0], 'connect.type': scalar[1], 'connect.parameters': parameters }
  if (type === 'array' && items) return { ...notes, type, items: translated(items) }
  // A map with other keys than strings is written as a list of pairs.
  if (type === 'map' && keys)
    return keys.type === 'string' ? { ...notes, type: 'object', additionalProperties: translated(values) } : notes
  if (type !== 'struct' || !Array.isArray(fields)) return undefined
  const properties = Object.fromEntries(fields.map((field) => [Object(field).field, translated(field) ?? {}]))
  return { ...notes, type: 'object', properties }
}
