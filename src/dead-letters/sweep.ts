import { forEachLimited } from '../core/concurrency.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import { raiseHorizon } from '../table/horizon.ts'
import type { Table } from '../table/table.ts'
import { Catalog, LettersMovedError } from './catalog.ts'
import { parsePath } from './ledger.ts'
import { abandonedStores, letterStore } from './location.ts'
import { parseManifestPath } from './manifest.ts'

export interface SweepOptions {
  /** The dataset's `deadLetters.url`, if it has one. */
  external?: Store
  /** Spares files that are stamped later. A commit in flight that holds a file stamped earlier may be fenced. */
  through?: number
  /** Only counts. */
  preview?: boolean
  signal?: AbortSignal
}

const PARALLEL_DELETES = 16

/** Deletes the letter files and manifests that were superseded or never committed. */
export async function sweepLetters(
  table: Table,
  options: SweepOptions = {},
): Promise<{ files: number; bytes: number }> {
  const { external, through = Infinity, preview, signal } = options
  await table.refresh()
  // Only a table has a horizon, so before its first commit any file may yet land.
  if (table.version < 0) return { files: 0, bytes: 0 }
  const { store } = letterStore(table, external)
  const filesIn = async (store: Store) =>
    (await store.list('')).flatMap(({ path, size }) => {
      const stamp = (parsePath(path) ?? parseManifestPath(path))?.stamp
      return stamp !== undefined && stamp <= through ? { store, path, size, stamp } : []
    })

  let doomed = await unreachable(table, store, await filesIn(store))
  if (doomed.length > 0 && !preview) {
    await raiseHorizon(
      table,
      doomed.reduce((latest, { stamp }) => Math.max(latest, stamp), 0),
    )
    // One of them may have landed just before.
    doomed = await unreachable(table, store, doomed)
  }
  for (const abandoned of external ? await abandonedStores(table, external) : [])
    doomed = doomed.concat(await filesIn(abandoned))
  await forEachLimited(preview ? [] : doomed, PARALLEL_DELETES, ({ store, path }) => {
    signal?.throwIfAborted()
    return store.delete(path)
  })
  return { files: doomed.length, bytes: sumOf(doomed, ({ size }) => size) }
}

async function unreachable<File extends { path: string }>(table: Table, store: Store, files: File[]): Promise<File[]> {
  await table.refresh()
  try {
    const catalog = await Catalog.open(table, store)
    const live = new Set([catalog.manifestPath])
    for (const ledger of catalog.ledgers) {
      for (const group of await catalog.groups(ledger)) for (const { path } of group.files) live.add(path)
    }
    return files.filter(({ path }) => !live.has(path))
  } catch (error) {
    if (error instanceof LettersMovedError) return unreachable(table, store, files)
    throw error
  }
}
