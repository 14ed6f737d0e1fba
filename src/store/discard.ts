import { forEachLimited } from '../core/concurrency.ts'
import type { Store } from './store.ts'

const DELETES_AT_ONCE = 16

/** Deletes files that no commit can land any more. It never rejects: what stays is an orphan, which vacuum takes. */
export const discardFiles = (store: Store, paths: Iterable<string>): Promise<void> =>
  forEachLimited(paths, DELETES_AT_ONCE, (path) => store.delete(path)).catch(() => {})
