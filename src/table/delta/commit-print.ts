import { hash } from 'node:crypto'
import type { Store } from '../../store/store.ts'
import { commitPath } from './log-files.ts'

/** Tells a commit from any other, in one small read however large it is. */
export interface CommitPrint {
  version: number
  size: number
  /** The hash of its end, which holds its id or the unique name of a file. */
  end: string
}

const END_BYTES = 16 << 10

export const printOf = (version: number, bytes: Buffer): CommitPrint => ({
  version,
  size: bytes.length,
  end: hash('sha1', bytes.subarray(-END_BYTES)),
})

export async function isUnchanged(store: Store, { version, size, end }: CommitPrint): Promise<boolean> {
  const bytes = await store.getRange(commitPath(version), Math.max(0, size - END_BYTES), size + 1)
  return bytes !== null && hash('sha1', bytes) === end
}
