import { addedNames, DEFAULT_PREFIX } from '../engine/added-columns.ts'
import { ADDED_PREFIX_PROPERTY } from './marks.ts'
import type { TableView } from './table.ts'

/** The properties by which a table knows what its added columns' names start with. The default needs none. */
export const prefixProperties = (prefix = DEFAULT_PREFIX): Record<string, string> =>
  prefix === DEFAULT_PREFIX ? {} : { [ADDED_PREFIX_PROPERTY]: prefix }

/** Undefined for a table that has no added columns yet, or whose properties another engine has dropped. */
export function addedPrefixOf({ properties, schema }: TableView): string | undefined {
  const { topic, partition, offset, epoch } = addedNames()
  const columns = new Set(schema?.fields.map(({ name }) => name))
  const hasDefault = [topic, partition, offset, epoch].every((name) => columns.has(name))
  return properties[ADDED_PREFIX_PROPERTY] ?? (hasDefault ? DEFAULT_PREFIX : undefined)
}

/** @param configured the prefix for a table that has none yet */
export const addedNamesOf = (table: TableView, configured?: string) => addedNames(addedPrefixOf(table) ?? configured)
