import { forEachLimited } from '../core/concurrency.ts'
import { SluiceError } from '../core/errors.ts'
import type { AddedNames } from '../engine/added-columns.ts'
import { isAheadOfHome, readOutboxes, undeliverable } from '../sink/rows/outbox.ts'
import type { Store } from '../store/store.ts'
import { addedNamesOf } from '../table/added-prefix.ts'
import { type FedTable, goneError, goneTables } from '../table/fed-tables.ts'
import { assertInStep, assertSound } from '../table/in-step.ts'
import { liveFiles } from '../table/live-files.ts'
import type { Table } from '../table/table.ts'
import type { CommittedFile } from '../table/table-format.ts'
import type { Dataset, LakeTable } from './lake.ts'

const TRIES = 200
const READS_AT_ONCE = 16

/** A file of rows, and the store of its table. */
export interface RowFile extends Pick<CommittedFile, 'deletes'> {
  store: Store
  path: string
  size: number
  partitionValues: Record<string, string | null>
  /** Only a file of which some rows are deleted by position has this. */
  deleted?(): Promise<Uint32Array>
}

/** A dataset as of one commit to its home table. */
export interface DatasetSnapshot {
  home: Table
  /** The home table, and under `{record}` those that hold the rows. */
  tables: Table[]
  /** What those tables call the added columns. */
  added: AddedNames
  /** Every file of rows that counts as landed. */
  files: RowFile[]
  /** Those of them that are still in an outbox, and so not yet in their tables. */
  undelivered: RowFile[]
  /** The records' tables that have been given rows, and are no longer there. */
  gone: FedTable[]
}

export async function openSnapshot(dataset: Dataset): Promise<DatasetSnapshot> {
  const home = await dataset.open()
  const added = () => addedNamesOf(home, dataset.config.addedPrefix)
  if (!dataset.isByRecord)
    return { home, tables: [home], added: added(), files: filesOf(home), undelivered: [], gone: [] }

  const known = new Map<string, Table>()
  const open = async (table: LakeTable) => {
    if (!known.has(table.name)) known.set(table.name, await table.open())
    return known.get(table.name) as Table
  }
  for (const table of await dataset.recordTables()) await open(table)
  for (let tries = 0; tries < TRIES; tries++) {
    await home.refresh()
    const [outboxes] = await Promise.all([readOutboxes(home), ...[...known.values()].map((table) => table.refresh())])
    const ahead = [...known.values()].filter((table) => isAheadOfHome(table, home))
    for (const table of ahead) await assertInStep(table, home)
    if (!outboxes || ahead.length > 0) continue
    // A table is created before the commit that gives it rows, so a listing after that commit has it.
    const count = known.size
    for (const table of await dataset.recordTables()) await open(table)
    if (known.size > count) continue

    const undelivered: RowFile[] = []
    for (const { outbox, isOwedTo } of outboxes) {
      for (const delivery of outbox) {
        const table = await open(dataset.recordTable(delivery.record))
        if (!(await isOwedTo(table, delivery))) continue
        undelivered.push(...delivery.add.map((file) => ({ ...file, store: table.store })))
      }
    }
    const tables = [home, ...known.values()]
    const files = [...tables.flatMap(filesOf), ...undelivered]
    return { home, tables, added: added(), files, undelivered, gone: goneTables(home, tables) }
  }
  throw new SluiceError(
    'STORE_FAILED',
    `${dataset.name}: its tables did not agree with its home table in ${TRIES} looks`,
  )
}

/** The files that the records' tables are still owed. Throws if one of those tables is gone, or takes no rows. */
export async function checkRecordTables(dataset: Dataset): Promise<RowFile[]> {
  const { home, tables, undelivered, gone } = await openSnapshot(dataset)
  for (const table of tables.slice(1)) await assertSound(table, home)
  if (gone.length > 0) throw goneError(gone[0], dataset.name)
  const absent = new Set<string>()
  await forEachLimited(undelivered, READS_AT_ONCE, async ({ store, path }) => {
    if (!(await store.getRange(path, 0, 1))) absent.add(path)
  })
  // They may have been delivered and replaced since.
  const lost = absent.size > 0 && (await openSnapshot(dataset)).undelivered.find(({ path }) => absent.has(path))
  if (lost) throw undeliverable(lost.store)
  return undelivered
}

/** Whether another engine's rollback has taken rows from the table, which nobody has accepted yet. */
export const isRestored = (table: Table) => !!table.writeRefusal() && !table.writeRefusal({ acceptRestore: true })

export function rowFileOf(table: Table, file: CommittedFile): RowFile {
  const deleted = file.deletes ? () => table.deletedIn(file.path, file) : undefined
  return { ...file, store: table.store, deleted }
}

const filesOf = (table: Table) => liveFiles(table).map((file) => rowFileOf(table, file))
