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

export interface PrimitiveType extends Annotated {
  kind: PrimitiveKind
  /** Confluent's serializers write top-level bytes without a length: the value is the rest of the event. */
  unsized?: boolean
}

export interface FixedType extends Named {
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

export const shortName = (name: string) => name.slice(name.lastIndexOf('.') + 1)

export const branchesOf = (type: AvroType) => (type.kind === 'union' ? type.branches : [type])

/** What tells a branch from the others in its union. */
export const branchName = (type: AvroType) => ('name' in type ? type.name : type.kind)

/** The name by which a dataset knows its events. Like Avro's own rules, it ignores the namespace. */
export const recordNameOf = (type: AvroType) => (type.kind === 'record' ? shortName(type.name) : 'value')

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
