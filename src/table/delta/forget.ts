import { forEachLimited } from '../../core/concurrency.ts'
import { StoreError } from '../../core/errors.ts'
import { jsonBytes } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'
import { COPIES, copyPath, readCopy } from './commit-copies.ts'
import { canBeRead } from './expire.ts'
import { commitPath, HINT_PATH, isCommit, LOG_FOLDER, readHint, summarizeLog, versionOf } from './log-files.ts'

/** Where other engines keep the rows that their commits changed. */
const CHANGE_FOLDER = '_change_data'
const DELETES_AT_ONCE = 16

/** Deletes the log before a version. A checkpoint from that version on must exist, and remembers no earlier removal. */
export async function forgetLog(store: Store, state: Store, floor: number, signal?: AbortSignal): Promise<void> {
  const entries = await store.list(LOG_FOLDER)
  const [newest] = summarizeLog(entries).checkpoints
  if (!(newest?.version >= floor && (await canBeRead(store, newest))))
    throw new StoreError(`${store.url} has no new checkpoint, without which its earlier log must stay`)
  // Whoever wrote the checkpoint may have been killed before the hint.
  if ((await readHint(store)) < floor) await store.put(HINT_PATH, [jsonBytes({ version: newest.version })])

  const floorTime = entries.find(({ path }) => path === commitPath(floor))?.modifiedAt ?? -Infinity
  const earlier = entries.filter(({ path }) => versionOf(path) < floor)
  const unversioned = [...entries, ...(await store.list(CHANGE_FOLDER))].filter(
    ({ path, modifiedAt }) => Number.isNaN(versionOf(path)) && path !== HINT_PATH && modifiedAt < floorTime,
  )
  const remove = ({ path }: { path: string }) => {
    signal?.throwIfAborted()
    return store.delete(path)
  }
  // As in expire.ts: commits go oldest first and one at a time, and before the checkpoints that stand for them.
  for (const entry of earlier) if (isCommit(entry.path)) await remove(entry)
  await forEachLimited([...earlier.filter(({ path }) => !isCommit(path)), ...unversioned], DELETES_AT_ONCE, remove)

  for (let place = 0; place < COPIES; place++) {
    const copy = await readCopy(state, place)
    // One whose version the log lacks is damaged, or from before a restore.
    const isNeeded = copy && copy.version >= floor && (await store.get(commitPath(copy.version)))?.equals(copy.bytes)
    if (!isNeeded) await state.delete(copyPath(place))
  }
}
