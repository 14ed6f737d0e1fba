import { forEachLimited } from '../core/concurrency.ts'
import type { WithProblems } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import { raiseHorizon, writtenAt } from '../table/horizon.ts'
import type { Table } from '../table/table.ts'
import { folderOf, parseListPath, parsePath } from './ledger.ts'
import { LetterIndex, noteIn } from './letter-index.ts'
import { abandonedStores, letterStore } from './location.ts'

interface SweepOptions {
  /** The dataset's `deadLetters.url`, if it has one. */
  external?: Store
  /** Spares files that are stamped later. A commit in flight that holds a file stamped earlier may be fenced. */
  through?: number
  /** With it, a stamp in the future gives way to the file's own time. */
  now?: number
  /** Only counts. */
  preview?: boolean
  signal?: AbortSignal
}

const PARALLEL_DELETES = 16

/** Deletes the letter files and letter lists that were superseded or never committed, wherever that can be told. */
export async function sweepLetters(
  table: Table,
  options: SweepOptions = {},
): Promise<{ files: number; bytes: number } & WithProblems> {
  const { external, through = Infinity, now = Infinity, preview, signal } = options
  await table.refresh()
  table.assertWritable()
  if (!preview) await table.side.claim()
  // Only a table has a horizon, so before its first commit any file may yet land.
  if (table.version < 0) return { files: 0, bytes: 0 }
  const { store } = letterStore(table, external)
  const filesIn = async (store: Store) =>
    (await store.list('')).flatMap(({ path, size, modifiedAt }) => {
      const stamp = (parsePath(path) ?? parseListPath(path))?.stamp
      return stamp !== undefined && writtenAt(stamp, modifiedAt, now) <= through ? { store, path, size, stamp } : []
    })

  const report: WithProblems = {}
  let doomed = await unreachable(table, store, await filesIn(store), report)
  if (doomed.length > 0 && !preview) {
    await raiseHorizon(
      table,
      doomed.reduce((latest, { stamp }) => Math.max(latest, stamp), 0),
    )
    // One of them may have landed just before.
    doomed = await unreachable(table, store, doomed, report)
  }
  for (const abandoned of external ? await abandonedStores(table, external) : [])
    doomed = doomed.concat(await filesIn(abandoned))
  await forEachLimited(preview ? [] : doomed, PARALLEL_DELETES, ({ store, path }) => {
    signal?.throwIfAborted()
    return store.delete(path)
  })
  return { ...report, files: doomed.length, bytes: sumOf(doomed, ({ size }) => size) }
}

async function unreachable<File extends { path: string }>(
  table: Table,
  store: Store,
  files: File[],
  report: WithProblems,
): Promise<File[]> {
  await table.refresh()
  return LetterIndex.use(table, store, async (index) => {
    table.assertWritable()
    if (index.listError) {
      noteIn(report)(index.listError)
      return []
    }
    const live = new Set([index.list?.path])
    const spared: string[] = []
    for (const ledger of index.ledgers) {
      const { files, gap } = await index.survey(ledger)
      for (const { path } of files) live.add(path)
      if (!gap) continue
      noteIn(report)(gap.error)
      spared.push(`${folderOf(ledger)}/`)
    }
    return files.filter(({ path }) => !live.has(path) && !spared.some((folder) => path.startsWith(folder)))
  })
}
