import { posix } from 'node:path'
import { DAY } from '../core/clock.ts'
import { forEachLimited } from '../core/concurrency.ts'
import { type PostedOutbox, readOutboxes } from '../rows/outbox.ts'
import { isAbsolute } from '../store/paths.ts'
import type { StoredObject } from '../store/store.ts'
import { decodeCommit, fromLogPath } from '../table/actions.ts'
import { raiseHorizon } from '../table/horizon.ts'
import { isCommit } from '../table/log-files.ts'
import { tombstoneRetention } from '../table/snapshot.ts'
import { stampOf, type Table } from '../table/table.ts'

export interface Window {
  now: number
  /** What was removed, or written and never committed, after this time stays. */
  cutoff: number
}

export interface Unneeded {
  /** Taken out of the table by a commit. */
  removed: StoredObject[]
  /** Not in the log: never committed, or removed so long ago that it has been forgotten. */
  orphans: StoredObject[]
}

/** No horizon holds another engine back, so its files get Delta's usual week to be committed. */
const FOREIGN_GRACE = 7 * DAY
const READS_AT_ONCE = 16

/** In the table's own folder, or in its partitions' folders. */
const DATA_FILE = /^(?:[^/=]+=[^/]*\/)*part-[^/]+\.parquet$/

/**
 * The data files that no version within retention holds. Unless this is a preview, no commit can add them either.
 * `listing` is of the whole table; `home` is the table whose outboxes feed it, if there is one.
 */
export async function unneededFiles(
  table: Table,
  listing: StoredObject[],
  { home, preview, ...window }: Window & { home?: Table; preview?: boolean },
): Promise<Unneeded> {
  const look = async (files: StoredObject[], spared: string[]) => {
    // The outboxes come first: what has left them since is in the table by the time that it is refreshed.
    const outboxes = home ? await outboxesOf(home) : []
    await table.refresh()
    table.assertWritable()
    const unapplied = outboxes.flatMap(({ outbox, isAppliedTo }) => (isAppliedTo(table) ? [] : outbox))
    const owed = unapplied.flatMap(({ add }) => add.map(({ path }) => path))
    return sortOut(table, files, [...owed, ...spared], window)
  }
  const found = await look(listing, [])
  if (found.orphans.length === 0) return found
  const spared = await forgottenRemovals(table, listing, window)
  const { removed, orphans } = await look([...found.removed, ...found.orphans], spared)
  // Without a home table there is no horizon, and its first commit may be on its way.
  if (home && home.version < 0) return { removed, orphans: [] }
  const newest = orphans.reduce((latest, { path }) => Math.max(latest, stampOf(path) ?? -Infinity), -Infinity)
  if (preview || newest === -Infinity) return { removed, orphans }
  for (const each of home ? [home, table] : [table]) await raiseHorizon(each, newest)
  // One of them may have landed just before.
  return look([...removed, ...orphans], spared)
}

function sortOut(table: Table, files: StoredObject[], spared: string[], { now, cutoff }: Window): Unneeded {
  const isExpired = (path: string) => (table.tombstones.get(path)?.deletionTimestamp ?? 0) <= cutoff
  const needed = [...table.files.keys(), ...[...table.tombstones.keys()].filter((path) => !isExpired(path)), ...spared]
  // Another engine may name a file of this table by its absolute address, or escape its folders in another way.
  const neededNames = new Set(needed.map((path) => posix.basename(path)))
  const absoluteNames = new Set(needed.filter(isAbsolute).map((path) => posix.basename(path)))
  const neededPaths = new Set(needed)
  const unneeded: Unneeded = { removed: [], orphans: [] }
  for (const file of files) {
    const { path, modifiedAt } = file
    if (neededPaths.has(path)) continue
    if (table.tombstones.has(path)) {
      if (path.endsWith('.parquet') && !path.startsWith('_delta_log/') && !absoluteNames.has(posix.basename(path)))
        unneeded.removed.push(file)
    } else if (DATA_FILE.test(path) && !neededNames.has(posix.basename(path))) {
      const stamp = stampOf(path)
      // What was in the folder before the table is not the table's to delete.
      const isOld =
        stamp === undefined
          ? modifiedAt > (table.createdAt ?? Infinity) && modifiedAt <= Math.min(cutoff, now - FOREIGN_GRACE)
          : stamp <= cutoff
      if (isOld) unneeded.orphans.push(file)
    }
  }
  return unneeded
}

async function outboxesOf(home: Table): Promise<PostedOutbox[]> {
  await home.refresh()
  home.assertWritable()
  for (;;) {
    const outboxes = await readOutboxes(home)
    if (outboxes) return outboxes
  }
}

/** With a retention that outlasts the checkpoints' memory, only the commits tell what was removed within it. */
async function forgottenRemovals(table: Table, listing: StoredObject[], { now, cutoff }: Window): Promise<string[]> {
  const remembered = now - tombstoneRetention(table.properties)
  if (cutoff >= remembered) return []
  // The further day covers checkpoints that are written while this runs.
  const commits = listing.filter(
    ({ path, modifiedAt }) => modifiedAt > cutoff && modifiedAt < remembered + DAY && isCommit(path),
  )
  const paths: string[] = []
  await forEachLimited(commits, READS_AT_ONCE, async ({ path }) => {
    const bytes = await table.store.get(path)
    for (const { remove } of bytes?.includes('"remove"') ? decodeCommit(bytes) : [])
      if (remove) paths.push(fromLogPath(remove.path))
  })
  return paths
}
