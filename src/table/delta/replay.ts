import { NeedsAttentionError } from '../../core/errors.ts'
import { isAbsolute } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import { LAST_COMMIT_MARK } from '../marks.ts'
import { DamagedLogError } from '../table-format.ts'
import {
  isOwnCommit,
  LOST_FOLDER_ADVICE,
  type LoggedCommit,
  MissingLogFile,
  parseCommit,
  V2CheckpointError,
} from './actions.ts'
import { COPIES } from './commit-copies.ts'
import {
  type Checkpoint,
  type CommitPrint,
  commitPath,
  type LogListing,
  listLog,
  printOf,
  readCommits,
  versionsFrom,
} from './log-files.ts'
import { Snapshot } from './snapshot.ts'

/** So many of a checkpoint's files tell whether its table is gone. */
const WITNESSES = 16

/** A snapshot, with what shows later that the log still holds the commits that it was built from. */
export class Replay {
  readonly snapshot = new Snapshot()
  /** The commit at the snapshot's version, if the log has it. */
  head: CommitPrint | null = null
  /** Sluice's commits since the last checkpoint, on which readers of the newest version depend. Oldest first. */
  own: CommitPrint[] = []

  constructor(private readonly store: Store) {}

  /** Takes the commit that follows the snapshot. If this rejects, the snapshot is as it was. */
  async take(bytes: Buffer): Promise<LoggedCommit> {
    const commit = await parseCommit(this.store.url, this.snapshot.version + 1, bytes, this.snapshot.isLive)
    this.snapshot.applyCommit(commit)
    this.head = printOf(commit.version, bytes)
    if (isOwnCommit(commit)) this.own.push(this.head)
    return commit
  }

  /** Loads a checkpoint. It tells nothing of how it came about, so some of the commits before it are read too. */
  async startAt(checkpoint: Checkpoint, listing: LogListing): Promise<void> {
    const { snapshot, store } = this
    const { openCheckpoint } = await import('./checkpoint-reader.ts')
    let [rows, isOwn] = [0, true]
    for (const path of checkpoint.paths) {
      const file = await openCheckpoint(store, path)
      for await (const actions of file.read(['protocol', 'metaData', 'txn', 'add'])) snapshot.apply(actions)
      rows += file.rows
      isOwn &&= file.isOwn
    }
    this.assertDefined(checkpoint.paths[0])
    const { version } = checkpoint
    snapshot.startAt(version, Math.max(0, rows - snapshot.size - 2))

    const lastCommit = snapshot.marks.get(LAST_COMMIT_MARK)
    // Another engine builds its checkpoint from whatever the log holds, so Sluice's last commits are checked as well.
    const first = (lastCommit ?? version) + 1 - (isOwn ? 0 : COPIES)
    const versions = versionsFrom(Math.max(0, Math.min(first, version)), version)
    for await (const [each, bytes] of readCommits(store, versions, listing.commits)) {
      this.head = bytes && printOf(each, bytes)
      // The checkpoint stands in for a commit that cannot be read.
      const commit = bytes && (await parseCommit(store.url, each, bytes, () => false).catch(() => null))
      for (const { metaData } of commit?.actions ?? []) snapshot.noteMarkRetention(metaData?.configuration ?? {})
      if (commit && !(isOwn && isOwnCommit(commit))) snapshot.losses.follow(commit, lastCommit)
      else snapshot.losses.watchForRestore({ version: each, info: undefined }, lastCommit)
    }
  }

  /** @param onCommit is told of each commit once it is applied */
  async readOn(listing: LogListing, onCommit?: (commit: LoggedCommit) => void): Promise<void> {
    const versions = versionsFrom(this.snapshot.version + 1, listing.latest)
    for await (const [version, bytes] of readCommits(this.store, versions, listing.commits)) {
      if (!bytes) throw new MissingLogFile(this.store.url, commitPath(version))
      const commit = await this.take(bytes)
      onCommit?.(commit)
    }
    if (listing.latest >= 0 && this.snapshot.losses.broken.size === 0) this.assertDefined(commitPath(0))
  }

  noteCheckpoint(version: number): void {
    const { snapshot } = this
    if (version <= snapshot.checkpointVersion) return
    snapshot.checkpointVersion = version
    snapshot.actionsSinceCheckpoint = 0
    this.own = this.own.filter((commit) => commit.version > version)
  }

  private assertDefined(path: string): void {
    const { protocol, metadata } = this.snapshot
    if (!protocol || !metadata) throw new DamagedLogError(this.store.url, path, 'it lacks protocol or metaData')
  }
}

/** Where a replay can start, newest first: each checkpoint that all later commits follow, then the first commit. */
export async function* startsOf(
  store: Store,
  recent: LogListing,
): AsyncGenerator<[Checkpoint | undefined, LogListing]> {
  const [newest] = recent.checkpoints
  yield [newest, recent]
  if (!newest) return
  const whole = recent.from === 0 ? recent : await listLog(store, 0)
  let first = whole.latest + 1
  while (whole.commits.has(first - 1)) first--
  for (const checkpoint of whole.checkpoints) {
    if (checkpoint.paths[0] !== newest.paths[0] && checkpoint.version + 1 >= first) yield [checkpoint, whole]
  }
  if (first === 0) yield [undefined, whole]
}

/** Reads the table from the newest checkpoint that can be read. `skipped` says why that is not the `newest` of all. */
export async function replayLog(store: Store, recent: LogListing) {
  let skipped: NeedsAttentionError | undefined
  for await (const [checkpoint, listing] of startsOf(store, recent)) {
    const replay = new Replay(store)
    try {
      if (checkpoint) await replay.startAt(checkpoint, listing)
    } catch (error) {
      if (!(error instanceof NeedsAttentionError) || error instanceof MissingLogFile) throw error
      skipped ??= error
      continue
    }
    // A checkpoint that is under way while a table's folder is deleted lands without its commit, and looks like a whole table.
    const isAlone = checkpoint && !listing.commits.has(checkpoint.version)
    const witnesses = isAlone ? [...replay.snapshot.files.keys()].slice(0, WITNESSES) : []
    await replay.readOn(listing).catch((error) => {
      throw error instanceof MissingLogFile && listing.v2Checkpoint
        ? new V2CheckpointError(store.url, listing.v2Checkpoint)
        : error
    })
    const live = witnesses.filter((path) => replay.snapshot.files.has(path))
    if (isAlone && (await areAllGone(store, live))) {
      const reason = `it is missing, and so are data files: ${LOST_FOLDER_ADVICE}`
      throw new MissingLogFile(store.url, commitPath(checkpoint.version), reason)
    }
    return { replay, skipped, newest: recent.checkpoints[0]?.version }
  }
  throw skipped
}

async function areAllGone(store: Store, paths: string[]): Promise<boolean> {
  for (const path of paths) if (isAbsolute(path) || (await store.getRange(path, 0, 1))) return false
  return paths.length > 0
}
