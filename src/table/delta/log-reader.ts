import { mapLimited } from '../../core/concurrency.ts'
import { when } from '../../core/errors.ts'
import type { Store } from '../../store/store.ts'
import { LAST_COMMIT_MARK } from '../marks.ts'
import { DamagedLogError, type FormatOptions } from '../table-format.ts'
import { MissingLogFile } from './actions.ts'
import { COPIES, deletedAfter, readCopy } from './commit-copies.ts'
import { type CommitPrint, commitPath, isUnchanged, listRecentLog, readHint } from './log-files.ts'
import { MARK_RETENTION } from './protocol.ts'
import { Replay, replayLog } from './replay.ts'
import type { Snapshot } from './snapshot.ts'

const READS_AT_ONCE = 16

/** Keeps a snapshot abreast of the log. Calls of `refresh` and `accept` must not overlap. */
export class LogReader {
  /** Is replaced whenever the log is read afresh. */
  replay: Replay
  /** The log's newest checkpoint, if it is damaged. Sluice reads round it, but other engines cannot. */
  damagedCheckpoint: { version: number; reason: string } | undefined
  private isStale = true
  /** The version up to which other engines' commits are known not to have overwritten Sluice's newest. */
  private comparedThrough = -1

  constructor(
    private readonly store: Store,
    private readonly options: FormatOptions,
  ) {
    this.replay = new Replay(store)
  }

  get snapshot(): Snapshot {
    return this.replay.snapshot
  }

  async refresh(): Promise<void> {
    const { losses, hasLostMarks } = this.snapshot
    // A file that was put back from a backup shows in no new commit.
    const mustLoad = this.isStale || hasLostMarks || losses.broken.size > 0
    if (mustLoad || !(await this.catchUp()) || this.isStale) await this.load()
    await this.compareWithCopies()
  }

  /** Takes the commit that follows the snapshot. */
  async accept(bytes: Buffer): Promise<void> {
    const expiredMarks = MARK_RETENTION in this.snapshot.properties
    await this.replay.take(bytes)
    // What other readers see now depends on the checkpoints that were written meanwhile.
    if (expiredMarks && !(MARK_RETENTION in this.snapshot.properties)) this.isStale = true
  }

  /** Whether the log still has these commits as they were read. If not, the next refresh reads it afresh. */
  async verify(commits: CommitPrint[]): Promise<boolean> {
    const isSound = (await mapLimited(commits, READS_AT_ONCE, (each) => isUnchanged(this.store, each))).every(Boolean)
    this.isStale ||= !isSound
    return isSound
  }

  /** False if reading on from the snapshot cannot be trusted: the log was cleaned up past it, or replaced. */
  private async catchUp(): Promise<boolean> {
    const { store, snapshot, replay } = this
    const start = snapshot.version
    if (!replay.head) return false
    const [hint, first] = await Promise.all([readHint(store), store.get(commitPath(start + 1))])
    for (let next = first; ; next = await store.get(commitPath(snapshot.version + 1))) {
      // An unchanged head is checked first, to show that this is still the same log. It is checked again at the end:
      // clean-up deletes the oldest first, so a commit that is missing after one that is there was never written.
      const needsProof = snapshot.version === start || !next
      if (needsProof && !(await isUnchanged(store, replay.head))) return false
      if (!next) break
      await this.accept(next)
    }
    if (hint > snapshot.version) return false
    if (hint > (this.damagedCheckpoint?.version ?? -1)) this.damagedCheckpoint = undefined
    // The hint may name the very checkpoint that could not be read.
    if (!snapshot.needsCheckpoint) replay.noteCheckpoint(hint)
    return true
  }

  private async load(): Promise<void> {
    const { store, snapshot: before } = this
    const { log } = this.options
    const read = async () => replayLog(store, await listRecentLog(store))
    // Clean-up may have deleted a listed file; it has then left a newer checkpoint.
    const { replay, skipped, newest } = await read().catch(when(MissingLogFile, read))
    const { snapshot } = replay
    snapshot.needsCheckpoint = skipped !== undefined
    if (skipped && !before.needsCheckpoint)
      log.warn(
        { table: store.url, error: skipped.message },
        'read the table from earlier log files than its checkpoint',
      )
    if (snapshot.version < before.version) {
      const fields = { table: store.url, from: before.version, to: snapshot.version }
      log.warn(fields, "the table's log has gone back, as after a restore from a backup; going on from what it holds")
    }
    this.damagedCheckpoint =
      skipped instanceof DamagedLogError ? { version: newest, reason: skipped.message } : undefined
    this.replay = replay
    this.isStale = false
    this.comparedThrough = -1
  }

  /** No later commit tells of Sluice's newest, so only its copy shows that it has been overwritten or deleted. */
  private async compareWithCopies(): Promise<void> {
    const { snapshot, options } = this
    const { foreign, broken } = snapshot.losses
    const previous = snapshot.marks.get(LAST_COMMIT_MARK)
    const versions = [...foreign].filter((version) => version > this.comparedThrough).slice(0, COPIES)
    for (const copy of await Promise.all(versions.map((version) => readCopy(options.state(), version)))) {
      if (copy && copy.tableId === snapshot.id && copy.previous === previous && foreign.has(copy.version))
        broken.set(copy.version, 'overwritten')
    }
    const { head } = this.replay
    // Commits that go missing later change the head, after which the log is read afresh.
    if (this.comparedThrough < 0 && head && previous !== undefined)
      for (const { version } of await deletedAfter(this.store, options.state(), head)) broken.set(version, 'deleted')
    this.comparedThrough = snapshot.version
  }
}
