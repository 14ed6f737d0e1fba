import { SluiceError } from '../core/errors.ts'
import { isAheadOfHome, readOutboxes } from '../sink/rows/outbox.ts'
import type { Store } from '../store/store.ts'
import { assertInStep } from '../table/in-step.ts'
import { Table } from '../table/table.ts'
import type { RowFile } from './snapshot.ts'
import type { Target } from './target.ts'

const TRIES = 200

/** A dataset as of one commit to its home table. */
export interface DatasetSnapshot {
  home: Table
  /** The home table, and under `{record}` those that hold the rows. */
  tables: Table[]
  /** Every file of rows that counts as landed. */
  files: RowFile[]
  /** Those of them that are still in an outbox, and so not yet in their tables. */
  undelivered: RowFile[]
}

export async function openSnapshot(target: Target): Promise<DatasetSnapshot> {
  const home = await Table.open(target.store, target)
  const { records } = target
  if (!records) return { home, tables: [home], files: filesOf(home), undelivered: [] }

  const known = new Map<string, Table>()
  const open = async (store: Store) => {
    if (!known.has(store.url)) known.set(store.url, await Table.open(store, target))
    return known.get(store.url) as Table
  }
  for (const store of await records.list()) await open(store)
  for (let tries = 0; tries < TRIES; tries++) {
    await home.refresh()
    const [outboxes] = await Promise.all([readOutboxes(home), ...[...known.values()].map((table) => table.refresh())])
    const ahead = [...known.values()].filter((table) => isAheadOfHome(table, home))
    for (const table of ahead) await assertInStep(table, home)
    if (!outboxes || ahead.length > 0) continue
    // A table is created before the commit that gives it rows, so a listing after that commit has it.
    const count = known.size
    for (const store of await records.list()) await open(store)
    if (known.size > count) continue

    const undelivered: RowFile[] = []
    for (const { outbox, isOwedTo } of outboxes) {
      for (const { record, add } of outbox) {
        const table = await open(records.storeOf(record))
        if (!(await isOwedTo(table, add))) continue
        undelivered.push(...add.map((file) => ({ ...file, store: table.store })))
      }
    }
    const tables = [home, ...known.values()]
    return { home, tables, files: [...tables.flatMap(filesOf), ...undelivered], undelivered }
  }
  throw new SluiceError(
    'STORE_FAILED',
    `${target.name}: its tables did not agree with its home table in ${TRIES} looks`,
  )
}

/** Whether another engine's RESTORE has taken rows from the table, which nobody has accepted yet. */
export function isRestored(table: Table): boolean {
  const refuses = (acceptRestore: boolean) => {
    try {
      table.assertWritable({ acceptRestore })
      return false
    } catch {
      return true
    }
  }
  return refuses(false) && !refuses(true)
}

const filesOf = ({ store, files }: Table): RowFile[] => Array.from(files, ([path, file]) => ({ ...file, store, path }))
