import { TYPE_NAME } from '../../engine/merge.ts'
import type { ColumnType, Field } from '../../engine/types.ts'
import { type AvroType, answersTo } from './schema.ts'

/** Branches of one shape would look alike in a column. Numbers have none: 5 is the same as an int and as a long. */
function shapeOf({ kind, logical }: AvroType): string | undefined {
  if (logical?.name === 'decimal' || logical?.name === 'variable-decimal') return 'decimal'
  if (logical?.name === 'duration') return 'duration'
  if (kind === 'record') return kind
  return kind === 'string' || kind === 'bytes' || kind === 'enum' || kind === 'fixed' ? 'bytes' : undefined
}

/**
 * Whether a union's records have to share a struct, since it does not say which of them it was made for. Each row
 * then names its own.
 */
export const recordsMustShare = (branches: AvroType[], { metadata }: Field) =>
  !(TYPE_NAME in metadata) && branches.filter((branch) => shapeOf(branch) === 'record').length > 1

/**
 * The branches of a union that must stay out of a column made for one type, as their values would pass for another's.
 * @param namesRecords whether the column is a struct whose rows name their record
 */
export function lookalikes(branches: AvroType[], column: ColumnType, field: Field, namesRecords: boolean) {
  const barred = new Set<AvroType>()
  if (branches.length < 2) return barred
  for (const shape of new Set(branches.map(shapeOf))) {
    if (shape === undefined || (shape === 'record' && namesRecords)) continue
    const alike = branches.filter((branch) => shapeOf(branch) === shape)
    const owner = alike.length === 1 ? alike[0] : ownerAmong(alike, column, field.metadata[TYPE_NAME])
    for (const branch of alike) if (branch !== owner) barred.add(branch)
  }
  return barred
}

function ownerAmong(alike: AvroType[], column: ColumnType, name: unknown): AvroType | undefined {
  const plain = alike.find(({ kind }) => kind === (column === 'string' ? 'string' : 'bytes'))
  // New branches are usually added at the end.
  if (typeof name !== 'string') return plain ?? alike[0]
  const named = alike.filter((branch) => 'name' in branch).filter((branch) => answersTo(branch, name))
  return named.length === 1 ? named[0] : (named.find((branch) => branch.name === name) ?? plain)
}
