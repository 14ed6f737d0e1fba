import { arrayOf, type ColumnType, decimalOf, type Field, type StructType, structOf } from '../../engine/types.ts'
import type { IcebergType, Struct } from './metadata.ts'

// Between Iceberg's schemas and Sluice's. Iceberg's fields have no metadata, so that is kept in a table property.

export type ColumnNotes = Record<number, Field['metadata']>

const ICEBERG_NAMES: Record<string, string> = { integer: 'int', timestamp: 'timestamptz', timestamp_ntz: 'timestamp' }
const OWN_NAMES = Object.fromEntries(Object.entries(ICEBERG_NAMES).map(([own, theirs]) => [theirs, own]))

/** A type that Sluice cannot write, such as `uuid`, keeps its name, and is left out of files. */
export function fromIceberg({ fields }: Struct, notes: ColumnNotes = {}): StructType {
  const convert = (type: IcebergType): ColumnType => {
    if (typeof type === 'string') return (OWN_NAMES[type] ?? type.replaceAll(' ', '')) as ColumnType
    if (type.type === 'struct') return fromIceberg(type, notes)
    if (type.type === 'list')
      return {
        ...arrayOf(convert(type.element)),
        containsNull: !type['element-required'],
        elementId: type['element-id'],
      }
    const [keyType, valueType] = [convert(type.key), convert(type.value)]
    const ids = { keyId: type['key-id'], valueId: type['value-id'] }
    return { type: 'map', keyType, valueType, valueContainsNull: !type['value-required'], ...ids }
  }
  return structOf(
    fields.map(({ id, name, required, type, doc }) => ({
      name,
      type: convert(type),
      nullable: !required,
      metadata: { ...notes[id], ...(doc && { comment: doc }) },
      id,
    })),
  )
}

/** Every column must have its id. */
export function toIceberg({ fields }: StructType): Struct {
  const convert = (type: ColumnType): IcebergType => {
    const decimal = decimalOf(type)
    if (decimal) return `decimal(${decimal.precision}, ${decimal.scale})`
    if (typeof type === 'string') return ICEBERG_NAMES[type] ?? type
    if (type.type === 'struct') return toIceberg(type)
    if (type.type === 'array') {
      const element = convert(type.elementType)
      return { type: 'list', 'element-id': type.elementId as number, element, 'element-required': !type.containsNull }
    }
    const key = { 'key-id': type.keyId as number, key: convert(type.keyType) }
    const value = { 'value-id': type.valueId as number, value: convert(type.valueType) }
    return { type: 'map', ...key, ...value, 'value-required': !type.valueContainsNull }
  }
  return {
    type: 'struct',
    fields: fields.map(({ id, name, nullable, type, metadata: { comment } }) => ({
      id: id as number,
      name,
      required: !nullable,
      type: convert(type),
      ...(comment ? { doc: String(comment) } : {}),
    })),
  }
}

/** Whatever has an id: a field, an array's element, a map's key or its value. */
export interface Column {
  id: number
  /** 0 at the top level. */
  parentId: number
  /** Its last is `element`, `key` or `value` where it is no field. */
  path: string[]
  type: ColumnType
  field?: Field
  isRequired: boolean
}

/** Outer ones first. */
export function* columnsOf(type: ColumnType, parentId = 0, outer: string[] = []): Generator<Column> {
  function* column(id: number | undefined, name: string, type: ColumnType, isRequired: boolean, field?: Field) {
    const path = [...outer, name]
    yield { id: id as number, parentId, path, type, field, isRequired }
    yield* columnsOf(type, id, path)
  }
  if (typeof type === 'string') return
  if (type.type === 'struct')
    for (const field of type.fields) yield* column(field.id, field.name, field.type, !field.nullable, field)
  else if (type.type === 'array') yield* column(type.elementId, 'element', type.elementType, !type.containsNull)
  else {
    // No map has a null key, so that asks nothing more of a writer.
    yield* column(type.keyId, 'key', type.keyType, false)
    yield* column(type.valueId, 'value', type.valueType, !type.valueContainsNull)
  }
}

export function notesOf(schema: StructType): ColumnNotes {
  const notes: ColumnNotes = {}
  for (const { id, field } of columnsOf(schema)) {
    const { comment, ...rest } = field?.metadata ?? {}
    if (Object.keys(rest).length > 0) notes[id] = rest
  }
  return notes
}
