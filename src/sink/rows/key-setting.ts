import type { KeyFormat } from '../../engine/added-columns.ts'
import { type ChangeShape, takesBareKeys } from '../../formats/changes/change-shape.ts'
import { KEY_PROPERTY } from '../../table/marks.ts'
import type { TableView } from '../../table/table.ts'

// Apart from table-settings.ts, so that status need not load the decoder.

interface Keyed {
  key: KeyFormat
  current?: ChangeShape
}

/** How a table's keys have landed, if the dataset would land them otherwise. */
export function otherKeyFormat({ properties }: TableView, { key }: Keyed): string | undefined {
  const recorded = properties[KEY_PROPERTY] ?? key
  return key === 'none' || recorded === key ? undefined : recorded
}

/** Why the table cannot go on under the dataset's `key`, which adding `current` may have changed unasked. */
export function keyMismatch(table: TableView, dataset: Keyed): string | undefined {
  const recorded = otherKeyFormat(table, dataset)
  if (!recorded) return undefined
  const keep = dataset.current ? `set "key": "${recorded}"${changeOf(dataset.current, recorded)}` : 'keep that'
  return `key: the table ${table.store.url} was written with ${recorded}; ${keep}, or use a new dataset`
}

/** What else a current table needs, to go by such keys. */
function changeOf(current: ChangeShape, key: string): string {
  if (key === 'decoded') return ''
  if (current.changes === 'debezium') return current.keyFields ? '' : " and name the key's fields in current.keyFields"
  return !current.keyFields || (key === 'string' && takesBareKeys(current)) ? '' : ' and leave out current.keyFields'
}
