import type { StructType } from '../../engine/types.ts'
import { COUNT_MARK, isOwnProperty, LAST_COMMIT_MARK, Marks } from '../marks.ts'
import type { TableSnapshot } from '../table-format.ts'
import { type Action, type AddFile, fromLogPath, type Metadata, type Protocol } from './actions.ts'
import { isOwnCommit, type LoggedCommit } from './commit.ts'
import { Losses, lacksRows } from './losses.ts'
import { MARK_RETENTION } from './protocol.ts'
import { rowsOf } from './statistics.ts'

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
    this.removals += commit.removals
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
        this.files.set(fromLogPath(add.path), add)
      }
    }
  }
}
