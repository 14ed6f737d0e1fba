import { isFileTopic } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import type { StructType } from '../../engine/types.ts'
import { COUNT_MARK, isOwnProperty, LAST_COMMIT_MARK, Marks, OUTBOX_MARK, SOURCE_MARK } from '../marks.ts'
import { REPAIR, type TableSnapshot } from '../table-format.ts'
import {
  type Action,
  type AddFile,
  fromLogPath,
  isOwnCommit,
  type LoggedCommit,
  type Metadata,
  type Protocol,
  type RemoveFile,
} from './actions.ts'
import { MARK_RETENTION } from './protocol.ts'
import { rowsOf } from './statistics.ts'
import { deletesOf, isSameFile } from './vector-places.ts'

/** The table at one version: what replaying its log gives. Removed files are only counted, as there may be millions. */
export class Snapshot implements TableSnapshot {
  version = -1
  checkpointVersion = 0
  /** The log's newest checkpoint, or the hint to it, is of no use. */
  needsCheckpoint = false
  /** How many actions the commits since that checkpoint have. */
  actionsSinceCheckpoint = 0
  /** About how many removed files the log remembers. */
  removals = 0
  protocol: Protocol | null = null
  metadata: Metadata | null = null
  schema: StructType | null = null
  /** By store-relative path. */
  readonly files = new Map<string, AddFile>()
  readonly marks = new Marks()
  readonly losses = new Losses()

  get id(): string | undefined {
    return this.metadata?.id
  }

  get createdAt(): number | undefined {
    return this.metadata?.createdTime
  }

  get partitionColumns(): string[] {
    return this.metadata?.partitionColumns ?? []
  }

  get properties(): Record<string, string> {
    return this.metadata?.configuration ?? {}
  }

  /** About how many actions a checkpoint of it has. */
  get size(): number {
    return this.files.size + this.removals + this.marks.all.size
  }

  get hasLostMarks(): boolean {
    return this.losses.doubtsCheckpoint || this.marks.ownCount < (this.marks.get(COUNT_MARK) ?? 0)
  }

  readonly isLive = (uri: string) => this.files.has(fromLogPath(uri))

  /** Whether the file is live, and with this vector. */
  holds(file: RemoveFile): boolean {
    return isSameFile(file, this.files.get(fromLogPath(file.path)))
  }

  /** Call once a checkpoint's actions are applied. Later commits could hide what it lacks. */
  startAt(version: number, removals: number): void {
    this.version = this.checkpointVersion = version
    this.removals = removals
    const wasOurs = Object.keys(this.properties).some(isOwnProperty)
    this.losses.doubtsCheckpoint = this.hasLostMarks || (wasOurs && this.marks.get(LAST_COMMIT_MARK) === undefined)
    this.noteMarkRetention(this.properties)
  }

  /** Takes properties that the table had at its checkpoint or shortly before. Only a count can clear it of their effect. */
  noteMarkRetention(properties: Record<string, string>): void {
    const [last, count] = [LAST_COMMIT_MARK, COUNT_MARK].map((key) => this.marks.all.get(key))
    if (last && MARK_RETENTION in properties && count?.movedAt !== last.movedAt) this.losses.doubtsCheckpoint = true
  }

  applyCommit(commit: LoggedCommit): void {
    const isShort = !this.hasLostMarks && this.losses.broken.size === 0 && lacksRows(commit, this.marks)
    this.apply(commit.actions)
    this.version = commit.version
    // Checkpoints remember one removal for each vector file, however many vectors it had.
    const thinned = sumOf(commit.actions, ({ remove }) => Number(!!remove && this.isLive(remove.path)))
    this.removals += commit.removals - Math.max(thinned - 1, 0)
    this.actionsSinceCheckpoint += commit.size
    this.losses.follow(commit, isOwnCommit(commit) ? commit.version : this.marks.get(LAST_COMMIT_MARK))
    if (isShort) this.losses.broken.set(commit.version, 'truncated')
  }

