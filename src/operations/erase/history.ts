import { forEachLimited } from '../../core/concurrency.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import { retryFenced } from '../../table/commit.ts'
import { HISTORY_FLOOR_MARK } from '../../table/marks.ts'
import { stampOf, type Table } from '../../table/table.ts'
import { DataFileSweep } from '../../tasks/vacuum/data-files.ts'

const DELETES_AT_ONCE = 16
const MOST_NAMED = 3

interface HistoryOptions {
  /** For a record's table. */
  home?: Table
  signal?: AbortSignal
  /** Lets whoever follows the table's commits read those that are about to go. */
  catchUp?(): Promise<void>
}

/**
 * Deletes all that a table stores of its versions before the one that it shows, whatever its retention. Returns why
 * something stays.
 */
export async function purgeHistory(table: Table, { home, signal, catchUp }: HistoryOptions): Promise<string[]> {
  const { store, state, version } = table
  const remove = (files: StoredObject[], from = store) =>
    forEachLimited(files, DELETES_AT_ONCE, ({ path }) => {
      signal?.throwIfAborted()
      return from.delete(path)
    })
  // Writers go on, and what they remove from now on may be needed by their queries and by the merge.
  const needed = new Set([...table.files.keys(), ...table.format.deleteFiles()])
  const temporary = await Promise.all([store, state].map(temporaryIn))

  async function sweep() {
    const now = table.clock.now()
    const files = new DataFileSweep(table, { now, cutoff: now }, home)
    for await (const { removed, orphans } of files.unneeded()) {
      const doomed = removed.concat(await files.fenceOff(orphans))
      for await (const { added } of table.history({ since: version + 1 }))
        for (const { path } of added) needed.add(path)
      await remove(doomed.filter(({ path }) => !needed.has(path)))
    }
  }

  // First while the history still tells which of other engines' files were the table's.
  await catchUp?.()
  await sweep()
  // One that is still being written would stand in for that of the floor.
  await table.checkpoint()
  const floorMark = () => ({ key: HISTORY_FLOOR_MARK, expect: table.mark(HISTORY_FLOOR_MARK), next: 0 })
  await retryFenced(table, () => table.commit({ operation: 'PURGE HISTORY', marks: [floorMark()] }))
  await catchUp?.()
  await table.checkpoint()
  const remaining = await table.format.forget(signal)
  await sweep()

  // A write that was under way is over by now.
  for (const [at, each] of [store, state].entries()) {
    const before = new Set(temporary[at].map(({ path }) => path))
    await remove(
      (await temporaryIn(each)).filter(({ path }) => before.has(path)),
      each,
    )
  }
  await store.removeEmptyFolders?.()
  return remaining.length > 0 ? remaining : strangersIn(table, needed)
}

const temporaryIn = async (store: Store) => (await store.listTemporary?.()) ?? []

/** Another engine may yet commit such a file, so it is not for Sluice to delete. */
async function strangersIn(table: Table, needed: Set<string>): Promise<string[]> {
  const isStranger = (path: string) =>
    !needed.has(path) && !table.files.has(path) && stampOf(path) === undefined && !table.format.parseDeletesPath?.(path)
  const found: string[] = []
  for await (const page of table.store.listPages(table.format.folderOf({}).split('/')[0]))
    for (const { path } of page) if (/(?<!\.checkpoint\b.*)\.parquet$/.test(path) && isStranger(path)) found.push(path)
  if (found.length === 0) return []
  const named = found
    .sort()
    .slice(0, MOST_NAMED)
    .map((path) => path.split('/').at(-1))
  const more = found.length > MOST_NAMED ? ` and ${found.length - MOST_NAMED} more` : ''
  return [
    `${table.store.url} has files that no commit names and that Sluice did not write, which it has not searched: ` +
      `${named.join(', ')}${more}; delete them unless another engine is about to commit them`,
  ]
}
