import { isUtf8 } from 'node:buffer'
import { LosslessNumber, parse } from 'lossless-json'
import { signedInteger } from '../../core/bytes.ts'
import { DAY } from '../../core/clock.ts'
import { beginEvent, LIMITS } from '../../engine/limits.ts'
import { isTimeName, TIME_TYPES } from '../../engine/meanings.ts'
import { decimalText } from '../../engine/types.ts'
import { FieldList, MOST_CHARACTERS, shortened } from '../field-list.ts'
import type { DecodedFields, ExactJson, Frame } from '../format.ts'
import { JsonRenderer } from './json.ts'
import { type AvroType, branchName, type CollectionType } from './schema.ts'
import { itemCost, readBlock, readInt, readSpan, result, sizeOf } from './wire.ts'

const STRING: AvroType = { kind: 'string' }

export function decodeFields(type: AvroType, { bytes, start, end, origin }: Frame): DecodedFields {
  const list = new FieldList(origin)
  let at = start

  function scalar(type: AvroType): string | undefined {
    const from = at
    if (type.kind === 'bytes' || type.kind === 'fixed' || type.kind === 'string') {
      const first = readSpan(bytes, from, end, sizeOf(type))
      if (first < 0) return undefined
      at = first + result[0]
      const span = Buffer.from(bytes.buffer, bytes.byteOffset + first, at - first)
      if (type.kind !== 'string') return bytesText(type, span)
      // A character has up to four bytes, and the rest would not be shown anyway.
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
      if (result[0] === 0) return count > 0 || list.add(path, type.kind === 'map' ? '{}' : '[]', from)
      for (const last = count + result[0]; count < last; count++) {
        const key = type.kind === 'map' ? scalar(STRING) : String(count)
        if (key === undefined || !visit(type.items, `${path}[${shortened(key)}]`, depth)) return false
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
        if (type.fields.length === 0) return list.add(path, '{}', from)
        return type.fields.every(({ name, type }) => visit(type, path ? `${path}.${name}` : name, depth + 1))
      case 'array':
      case 'map':
        return collection(type, path, depth + 1)
      default: {
        const text = scalar(type)
        return text !== undefined && list.add(path, text, from)
      }
    }
  }

  beginEvent()
  return list.finish(visit(type, '', 0))
}

function bytesText({ logical }: AvroType, bytes: Buffer, most = MOST_CHARACTERS): string {
  const isDecimal = logical?.name === 'decimal' && bytes.length > 0 && bytes.length <= most
  return isDecimal ? decimalText(signedInteger(bytes), logical.scale) : `0x${bytes.toString('hex', 0, most)}`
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

export function decodeJson(
  type: AvroType,
  { bytes, start, end }: Frame,
  encoding: BytesAs = 'hex',
): ExactJson | undefined {
  beginEvent()
  const { at, text } = new JsonRenderer(bytes, start, end).render(type)
  return at === end ? plain(type, parse(text) as ExactJson, encoding) : undefined
}

type BytesAs = 'hex' | 'base64'
type Fields = Record<string, ExactJson>

/** From Avro's JSON encoding. */
function plain(type: AvroType, json: ExactJson, encoding: BytesAs): ExactJson {
  const inner = (type: AvroType, json: ExactJson) => plain(type, json, encoding)
  if (json === null) return null
  switch (type.kind) {
    case 'union': {
      const [[name, value]] = Object.entries(json as Fields)
      return inner(type.branches.find((branch) => branchName(branch) === name) as AvroType, value)
    }
    case 'record':
      return Object.fromEntries(type.fields.map(({ name, type }) => [name, inner(type, (json as Fields)[name])]))
    case 'array':
      return (json as ExactJson[]).map((item) => inner(type.items, item))
    case 'map':
      return Object.fromEntries(Object.entries(json as Fields).map(([name, item]) => [name, inner(type.items, item)]))
    case 'bytes':
    case 'fixed': {
      const bytes = Buffer.from(json as string, 'latin1')
      const text = bytesText(type, bytes, Infinity)
      if (!text.startsWith('0x')) return new LosslessNumber(text)
      return encoding === 'hex' ? text : bytes.toString(encoding)
    }
    default:
      return json
  }
}
