import { NeedsAttentionError } from '../core/errors.ts'
import { DELIVERED_MARK, FED_MARK, fedKey } from './marks.ts'
import type { MarkChange, Table } from './table.ts'
import { acceptMissingCommand } from './table-format.ts'

// A record's table that is dropped takes its rows along, while the home table's offsets go on counting them as landed.
// So the home table knows each table that it has given rows by its id, which no table of the same name will have again.

const HOLDS_ROWS = 1
const GIVEN_UP = 0

/** A record's table that has been given rows. The record is empty if a version without these marks gave the last. */
export interface FedTable {
  id: string
  record: string
}

/** For every commit that gives the table rows. It is fenced if they have been given up meanwhile. */
export function fedMark(home: Table, table: FedTable): MarkChange {
  const key = fedKey(table)
  const expect = home.mark(key)
  return expect === HOLDS_ROWS ? { key, expect } : { key, expect, next: HOLDS_ROWS }
}

export const giveUpMark = (home: Table, table: FedTable): MarkChange => ({ ...fedMark(home, table), next: GIVEN_UP })

/** @param tables those that a listing found after the home table was read */
export function goneTables(home: Table, tables: Table[]): FedTable[] {
  const marked = (prefix: string) =>
    Array.from(home.marks(prefix), ([key, value]) => {
      const [id, ...rest] = key.slice(prefix.length).split('/')
      return { id, record: rest.join('/'), value }
    })
  const fed = new Map<string, FedTable>(marked(DELIVERED_MARK).map(({ id }) => [id, { id, record: '' }]))
  const marks = marked(FED_MARK)
  for (const { id } of marks) fed.delete(id)
  for (const { id, record, value } of marks) if (value === HOLDS_ROWS) fed.set(id, { id, record })
  for (const { id } of tables) fed.delete(id)
  return [...fed.values()]
}

export const goneError = ({ id, record }: FedTable, dataset: string) =>
  new NeedsAttentionError(
    `the table ${id} of ${record ? `the record ${record}` : 'a record'} has been dropped or replaced, and the offsets ` +
      'still count its rows as landed: bring it back, or give them up',
    { remedy: acceptMissingCommand(dataset) },
  )
