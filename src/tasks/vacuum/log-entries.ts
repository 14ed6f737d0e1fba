import { NeedsAttentionError } from '../../core/errors.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import {
  type Checkpoint,
  isCommit,
  LOG_FOLDER,
  readHint,
  summarizeLog,
  versionOf,
} from '../../table/delta/log-files.ts'
import { LAST_COMMIT_MARK } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'

/** The log's files in order. One that a clock which was ahead dated in the future is as old as the next. */
export async function listLogEntries(store: Store, now: number): Promise<StoredObject[]> {
  const entries = (await store.list(LOG_FOLDER)).filter(({ path }) => versionOf(path) >= 0)
  for (let at = entries.length - 1, next = now; at >= 0; at--) {
    if (entries[at].modifiedAt > now) entries[at] = { ...entries[at], modifiedAt: next }
    if (isCommit(entries[at].path)) next = entries[at].modifiedAt
  }
  return entries
}

/**
 * The log's files before the newest checkpoint from which every version since `cutoff` can be built, in the order in
 * which they may be deleted.
 */
export async function expiredLogEntries(table: Table, entries: StoredObject[], cutoff: number) {
  if (table.properties['delta.enableExpiredLogCleanup']?.toLowerCase() === 'false') return []
  const firstRecent = entries.find(({ path, modifiedAt }) => modifiedAt > cutoff && isCommit(path))
  const newestAllowed = Math.min(
    firstRecent ? versionOf(firstRecent.path) - 1 : Infinity,
    // A stalled writer learns of clean-up from the hint, and a RESTORE shows only in the commits after Sluice's last.
    await readHint(table.store),
    (table.mark(LAST_COMMIT_MARK) ?? Infinity) + 1,
  )
  const { protectedVersion } = table
  for (const checkpoint of summarizeLog(entries.filter(({ path }) => versionOf(path) <= newestAllowed)).checkpoints) {
    const expired = entries.filter(({ path }) => versionOf(path) < checkpoint.version)
    if (expired.length === 0 || checkpoint.version < protectedVersion) break
    if (!(await canBeRead(table.store, checkpoint))) continue
    // A protected checkpoint must outlast the commits that it stands for.
    const goesLast = ({ path }: StoredObject) => versionOf(path) < protectedVersion && path.includes('.checkpoint.')
    return [...expired.filter((entry) => !goesLast(entry)), ...expired.filter(goesLast)]
  }
  return []
}

/** The files before a damaged checkpoint are all that the table can be read from. */
async function canBeRead(store: Store, { paths }: Checkpoint): Promise<boolean> {
  const { openCheckpoint } = await import('../../table/delta/checkpoint-reader.ts')
  let isDefined = false
  try {
    for (const path of paths) {
      const file = await openCheckpoint(store, path)
      for await (const actions of file.read(['protocol', 'metaData', 'txn', 'add', 'remove']))
        isDefined ||= actions.some(({ metaData }) => metaData)
    }
    return isDefined
  } catch (error) {
    if (error instanceof NeedsAttentionError) return false
    throw error
  }
}
