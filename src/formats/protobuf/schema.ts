import { NonRecoverableEventError } from '../../core/errors.ts'
import { I32, I64, LEN, START_GROUP, VARINT } from '../../engine/wasm/protobuf-codes.ts'

const integer = (wireType: number, bits: 32 | 64, isSigned: boolean, isZigzag = false) => ({
  wireType,
  bits,
  isZigzag,
  least: isSigned ? -(2n ** BigInt(bits - 1)) : 0n,
  most: 2n ** BigInt(isSigned ? bits - 1 : bits) - 1n,
})

export const INTEGERS = {
  int32: integer(VARINT, 32, true),
  int64: integer(VARINT, 64, true),
  uint32: integer(VARINT, 32, false),
  uint64: integer(VARINT, 64, false),
  sint32: integer(VARINT, 32, true, true),
  sint64: integer(VARINT, 64, true, true),
  fixed32: integer(I32, 32, false),
  fixed64: integer(I64, 64, false),
  sfixed32: integer(I32, 32, true),
  sfixed64: integer(I64, 64, true),
}

const OTHER_WIRE_TYPES = { bool: VARINT, float: I32, double: I64, string: LEN, bytes: LEN }

export type IntegerKind = keyof typeof INTEGERS
type ScalarKind = IntegerKind | keyof typeof OTHER_WIRE_TYPES

export const isInteger = (kind: string): kind is IntegerKind => Object.hasOwn(INTEGERS, kind)
export const isScalarKind = (kind: string): kind is ScalarKind =>
  isInteger(kind) || Object.hasOwn(OTHER_WIRE_TYPES, kind)

export interface EnumType {
  kind: 'enum'
  name: string
  /** Of several names for a number, the first. */
  names: Map<number, string>
  numbers: Map<string, number>
}

/** The messages that do not land as a struct, or not as a plain one. `struct` stands for `Value` and `ListValue` too. */
export type WellKnown = 'timestamp' | 'date' | 'decimal' | 'wrapper' | 'struct' | 'any'

/** A recursive message is a cycle of objects. */
export interface MessageType {
  kind: 'message'
  /** With its package. */
  name: string
  fields: ProtoField[]
  byNumber: Map<number, ProtoField>
  /** Whether a field of this type is a map. Its fields are then the key and the value. */
  isEntry: boolean
  wellKnown?: WellKnown
}

export type ProtoType = { kind: ScalarKind } | EnumType | MessageType

export interface ProtoField {
  name: string
  number: number
  type: ProtoType
  /** What it is when left out: `implicit`, its type's zero; `explicit`, null. */
  presence: 'implicit' | 'explicit' | 'required' | 'repeated'
  oneof?: string
  /** Whether the message lies between two tags, and has no length. */
  isGroup?: boolean
  doc?: string
  /** Confluent's notes, such as a decimal's precision. */
  params?: Record<string, string>
}

export const entryOf = ({ type, presence }: ProtoField) =>
  type.kind === 'message' && type.isEntry && presence === 'repeated' ? type : undefined

export function wireTypeOf({ type: { kind }, isGroup }: ProtoField): number {
  if (kind === 'message') return isGroup ? START_GROUP : LEN
  if (kind === 'enum') return VARINT
  return isInteger(kind) ? INTEGERS[kind].wireType : OTHER_WIRE_TYPES[kind]
}

export const describeProto = (type: ProtoType) => ('name' in type ? `${type.kind} ${type.name}` : type.kind)

/** As in `items[]`, to which the path of an item's field is added. A map's key and value add nothing. */
export function pathTo(path: string, holder: MessageType, field: ProtoField): string {
  if (holder.isEntry) return field.number === 2 ? `${path}{}` : path
  if (holder.wellKnown === 'wrapper' && path) return path
  return `${path}${path && '.'}${field.name}${field.presence === 'repeated' && !entryOf(field) ? '[]' : ''}`
}

export const invalidSchema = (reason: string) =>
  new NonRecoverableEventError('MISSING_SCHEMA', `the schema is not valid Protobuf: ${reason}`, {
    kind: 'unusable-schema',
  })
