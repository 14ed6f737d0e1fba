import { NeedsAttentionError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { Store } from '../../store/store.ts'
import { PathSet } from '../path-set.ts'
import type { CommitSummary, CommittedFile, HistoryRange, Removal, Window } from '../table-format.ts'
import {
  type Action,
  decodeInSteps,
  fromLogPath,
  isOwnCommit,
  type LoggedCommit,
  MissingLogFile,
  parseCommit,
  type RemoveFile,
} from './actions.ts'
import {
  commitPath,
  isCommit,
  listDatedLog,
  listLog,
  listRecentLog,
  readCommits,
  versionOf,
  versionsFrom,
} from './log-files.ts'
import { rowsOf } from './statistics.ts'
import { deletesOf, vectorFileOf } from './vector-places.ts'

const COMMITS_AT_ONCE = 64
/** Where delta-rs and Spark count them. */
const DELETED_ROWS = ['num_deleted_rows', 'num_target_rows_deleted', 'numDeletedRows', 'numTargetRowsDeleted']

export async function* readHistory(
  store: Store,
  { since, until, newestFirst }: HistoryRange,
): AsyncGenerator<CommitSummary> {
  const summaryAt = async (version: number, bytes: Buffer) =>
    summaryOf(await parseCommit(store.url, version, bytes, () => true))
  if (newestFirst) {
    // One at a time and without a listing, as such a reader soon has enough.
    for (let version = until; version >= Math.max(0, since); version--) {
      const bytes = await store.get(commitPath(version))
      if (!bytes) return
      yield await summaryAt(version, bytes)
    }
    return
  }
  const { commits } = await listLog(store, since)
  const versions = [...commits.keys()].filter((version) => version <= until)
  for await (const [version, bytes] of readCommits(store, versions, commits, COMMITS_AT_ONCE))
    if (bytes) yield await summaryAt(version, bytes)
}

function summaryOf(commit: LoggedCommit): CommitSummary {
  const { version, info, actions } = commit
  const added = actions.flatMap(({ add }) => (add ? fileOf(add) : []))
  const removals = actions.flatMap(({ remove }) => remove ?? [])
  const before = new Map(removals.map(fileOf).map((file) => [file.path, file]))
  const after = new Map(added.map((file) => [file.path, file]))
  const isThinned = ({ path }: CommittedFile) =>
    before.has(path) && after.has(path) && before.get(path)?.deletes !== after.get(path)?.deletes
  return {
    version,
    time: info?.timestamp,
    operation: info?.operation,
    isOwn: isOwnCommit(commit),
    isRearranged: removals.length > 0 && !actions.some(({ add, remove }) => (add ?? remove)?.dataChange),
    marks: new Map(actions.flatMap(({ txn }) => (txn ? [[txn.appId, Number(txn.version)]] : []))),
    added: added.filter((file) => !isThinned(file)),
    removed: removals
      .filter(({ dataChange }) => dataChange)
      .map(fileOf)
      .filter((file) => !isThinned(file)),
    thinned: added.filter(isThinned).map((file) => ({ ...file, deletesBefore: before.get(file.path)?.deletes })),
    deletedRows: sumOf(DELETED_ROWS, (key) => Number(info?.operationMetrics?.[key] ?? 0)),
  }
}

function fileOf(action: RemoveFile & { stats?: string }): CommittedFile {
  const { path, size = 0, partitionValues = {}, stats, deletionVector } = action
  const file = { path: fromLogPath(path), size, partitionValues, rows: rowsOf(stats), stats }
  return deletionVector?.cardinality ? { ...file, deletes: deletesOf(deletionVector) } : file
}

/** The data file, and the file of the vector that it had. */
function pathsOf({ url }: Store, { path, deletionVector }: RemoveFile): string[] {
  const vectorFile = vectorFileOf(url, deletionVector)
  return vectorFile ? [fromLogPath(path), vectorFile] : [fromLogPath(path)]
}

/**
 * Checkpoints forget removals: after the table's own retention, or all at once when a clock is ahead. The commits
 * still have them. A removal without a date, or with one in the future, counts as made when its commit was stored.
 */
export async function* removalsSince(store: Store, { now, cutoff }: Window): AsyncGenerator<Removal[]> {
  const entries = (await listDatedLog(store, now)).filter(
    ({ path, modifiedAt }) => isCommit(path) && modifiedAt > cutoff,
  )
  const sizes = new Map(entries.map(({ path, size }) => [versionOf(path), size]))
  let next = 0
  for await (const [version, bytes] of readCommits(store, [...sizes.keys()], sizes)) {
    const { modifiedAt } = entries[next++]
    for await (const removals of bytes ? removalsIn(store, version, bytes) : [])
      yield removals.flatMap((removal) => {
        const { deletionTimestamp: time = Infinity } = removal
        return pathsOf(store, removal).map((path) => ({ path, removedAt: time <= now ? time : modifiedAt }))
      })
  }
}

export async function* readRemovals(store: Store, version: number): AsyncGenerator<Removal[]> {
  for await (const removals of readRemoveActions(store, version))
    yield removals.flatMap((removal) =>
      pathsOf(store, removal).map((path) => ({ path, removedAt: removal.deletionTimestamp ?? 0 })),
    )
}

/**
 * The newest removal of each file that the log remembers at a version, a few at a time. The file may have been added
 * again since. They are read from the store each time, as there may be millions.
 *
 * A data file is removed once for each vector that it has had. Of those removals, a vacuum needs only the newest of each
 * data file and of each vector file, which is about one in a commit.
 * @param floor leaves out the removals up to this version
 */
export async function* readRemoveActions(store: Store, version: number, floor = -1): AsyncGenerator<RemoveFile[]> {
  const seen = new PathSet()
  function isNeeded(removal: RemoveFile, isInOrder: boolean): boolean {
    const paths = pathsOf(store, removal)
    // A checkpoint's removals come in any order, so one of them stands only for those of the same time.
    const dated = (path: string) => `${path}\0${removal.deletionTimestamp}`
    if (paths.every((path) => seen.has(path) || seen.has(dated(path)))) return false
    for (const path of paths) seen.add(isInOrder ? path : dated(path))
    return true
  }
  for await (const { removals, isInOrder } of removalsBackwards(store, version, floor))
    yield removals.filter((removal) => isNeeded(removal, isInOrder))
}

/** Goes back through the commits as far as a checkpoint that can be read. */
async function* removalsBackwards(store: Store, version: number, floor: number) {
  const { openCheckpoint } = await import('./checkpoint-reader.ts')
  let listing = await listRecentLog(store)
  const tried = new Set<string>()
  const nextCheckpoint = () =>
    listing.checkpoints.find((each) => each.version >= floor && each.version <= version && !tried.has(each.paths[0]))
  for (let last = version; ; ) {
    if (!nextCheckpoint() && listing.from > 0) listing = await listLog(store, 0)
    const checkpoint = nextCheckpoint()
    const versions = versionsFrom((checkpoint?.version ?? floor) + 1, last).reverse()
    for await (const [each, bytes] of readCommits(store, versions, listing.commits)) {
      if (!bytes) throw new MissingLogFile(store.url, commitPath(each))
      for await (const removals of removalsIn(store, each, bytes)) yield { removals, isInOrder: true }
    }
    if (!checkpoint) return
    try {
      for (const path of checkpoint.paths)
        for await (const actions of (await openCheckpoint(store, path)).read(['remove']))
          yield { removals: removalsAmong(actions), isInOrder: false }
      return
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
      tried.add(checkpoint.paths[0])
      last = checkpoint.version
    }
  }
}

async function* removalsIn(store: Store, version: number, bytes: Buffer): AsyncGenerator<RemoveFile[]> {
  if (!bytes.includes('"remove"')) return
  for await (const actions of decodeInSteps(store.url, version, bytes)) yield removalsAmong(actions)
}

const removalsAmong = (actions: Action[]) => actions.flatMap(({ remove }) => remove ?? [])
