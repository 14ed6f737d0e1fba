import { aliasesOf } from './meanings.ts'
import { mergeSchemas } from './merge.ts'
import type { ColumnType, StructType } from './types.ts'
import { shortType } from './widening.ts'

const MOST_CHANGES = 50

/** What a commit of rows with the columns `incoming` changes in a table's schema, in words. A new table has no changes. */
export function schemaChanges(stored: StructType | null, incoming: StructType): string[] {
  const merged = stored && mergeSchemas(stored, incoming)
  const changes = merged ? [...changesOf(stored, merged, '')] : []
  const more = changes.length - MOST_CHANGES
  return more > 0 ? [...changes.slice(0, MOST_CHANGES), `and ${more} more`] : changes
}

function* changesOf(before: ColumnType, after: ColumnType, path: string): Generator<string> {
  if (before === after) return
  if (typeof before === 'string' || typeof after === 'string') yield `${path} is now ${shortType(after)}`
  else if (before.type === 'array' && after.type === 'array')
    yield* changesOf(before.elementType, after.elementType, `${path}[]`)
  else if (before.type === 'map' && after.type === 'map')
    yield* changesOf(before.valueType, after.valueType, `${path}{}`)
  else if (before.type === 'struct' && after.type === 'struct') {
    // A merge keeps the places of the fields that were there.
    for (const [index, field] of after.fields.entries()) {
      const at = path ? `${path}.${field.name}` : field.name
      const old = before.fields.at(index)
      if (!old) {
        yield `new column ${at} (${shortType(field.type)})`
        continue
      }
      for (const name of aliasesOf(field).slice(aliasesOf(old).length)) yield `${at} also takes the field ${name}`
      yield* changesOf(old.type, field.type, at)
    }
  }
}
