import { NonRecoverableEventError } from '../../core/errors.ts'
import { isObject } from '../../core/json.ts'
import { UNKNOWN_FIELDS } from '../../engine/dropped.ts'
import { charge, LIMITS } from '../../engine/limits.ts'
import { instantOf } from '../iso-time.ts'
import { readFrame } from './fields.ts'
import {
  describeProto,
  entryOf,
  INTEGERS,
  type MessageType,
  type ProtoField,
  type ProtoType,
  pathTo,
} from './schema.ts'
import { byKey, Tree, type Value } from './tree.ts'

// Messages as the JavaScript values that plugins see, and as parsed JSON.

/** A message of no bytes still has all its members. */
const MEMBER_WEIGHT = 16

const tooLarge = () => new NonRecoverableEventError('LIMIT_EXCEEDED', 'the value is too large or nests too deep')

/** With nothing lost: a timestamp has its seconds and nanos, and a `Struct` the fields that Google gives it. */
export function toPlain(tree: Tree): Record<string, unknown> {
  if (!charge(MEMBER_WEIGHT * tree.type.fields.length)) throw tooLarge()
  const members = tree.type.fields.map((field): [string, unknown] => {
    const placed = tree.fields.get(field) ?? []
    const entry = entryOf(field)
    if (entry) {
      const items = [...byKey(placed)].map(([key, item]) => [key, plainValue(entry.fields[1].type, item.get(2))])
      return [field.name, Object.fromEntries(items)]
    }
    if (field.presence === 'repeated') return [field.name, placed.map(({ value }) => plainValue(field.type, value))]
    const isThere = placed.length > 0 || field.presence === 'implicit'
    return [field.name, isThere ? plainValue(field.type, tree.get(field.number)) : null]
  })
  if (tree.unknown.length > 0) members.push([UNKNOWN_FIELDS, tree.unknownBytes])
  return Object.fromEntries(members)
}

function plainValue(type: ProtoType, value: Value): unknown {
  if (value instanceof Tree) {
    const isWrapper = value.type.wellKnown === 'wrapper' && value.unknown.length === 0
    return isWrapper ? plainValue(value.type.fields[0].type, value.get(1)) : toPlain(value)
  }
  if (type.kind === 'enum') return type.names.get(Number(value)) ?? Number(value)
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value
  return value instanceof Uint8Array ? Buffer.from(value) : value
}

const BASE64 = /^[\w+/-]*={0,2}$/
/** Bounds the work on a value whose parts are shared. */
const MOST_STEPS = 1 << 22

const isPlain = (value: unknown): value is Record<string, unknown> => isObject(value) && !(value instanceof Uint8Array)

const camelCase = (name: string) => name.replace(/_+(.?)/g, (_, letter) => letter.toUpperCase())

const unfit = (message: string, path: string) =>
  new NonRecoverableEventError('SCHEMA_MISMATCH', message, { path: path || undefined })

/** @param isJson whether the value is in Protobuf's JSON mapping */
export const fromPlain = (type: MessageType, value: unknown, isJson: boolean) =>
  new Builder(isJson).message(type, value, '', 0)

class Builder {
  private steps = 0

  constructor(private readonly isJson: boolean) {}

  message(type: MessageType, value: unknown, path: string, depth: number): Tree {
    if (!isPlain(value) || value instanceof Map || value instanceof Date || value instanceof Promise)
      throw unfit(`the value is not a valid ${describeProto(type)}`, path)
    const tree = new Tree(type)
    const oneofs = new Set<string | undefined>()
    for (const [name, member] of Object.entries(value)) {
      const field = namesOf(type).get(name)
      if (!field && name === UNKNOWN_FIELDS) this.unknown(tree, member, path)
      else if (!field) throw unfit('the value has a key that the schema lacks', path)
      else if (member !== undefined && (member !== null || (this.isJson && takesNull(field)))) {
        const place = pathTo(path, type, field)
        if (tree.fields.has(field) || oneofs.has(field.oneof))
          throw unfit('the value sets a field twice, or two fields of a oneof', place)
        if (field.oneof !== undefined) oneofs.add(field.oneof)
        this.field(tree, field, member, place, depth + 1)
      }
    }
    return tree
  }

