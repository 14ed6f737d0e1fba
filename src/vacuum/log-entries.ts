import type { StoredObject } from '../store/store.ts'
import { isCommit, readHint, summarizeLog, versionOf } from '../table/log-files.ts'
import { LAST_COMMIT_MARK } from '../table/snapshot.ts'
import type { Table } from '../table/table.ts'

/** The log's files before the newest checkpoint from which every version since `cutoff` can be built, oldest first. */
export async function expiredLogEntries(table: Table, listing: StoredObject[], cutoff: number) {
  if (table.properties['delta.enableExpiredLogCleanup']?.toLowerCase() === 'false') return []
  const entries = listing.filter(({ path }) => versionOf(path) >= 0)
  const firstRecent = entries.find(({ path, modifiedAt }) => modifiedAt > cutoff && isCommit(path))
  const newestAllowed = Math.min(
    firstRecent ? versionOf(firstRecent.path) - 1 : Infinity,
    // A stalled writer learns of clean-up from the hint, and a RESTORE shows only in the commits after Sluice's last.
    await readHint(table.store),
    (table.mark(LAST_COMMIT_MARK) ?? Infinity) + 1,
  )
  const { checkpoint } = summarizeLog(entries.filter(({ path }) => versionOf(path) <= newestAllowed))
  return entries.filter(({ path }) => versionOf(path) < (checkpoint?.version ?? 0))
}
