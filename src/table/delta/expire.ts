import { NeedsAttentionError } from '../../core/errors.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import { LAST_COMMIT_MARK } from '../marks.ts'
import type { Expiry } from '../table-format.ts'
import { copyPath, readCopies } from './commit-copies.ts'
import { type Checkpoint, isCommit, listDatedLog, readHint, summarizeLog, versionOf } from './log-files.ts'
import { intervalOf, LOG_RETENTION, protectedVersion } from './protocol.ts'
import type { Snapshot } from './snapshot.ts'

/** Cleans up the log. One file goes at a time, oldest first, as readers and writers rely on a log that has no holes. */
export async function expireLog(
  store: Store,
  state: Store,
  snapshot: Snapshot,
  expiry: Expiry & { heldFrom: number },
): Promise<void> {
  const { properties } = snapshot
  if (properties['delta.enableExpiredLogCleanup']?.toLowerCase() === 'false') return
  const cutoff = Math.min(expiry.cutoff, expiry.now - (intervalOf(properties[LOG_RETENTION]) ?? 0))
  const entries = (await listDatedLog(store, expiry.now)).filter(({ path }) => versionOf(path) <= expiry.heldFrom)
  const expired = await expiredEntries(store, snapshot, entries, cutoff)
  for (const entry of expired) await expiry.remove(entry)
  if (expiry.preview || expired.length === 0) return
  // A commit's statistics hold values of events, which must not outlast it in its copy.
  const versions = new Set(expired.map(({ path }) => versionOf(path)))
  for (const { version } of await readCopies(state)) if (versions.has(version)) await state.delete(copyPath(version))
}

/** The log's files before the newest checkpoint from which every version since `cutoff` can be built. */
async function expiredEntries(store: Store, snapshot: Snapshot, entries: StoredObject[], cutoff: number) {
  const firstRecent = entries.find(({ path, modifiedAt }) => modifiedAt > cutoff && isCommit(path))
  const newestAllowed = Math.min(
    firstRecent ? versionOf(firstRecent.path) - 1 : Infinity,
    // A stalled writer learns of clean-up from the hint, and a RESTORE shows only in the commits after Sluice's last.
    await readHint(store),
    (snapshot.marks.get(LAST_COMMIT_MARK) ?? Infinity) + 1,
  )
  const protectedBefore = protectedVersion(snapshot.protocol, snapshot.properties)
  for (const checkpoint of summarizeLog(entries.filter(({ path }) => versionOf(path) <= newestAllowed)).checkpoints) {
    const expired = entries.filter(({ path }) => versionOf(path) < checkpoint.version)
    if (expired.length === 0 || checkpoint.version < protectedBefore) break
    if (!(await canBeRead(store, checkpoint))) continue
    // A protected checkpoint must outlast the commits that it stands for.
    const goesLast = ({ path }: StoredObject) => versionOf(path) < protectedBefore && path.includes('.checkpoint.')
    return [...expired.filter((entry) => !goesLast(entry)), ...expired.filter(goesLast)]
  }
  return []
}

/** The files before a damaged checkpoint are all that the table can be read from. */
export async function canBeRead(store: Store, { paths }: Checkpoint): Promise<boolean> {
  const { openCheckpoint } = await import('./checkpoint-reader.ts')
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
