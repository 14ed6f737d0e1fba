import { jsonBytes } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'

// The log cannot tell that its newest commit was overwritten, or what a damaged one held. Copies beside it can.

const COPIES_FOLDER = '_sluice/commits'
/** They take turns at this many names. */
export const COPIES = 16

export const copyPath = (version: number) => `${COPIES_FOLDER}/${version % COPIES}.copy`

export interface CommitCopy {
  tableId: string
  version: number
  /** The version of Sluice's commit before. */
  previous?: number
  bytes: Buffer
}

/** A line that says which commit it is, then the commit. */
export function writeCopy(store: Store, { bytes, ...head }: CommitCopy): Promise<void> {
  return store.put(copyPath(head.version), [jsonBytes(head), Buffer.from('\n'), bytes])
}

/** All that there are. */
export async function readCopies(store: Store): Promise<CommitCopy[]> {
  const copies = await Promise.all(Array.from({ length: COPIES }, (_, place) => readCopy(store, place)))
  return copies.filter((copy) => copy !== undefined)
}

/** The copy that is in this version's place, which may be of another version or of a table that was here before. */
export async function readCopy(store: Store, version: number): Promise<CommitCopy | undefined> {
  const stored = await store.get(copyPath(version))
  if (!stored) return undefined
  const start = stored.indexOf('\n') + 1
  try {
    return { ...JSON.parse(stored.toString('utf8', 0, start)), bytes: stored.subarray(start) }
  } catch {
    return undefined
  }
}
