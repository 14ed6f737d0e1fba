import { commandLine } from '../../core/command-line.ts'
import { messageOf, NeedsAttentionError } from '../../core/errors.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { escapeSegment } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import { HISTORY_FLOOR_MARK, LAST_COMMIT_MARK } from '../marks.ts'
import {
  type Commit,
  type EncodedDeletes,
  EXPIRE,
  type Expiry,
  type FormatOptions,
  type HistoryRange,
  REPAIR,
  type Refusal,
  type TableFormat,
  type Thinning,
  type Window,
} from '../table-format.ts'
import { encodeCommit } from './actions.ts'
import { Checkpointer } from './checkpointer.ts'
import { type CommitCopy, writeCopy } from './commit-copies.ts'
import { expireLog } from './expire.ts'
import { forgetLog } from './forget.ts'
import { readHistory, readRemovals, removalsSince } from './history.ts'
import { commitPath } from './log-files.ts'
import { LogReader } from './log-reader.ts'
import { actionsOf, claimVersion, isAppendOnly } from './log-writer.ts'
import { FILE_RETENTION, intervalOf, MARK_RETENTION, unreadableBy, unwritableBy } from './protocol.ts'
import { DeltaRecovery } from './recovery.ts'
import { readSchemas } from './schema-history.ts'
import type { Snapshot } from './snapshot.ts'
import { nullCounts, ranges, rowsOf, statsJson } from './statistics.ts'
import { promotesTypes } from './type-changes.ts'
import { parseVectorPath, vectorFileOf, vectorOf } from './vector-places.ts'

/** How many of Sluice's newest commits are read again before each commit. A checkpoint reads all since the last. */
const RECENT_COMMITS = 10

/** Delta Lake. A commit is a file in the log that only one writer can create, and a mark is a `txn` action. */
export class DeltaFormat implements TableFormat {
  readonly name = 'delta'
  readonly encodeStats = statsJson
  readonly rowsIn = rowsOf
  readonly nullCounts = nullCounts
  readonly ranges = ranges
  readonly parseDeletesPath = parseVectorPath
  readonly recovery: DeltaRecovery
  private readonly reader: LogReader
  private readonly checkpointer: Checkpointer

  constructor(
    private readonly store: Store,
    private readonly options: FormatOptions,
  ) {
    this.reader = new LogReader(store, options)
    this.checkpointer = new Checkpointer(store, this.reader, options)
    this.recovery = new DeltaRecovery(store, this.reader, options)
  }

  get snapshot(): Snapshot {
    return this.reader.snapshot
  }

  async load(recheck?: 'recent' | 'all'): Promise<void> {
    const { reader } = this
    const { own, head } = reader.replay
    if (recheck === 'all') await reader.verify(own)
    if (recheck !== 'recent') return reader.refresh()
    // Both at once, which spares each commit a round trip. The refresh itself checks the head.
    const recent = own.slice(-RECENT_COMMITS).filter((commit) => commit !== head)
    const refreshed = reader.refresh()
    // A refresh that outlived a failed check would overlap the next.
    const [isSound] = await Promise.all([reader.verify(recent), refreshed]).finally(() => refreshed)
    if (!isSound) await reader.refresh()
  }

  refusal(kind: Refusal): NeedsAttentionError | undefined {
    const reason = REFUSALS[kind](this.snapshot, this.store.url)
    if (!reason) return undefined
    const canRepair = kind === 'lost-marks' || kind === 'lost-commit'
    return new NeedsAttentionError(reason, { remedy: canRepair ? commandLine`repair --yes` : undefined })
  }

  async tryCommit(commit: Commit): Promise<'landed' | 'lost-race'> {
    const { reader, snapshot } = this
    const bytes = encodeCommit(actionsOf(commit, snapshot))
    const version = snapshot.version + 1
    const { head } = reader.replay
    const previous = snapshot.marks.get(LAST_COMMIT_MARK)
    const copy = { tableId: commit.tableId, version, previous, follows: head?.end, bytes }
    const winner = await claimVersion(this.store, version, bytes, head)
    await reader.accept(winner)
    if (!winner.equals(bytes)) return 'lost-race'
    // Other engines go on from the newest checkpoint, which is the one that lacks what was put back.
    if (commit.operation === REPAIR) snapshot.needsCheckpoint = true
    // Only the commits before a checkpoint are cleaned up, and their statistics hold values of the expired rows.
    if (commit.operation === EXPIRE && commit.remove.length > 0) snapshot.needsCheckpoint = true
    await Promise.all([this.keepCopy(copy), this.checkpointer.writeIfDue()])
    return 'landed'
  }

