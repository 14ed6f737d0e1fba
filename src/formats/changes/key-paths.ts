import { addedNames } from '../../engine/added-columns.ts'
import { sourceOf } from '../../engine/meanings.ts'
import { type ColumnType, isStruct, type StructType } from '../../engine/types.ts'
import type { ChangeShape } from './change-shape.ts'

/** The paths by which field rules reach the key of a log's rows. */
export function keyPathsIn(log: StructType, { changes, keyFields }: ChangeShape, addedPrefix?: string): string[] {
  if (keyFields) return keyFields.map((field) => (changes === 'debezium' ? `after.${field}` : field))
  const below = (path: string, type: ColumnType): string[] =>
    isStruct(type) ? type.fields.flatMap((field) => below(`${path}.${sourceOf(field)}`, field.type)) : [path]
  const { key } = addedNames(addedPrefix)
  return log.fields.flatMap(({ name, type }) => (name === key ? below(key, type) : []))
}
