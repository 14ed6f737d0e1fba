import { jsonOf } from '../../core/json.ts'
import { jsonBytes } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'
import { COMMIT_COPIES_FOLDER } from '../side-paths.ts'

// The log cannot tell that its newest commit was overwritten, or what a damaged one held. Copies in the side state can.

/** They take turns at this many names. */
export const COPIES = 16

export const copyPath = (version: number) => `${COMMIT_COPIES_FOLDER}/${version % COPIES}.copy`

export interface CommitCopy {
  tableId: string
  version: number
  /** The version of Sluice's commit before. */
  previous?: number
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