  apply(actions: Action[]): void {
    // Removes go first: one commit may remove a file and add it again.
    for (const { remove } of actions) if (remove) this.files.delete(fromLogPath(remove.path))
    for (const { protocol, metaData, txn, add } of actions) {
      if (protocol) this.protocol = protocol
      if (txn) this.marks.set(txn.appId, txn.version, txn.lastUpdated)
      if (metaData) {
        this.metadata = metaData
        this.schema = JSON.parse(metaData.schemaString)
      }
      if (add) {
        add.rows = rowsOf(add.stats)
        if (add.deletionVector?.cardinality) {
          add.deletedRows = add.deletionVector.cardinality
          add.deletes = deletesOf(add.deletionVector)
        }
        this.files.set(fromLogPath(add.path), add)
      }
    }
  }
}

/**
 * Follows the commits in order, for what makes a table's rows disagree with its marks. Delta itself notices none of it.
 *
 * - A commit that lost its last lines is still valid. So each of Sluice's counts its actions, and ends with the mark of
 *   the last commit.
 * - An engine that does not write conditionally can overwrite a commit. So each of Sluice's names the version of the one
 *   before, which must then not be another engine's. The newest has no successor, and is compared with its copy.
 * - A log that lost its newest commits is still valid. Only their copies show it (`deletedAfter`).
 * - Another engine's checkpoint may leave marks out, or be built on a truncated commit. So one mark counts the others,
 *   and the mark of the last commit must agree with the commits before the checkpoint.
 * - RESTORE takes files back and leaves marks as they are. It shows in the commits after Sluice's last.
 */
class Losses {
  /** Sluice's commits that the log no longer holds as they were written, by version. */
  readonly broken = new Map<number, 'truncated' | 'overwritten' | 'deleted'>()
  /** Other engines' commits since Sluice's last. */
  readonly foreign = new Set<number>()
  /** The checkpoint that the table was read from may lack marks. */
  doubtsCheckpoint = false
  /** The versions since Sluice's last commit that, after a RESTORE, lack rows which the marks count as landed. */
  readonly rolledBack = new Set<number>()

  /** @param lastCommit the mark of that name, in the table that holds this commit */
  follow(commit: LoggedCommit, lastCommit: number | undefined): void {
    const { version, info } = commit
    this.watchForRestore(commit, lastCommit)
    if (!isOwnCommit(commit)) return void this.foreign.add(version)
    const { previous = -1, accepts } = info?.sluice ?? {}
    if (this.foreign.has(previous)) this.broken.set(previous, 'overwritten')
    this.foreign.clear()
    if (accepts) this.broken.clear()
    if (info?.operation === REPAIR) this.doubtsCheckpoint = false
    if (isTruncated(commit)) this.broken.set(version, 'truncated')
    else if ((lastCommit ?? -1) < version) this.doubtsCheckpoint = true
  }

  /** A restore to Sluice's last commit, or to an intact later version, loses nothing. */
  watchForRestore({ version, info }: Pick<LoggedCommit, 'version' | 'info'>, lastCommit: number | undefined): void {
    if (lastCommit === undefined || lastCommit >= version) {
      this.rolledBack.clear()
      return
    }
    // A restore to a time names no version, so it counts as harmful.
    const source = info?.operation === 'RESTORE' ? Number(info.operationParameters?.version ?? -1) : version - 1
    if (!(source >= lastCommit) || this.rolledBack.has(source)) this.rolledBack.add(version)
  }
}

function isTruncated({ info, size, actions }: LoggedCommit): boolean {
  return size < (info?.sluice?.actions ?? 0) || !actions.some(({ txn }) => txn?.appId === LAST_COMMIT_MARK)
}

const TALLY = new RegExp(`^${SOURCE_MARK}([^/]+)/.*/(events|letters|discarded|skipped)$`)

/** An early commit does not count its actions. It has lost its last files if its tallies promise more rows than it adds. */
function lacksRows(commit: LoggedCommit, before: Marks): boolean {
  if (!isOwnCommit(commit) || commit.info?.sluice) return false
  const { actions } = commit
  let promised = 0
  for (const { appId, version } of actions.flatMap(({ txn }) => txn ?? [])) {
    const [, topic, tally] = TALLY.exec(appId) ?? []
    // An outbox's rows go to other tables, and a file's tallies are partly implied.
    if (appId.startsWith(OUTBOX_MARK) || (topic && isFileTopic(decodeURIComponent(topic)))) return false
    if (topic) promised += (Number(version) - (before.get(appId) ?? 0)) * (tally === 'events' ? 1 : -1)
  }
  return promised > sumOf(actions, ({ add }) => (add ? Number(rowsOf(add.stats)) : 0))
}
