import { OTHER_KEYS } from '../../engine/dropped.ts'
import { pairColumns } from '../../engine/field-names.ts'
import { isSibling, meaningOf, sourceOf } from '../../engine/meanings.ts'
import type { ColumnType, Field } from '../../engine/types.ts'
import type { DeclaredMember } from '../declaration.ts'

// Which of a struct's columns each key of an object feeds. The plan and the inference must agree on it.

/** Past these numbers of fields, a key that no schema declares gets no column. An object may be a map in disguise. */
export const INFERRED_FIELDS = { topLevel: 1000, nested: 200, all: 2000 } as const

/** @param all the fields of the whole value or key, at any depth */
export const isFull = (fields: number, isTopLevel: boolean, all: number) =>
  fields >= INFERRED_FIELDS[isTopLevel ? 'topLevel' : 'nested'] || all >= INFERRED_FIELDS.all

export const holdsOtherKeys = (field: Field) => meaningOf(field) === OTHER_KEYS

export function countFields(fields: readonly Field[]): number {
  return fields.reduce((count, field) => count + (isSibling(field) ? 0 : 1 + fieldsIn(field.type)), 0)
}

function fieldsIn(type: ColumnType): number {
  if (typeof type === 'string') return 0
  if (type.type === 'array') return fieldsIn(type.elementType)
  return type.type === 'map' ? fieldsIn(type.valueType) : type.type === 'struct' ? countFields(type.fields) : 0
}

/** By key: the columns of the declared members, and then each other column under the key that it was made for. */
export function columnsByKey(columns: readonly Field[], members: readonly DeclaredMember[] = []): Map<string, Field> {
  const byKey = pairColumns(
    members.map(({ name }) => name),
    columns,
  )
  const taken = new Set(byKey.values())
  for (const column of columns)
    if (!taken.has(column) && !isSibling(column) && !byKey.has(sourceOf(column))) byKey.set(sourceOf(column), column)
  return byKey
}