  private unknown(tree: Tree, value: unknown, path: string): void {
    const bytes = this.value({ kind: 'bytes' }, value, path, 0) as Uint8Array
    const read = readFrame(tree.type, { bytes, start: 0, end: bytes.length })
    if (read.failure || read.tree.fields.size > 0)
      throw unfit(`${UNKNOWN_FIELDS} holds something other than fields that the schema lacks`, path)
    tree.unknown.push({ bytes, at: 0 })
  }

  private field(tree: Tree, field: ProtoField, value: unknown, path: string, depth: number): void {
    const entry = entryOf(field)
    if (entry) {
      if (!isPlain(value)) throw unfit('the value is not a valid map', path)
      const [key, item] = entry.fields
      for (const [name, member] of value instanceof Map ? value : Object.entries(value)) {
        const pair = new Tree(entry)
        const isWord = key.type.kind === 'bool' && (name === 'true' || name === 'false')
        pair.add(key, this.value(key.type, isWord ? name === 'true' : name, path, depth))
        pair.add(item, this.value(item.type, member, `${path}{}`, depth + 1))
        tree.add(field, pair)
      }
    } else if (field.presence !== 'repeated') tree.add(field, this.value(field.type, value, path, depth))
    else if (!Array.isArray(value)) throw unfit('the value is not a valid array', path)
    else for (const item of value) tree.add(field, this.value(field.type, item, path, depth))
  }

  private value(type: ProtoType, value: unknown, path: string, depth: number): Value {
    if (depth >= LIMITS.valueDepth || ++this.steps > MOST_STEPS) throw tooLarge()
    if (type.kind === 'message') return this.message(type, this.spelledOut(type, value), path, depth)
    const scalar = this.scalar(type, value)
    if (scalar === undefined) throw unfit(`the value is not a valid ${describeProto(type)}`, path)
    return scalar
  }

  /** A well-known message's short form, as its fields. */
  private spelledOut({ wellKnown, fields }: MessageType, value: unknown): unknown {
    if (wellKnown === 'wrapper') return isPlain(value) ? value : { value }
    if (wellKnown === 'timestamp') return instantOf(value instanceof Date ? value.toJSON() : value) ?? value
    if (wellKnown !== 'struct' || !this.isJson) return value
    if (fields.length === 1) return { [fields[0].name]: value }
    if (value === null) return { null_value: 0 }
    const kind = Array.isArray(value) ? 'list' : isPlain(value) ? 'struct' : typeof value
    return { [`${kind === 'boolean' ? 'bool' : kind}_value`]: value }
  }

  private scalar(type: Exclude<ProtoType, MessageType>, value: unknown): Value | undefined {
    switch (type.kind) {
      case 'bool':
        return typeof value === 'boolean' ? value : undefined
      case 'string':
        return typeof value === 'string' && value.isWellFormed() ? value : undefined
      case 'bytes':
        if (this.isJson && typeof value === 'string' && BASE64.test(value)) return Buffer.from(value, 'base64')
        return value instanceof Uint8Array ? value : undefined
      case 'float':
      case 'double': {
        const isNumber = typeof value === 'number' || (typeof value === 'string' && /^(NaN|-?Infinity)$/.test(value))
        const overflows =
          type.kind === 'float' && Number.isFinite(value) && !Number.isFinite(Math.fround(Number(value)))
        return isNumber && !overflows ? Number(value) : undefined
      }
      case 'enum':
        return integerOf('int32', typeof value === 'string' ? type.numbers.get(value) : value)
      default:
        return integerOf(type.kind, value)
    }
  }
}

function integerOf(kind: keyof typeof INTEGERS, value: unknown): bigint | undefined {
  const isText = typeof value === 'string' && /^-?\d{1,20}$/.test(value)
  if (typeof value !== 'bigint' && !Number.isSafeInteger(value) && !isText) return undefined
  const integer = BigInt(value as string)
  return integer >= INTEGERS[kind].least && integer <= INTEGERS[kind].most ? integer : undefined
}

const takesNull = ({ type, presence }: ProtoField) =>
  presence !== 'repeated' && type.kind === 'message' && type.name === 'google.protobuf.Value'

const names = new WeakMap<MessageType, Map<string, ProtoField>>()

/** A field's own name goes before another's name in JSON. */
function namesOf(type: MessageType): Map<string, ProtoField> {
  const by = (spell: (name: string) => string) => type.fields.map((field) => [spell(field.name), field] as const)
  const known = names.get(type) ?? new Map([...by(camelCase), ...by(String)])
  names.set(type, known)
  return known
}
