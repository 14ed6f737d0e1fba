import { NeedsAttentionError } from '../../core/errors.ts'
import type { Store } from '../../store/store.ts'
import { PathSet } from '../path-set.ts'
import { type Action, fromLogPath, MissingLogFile, type RemoveFile } from './actions.ts'
import { decodeInSteps } from './commit.ts'
import { commitPath, type LogListing, listLog, listRecentLog, readCommits, versionsFrom } from './log-files.ts'

/**
 * The newest removal of each file that the log remembers at a version, a few at a time. The file may have been added
 * again since. They are read from the store each time, as there may be millions.
 */
export async function* readRemovals(store: Store, version: number): AsyncGenerator<RemoveFile[]> {
  const seen = new PathSet()
  for await (const actions of newestFirst(store, version))
    yield actions.flatMap(({ remove }) => (remove && seen.add(fromLogPath(remove.path)) ? remove : []))
}

/** Goes back through the commits as far as a checkpoint that can be read. */
async function* newestFirst(store: Store, version: number): AsyncGenerator<Action[]> {
  const { openCheckpoint } = await import('./checkpoint-reader.ts')
  let listing = await listRecentLog(store)
  const tried = new Set<string>()
  const nextCheckpoint = () => listing.checkpoints.find((each) => each.version <= version && !tried.has(each.paths[0]))
  for (let last = version; ; ) {
    if (!nextCheckpoint() && listing.from > 0) listing = await listLog(store, 0)
    const checkpoint = nextCheckpoint()
    yield* removalsIn(store, versionsFrom((checkpoint?.version ?? -1) + 1, last).reverse(), listing.commits)
    if (!checkpoint) return
    try {
      for (const path of checkpoint.paths) yield* (await openCheckpoint(store, path)).read(['remove'])
      return
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
      tried.add(checkpoint.paths[0])
      last = checkpoint.version
    }
  }
}

async function* removalsIn(store: Store, versions: number[], sizes: LogListing['commits']): AsyncGenerator<Action[]> {
  for await (const [version, bytes] of readCommits(store, versions, sizes)) {
    if (!bytes) throw new MissingLogFile(store.url, commitPath(version))
    if (bytes.includes('"remove"')) yield* decodeInSteps(store.url, version, bytes)
  }
}
