import { OTHER_KEYS } from '../../engine/dropped.ts'
import { pairColumns } from '../../engine/field-names.ts'
import { isSibling, meaningOf, sourceOf, sourcesOf } from '../../engine/meanings.ts'
import { type ColumnType, decimalOf, type Field } from '../../engine/types.ts'
import { isNumber, isUnionStruct } from '../../engine/widening.ts'
import type { DeclaredMember } from '../declaration.ts'
import type { JsonKind } from './reader.ts'

// Which of a struct's columns each key of an object feeds. The plan and the inference must agree on it.

/** Past these numbers of fields, a key that no schema declares gets no column. An object may be a map in disguise. */
export const INFERRED_FIELDS = { topLevel: 1000, nested: 200, all: 2000 } as const

/** @param all the fields of the whole value or key, at any depth */
export const isFull = (fields: number, isTopLevel: boolean, all: number) =>
  fields >= INFERRED_FIELDS[isTopLevel ? 'topLevel' : 'nested'] || all >= INFERRED_FIELDS.all

export const holdsOtherKeys = (field: Field) => meaningOf(field) === OTHER_KEYS

export function hasUnion(type: ColumnType): boolean {
  if (typeof type === 'string') return false
  if (type.type === 'array') return hasUnion(type.elementType)
  if (type.type === 'map') return hasUnion(type.valueType)
  return type.type === 'struct' && (type.fields.some((field) => hasUnion(field.type)) || isUnionStruct(type))
}

/** The kind of value for which inference makes such a column. */
export function kindOfColumn(type: ColumnType): JsonKind {
  if (typeof type === 'object') return type.type === 'array' ? 'array' : 'object'
  return type === 'boolean' ? type : isNumber(type) || decimalOf(type) ? 'number' : 'string'
}

/** By key: the columns of the declared members, and then each other column under the key that it was made for. */
export function columnsByKey(columns: readonly Field[], members: readonly DeclaredMember[] = []): Map<string, Field> {
  const byKey = pairColumns(
    members.map(({ name }) => name),
    columns,
  )
  const taken = new Set(byKey.values())
  const rest = columns.filter((column) => !taken.has(column) && !isSibling(column))
  // A name that Protobuf has given to another field means the newer column, and the older goes by a later name.
  const owners = new Map([...rest.map((column) => [sourceOf(column), column] as const), ...byKey])
  for (const column of rest) {
    const key = sourcesOf(column).find((name) => (owners.get(name) ?? column) === column && !byKey.has(name))
    if (key !== undefined) byKey.set(key, column)
  }
  return byKey
}

/** The other names that renamed fields have had, each with the key that its column has in `byKey`. */
export const otherKeys = (byKey: Map<string, Field>): Map<string, string> =>
  new Map(
    [...byKey].flatMap(([key, column]) =>
      sourcesOf(column).flatMap((name) => (byKey.has(name) ? [] : [[name, key] as const])),
    ),
  )
