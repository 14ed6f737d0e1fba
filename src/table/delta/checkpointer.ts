import { DAY } from '../../core/clock.ts'
import { messageOf, StoreError } from '../../core/errors.ts'
import type { Store } from '../../store/store.ts'
import { HISTORY_FLOOR_MARK } from '../marks.ts'
import type { FormatOptions } from '../table-format.ts'
import { type Action, fromLogPath, type RemoveFile } from './actions.ts'
import { readRemoveActions } from './history.ts'
import type { LogReader } from './log-reader.ts'
import { FILE_RETENTION, intervalOf } from './protocol.ts'
import type { Snapshot } from './snapshot.ts'
import { isSameFile } from './vector-places.ts'

const MIN_INTERVAL = 10
/** Checkpoints grow apart as the table grows, so that a commit's share of their cost stays at this many actions. */
const ACTIONS_PER_COMMIT = 100
/** So many actions take a good part of a second to read or write. */
const MANY_ACTIONS = 50_000
/** How long checkpoints remember a removed file, unless the table says. */
const TOMBSTONE_RETENTION = 7 * DAY

export const checkpointInterval = (snapshot: Snapshot) => Math.max(MIN_INTERVAL, snapshot.size / ACTIONS_PER_COMMIT)

const floorOf = ({ marks }: Snapshot) => marks.get(HISTORY_FLOOR_MARK) ?? -1

const isDue = (snapshot: Snapshot) =>
  snapshot.needsCheckpoint ||
  snapshot.checkpointVersion < floorOf(snapshot) ||
  snapshot.version - snapshot.checkpointVersion >= checkpointInterval(snapshot) ||
  snapshot.actionsSinceCheckpoint >= Math.max(MANY_ACTIONS, snapshot.size / 4)

/** Writes a table's checkpoints, one at a time. One that fails is only logged, as the commits hold all that it would. */
export class Checkpointer {
  /** The checkpoint that is being written. It never rejects. */
  writing: Promise<void> | undefined

  constructor(
    private readonly store: Store,
    private readonly reader: LogReader,
    private readonly options: FormatOptions,
  ) {}

  /** Commits go on beside a large checkpoint, so this waits only for a small one. */
  async writeIfDue(): Promise<void> {
    const { snapshot } = this.reader
    if (this.writing || !isDue(snapshot)) return
    const { version, size } = snapshot
    this.writing = this.write(snapshot)
      .catch((error) => {
        const fields = { table: this.store.url, version, error: messageOf(error) }
        this.options.log.warn(fields, 'could not write a checkpoint; the commit itself landed')
      })
      .finally(() => {
        this.writing = undefined
      })
    if (size < MANY_ACTIONS) await this.writing
  }

  /** Takes what it needs from the snapshot before it first waits, as commits change that. */
  private async write(snapshot: Snapshot): Promise<void> {
    const { store, reader } = this
    const { version, protocol, metadata, removals: counted } = snapshot
    const files = new Map(snapshot.files)
    // A removal has the file's partition values, which may have been erased.
    const floor = floorOf(snapshot)
    const txns = Array.from(snapshot.marks.all, ([appId, { value, movedAt }]) => ({
      txn: { appId, version: value, lastUpdated: movedAt },
    }))
    const commits = reader.replay.own.slice()
    const cutoff = this.options.clock.now() - (intervalOf(snapshot.properties[FILE_RETENTION]) ?? TOMBSTONE_RETENTION)
    snapshot.needsCheckpoint = false
    reader.replay.noteCheckpoint(version)

    /** Of a live file, only an earlier vector can be. */
    function isGone(removal: RemoveFile): boolean {
      const live = files.get(fromLogPath(removal.path))
      return !live || (!!removal.deletionVector && !isSameFile(removal, live))
    }

    let kept = 0
    async function* actions(): AsyncGenerator<Action[]> {
      yield [{ protocol: protocol ?? undefined }, { metaData: metadata ?? undefined }]
      yield txns
      yield Array.from(files.values(), (add) => ({ add }))
      for await (const removals of counted > 0 ? readRemoveActions(store, version, floor) : []) {
        const recent = removals.filter((each) => (each.deletionTimestamp ?? 0) >= cutoff && isGone(each))
        kept += recent.length
        yield recent.map((remove) => ({ remove }))
      }
      // A checkpoint would hide that one of them has been truncated or overwritten, and undo what overwrote it.
      if (!(await reader.verify(commits))) throw new StoreError('the log has changed since it was read')
    }
    const { writeCheckpoint } = await import('./checkpoint-writer.ts')
    await writeCheckpoint(store, version, actions())
    snapshot.removals += kept - counted
  }
}
