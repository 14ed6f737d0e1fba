/** Column types are plain JSON, in the form that Spark and Delta use for a schema. */
export type ScalarType = (typeof NAMED_TYPES)[number] | `decimal(${number},${number})`

const NAMED_TYPES = [
  'boolean',
  'byte',
  'short',
  'integer',
  'long',
  'float',
  'double',
  'string',
  'binary',
  'date',
  'timestamp',
  'timestamp_ntz',
] as const

export const MAX_PRECISION = 38

export interface Field {
  name: string
  type: ColumnType
  nullable: boolean
  metadata: Record<string, unknown>
  /** Only in a table whose files name their columns by number, as are the ids of arrays and maps. */
  id?: number
}

export interface StructType {
  type: 'struct'
  fields: Field[]
}

interface ArrayType {
  type: 'array'
  elementType: ColumnType
  containsNull: boolean
  elementId?: number
}

interface MapType {
  type: 'map'
  keyType: ColumnType
  valueType: ColumnType
  valueContainsNull: boolean
  keyId?: number
  valueId?: number
}

export type ColumnType = ScalarType | StructType | ArrayType | MapType

// Sluice makes everything nullable, so a writer that later makes a field optional needs no rewrite of the table.
export const field = (name: string, type: ColumnType, metadata: Field['metadata'] = {}): Field => ({
  name,
  type,
  nullable: true,
  metadata,
})
export const structOf = (fields: Field[]): StructType => ({ type: 'struct', fields })
export const arrayOf = (elementType: ColumnType): ArrayType => ({ type: 'array', elementType, containsNull: true })
export const mapOf = (valueType: ColumnType): MapType => ({
  type: 'map',
  keyType: 'string',
  valueType,
  valueContainsNull: true,
})

export const isStruct = (type: ColumnType | undefined): type is StructType =>
  typeof type === 'object' && type.type === 'struct'

/** The type of an array's items, or of a map's values. */
export const innerType = (type: ArrayType | MapType) => (type.type === 'array' ? type.elementType : type.valueType)

/** The same object if that is its inner type already. */
export function withInnerType(type: ArrayType | MapType, inner: ColumnType): ColumnType {
  if (inner === innerType(type)) return type
  return type.type === 'array' ? { ...type, elementType: inner } : { ...type, valueType: inner }
}

export function decimalOf(type: ColumnType): { precision: number; scale: number } | null {
  const match = typeof type === 'string' ? /^decimal\((\d+),\s*(\d+)\)$/.exec(type) : null
  return match && { precision: Number(match[1]), scale: Number(match[2]) }
}

/**
 * Whether files can hold any of it. Other engines add columns of types, such as `void`, that Sluice has no Parquet
 * for. Those are left out of the files, and so read as null.
 */
export function isStorable(type: ColumnType): boolean {
  if (typeof type === 'string') {
    return NAMED_TYPES.some((name) => name === type) || (decimalOf(type)?.precision ?? Infinity) <= MAX_PRECISION
  }
  if (type.type === 'array') return isStorable(type.elementType)
  if (type.type === 'map') return isStorable(type.keyType) && isStorable(type.valueType)
  return type.type === 'struct' && type.fields.some((field) => isStorable(field.type))
}

/** Without the fields that files leave out. */
export function storablePart(type: ColumnType): ColumnType {
  if (typeof type === 'string') return type
  if (type.type === 'array') return { ...type, elementType: storablePart(type.elementType) }
  if (type.type === 'map') return { ...type, valueType: storablePart(type.valueType) }
  return structOf(
    type.fields.flatMap((each) => (isStorable(each.type) ? { ...each, type: storablePart(each.type) } : [])),
  )
}

export function describeType(type: ColumnType): string {
  if (typeof type === 'string') return type
  if (type.type === 'array') return `array<${describeType(type.elementType)}>`
  if (type.type === 'map') return `map<${describeType(type.keyType)}, ${describeType(type.valueType)}>`
  if (type.type === 'struct')
    return `struct<${type.fields.map(({ name, type }) => `${name}: ${describeType(type)}`).join(', ')}>`
  // A kind of type that only another engine knows.
  return (type as { type: string }).type
}

/** Beyond this many places, the text has an exponent rather than a run of zeros. */
const MOST_PLACES = 1000

export function decimalText(unscaled: bigint, scale: number): string {
  if (Math.abs(scale) > MOST_PLACES) return `${unscaled}E${-scale}`
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale))
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0')
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`
}
