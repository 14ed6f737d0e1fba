import { isUtf8 } from 'node:buffer'
import { DAY } from '../../core/clock.ts'
import { decimalText } from '../../engine/decimal-text.ts'
import type { Frame } from '../frame.ts'
import { JsonRenderer } from './json.ts'
import { LIMITS } from './limits.ts'
import { isTimeName, TIME_TYPES } from './logical.ts'
import type { AvroType, CollectionType } from './schema.ts'
import { beginEvent, itemCost, readBlock, readInt, readSpan, result, sizeOf } from './wire.ts'

/** One value of an event, for people to read. */
export interface DecodedField {
  /** As in `customer.name`, `items[2].qty` or `tags["env"]`. */
  path: string
  /** Numbers are exact, strings quoted as in JSON, and bytes in hex. A long value is cut, and ends in `…`. */
  value: string
  /** Where it starts in the event's value; absent if a parser plugin made the bytes. */
  byte?: number
}

export interface DecodedFields {
  fields: DecodedField[]
  /** Whether the event has more fields than are listed, and no fault is the reason. */
  isCut: boolean
  /** Whether every field is listed. */
  isWhole: boolean
}

const MOST_FIELDS = 1000
const MOST_CHARACTERS = 1000
const STRING: AvroType = { kind: 'string' }

/** The values of an event in their order, as far as the first that cannot be read. */
export function decodeFields(type: AvroType, { bytes, start, end, origin }: Frame): DecodedFields {
  const fields: DecodedField[] = []
  let at = start
  let isCut = false

  function add(path: string, value: string, from: number): boolean {
    isCut = fields.length >= MOST_FIELDS
    if (!isCut) fields.push({ path: path || 'value', value: cut(value), byte: origin < 0 ? undefined : from - origin })
    return !isCut
  }

  function scalar(type: AvroType): string | undefined {
    const from = at
    if (type.kind === 'bytes' || type.kind === 'fixed' || type.kind === 'string') {
      const first = readSpan(bytes, from, end, sizeOf(type))
      if (first < 0) return undefined
      at = first + result[0]
      const span = Buffer.from(bytes.buffer, bytes.byteOffset + first, at - first)
      if (type.kind !== 'string') return bytesText(type, span)
      // A character has up to four bytes, and the rest would be cut anyway.
      return isUtf8(span) ? JSON.stringify(span.toString('utf8', 0, 4 * MOST_CHARACTERS + 4)) : undefined
    }
    const rendered = new JsonRenderer(bytes, from, end).render(type)
    at = rendered.at
    return at < 0 ? undefined : rendered.text + timeText(type, rendered.text)
  }

  function collection(type: CollectionType, path: string, depth: number): boolean {
    const { weight, leastBytes } = itemCost(type, 1)
    const from = at
    for (let count = 0; ; ) {
      at = readBlock(bytes, at, end, weight, leastBytes)
      if (at < 0) return false
      if (result[0] === 0) return count > 0 || add(path, type.kind === 'map' ? '{}' : '[]', from)
      for (const last = count + result[0]; count < last; count++) {
        const key = type.kind === 'map' ? scalar(STRING) : String(count)
        if (key === undefined || !visit(type.items, `${path}[${cut(key)}]`, depth)) return false
      }
    }
  }

  /** Returns whether to go on. */
  function visit(type: AvroType, path: string, depth: number, from = at): boolean {
    if (depth >= LIMITS.valueDepth) return false
    switch (type.kind) {
      case 'union':
        at = readInt(bytes, at, end)
        return at >= 0 && result[0] in type.branches && visit(type.branches[result[0]], path, depth, from)
      case 'record':
        if (type.fields.length === 0) return add(path, '{}', from)
        return type.fields.every(({ name, type }) => visit(type, path ? `${path}.${name}` : name, depth + 1))
      case 'array':
      case 'map':
        return collection(type, path, depth + 1)
      default: {
        const text = scalar(type)
        return text !== undefined && add(path, text, from)
      }
    }
  }

  beginEvent()
  const isWhole = visit(type, '', 0)
  return { fields, isCut, isWhole }
}

const cut = (text: string) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text)

function bytesText({ logical }: AvroType, bytes: Buffer): string {
  const hex = `0x${bytes.toString('hex', 0, MOST_CHARACTERS)}`
  if (logical?.name !== 'decimal' || bytes.length === 0 || bytes.length > MOST_CHARACTERS) return hex
  return decimalText(BigInt.asIntN(8 * bytes.length, BigInt(hex)), logical.scale)
}

/** What a date or a timestamp stands for, to the millisecond. */
function timeText({ logical }: AvroType, number: string): string {
  if (!isTimeName(logical?.name)) return ''
  const { family, digits } = TIME_TYPES[logical.name]
  const millis = family === 'date' ? Number(number) * DAY : Math.floor(Number(number) / 10 ** (digits - 3))
  const iso: string | null = family === 'time' ? null : new Date(millis).toJSON()
  if (iso === null) return ''
  return ` (${family === 'date' ? iso.split('T')[0] : family === 'local' ? iso.slice(0, -1) : iso})`
}
