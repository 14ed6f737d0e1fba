import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import type { Store } from '../../store/store.ts'
import { LAST_COMMIT_MARK } from '../marks.ts'
import type { FormatOptions, Recovery } from '../table-format.ts'
import { decodeCommit, isOwnCommit, LOST_FOLDER_ADVICE, type LoggedCommit } from './actions.ts'
import { type CommitCopy, deletedAfter, findFilesOf, readCopies } from './commit-copies.ts'
import { commitPath, HINT_PATH, type LogListing, listRecentLog, printOf } from './log-files.ts'
import type { LogReader } from './log-reader.ts'
import { Replay, startsOf } from './replay.ts'
import type { Snapshot } from './snapshot.ts'

/** Works from Sluice's copies of its newest commits, and from the log before the checkpoints that have lost something. */
export class DeltaRecovery implements Recovery {
  constructor(
    private readonly store: Store,
    private readonly reader: LogReader,
    private readonly options: FormatOptions,
  ) {}

  get checkpointDamage(): NeedsAttentionError | undefined {
    const { reason } = this.reader.damagedCheckpoint ?? {}
    if (!reason) return undefined
    return new NeedsAttentionError(`${reason}; other engines cannot read the table until it has a new checkpoint`, {
      remedy: commandLine`repair --yes`,
    })
  }

  async restoreCommits({ preview }: { preview?: boolean }): Promise<number[] | undefined> {
    const { store } = this
    const copies = await this.copies()
    const listing = await listRecentLog(store)
    const { latest } = listing
    const lost = await lostCommits(store, listing, copies)
    await assertFilesRemain(store, lost, latest)
    const last = lost.find(({ version }) => version === latest)?.bytes ?? (await store.get(commitPath(latest)))
    const deleted = last ? await deletedAfter(store, this.options.state(), printOf(latest, last)) : []
    const versions = [...lost, ...deleted].map(({ version }) => version)
    if (preview) return versions
    if (lost.length > 0 && !(await dropCheckpointsFrom(store, versions[0]))) return undefined
    for (const { version, bytes } of lost) await store.put(commitPath(version), [bytes])
    // Another writer may take one of these versions meanwhile, and the rest must not follow its commit.
    for (const { version, bytes } of deleted)
      if (!(await store.putIfAbsent(commitPath(version), bytes))) return versions.filter((each) => each < version)
    return versions
  }

  /** Replays the log from the newest checkpoint that has lost nothing. */
  async rebuild(): Promise<Snapshot | undefined> {
    const { store } = this
    const copies = await this.copies()
    const latest = this.reader.snapshot.version
    for await (const [checkpoint, listing] of startsOf(store, await listRecentLog(store))) {
      const replay = new Replay(store)
      const { snapshot } = replay
      const { losses } = snapshot
      const isOverwritten = (version: number) => losses.foreign.has(version) && copies.has(version)
      try {
        if (checkpoint) await replay.startAt(checkpoint, listing)
        if (snapshot.hasLostMarks || snapshot.version > latest || [...losses.foreign].some(isOverwritten)) continue
        await replay.readOn({ ...listing, latest }, (commit) => redo(snapshot, commit, copies.get(commit.version)))
        if (!snapshot.hasLostMarks && losses.broken.size === 0) return snapshot
      } catch (error) {
        if (!(error instanceof NeedsAttentionError)) throw error
      }
    }
    return undefined
  }

  /** By version. A table that cannot be read does not tell its id. */
  private async copies(): Promise<Map<number, CommitCopy>> {
    const { version, id } = this.reader.snapshot
    const own = (await readCopies(this.options.state())).filter(({ tableId }) => version < 0 || tableId === id)
    return new Map(own.map((copy) => [copy.version, copy]))
  }
}

/** The copies of the commits that the log needs and has only the beginning of, cannot read, or lacks. */
async function lostCommits(store: Store, { checkpoints, latest }: LogListing, copies: Map<number, CommitCopy>) {
  const lost: CommitCopy[] = []
  for (const copy of copies.values()) {
    const { version, bytes } = copy
    const stored = await store.get(commitPath(version))
    const isLost = stored
      ? (stored.length < bytes.length && stored.equals(bytes.subarray(0, stored.length))) || !canDecode(stored)
      : version > (checkpoints[0]?.version ?? -1) && version < latest
    if (isLost) lost.push(copy)
  }
  return lost.sort((a, b) => a.version - b.version)
}

/** A commit that is under way while a table's folder is deleted lands alone. A whole log would hide that loss. */
async function assertFilesRemain(store: Store, lost: CommitCopy[], latest: number): Promise<void> {
  const commits: Buffer[] = []
  for (let version = lost[0]?.version ?? Infinity; version <= latest; version++) {
    const stored = await store.get(commitPath(version))
    const bytes = lost.find((copy) => copy.version === version)?.bytes ?? stored
    if (bytes && (commits.length > 0 || !stored)) commits.push(bytes)
  }
  if ((await findFilesOf(store, commits)).includes(false))
    throw new NeedsAttentionError(`${store.url} has lost data files as well as commits: ${LOST_FOLDER_ADVICE}`)
}

function canDecode(commit: Buffer): boolean {
  try {
    decodeCommit(commit)
    return true
  } catch {
    return false
  }
}

/** Deletes the checkpoints that may have been built on a truncated commit. False if the table cannot be read without them. */
async function dropCheckpointsFrom(store: Store, version: number): Promise<boolean> {
  const paths: string[] = []
  for await (const [checkpoint] of startsOf(store, await listRecentLog(store))) {
    if (checkpoint && checkpoint.version >= version) paths.push(...checkpoint.paths)
    else {
      for (const path of paths.length > 0 ? [HINT_PATH, ...paths] : []) await store.delete(path)
      return true
    }
  }
  return false
}

/** Applies Sluice's commit after the one that overwrote it. */
function redo(snapshot: Snapshot, commit: LoggedCommit, copy: CommitCopy | undefined): void {
  if (!copy || isOwnCommit(commit) || copy.previous !== snapshot.marks.get(LAST_COMMIT_MARK)) return
  // A compaction is left undone: the other engine may have rewritten the same files.
  const actions = decodeCommit(copy.bytes).filter(({ add, remove }) => (add ?? remove)?.dataChange !== false)
  // If it has changed a file that this commit replaces, its rows would be there twice.
  if (actions.every(({ remove }) => !remove || snapshot.holds(remove))) snapshot.apply(actions)
  else snapshot.losses.broken.set(commit.version, 'overwritten')
  snapshot.losses.foreign.clear()
}