  folderOf(partitionValues: PartitionValues): string {
    const folders = Object.entries(partitionValues).map(
      ([name, value]) => `${escapeSegment(name)}=${escapeSegment(value || '__HIVE_DEFAULT_PARTITION__')}/`,
    )
    // Azure would drop the dot that a value ends in.
    return folders.join('').replaceAll('./', '%2E/')
  }

  async writeDeletes(thinnings: Thinning[], stamp: number) {
    return (await import('./vector-files.ts')).writeVectors(this.store, thinnings, stamp)
  }

  async readDeletes(_path: string, deletes: EncodedDeletes) {
    return (await import('./vector-files.ts')).readVector(this.store, vectorOf(deletes))
  }

  deleteFiles(deletes?: EncodedDeletes[]): string[] {
    const vectors = deletes?.map(vectorOf) ?? Array.from(this.snapshot.files.values(), (file) => file.deletionVector)
    return vectors.flatMap((vector) => vectorFileOf(this.store.url, vector) ?? [])
  }

  history(range: HistoryRange) {
    return readHistory(this.store, range)
  }

  schemas() {
    return readSchemas(this.store, this.snapshot)
  }

  removedFiles() {
    return readRemovals(this.store, this.snapshot.version)
  }

  removedSince(window: Window) {
    return removalsSince(this.store, window)
  }

  get promotesTypes(): boolean {
    return promotesTypes(this.snapshot)
  }

  get isAppendOnly(): boolean {
    return isAppendOnly(this.snapshot)
  }

  get fileRetention(): number {
    return intervalOf(this.snapshot.properties[FILE_RETENTION]) ?? 0
  }

  async expire(expiry: Expiry): Promise<void> {
    const { state, heldFrom } = this.options
    return expireLog(this.store, state(), this.snapshot, { ...expiry, heldFrom: (await heldFrom?.()) ?? Infinity })
  }

  async forget(signal?: AbortSignal): Promise<string[]> {
    await forgetLog(this.store, this.options.state(), this.snapshot.marks.get(HISTORY_FLOOR_MARK) ?? 0, signal)
    return []
  }

  async checkpoint() {
    await this.checkpointer.writeIfDue()
    return { written: this.checkpointer.writing }
  }

  private async keepCopy(copy: CommitCopy): Promise<void> {
    await writeCopy(this.options.state(), copy).catch((error) => {
      const fields = { table: this.store.url, version: copy.version, error: messageOf(error) }
      this.options.log.warn(fields, 'could not keep a copy of a commit; the commit itself landed')
    })
  }
}

const LOSSES = {
  overwritten: 'overwritten by another engine that does not write conditionally',
  truncated: 'cut short',
  deleted: 'deleted',
}

/** Each says why the snapshot is refused, if it is. */
const REFUSALS: Record<Refusal, (snapshot: Snapshot, url: string) => string | false | null | undefined> = {
  unreadable({ protocol, properties }, url) {
    const cause = protocol && unreadableBy(protocol, properties)
    return cause && `Sluice cannot read ${url}, as it has ${cause}`
  },

  unwritable({ protocol, schema, properties }, url) {
    const cause = protocol && schema && unwritableBy(protocol, schema, properties)
    return cause && `Sluice cannot write to ${url}, as it has ${cause}`
  },

  'lost-marks': ({ hasLostMarks }, url) =>
    hasLostMarks &&
    `${url} has lost marks, which hold its offsets and name its letters: another engine's checkpoint leaves them ` +
      `out while ${MARK_RETENTION} is set`,

  'lost-commit'({ losses }, url) {
    const [[version, how] = []] = losses.broken
    if (version === undefined) return undefined
    const cause = how && LOSSES[how]
    return `Sluice's commit ${url}/${commitPath(version)} has been ${cause}, so the table may lack rows that had landed`
  },

  'rolled-back': ({ losses, version, marks }, url) =>
    losses.rolledBack.has(version) &&
    `another engine ran RESTORE on ${url}, which drops rows but keeps the offsets that count them as ` +
      `landed: restore version ${marks.get(LAST_COMMIT_MARK)} to bring them back`,
}
