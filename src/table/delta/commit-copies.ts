import { mapLimited } from '../../core/concurrency.ts'
import { jsonOf } from '../../core/json.ts'
import { jsonBytes } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'
import { COMMIT_COPIES_FOLDER } from '../side-paths.ts'
import { decodeCommit, fromLogPath } from './actions.ts'
import { type CommitPrint, commitPath, printOf } from './log-files.ts'

// The log cannot tell that its newest commit was overwritten or deleted, or what a damaged one held. Copies in the side state can.

/** They take turns at this many names. */
export const COPIES = 16

export const copyPath = (version: number) => `${COMMIT_COPIES_FOLDER}/${version % COPIES}.copy`

export interface CommitCopy {
  tableId: string
  version: number
  /** The version of Sluice's commit before. */
  previous?: number
  /** The `end` of the fingerprint of the commit just before, whoever made it. Early copies lack it. */
  follows?: string
  bytes: Buffer
}

/** A line that says which commit it is, then the commit. */
export function writeCopy(state: Store, { bytes, ...head }: CommitCopy): Promise<void> {
  return state.put(copyPath(head.version), [jsonBytes(head), Buffer.from('\n'), bytes])
}

/** All that there are. */
export async function readCopies(state: Store): Promise<CommitCopy[]> {
  const copies = await Promise.all(Array.from({ length: COPIES }, (_, place) => readCopy(state, place)))
  return copies.filter((copy) => copy !== undefined)
}

/** The copy that is in this version's place, which may be of another version or of a table that was here before. */
export async function readCopy(state: Store, version: number): Promise<CommitCopy | undefined> {
  const stored = await state.get(copyPath(version))
  if (!stored) return undefined
  const start = stored.indexOf('\n') + 1
  const head = jsonOf(stored.subarray(0, start)) as Omit<CommitCopy, 'bytes'> | undefined
  return head === undefined ? undefined : { ...head, bytes: stored.subarray(start) }
}

/**
 * The copies of the commits that followed `head` and have been deleted from the end of the log, oldest first.
 *
 * A table's folder that was restored from a backup has later copies too. Their data files tell the two apart: commits
 * count as deleted only if they add files, and all of those are still there. Otherwise their events are read again.
 */
export async function deletedAfter(store: Store, state: Store, head: CommitPrint): Promise<CommitCopy[]> {
  const copies: CommitCopy[] = []
  for (let last = head; ; ) {
    const copy = await readCopy(state, last.version + 1)
    if (copy?.version !== last.version + 1 || copy.follows !== last.end) break
    // A copy is written after its commit, so one that has only just been made is in the log by now.
    if (await store.getRange(commitPath(copy.version), 0, 1)) return []
    copies.push(copy)
    last = printOf(copy.version, copy.bytes)
  }
  const found = await findFilesOf(
    store,
    copies.map(({ bytes }) => bytes),
  )
  return found.length > 0 && found.every(Boolean) ? copies : []
}

/** For each data file that these consecutive commits leave live, whether the store has it. None if one is damaged. */
export async function findFilesOf(store: Store, commits: Buffer[]): Promise<boolean[]> {
  const sizes = new Map<string, number>()
  try {
    for (const { add, remove } of commits.flatMap((bytes) => decodeCommit(bytes))) {
      if (remove) sizes.delete(remove.path)
      if (add) sizes.set(add.path, add.size)
    }
  } catch {
    return []
  }
  const lastBytes = await mapLimited(sizes, COPIES, ([uri, size]) =>
    store.getRange(fromLogPath(uri), Math.max(0, size - 1), size),
  )
  return lastBytes.map((lastByte) => !!lastByte?.length)
}
