import { isLosslessNumber, LosslessNumber, parse, stringify } from 'lossless-json'
import { decimalText } from '../../engine/decimal-text.ts'
import { beginEvent } from '../../engine/limits.ts'
import { JsonRenderer } from '../../formats/avro/json.ts'
import { type AvroType, branchName } from '../../formats/avro/schema.ts'
import type { Frame } from '../../formats/format.ts'

/** A decoded key as JSON, with exact numbers, bytes in hex, and no names of union branches. */
export type KeyValue = null | boolean | string | LosslessNumber | KeyValue[] | { [name: string]: KeyValue }

type Fields = Record<string, KeyValue>

/** Undefined unless the frame holds exactly one value of the type. */
export function decodeKey(type: AvroType, { bytes, start, end }: Frame): KeyValue | undefined {
  beginEvent()
  const { at, text } = new JsonRenderer(bytes, start, end).render(type)
  const json = at === end ? parseKey(text) : undefined
  return json === undefined ? undefined : plain(type, json)
}

export function parseKey(text: string): KeyValue | undefined {
  try {
    return parse(text) as KeyValue
  } catch {
    return undefined
  }
}

export const printKey = (value: KeyValue) => stringify(value) as string

const hasFields = (value: KeyValue): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !isLosslessNumber(value)

/** From Avro's JSON encoding. */
function plain(type: AvroType, json: KeyValue): KeyValue {
  if (json === null) return null
  switch (type.kind) {
    case 'union': {
      const [[name, value]] = Object.entries(json as Fields)
      return plain(type.branches.find((branch) => branchName(branch) === name) as AvroType, value)
    }
    case 'record':
      return Object.fromEntries(type.fields.map(({ name, type }) => [name, plain(type, (json as Fields)[name])]))
    case 'array':
      return (json as KeyValue[]).map((item) => plain(type.items, item))
    case 'map':
      return Object.fromEntries(Object.entries(json as Fields).map(([name, item]) => [name, plain(type.items, item)]))
    case 'bytes':
    case 'fixed': {
      const { length } = json as string
      const hex = `0x${Buffer.from(json as string, 'latin1').toString('hex')}`
      if (type.logical?.name !== 'decimal' || length === 0) return hex
      return new LosslessNumber(decimalText(BigInt.asIntN(8 * length, BigInt(hex)), type.logical.scale))
    }
    default:
      return json
  }
}

/** A scalar's text, or that of a record's only field, as in the `{"id":111}` of change capture. */
export function bareText(value: KeyValue): string | undefined {
  if (value === null || Array.isArray(value)) return undefined
  if (!hasFields(value)) return String(value)
  const fields = Object.values(value)
  return fields.length === 1 ? bareText(fields[0]) : undefined
}

/** The same for keys that differ only in the order of their fields, or in quotes around a number. */
export function canonicalKey(value: KeyValue): string {
  if (Array.isArray(value)) return `[${value.map(canonicalKey)}]`
  if (!hasFields(value)) return value === null ? 'null' : JSON.stringify(String(value))
  const fields = Object.entries(value).map(([name, each]) => `${JSON.stringify(name)}:${canonicalKey(each)}`)
  return `{${fields.sort()}}`
}
