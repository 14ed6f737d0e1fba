import { ConfigError } from '../../core/errors.ts'
import type { RowShape } from '../../formats/layout.ts'
import { KEY_PROPERTY, PARTITION_BY_PROPERTY, PROPERTY_PREFIX } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'

/** The settings that old rows and new rows must share, as the table properties that record them. */
export function settingsOf({ key, partitionBy }: RowShape): Record<string, string> {
  const specs = partitionBy.map((spec) => Object.fromEntries(Object.entries(spec).sort()))
  return { ...(key !== 'none' && { [KEY_PROPERTY]: key }), [PARTITION_BY_PROPERTY]: JSON.stringify(specs) }
}

export const hasSettings = (table: Table) => PARTITION_BY_PROPERTY in table.properties

export function checkSettings(table: Table, shape: RowShape): void {
  const refuse = (key: string, was: string) =>
    new ConfigError(`${key}: the table ${table.store.url} was written with ${was}; keep that, or use a new dataset`)
  for (const [property, value] of Object.entries(settingsOf(shape))) {
    const recorded = table.properties[property] ?? value
    if (recorded !== value) throw refuse(property.replace(PROPERTY_PREFIX, ''), recorded)
  }
  const columns = table.partitionColumns.join(', ')
  if ((columns || table.files.size > 0) && columns !== shape.partitionBy.map(({ name }) => name).join(', ')) {
    throw refuse('partitionBy', columns ? `the partition columns ${columns}` : 'no partition columns')
  }
}
