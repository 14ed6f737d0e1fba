import type { StructType } from '../../engine/types.ts'
import { COUNT_MARK, ITSELF, LAST_COMMIT_MARK, Marks } from '../marks.ts'
import { type Action, type AddFile, fromLogPath, type Metadata, type Protocol } from './actions.ts'
import { type Commit, isOwnCommit } from './commit.ts'
import { History, lacksRows } from './history.ts'
import { MARK_RETENTION } from './protocol.ts'

/** The table at one version: what replaying its log gives. Removed files are only counted, as there may be millions. */
export class Snapshot {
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
  readonly history = new History()

  get properties(): Record<string, string> {
    return this.metadata?.configuration ?? {}
  }

  /** About how many actions a checkpoint of it has. */
  get size(): number {
    return this.files.size + this.removals + this.marks.txns.size
  }

  /** The id of the home table of the dataset that writes here. */
  get owner(): string | undefined {
    const { owner } = this.marks
    return owner === ITSELF ? this.metadata?.id : owner
  }

  get isRolledBack(): boolean {
    return this.history.rolledBack.has(this.version)
  }

  get hasLostMarks(): boolean {
    return this.history.doubtsCheckpoint || this.marks.ownCount < (this.mark(COUNT_MARK) ?? 0)
  }

  mark(key: string): number | undefined {
    return this.marks.get(key)
  }

  readonly isLive = (uri: string) => this.files.has(fromLogPath(uri))

  /** Call once a checkpoint's actions are applied. Later commits could hide what it lacks. */
  startAt(version: number, removals: number): void {
    this.version = this.checkpointVersion = version
    this.removals = removals
    const wasOurs = Object.keys(this.properties).some((key) => key.startsWith('sluice.'))
    this.history.doubtsCheckpoint = this.hasLostMarks || (wasOurs && this.mark(LAST_COMMIT_MARK) === undefined)
    this.noteMarkRetention(this.properties)
  }

  /** Takes properties that the table had at its checkpoint or shortly before. Only a count can clear it of their effect. */
  noteMarkRetention(properties: Record<string, string>): void {
    const [last, count] = [LAST_COMMIT_MARK, COUNT_MARK].map((key) => this.marks.txns.get(key))
    if (last && MARK_RETENTION in properties && count?.lastUpdated !== last.lastUpdated)
      this.history.doubtsCheckpoint = true
  }

  applyCommit(commit: Commit): void {
    const isShort = !this.hasLostMarks && this.history.broken.size === 0 && lacksRows(commit, this.marks)
    this.apply(commit.actions)
    this.version = commit.version
    this.removals += commit.removals
    this.actionsSinceCheckpoint += commit.size
    this.history.follow(commit, isOwnCommit(commit) ? commit.version : this.mark(LAST_COMMIT_MARK))
    if (isShort) this.history.broken.set(commit.version, 'cut short')
  }

  apply(actions: Action[]): void {
    // Removes go first: one commit may remove a file and add it again.
    for (const { remove } of actions) if (remove) this.files.delete(fromLogPath(remove.path))
    for (const { protocol, metaData, txn, add } of actions) {
      if (protocol) this.protocol = protocol
      if (txn) this.marks.set(txn)
      if (metaData) {
        this.metadata = metaData
        this.schema = JSON.parse(metaData.schemaString)
      }
      if (add) this.files.set(fromLogPath(add.path), add)
    }
  }
}
