import { NonRecoverableEventError } from '../../core/errors.ts'
import { UNKNOWN_FIELDS } from '../../engine/dropped.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { entryOf, INTEGERS, isInteger, type ProtoField, type ProtoType } from './schema.ts'
import { byKey, type Placed, type Tree, type Value, zeroOf } from './tree.ts'

/** How the values that JSON lacks are written. */
export interface JsonStyle {
  bytes(bytes: Buffer): string
  quotesLongs: boolean
  /** Whether a field that was left out, and so is its type's zero, is written too. */
  hasZeros: boolean
}

const STANDARD: JsonStyle = { bytes: (bytes) => bytes.toString('base64'), quotesLongs: true, hasZeros: false }

/** Unlike `join`, this copies nothing, which each level of a deep value would do again. */
const listOf = (texts: string[]) => texts.reduce((list, text) => (list ? `${list},${text}` : text), '')

/** By default in Protobuf's JSON mapping, with the fields' own names. */
export function jsonText(tree: Tree, style = STANDARD): string {
  function quoted(text: string): string {
    // Escapes can make a string six times as long, and a few bytes can stand for a long name.
    if (charge(text.length + 3 * (text.match(/[^\u0020-\uffff]/) ? 2 * text.length : 0))) return JSON.stringify(text)
    const reason = `the value would take more than ${LIMITS.decodedBytes >> 20} MiB as JSON`
    throw new NonRecoverableEventError('LIMIT_EXCEEDED', reason)
  }

  function message(tree: Tree): string {
    const { type, fields, unknown } = tree
    const special = unknown.length === 0 && wellKnown(tree)
    if (special) return special
    // Field rules know an Any by its URL.
    const listed =
      style.hasZeros || type.wellKnown === 'any'
        ? type.fields
        : [...fields.keys()].filter((field) => !isImplied(tree, field)).sort((a, b) => a.number - b.number)
    const members = listed.map((field) => `${quoted(field.name)}:${member(tree, field)}`)
    if (unknown.length > 0) members.push(`"${UNKNOWN_FIELDS}":${single({ kind: 'bytes' }, tree.unknownBytes)}`)
    return `{${listOf(members)}}`
  }

  function wellKnown(tree: Tree): string | undefined {
    const { wellKnown, fields } = tree.type
    if (wellKnown === 'timestamp') return timeText(tree)?.replace(/.+/, '"$&"')
    if (wellKnown === 'wrapper') return member(tree, fields[0])
    if (wellKnown !== 'struct') return undefined
    const [field] = fields.length === 1 ? fields : tree.fields.keys()
    return field ? member(tree, field) : 'null'
  }

  function member(tree: Tree, field: ProtoField): string {
    const placed: Placed[] = tree.fields.get(field) ?? []
    const entry = entryOf(field)
    if (entry) {
      const items = [...byKey(placed)].map(
        ([key, item]) => `${quoted(String(key))}:${single(entry.fields[1].type, item.get(2))}`,
      )
      return `{${listOf(items)}}`
    }
    if (field.presence === 'repeated') return `[${listOf(placed.map(({ value }) => single(field.type, value)))}]`
    return placed.length > 0 || field.presence === 'implicit' ? single(field.type, tree.get(field.number)) : 'null'
  }

  function single(type: ProtoType, value: Value): string {
    switch (type.kind) {
      case 'message':
        return message(value as Tree)
      case 'enum': {
        const name = type.names.get(Number(value))
        return type.name === 'google.protobuf.NullValue' ? 'null' : name ? quoted(name) : String(value)
      }
      case 'string':
        return quoted(value as string)
      case 'bytes':
        return quoted(style.bytes(Buffer.from(value as Uint8Array)))
      default: {
        const isLong = isInteger(type.kind) && INTEGERS[type.kind].bits === 64
        const isQuoted = isLong ? style.quotesLongs : typeof value === 'number' && !Number.isFinite(value)
        return isQuoted ? `"${value}"` : Object.is(value, -0) ? '-0.0' : String(value)
      }
    }
  }

  return message(tree)
}

/** Whether the value is the zero that leaving the field out would give. */
function isImplied(tree: Tree, { presence, number, type }: ProtoField): boolean {
  const value = presence === 'implicit' ? tree.get(number) : undefined
  return value instanceof Uint8Array ? value.length === 0 : value !== undefined && Object.is(value, zeroOf(type))
}

const [FIRST_SECOND, LAST_SECOND] = [-62_135_596_800n, 253_402_300_799n]

/** Undefined unless the timestamp is in the years 1 to 9999. */
export function timeText(tree: Tree): string | undefined {
  const [seconds, nanos] = [tree.get(1) as bigint, tree.get(2) as bigint]
  if (seconds < FIRST_SECOND || seconds > LAST_SECOND || nanos < 0 || nanos >= 1e9) return undefined
  const fraction = `.${String(nanos).padStart(9, '0')}`.replace(/\.?(000)+$/, '')
  return `${new Date(Number(seconds) * 1000).toJSON().slice(0, 19)}${fraction}Z`
}
