import { randomUUID } from 'node:crypto'
import type { StructType } from '../columns/types.ts'
import type { Clock } from '../core/clock.ts'
import { Mutex } from '../core/concurrency.ts'
import { messageOf, NeedsAttentionError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import { type AddFile, encodeCommit, type RemoveFile } from './actions.ts'
import { type Change, planCommit } from './change.ts'
import { LogReader } from './log-reader.ts'
import { claimVersion } from './log-writer.ts'
import { unreadableBy, unwritableBy } from './protocol.ts'
import { RightOfWay } from './right-of-way.ts'
import { HORIZON_MARK, LAST_COMMIT_MARK, type Snapshot } from './snapshot.ts'

export type { Change, DataFile, MarkChange } from './change.ts'

export interface TableOptions {
  clock: Clock
  log: Log
}

const MIN_CHECKPOINT_INTERVAL = 10
/** Checkpoints grow apart as the table grows, so that a commit's share of their cost stays at this many actions. */
const CHECKPOINT_ACTIONS_PER_COMMIT = 100

/** The stamp in the name of a data file that Sluice wrote. */
export function stampOf(path: string): number | undefined {
  const [, stamp] = /(?:^|\/)part-(\d+)-[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\.parquet$/.exec(path) ?? []
  return stamp === undefined ? undefined : Number(stamp)
}

export const checkpointInterval = (snapshot: Snapshot) =>
  Math.max(MIN_CHECKPOINT_INTERVAL, snapshot.size / CHECKPOINT_ACTIONS_PER_COMMIT)

/** A Delta table, as of its last `refresh` or `commit`. */
export class Table {
  readonly store: Store
  /** The id that the table gets if this process creates it. */
  readonly proposedId = randomUUID()
  private readonly options: TableOptions
  private readonly reader: LogReader
  private readonly rightOfWay: RightOfWay
  private readonly mutex = new Mutex()
  /** Why the last refresh could not read the log. */
  private logFault: NeedsAttentionError | undefined

  private constructor(
    store: Store,
    options: TableOptions,
    private readonly isInspected: boolean,
  ) {
    this.store = store
    this.options = options
    this.reader = new LogReader(store)
    this.rightOfWay = new RightOfWay(this, options)
  }

  /** The table need not exist yet. Opening writes nothing. */
  static async open(store: Store, options: TableOptions): Promise<Table> {
    const table = new Table(store, options, false)
    await table.refresh()
    return table
  }

  /**
   * Also opens a table that Sluice cannot read, to report on it: `assertReadable` then says why. One whose log is
   * damaged looks as if it did not exist.
   */
  static async inspect(store: Store, options: TableOptions): Promise<Table> {
    const table = new Table(store, options, true)
    await table.refresh()
    return table
  }

  get id(): string {
    return this.snapshot.metadata?.id ?? this.proposedId
  }

  /** -1 until the table exists. */
  get version(): number {
    return this.snapshot.version
  }

  get schema(): StructType | null {
    return this.snapshot.schema
  }

  get partitionColumns(): string[] {
    return this.snapshot.metadata?.partitionColumns ?? []
  }

  get properties(): Record<string, string> {
    return this.snapshot.properties
  }

  /** The live files, by store-relative path. */
  get files(): ReadonlyMap<string, AddFile> {
    return this.snapshot.files
  }

  /** The removed files that the log still remembers, by store-relative path. */
  get tombstones(): ReadonlyMap<string, RemoveFile> {
    return this.snapshot.tombstones
  }

  get createdAt(): number | undefined {
    return this.snapshot.metadata?.createdTime
  }

  mark(key: string): number | undefined {
    return this.snapshot.mark(key)
  }

  /** When the mark was last moved, by the clock of the process that moved it. */
  markTime(key: string): number | undefined {
    return this.snapshot.txns.get(key)?.lastUpdated
  }

  marks(prefix: string): Iterable<[string, number]> {
    const txns = [...this.snapshot.txns.values()].filter(({ appId }) => appId.startsWith(prefix))
    return txns.map(({ appId, version }) => [appId, Number(version)])
  }

  refresh(): Promise<void> {
    return this.mutex.run(async () => {
      try {
        await this.reader.refresh()
        this.logFault = undefined
      } catch (error) {
        if (!this.isInspected || !(error instanceof NeedsAttentionError)) throw error
        this.logFault = error
      }
    })
  }

  /** Throws unless the table's files, marks and letters mean what Sluice takes them to mean. */
  assertReadable(): void {
    if (this.logFault) throw this.logFault
    const { protocol, properties } = this.snapshot
    const unreadable = protocol && unreadableBy(protocol, properties)
    if (unreadable) throw new NeedsAttentionError(`Sluice cannot read ${this.store.url}, as it has ${unreadable}`)
  }

  assertWritable({ acceptRestore = false } = {}): void {
    this.assertReadable()
    const { protocol, schema, properties, isRolledBack } = this.snapshot
    const unsupported = protocol && schema && unwritableBy(protocol, schema, properties)
    if (unsupported) throw new NeedsAttentionError(`Sluice cannot write to ${this.store.url}, as it has ${unsupported}`)
    if (isRolledBack && !acceptRestore) {
      throw new NeedsAttentionError(
        `another engine ran RESTORE on ${this.store.url}, which drops rows but keeps the offsets that count them as ` +
          `landed: restore version ${this.mark(LAST_COMMIT_MARK)} to bring them back`,
      )
    }
  }

  /** The stamp for the name of a file that is written now. */
  stamp(): number {
    return Math.max(Math.floor(this.options.clock.now()), (this.mark(HORIZON_MARK) ?? -1) + 1)
  }

  newDataFile(partitionValues: Record<string, string | null>): { path: string; stamp: number } {
    const stamp = this.stamp()
    const folders = Object.entries(partitionValues).map(
      ([name, value]) => `${escapeSegment(name)}=${escapeSegment(value || '__HIVE_DEFAULT_PARTITION__')}/`,
    )
    return { path: `${folders.join('')}part-${stamp}-${randomUUID()}.parquet`, stamp }
  }

  /**
   * Lands the whole change if all that it expects still holds, else nothing. If this rejects, the change may land yet:
   * keep its files, and redo the work under the marks that a refresh shows, which lets at most one of the two count.
   */
  commit(change: Change): Promise<'landed' | 'fenced'> {
    return this.rightOfWay.during(() => this.race(change))
  }

  private race(change: Change): Promise<'landed' | 'fenced'> {
    const { tableId: id = this.id } = change
    return this.mutex.run(async () => {
      for (;;) {
        await this.rightOfWay.giveWay()
        await this.reader.refresh()
        this.assertWritable(change)
        // Side files are kept under the table's id.
        const plan =
          id === this.id
            ? planCommit(this.snapshot, change, id, Math.floor(this.options.clock.now()))
            : { fenced: 'another process created the table' }
        if ('fenced' in plan) {
          this.options.log.debug({ table: this.store.url, reason: plan.fenced }, 'commit fenced')
          return 'fenced'
        }
        const bytes = encodeCommit(plan)
        const winner = await claimVersion(this.store, this.version + 1, bytes, this.reader.head)
        this.reader.accept(winner)
        if (winner.equals(bytes)) {
          await this.checkpointIfDue()
          return 'landed'
        }
      }
    })
  }

  private get snapshot(): Snapshot {
    return this.reader.snapshot
  }

  private async checkpointIfDue(): Promise<void> {
    const { snapshot } = this
    if (snapshot.version - snapshot.checkpointVersion < checkpointInterval(snapshot)) return
    snapshot.checkpointVersion = snapshot.version
    try {
      snapshot.dropExpiredTombstones(this.options.clock.now())
      const { writeCheckpoint } = await import('./checkpoint-writer.ts')
      await writeCheckpoint(this.store, snapshot)
    } catch (error) {
      const fields = { table: this.store.url, version: snapshot.version, error: messageOf(error) }
      this.options.log.warn(fields, 'could not write a checkpoint; the commit itself landed')
    }
  }
}
