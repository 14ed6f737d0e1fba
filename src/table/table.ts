import { randomUUID } from 'node:crypto'
import type { Clock } from '../core/clock.ts'
import { Mutex, mapLimited } from '../core/concurrency.ts'
import { messageOf, NeedsAttentionError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { StructType } from '../engine/types.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import { type Change, planCommit, type StoredFile } from './change.ts'
import { type AddFile, DamagedLogError, encodeCommit, type RemoveFile } from './delta/actions.ts'
import { Checkpointer } from './delta/checkpointer.ts'
import { type CommitCopy, writeCopy } from './delta/commit-copies.ts'
import { REPAIR } from './delta/history.ts'
import { LogReader } from './delta/log-reader.ts'
import { claimVersion } from './delta/log-writer.ts'
import { protectedVersion } from './delta/protocol.ts'
import { brokenCommit, lostMarks, ownedByAnother, restored, unreadable, unwritable } from './delta/refusals.ts'
import { readRemovals } from './delta/removals.ts'
import type { Snapshot } from './delta/snapshot.ts'
import { HORIZON_MARK, LAST_COMMIT_MARK } from './marks.ts'
import { writerOf } from './owner.ts'
import { RightOfWay } from './right-of-way.ts'

export type { Change, DataFile, MarkChange, StoredFile } from './change.ts'

export interface TableOptions {
  clock: Clock
  log: Log
}

/** How many of Sluice's newest commits are read again before each commit. A checkpoint reads all since the last. */
const VERIFIED_COMMITS = 10
const READS_AT_ONCE = 48

/** The stamp in the name of a data file that Sluice wrote. */
export function stampOf(path: string): number | undefined {
  const [, stamp] = /(?:^|\/)part-(\d+)-[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\.parquet$/.exec(path) ?? []
  return stamp === undefined ? undefined : Number(stamp)
}

/** A Delta table, as of its last `refresh` or `commit`. */
export class Table {
  readonly store: Store
  /** The id that the table gets if this process creates it. */
  readonly proposedId = randomUUID()
  private readonly options: TableOptions
  private readonly reader: LogReader
  private readonly checkpointer: Checkpointer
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
    this.reader = new LogReader(store, options.log)
    this.checkpointer = new Checkpointer(store, this.reader, options)
    this.rightOfWay = new RightOfWay(this, options)
  }

  /** The table need not exist yet. Opening writes nothing. This and `refresh` reject if Sluice cannot read it. */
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

  /** The removals that the log remembers at the present version, a few at a time. A file may be live again. */
  removals(): AsyncIterable<RemoveFile[]> {
    return readRemovals(this.store, this.version)
  }

  /** The id of the home table of the dataset that writes here: the table's own, unless it is a record's. */
  get owner(): string | undefined {
    return this.snapshot.owner
  }

  /** When a dataset other than the owner last added rows, as older versions of Sluice let it. */
  get sharedAt(): number {
    const { fedAt, owner } = this.snapshot.marks
    return Math.max(...[...fedAt].map(([home, time]) => (home === owner ? -Infinity : time)))
  }

  /** The log before this version may be cleaned up only all at once. */
  get protectedVersion(): number {
    return protectedVersion(this.snapshot.protocol, this.properties)
  }

  /** Whether its log has lost something, which a repair may bring back. */
  get isDamaged(): boolean {
    const { hasLostMarks, history } = this.snapshot
    return this.logFault instanceof DamagedLogError || hasLostMarks || history.broken.size > 0
  }

  get createdAt(): number | undefined {
    return this.snapshot.metadata?.createdTime
  }

  mark(key: string): number | undefined {
    return this.snapshot.mark(key)
  }

  /** When the mark was last moved, by the clock of the process that moved it. */
  markTime(key: string): number | undefined {
    return this.snapshot.marks.txns.get(key)?.lastUpdated
  }

  marks(prefix: string): Iterable<[string, number]> {
    const txns = [...this.snapshot.marks.txns.values()].filter(({ appId }) => appId.startsWith(prefix))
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
      if (!this.isInspected) this.assertReadable()
    })
  }

  /** A refresh that also notices a change to one of the commits that were read before. */
  async verify(): Promise<void> {
    await this.reader.verify(this.reader.ownCommits)
    await this.refresh()
  }

  /** Throws unless the table's files, marks and letters mean what Sluice takes them to mean. */
  assertReadable(): void {
    const refusal = this.logFault ?? unreadable(this.snapshot, this.store.url)
    if (refusal) throw refusal
  }

  /** Throws unless Sluice may commit to the table, and delete what its log does not name. */
  assertWritable({ acceptRestore, operation }: Pick<Change, 'acceptRestore' | 'operation'> = {}): void {
    this.assertReadable()
    const checks = [
      unwritable,
      ...(operation === REPAIR ? [] : [lostMarks]),
      ...(acceptRestore ? [] : [brokenCommit]),
      // A repair brings back nothing that a RESTORE took, so it must not pass for its acceptance.
      ...(acceptRestore && operation !== REPAIR ? [] : [restored]),
    ]
    for (const check of checks) {
      const refusal = check(this.snapshot, this.store.url)
      if (refusal) throw refusal
    }
  }

  /** Throws if the table belongs to another dataset than that of this home table. */
  assertOwnedBy(home: { id: string }): void {
    const refusal = ownedByAnother(this.snapshot, this.store.url, home.id)
    if (refusal) throw refusal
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

  /** Writes a checkpoint if one is due, and waits for it however large it is. */
  async checkpoint(): Promise<void> {
    await this.mutex.run(() => {
      this.assertWritable()
      return this.checkpointer.writeIfDue()
    })
    await this.checkpointer.writing
  }

  private race(change: Change): Promise<'landed' | 'fenced'> {
    const { tableId: id = this.id } = change
    const { reader, store } = this
    return this.mutex.run(async () => {
      await this.rightOfWay.giveWay()
      const lost = await this.lookBeforeCommit(change)
      for (;;) {
        this.assertWritable(change)
        const plan = this.plan(change, id, lost)
        if ('fenced' in plan) {
          this.options.log.debug({ table: store.url, reason: plan.fenced }, 'commit fenced')
          return 'fenced'
        }
        const bytes = encodeCommit(plan)
        const copy = { tableId: id, version: this.version + 1, previous: this.mark(LAST_COMMIT_MARK), bytes }
        const winner = await claimVersion(store, copy.version, bytes, reader.head)
        await reader.accept(winner)
        if (winner.equals(bytes)) {
          // Other engines go on from the newest checkpoint, which is the one that lacks what was put back.
          if (change.operation === REPAIR) this.snapshot.needsCheckpoint = true
          await Promise.all([this.keepCopy(copy), this.checkpointer.writeIfDue()])
          return 'landed'
        }
        await this.rightOfWay.giveWay()
        await reader.refresh()
      }
    })
  }

  /** Refreshes, and meanwhile checks what the commit builds on. Returns a file that it needs and that is gone. */
  private async lookBeforeCommit(change: Change): Promise<string | undefined> {
    const { reader } = this
    const recent = reader.ownCommits.slice(-VERIFIED_COMMITS).filter((commit) => commit !== reader.head)
    const refreshed = reader.refresh()
    // A refresh that outlived a failed check would overlap the next.
    const [lost, isSound] = await Promise.all([this.lostFile(change), reader.verify(recent), refreshed]).finally(
      () => refreshed,
    )
    if (!isSound) await reader.refresh()
    return lost
  }

  private plan(change: Change, id: string, lost: string | undefined): ReturnType<typeof planCommit> {
    // Side files are kept under the table's id.
    if (id !== this.id) return { fenced: 'another process created the table' }
    if (change.home && change.home.version < 0 && this.owner) return { fenced: 'the home table may exist by now' }
    const writer = writerOf(change, id)
    if (writer) this.assertOwnedBy({ id: writer })
    const plan = planCommit(this.snapshot, change, id, Math.floor(this.options.clock.now()))
    if ('fenced' in plan || !lost) return plan
    this.options.log.warn({ table: this.store.url, file: lost }, 'a file is gone before its commit, which is given up')
    return { fenced: `${lost} is gone` }
  }

  /** A file that the change needs and the store lacks, as after the folder was restored from a backup. */
  private async lostFile({ add = [], sideFiles = [] }: Change): Promise<string | undefined> {
    const files: StoredFile[] = [...add.map(({ path, size }) => ({ store: this.store, path, size })), ...sideFiles]
    const lost = await mapLimited(files, READS_AT_ONCE, async ({ store, path, size }) =>
      size === 0 || (await store.getRange(path, size - 1, size))?.length ? undefined : `${store.url}/${path}`,
    )
    return lost.find(Boolean)
  }

  private async keepCopy(copy: CommitCopy): Promise<void> {
    await writeCopy(this.store, copy).catch((error) => {
      const fields = { table: this.store.url, version: copy.version, error: messageOf(error) }
      this.options.log.warn(fields, 'could not keep a copy of a commit; the commit itself landed')
    })
  }

  private get snapshot(): Snapshot {
    return this.reader.snapshot
  }
}
