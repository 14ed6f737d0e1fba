import { ConfigError, messageOf, StoreError } from '../../core/errors.ts'
import { type Store, StoreFullError } from '../../store/store.ts'
import { type CommitPrint, isUnchanged } from './commit-print.ts'
import { commitPath, readHint } from './log-files.ts'

const TRIES = 4

/**
 * Offers a commit for a version and returns the commit that holds it: these bytes, which a commit id makes unique,
 * or a rival's. Rejects if that could not be learned.
 * @param previous the commit that it was planned on, if the log holds one
 */
export async function claimVersion(
  store: Store,
  version: number,
  bytes: Buffer,
  previous: CommitPrint | null,
): Promise<Buffer> {
  const path = commitPath(version)
  let failure: unknown
  for (let tries = 0; tries < TRIES; tries++) {
    try {
      // A write that failed may still land, so only sending it again settles the matter; and a refusal may be
      // the echo of this very commit.
      const winner = (await store.putIfAbsent(path, bytes)) ? bytes : await store.get(path)
      if (!winner) throw new Error('the version is taken, but cannot be read')
      if (await wasCleanedUp(store, version, previous)) throw new Error('the log was cleaned up past this version')
      return winner
    } catch (error) {
      if (error instanceof ConfigError) throw error
      failure = error
    }
  }
  const message = `could not learn whether the commit ${store.url}/${path} landed: ${messageOf(failure)}`
  throw new (failure instanceof StoreFullError ? StoreFullError : StoreError)(message, { cause: failure })
}

/**
 * A writer that stalled for long can win a version number that clean-up has freed, where no reader will look. Clean-up
 * deletes the oldest first, so the commit before tells. Its bytes count, as another stalled writer may have taken its
 * number; the hint is the last resort, as such a writer may also set that back.
 */
async function wasCleanedUp(store: Store, version: number, previous: CommitPrint | null): Promise<boolean> {
  if (!previous) return (await readHint(store)) > version
  return !(await isUnchanged(store, previous))
}
