import { commandLine } from '../../core/command-line.ts'
import { ConfigError } from '../../core/errors.ts'
import { addedFields, DEFAULT_PREFIX } from '../../engine/added-columns.ts'
import { structOf } from '../../engine/types.ts'
import type { RowShape } from '../../formats/layout.ts'
import { addedPrefixOf } from '../../table/added-prefix.ts'
import { KEY_PROPERTY, PARTITION_BY_PROPERTY } from '../../table/marks.ts'
import type { TableView } from '../../table/table.ts'
import { keyMismatch } from './key-setting.ts'
import { checkRules } from './recorded-rules.ts'

/** The settings that old rows and new rows must share, as the table properties that record them. */
export function settingsOf({ key, partitionBy }: RowShape): Record<string, string> {
  const specs = partitionBy.map((spec) => Object.fromEntries(Object.entries(spec).sort()))
  return { ...(key !== 'none' && { [KEY_PROPERTY]: key }), [PARTITION_BY_PROPERTY]: JSON.stringify(specs) }
}

export const hasSettings = (table: TableView) => PARTITION_BY_PROPERTY in table.properties

/** The columns of a home table that holds no rows. */
export const homeSchema = ({ addedPrefix }: Pick<RowShape, 'addedPrefix'>) =>
  structOf(addedFields({ key: 'none', headers: false, addedPrefix }))

function refusal({ store }: TableView, key: string, was: string): ConfigError {
  const isMendable = key === 'partitionBy'
  const otherwise = isMendable
    ? 'rewrite the table. If it has just been rewritten, restart with the new config instead'
    : 'use a new dataset'
  return new ConfigError(`${key}: the table ${store.url} was written with ${was}; keep that, or ${otherwise}`, {
    remedy: isMendable ? commandLine`repartition` : undefined,
  })
}

/** It holds from a table's first commit on, which has the added columns even if it has no rows. */
export function checkPrefix(table: TableView, { addedPrefix = DEFAULT_PREFIX }: Pick<RowShape, 'addedPrefix'>): void {
  const recorded = addedPrefixOf(table) ?? addedPrefix
  if (recorded !== addedPrefix) throw refusal(table, 'addedPrefix', `"${recorded}"`)
}

export function checkSettings(table: TableView, shape: RowShape): void {
  checkPrefix(table, shape)
  checkRules(table, shape)
  const mismatch = keyMismatch(table, shape)
  if (mismatch) throw new ConfigError(mismatch)
  const recorded = table.properties[PARTITION_BY_PROPERTY]
  if (recorded !== undefined && recorded !== settingsOf(shape)[PARTITION_BY_PROPERTY])
    throw refusal(table, 'partitionBy', recorded)
  const columns = table.partitionColumns.join(', ')
  if ((columns || table.files.size > 0) && columns !== shape.partitionBy.map(({ name }) => name).join(', ')) {
    throw refusal(table, 'partitionBy', columns ? `the partition columns ${columns}` : 'no partition columns')
  }
}
