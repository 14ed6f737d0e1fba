import { randomUUID } from 'node:crypto'
import type { Clock } from '../core/clock.ts'
import { Mutex, mapLimited } from '../core/concurrency.ts'
import { NeedsAttentionError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { PartitionValues } from '../engine/partitioner.ts'
import type { FileStats } from '../engine/stats.ts'
import type { StructType } from '../engine/types.ts'
import type { Store } from '../store/store.ts'
import { assertOwner, type Change, type MarkChange, planCommit, type StoredFile, writerOf } from './change.ts'
import { formatFor, type TableTraits, TRAITS } from './formats.ts'
import { FORMAT_VERSION_PROPERTY, HORIZON_MARK } from './marks.ts'
import { RightOfWay } from './right-of-way.ts'
import { SideState } from './side-state.ts'
import { TableDeletes } from './table-deletes.ts'
import {
  type CommitSummary,
  DamagedLogError,
  type DataFile,
  type EncodedStats,
  type FormatOptions,
  type LiveFile,
  REPAIR,
  type Recovery,
  type Refusal,
  type StoredDeletes,
  type TableFormat,
  type TableSnapshot,
} from './table-format.ts'

export type { Change, MarkChange, ReadFile, RowDeletion, StoredFile } from './change.ts'
export type { DataFile } from './table-format.ts'

/** What a writer of rows goes by. A rewrite or a preview has it differ from the table. */
export type TableView = Pick<Table, 'store' | 'schema' | 'partitionColumns' | 'properties' | 'files'>

export interface TableOptions extends Pick<FormatOptions, 'heldFrom'> {
  clock: Clock
  log: Log
  /** Without it, the table knows no store around its folder, and its state stays in that folder. */
  side?: SideState
  /** The user's, which every commit sets. */
  properties?: Record<string, string>
  dryRun?: boolean
  /** For the commands that messages suggest. */
  datasetName?: string
}

/** What a change may say to pass some of a table's refusals. */
type Exemptions = Pick<Change, 'acceptRestore' | 'operation'>

const KNOWN_FORMAT_VERSIONS = ['1', '2']
const READS_AT_ONCE = 48

/** The stamp in the name of a data file that Sluice wrote. */
export function stampOf(path: string): number | undefined {
  const [, stamp] = /(?:^|\/)part-(\d+)-[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\.parquet$/.exec(path) ?? []
  return stamp === undefined ? undefined : Number(stamp)
}

/** A table, as of its last `refresh` or `commit`. It knows of its format only what `TableFormat` says. */
export class Table {
  /** The id that the table gets if this process creates it. */
  proposedId = randomUUID()
  readonly side: SideState
  /** Holds the table's side state, at the paths of side-paths.ts. */
  readonly state: Store
  /** Set by a writer whose new files are committed to this other table first, and so must pass its horizon too. */
  home: Table | undefined
  private readonly driver: TableFormat
  private readonly rightOfWay: RightOfWay
  private readonly deletes: TableDeletes
  private readonly mutex = new Mutex()
  private isInspected = false
  /** Why the last refresh of an inspected table could not read it. */
  private loadFailure: NeedsAttentionError | undefined

  /** Reads nothing, so the table looks as if it did not exist. That serves only to read a known part of its `history`. */
  constructor(
    readonly store: Store,
    private readonly options: TableOptions,
  ) {
    const { clock, log, dryRun, datasetName, heldFrom, side = new SideState(store, '') } = options
    this.side = side
    this.state = side.store
    const state = () => {
      // The format may ask in the middle of a load or a commit that has moved the side state.
      side.follow(this)
      return side.store
    }
    this.driver = formatFor(store, { clock, log, dryRun, datasetName, heldFrom, state })
    this.deletes = new TableDeletes(store, this.driver)
    this.rightOfWay = new RightOfWay(this, options)
  }

  /** The table need not exist yet. Opening writes nothing. This and `refresh` reject if Sluice cannot read it. */
  static async open(store: Store, options: TableOptions): Promise<Table> {
    const table = new Table(store, options)
    await table.refresh()
    return table
  }

  /**
   * Also opens a table that Sluice cannot read, to report on it: `assertReadable` then says why. One whose log is
   * damaged looks as if it did not exist.
   */
  static async inspect(store: Store, options: TableOptions): Promise<Table> {
    const table = new Table(store, options)
    table.isInspected = true
    await table.refresh()
    return table
  }

  get id(): string {
    const { id } = this.snapshot
    // Should the table be dropped and begun again, that must not pass for the same one.
    if (id === this.proposedId) this.proposedId = randomUUID()
    return id ?? this.proposedId
  }

  get traits(): TableTraits {
    return TRAITS[this.driver.name]
  }

  /** For the commands that messages suggest. */
  get datasetName(): string | undefined {
    return this.options.datasetName
  }

  get clock(): Clock {
    return this.options.clock
  }

  /** -1 until the table exists. */
  get version(): number {
    return this.snapshot.version
  }

  get schema(): StructType | null {
    return this.snapshot.schema
  }

  get partitionColumns(): string[] {
    return this.snapshot.partitionColumns
  }

  get properties(): Record<string, string> {
    return this.snapshot.properties
  }

  /** The live files, by store-relative path. */
  get files(): ReadonlyMap<string, LiveFile> {
    return this.snapshot.files
  }

  /** The id of the home table of the dataset that writes here: the table's own, unless it is a record's. */
  get owner(): string | undefined {
    return this.snapshot.marks.ownerOf(this.snapshot.id)
  }

  /** Whether it has lost something, which a repair may bring back. */
  get isDamaged(): boolean {
    return this.loadFailure instanceof DamagedLogError || this.refusalOf(['lost-marks', 'lost-commit']) !== undefined
  }

  /** As it is now, but for the overrides. */
  view(overrides: Partial<TableView>): TableView {
    const { store, schema, partitionColumns, properties, files } = this
    return { store, schema, partitionColumns, properties, files, ...overrides }
  }

  /**
   * A file's deleted positions, ascending, whoever deleted them. The array is shared, and must not be changed.
   * @param file as it was read earlier, or as the history has it. By default it is the live one, as of this call.
   */
  deletedIn(
    path: string,
    file: Pick<LiveFile, 'deletes' | 'rows'> | undefined = this.files.get(path),
  ): Promise<Uint32Array> {
    return this.deletes.read(path, file ?? {})
  }

  mark(key: string): number | undefined {
    return this.snapshot.marks.get(key)
  }

  /** Whether each of the marks is as the change expects it. */
  marksHold(marks: MarkChange[]): boolean {
    return marks.every(({ key, expect }) => this.mark(key) === expect)
  }

  /** When the mark was last moved, by the clock of the process that moved it. */
  markTime(key: string): number | undefined {
    return this.snapshot.marks.all.get(key)?.movedAt
  }

  marks(prefix: string): Iterable<[string, number]> {
    const found: [string, number][] = []
    for (const [key, { value }] of this.snapshot.marks.all) if (key.startsWith(prefix)) found.push([key, Number(value)])
    return found
  }

  refresh(): Promise<void> {
    return this.load()
  }

  /** A refresh that also notices a change to one of the commits that were read before. */
  verify(): Promise<void> {
    return this.load('all')
  }

  /** Throws unless the table's files, marks and letters mean what Sluice takes them to mean. */
  assertReadable(): void {
    const refusal = this.readRefusal()
    if (refusal) throw refusal
  }

  /** Throws unless Sluice may commit to the table, and delete what it does not name. */
  assertWritable(exemptions?: Exemptions): void {
    const refusal = this.writeRefusal(exemptions)
    if (refusal) throw refusal
  }

  /** What `assertWritable` would throw. */
  writeRefusal({ acceptRestore, operation }: Exemptions = {}): NeedsAttentionError | undefined {
    const kinds: Refusal[] = ['unwritable']
    if (operation !== REPAIR) kinds.push('lost-marks')
    if (!acceptRestore) kinds.push('lost-commit')
    // A repair brings back nothing that a rollback took, so it must not pass for its acceptance.
    if (!acceptRestore || operation === REPAIR) kinds.push('rolled-back')
    return this.readRefusal() ?? this.refusalOf(kinds)
  }

  /** Throws if the table belongs to another dataset than that of this home table. */
  assertOwnedBy(home: { id: string }): void {
    assertOwner(this.snapshot, this.store.url, home.id)
  }

  /** The stamp for the name of a file that is written now. horizon.ts says what it is for. */
  stamp(): number {
    const horizon = Math.max(this.mark(HORIZON_MARK) ?? -1, this.home?.mark(HORIZON_MARK) ?? -1)
    return Math.max(Math.floor(this.options.clock.now()), horizon + 1)
  }

  newDataFile(partitionValues: PartitionValues): { path: string; stamp: number } {
    const stamp = this.stamp()
    return { path: `${this.driver.folderOf(partitionValues)}part-${stamp}-${randomUUID()}.parquet`, stamp }
  }

  /** The columns of new files, with the ids that they must have. It comes before the first of those files is named. */
  identify(columns: StructType): Promise<StructType> {
    return this.mutex.run(() => {
      this.assertWritable()
      return this.driver.identify?.(columns) ?? columns
    })
  }

  /** False if another engine has since given one of the files' columns another id, under which they would read as null. */
  takes(files: DataFile[]): boolean {
    const { driver } = this
    if (!driver.takes) return true
    return [...new Set(files.map(({ columns }) => columns))].every((columns) => !columns || driver.takes?.(columns))
  }

  /**
   * Lands the whole change if all that it expects still holds, else nothing. If this rejects, the change may land yet:
   * keep its files, and redo the work under the marks that a refresh shows, which lets at most one of the two count.
   */
  async commit(change: Change): Promise<'landed' | 'fenced'> {
    const { tableId = this.id } = change
    const admitted = await this.side.admit(this, change)
    const land = (change: Change, thin: StoredDeletes[]) =>
      this.rightOfWay.during(() => this.mutex.run(() => this.race(change, tableId, thin)))
    if (change.deleteRows?.length) this.assertWritable(change)
    return this.deletes.commit(admitted, this.stamp(), land)
  }

  /** What may be asked of the format directly. Loads and commits go through this class, which keeps them apart. */
  get format(): Omit<TableFormat, 'load' | 'identify' | 'writeDeletes' | 'readDeletes' | 'tryCommit' | 'checkpoint'> {
    return this.driver
  }

  encodeStats(stats: FileStats, partitionColumns: string[]): EncodedStats {
    return this.driver.encodeStats(stats, partitionColumns)
  }

  history({ since = 0, until = this.version, newestFirst = false } = {}): AsyncIterable<CommitSummary> {
    return this.driver.history({ since, until, newestFirst })
  }

  /** The commits that a follower of the table has yet to read. */
  async *heldHistory(): AsyncIterable<CommitSummary> {
    const { heldFrom } = this.options
    if (heldFrom) yield* this.history({ since: await heldFrom() })
  }

  get recovery(): Recovery {
    return this.driver.recovery
  }

  /** Writes a checkpoint if one is due, and waits for it however large it is. Commits go on beside a large one. */
  async checkpoint(): Promise<void> {
    const { written } = await this.mutex.run(() => {
      this.assertWritable()
      return this.driver.checkpoint()
    })
    await written
  }

  private load(recheck?: 'all'): Promise<void> {
    return this.mutex.run(async () => {
      try {
        await this.driver.load(recheck)
        this.loadFailure = undefined
      } catch (error) {
        if (!this.isInspected || !(error instanceof NeedsAttentionError)) throw error
        this.loadFailure = error
      }
      this.side.follow(this)
      if (!this.isInspected) this.assertReadable()
    })
  }

  /** Tries for one version after another. A lost race does not fence a change; only what the winner did can. */
  private async race(change: Change, tableId: string, thin: StoredDeletes[]): Promise<'landed' | 'fenced'> {
    const { driver, rightOfWay } = this
    await rightOfWay.giveWay()
    const loaded = driver.load('recent')
    // A load that outlived a failed look for the files would overlap the next.
    const [lost] = await Promise.all([this.lostFile(change), loaded]).finally(() => loaded)
    for (;;) {
      this.side.follow(this)
      this.assertWritable(change)
      const commit = this.plan(change, tableId, thin, lost)
      if ('fenced' in commit) {
        this.options.log.debug({ table: this.store.url, reason: commit.fenced }, 'commit fenced')
        return 'fenced'
      }
      if ((await driver.tryCommit(commit)) === 'landed') {
        this.side.follow(this)
        return 'landed'
      }
      await rightOfWay.giveWay()
      await driver.load()
    }
  }

  private plan(
    change: Change,
    id: string,
    thin: StoredDeletes[],
    lost: string | undefined,
  ): ReturnType<typeof planCommit> {
    // Side files are kept under the table's id.
    if (id !== this.id) return { fenced: 'another process created the table' }
    if (change.home && change.home.version < 0 && this.owner) return { fenced: 'the home table may exist by now' }
    if (!this.takes(change.add ?? [])) return { fenced: "a file's columns have other ids by now" }
    const writer = writerOf(change, id)
    if (writer) this.assertOwnedBy({ id: writer })
    const replaceProperties = { ...this.options.properties, ...change.replaceProperties }
    const plan = planCommit(
      this.snapshot,
      { ...change, replaceProperties },
      id,
      Math.floor(this.options.clock.now()),
      thin,
    )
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

  private readRefusal(): NeedsAttentionError | undefined {
    if (this.loadFailure) return this.loadFailure
    const { [FORMAT_VERSION_PROPERTY]: version = '1' } = this.properties
    if (KNOWN_FORMAT_VERSIONS.includes(version)) return this.driver.refusal('unreadable')
    return new NeedsAttentionError(
      `Sluice cannot read ${this.store.url}, as it has ${FORMAT_VERSION_PROPERTY} ${version}, which needs a newer Sluice`,
    )
  }

  private refusalOf(kinds: Refusal[]): NeedsAttentionError | undefined {
    return kinds.map((kind) => this.driver.refusal(kind)).find(Boolean)
  }

  private get snapshot(): TableSnapshot {
    return this.driver.snapshot
  }
}
