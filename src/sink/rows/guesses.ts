import { BRANCH, GUESSED, MEANING } from '../../engine/meanings.ts'
import { TYPE_NAME } from '../../engine/merge.ts'
import { columnTree } from '../../engine/tree.ts'
import { type Field, isStruct, type StructType } from '../../engine/types.ts'
import type { Table } from '../../table/table.ts'

/**
 * The function marks as guesses the plain string columns in which the table's statistics show only nulls. Not every
 * release has marked those that it made for the type `null`.
 */
export function guessMarker(table: Table): (schema: StructType) => StructType {
  const leaves = table.schema ? columnTree(table.schema).leaves : []
  let unfilled = leaves.filter(({ type, rep }) => type === 'string' && rep === 0).map(({ path }) => path)
  const counted = new Set<string[]>()
  for (const { stats, rows } of table.files.values()) {
    if (unfilled.length === 0) break
    const nullsAt = table.format.nullCounts(stats)
    unfilled = unfilled.filter((path) => (nullsAt(path) ?? rows) === rows)
    for (const path of unfilled) if (nullsAt(path)) counted.add(path)
  }
  const paths = new Set(unfilled.filter((path) => counted.has(path)).map((path) => JSON.stringify(path)))

  const mark = (field: Field, outer: string[]): Field => {
    const path = [...outer, field.name]
    if (isStruct(field.type)) return { ...field, type: markAll(field.type, path) }
    const isPlain = !Object.keys(field.metadata).some((key) => NOT_GUESSED.includes(key))
    return isPlain && paths.has(JSON.stringify(path))
      ? { ...field, metadata: { ...field.metadata, [GUESSED]: true } }
      : field
  }
  const markAll = (struct: StructType, path: string[]) => ({
    ...struct,
    fields: struct.fields.map((field) => mark(field, path)),
  })
  return (schema) => (paths.size > 0 ? markAll(schema, []) : schema)
}

/** A column with one of these notes was made for a type. */
const NOT_GUESSED = [MEANING, BRANCH, TYPE_NAME]
