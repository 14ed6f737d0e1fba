import { shortName } from '../names.ts'
import type { Logical } from './logical.ts'

export type PrimitiveKind = 'null' | 'boolean' | 'int' | 'long' | 'float' | 'double' | 'string' | 'bytes'

interface Annotated {
  logical?: Logical
}

export interface Named extends Annotated {
  /** With its namespace. */
  name: string
  aliases: string[]
}

interface PrimitiveType extends Annotated {
  kind: PrimitiveKind
  /** Confluent's serializers write top-level bytes without a length: the value is the rest of the event. */
  unsized?: boolean
}

interface FixedType extends Named {
  kind: 'fixed'
  size: number
}

export interface EnumType extends Named {
  kind: 'enum'
  symbols: string[]
  default?: string
}

export interface RecordField {
  name: string
  aliases: string[]
  type: AvroType
  /** As JSON, with integers that a double cannot hold as bigints; undefined if there is none. */
  default?: unknown
  doc?: string
}

export interface RecordType extends Named {
  kind: 'record'
  fields: RecordField[]
}

export interface CollectionType extends Annotated {
  kind: 'array' | 'map'
  items: AvroType
}

export interface UnionType extends Annotated {
  kind: 'union'
  branches: AvroType[]
}

/** A parsed schema. A recursive record is a cycle of objects. */
export type AvroType = PrimitiveType | FixedType | EnumType | RecordType | CollectionType | UnionType

export const branchesOf = (type: AvroType) => (type.kind === 'union' ? type.branches : [type])

/** What tells a branch from the others in its union. */
export const branchName = (type: AvroType) => ('name' in type ? type.name : type.kind)

export const answersTo = ({ name, aliases }: Named, wanted: string) =>
  [name, ...aliases].some((candidate) => shortName(candidate) === shortName(wanted))

export function describeAvro(type: AvroType): string {
  const { logical } = type
  if (logical?.name === 'decimal') return `decimal(${logical.precision},${logical.scale})`
  return logical?.name ?? ('name' in type ? `${type.kind} ${type.name}` : type.kind)
}

const emptiness = new WeakMap<RecordType, boolean>()

/** Whether a value of this type takes no bytes, so that the size of an event does not bound how many there are. */
export function takesNoBytes(type: AvroType): boolean {
  if (type.kind !== 'record') return type.kind === 'null' || (type.kind === 'fixed' && type.size === 0)
  if (!emptiness.has(type)) {
    emptiness.set(type, false)
    emptiness.set(
      type,
      type.fields.every((field) => takesNoBytes(field.type)),
    )
  }
  return emptiness.get(type) === true
}

const CRC_OF_NOTHING = 0xc15d213aa4d7a795n
let crcTable: bigint[] | undefined

/** The CRC-64-AVRO of a schema's Parsing Canonical Form, as hex digits in the order of single-object encoding. */
export function fingerprintOf(type: AvroType): string {
  crcTable ??= Array.from({ length: 256 }, (_, byte) => {
    let entry = BigInt(byte)
    for (let bit = 0; bit < 8; bit++) entry = (entry >> 1n) ^ (CRC_OF_NOTHING & -(entry & 1n))
    return entry
  })
  let crc = CRC_OF_NOTHING
  for (const byte of Buffer.from(canonicalForm(type))) {
    crc = (crc >> 8n) ^ crcTable[Number(crc & 0xffn) ^ byte]
  }
  const bytes = Buffer.alloc(8)
  bytes.writeBigUInt64LE(crc)
  return bytes.toString('hex')
}

/** The canonical form drops logical types; `withLogical` keeps them, to tell such schemas apart. */
export function canonicalForm(root: AvroType, withLogical = false): string {
  const defined = new Set<string>()
  const visit = (type: AvroType): unknown => (withLogical && type.logical ? [plain(type), type.logical] : plain(type))

  function plain(type: AvroType): unknown {
    if ('name' in type) {
      const { name } = type
      if (defined.has(name)) return name
      defined.add(name)
      if (type.kind === 'enum') return { name, type: 'enum', symbols: type.symbols }
      if (type.kind === 'fixed') return { name, type: 'fixed', size: type.size }
      return { name, type: 'record', fields: type.fields.map(({ name, type }) => ({ name, type: visit(type) })) }
    }
    if (type.kind === 'union') return type.branches.map(visit)
    if (type.kind === 'array') return { type: 'array', items: visit(type.items) }
    if (type.kind === 'map') return { type: 'map', values: visit(type.items) }
    return type.kind
  }

  return JSON.stringify(visit(root))
}
