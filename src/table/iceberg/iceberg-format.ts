import { forEachLimited, mapLimited } from '../../core/concurrency.ts'
import { messageOf, SluiceError, StoreError } from '../../core/errors.ts'
import type { StructType } from '../../engine/types.ts'
import { discardFiles } from '../../store/discard.ts'
import type { Store } from '../../store/store.ts'
import { HISTORY_FLOOR_MARK } from '../marks.ts'
import type {
  Commit,
  EncodedDeletes,
  Expiry,
  FormatOptions,
  HistoryRange,
  Recovery,
  Refusal,
  TableFormat,
  Thinning,
  Window,
} from '../table-format.ts'
import type { CatalogTable, Rejection } from './catalog-table.ts'
import { CleanUp } from './clean-up.ts'
import { ownRetention } from './expiry.ts'
import { FieldIds } from './field-ids.ts'
import { HistoryPurge } from './forget.ts'
import { readHistory, readRemovals } from './history.ts'
import { type Manifest, ManifestReader, READS_AT_ONCE } from './manifests.ts'
import { currentSnapshot, lastSequence, sequenceOf, type TableMetadata } from './metadata.ts'
import { encodeStats, nullCounts, ranges, rowsIn } from './metrics.ts'
import { dataFolder, newDeletesPath, parseDeletesPath } from './own-files.ts'
import { filesIn, PositionDeletes } from './position-deletes.ts'
import { CREATED_AT } from './properties.ts'
import { refusalOf, unknownIn } from './refusals.ts'
import { toIceberg } from './schema.ts'
import { schemasOf } from './schema-history.ts'
import { Definition, Snapshot } from './snapshot.ts'
import { dataLocationOf, type Offer, offerOf, withoutHidden } from './update.ts'

/** Else the catalog keeps a copy of the whole metadata for every commit, for ever. */
const NEW_TABLE = { 'write.metadata.delete-after-commit.enabled': 'true', 'write.metadata.previous-versions-max': '10' }
const MOST_RESERVATIONS = 20

/** Apache Iceberg, version 2. The catalog decides which commit lands, and a mark is a table property. */
export class IcebergFormat implements TableFormat {
  readonly name = 'iceberg'
  readonly promotesTypes = true
  readonly snapshot = new Snapshot()
  readonly encodeStats = encodeStats
  readonly rowsIn = rowsIn
  readonly nullCounts = nullCounts
  readonly ranges = ranges
  readonly isAppendOnly = false
  /** The catalog holds the only copy of the marks, so Sluice has nothing to put back. */
  readonly recovery: Recovery = {
    checkpointDamage: undefined,
    restoreCommits: async () => [],
    rebuild: async () => {
      const loss = this.refusal('lost-marks')
      if (loss) throw loss
      return this.snapshot
    },
  }
  private readonly reader: ManifestReader
  private readonly cleanUp: CleanUp
  private readonly deletes: PositionDeletes
  /** The location of the list whose manifests the snapshot has. */
  private list: string | undefined
  /** Whether it has seen another engine give the table a new location. */
  private hasMoved = false
  private knownHeldFrom = 0

  constructor(
    private readonly table: CatalogTable,
    private readonly options: FormatOptions & { maxSnapshots: number },
  ) {
    this.reader = new ManifestReader(table)
    this.deletes = new PositionDeletes(table, this.reader)
    this.cleanUp = new CleanUp(table, this.reader, options.heldFrom)
  }

  get catalogTime(): number {
    return this.table.answeredAt
  }

  async load(): Promise<void> {
    await this.take(await this.table.load())
  }

  refusal(kind: Refusal) {
    return refusalOf(kind, this.snapshot, this.table.name, this.options.datasetName)
  }

  async identify(columns: StructType): Promise<StructType> {
    const { snapshot, table } = this
    if (this.options.dryRun) return this.ids.assign(columns).schema
    for (let tries = 0; tries < MOST_RESERVATIONS; tries++) {
      if (!snapshot.metadata) await this.create(columns)
      const refusal = this.refusal('unreadable') ?? this.refusal('unwritable')
      if (refusal) throw refusal
      const assigned = this.ids.assign(columns)
      if (assigned.fresh.length === 0) return assigned.schema
      const outcome = await table.commit(this.ids.reserving(assigned))
      if ('error' in outcome && !outcome.isConflict) throw outcome.error
      await this.take('error' in outcome ? await table.load() : outcome)
    }
    throw new SluiceError('FENCED', `other writers kept adding columns to ${table.name}`)
  }

  takes(columns: StructType): boolean {
    return this.options.dryRun || this.ids.holds(columns)
  }

  async tryCommit(commit: Commit): Promise<'landed' | 'lost-race'> {
    const { snapshot, table, options } = this
    if (options.dryRun) return 'landed'
    if (!snapshot.metadata) {
      await this.create(withoutHidden(commit.schema))
      if (snapshot.version >= 0) return 'lost-race'
    }
    const base = snapshot.metadata as TableMetadata
    const offer = await offerOf(
      commit,
      snapshot,
      this.reader,
      options.maxSnapshots,
      this.catalogTime,
      await this.heldFrom(),
    )
    const store = table.store as Store
    for (const { path } of this.hasMoved ? commit.add : [])
      if (!(await store.getRange(path, 0, 1)))
        throw new StoreError(`${table.name} has been given a new location, where ${path} is not`)
    // A name is used once, so a write can be repeated.
    await forEachLimited(offer.files, READS_AT_ONCE, ([path, bytes]) =>
      store.put(path, [bytes]).catch(() => store.put(path, [bytes])),
    )
    const outcome = await table
      .commit(offer.update)
      .catch((error): Rejection => ({ isRepeat: true, isConflict: false, error }))
    if ('error' in outcome) return this.settle(offer, base, outcome)
    await this.take(outcome, offer)
    return 'landed'
  }

  folderOf(): string {
    const { metadata } = this.snapshot
    return metadata ? dataFolder(metadata) : 'data/'
  }

  async writeDeletes(thinnings: Thinning[], stamp: number) {
    const { snapshot } = this
    // A file is named only after `identify`, which creates the table.
    const metadata = snapshot.metadata as TableMetadata
    const placed = thinnings.map((each) => ({
      ...each,
      location: dataLocationOf(snapshot, each.path),
      file: newDeletesPath(metadata, stamp),
    }))
    return this.deletes.write(placed, this.options.dryRun)
  }

  readDeletes(path: string, deletes: EncodedDeletes) {
    return this.deletes.read(path, deletes)
  }

  deleteFiles(deletes?: EncodedDeletes[]): string[] {
    return deletes?.flatMap(filesIn) ?? this.snapshot.deleteFiles
  }

  parseDeletesPath(path: string) {
    const { metadata } = this.snapshot
    return metadata && parseDeletesPath(metadata, path)
  }

  async *history(range: HistoryRange) {
    const metadata = await this.table.load()
    if (metadata) yield* readHistory(this.reader, new PositionDeletes(this.table, this.reader), metadata, range)
  }

  async *schemas() {
    const { metadata, version } = this.snapshot
    if (metadata && version >= 0) yield* schemasOf(metadata, version)
  }

  async *removedFiles() {
    const { metadata } = this.snapshot
    if (metadata) yield* readRemovals(this.reader, metadata)
  }

  removedSince(window: Window) {
    return this.cleanUp.removedSince(window)
  }

  heldFiles(window: Window) {
    return this.cleanUp.heldFiles(window)
  }

  get fileRetention(): number {
    const { metadata } = this.snapshot
    return metadata ? ownRetention(metadata) : 0
  }

  expire(expiry: Expiry): Promise<void> {
    return this.cleanUp.expire({ ...expiry, preview: expiry.preview || this.options.dryRun })
  }

  forget(signal?: AbortSignal): Promise<string[]> {
    const { table, cleanUp, options, snapshot } = this
    const floor = snapshot.marks.get(HISTORY_FLOOR_MARK) ?? 0
    return new HistoryPurge(table, this.reader, cleanUp, options.state(), floor).run(options.clock.now(), signal)
  }

  /** Manifests are merged in the commits themselves. */
  async checkpoint() {
    return { written: undefined }
  }

  /** A follower only moves on, so it is asked only when the next commit would expire what it last needed. */
  private async heldFrom(): Promise<number | undefined> {
    const { heldFrom, maxSnapshots } = this.options
    if (!heldFrom) return undefined
    // Its trouble must not stop the commit.
    if (this.snapshot.version + 1 - maxSnapshots >= this.knownHeldFrom)
      this.knownHeldFrom = await heldFrom().catch(() => this.knownHeldFrom)
    return this.knownHeldFrom
  }

  private get ids(): FieldIds {
    return this.snapshot.definition?.ids ?? new FieldIds()
  }

  /** A draft, without marks. The catalog chooses its ids. */
  private async create(columns: StructType): Promise<void> {
    const schema = toIceberg(new FieldIds().assign(columns).schema)
    await this.take(
      await this.table.create(schema, { ...NEW_TABLE, [CREATED_AT]: `${Math.floor(this.options.clock.now())}` }),
    )
  }

  /**
   * Finds out what became of a commit that the catalog did not confirm. A commit that has landed is turned down when it
   * comes again, and its snapshot may have expired since. So only a rival's snapshot of the same number proves it lost.
   */
  private async settle(offer: Offer, base: TableMetadata, { isRepeat, isConflict, error }: Rejection) {
    const unknown = (cause: unknown) =>
      new StoreError(`could not learn whether a commit to ${this.table.name} landed: ${messageOf(cause)}`, { cause })
    const now = await this.table.load().catch((cause) => Promise.reject(unknown(cause)))
    const isSameTable = now?.['table-uuid'] === base['table-uuid']
    const sequence = sequenceOf(offer.snapshot)
    const holder = isSameTable ? now.snapshots?.find((snapshot) => sequenceOf(snapshot) === sequence) : undefined
    if (holder?.['snapshot-id'] === offer.snapshot['snapshot-id']) {
      await this.take(now, offer)
      return 'landed'
    }
    if (holder) {
      await discardFiles(this.table.store as Store, offer.files.keys())
      return 'lost-race'
    }
    if (isRepeat || (isSameTable && lastSequence(now) >= sequence)) throw unknown(error)
    // Another engine has changed the table without a snapshot, or has dropped it.
    if (isConflict || !isSameTable || Definition.keyOf(now) !== Definition.keyOf(base)) return 'lost-race'
    throw error
  }

  /** Reads only the manifests that are new to it. The snapshot changes once all have been read. */
  private async take(metadata: TableMetadata | undefined, offer?: Offer): Promise<void> {
    const { snapshot, reader } = this
    if (metadata === snapshot.metadata) return
    if (snapshot.metadata && metadata?.['table-uuid'] !== snapshot.metadata['table-uuid'])
      this.options.log.warn({ table: this.table.name }, 'another engine has dropped the table, and its rows with it')
    const isMoved = !!metadata && !!snapshot.metadata && metadata.location !== snapshot.metadata.location
    this.hasMoved ||= isMoved
    // Their paths start at the location.
    const known = isMoved ? new Map<string, Manifest>() : snapshot.manifests
    const list = metadata && !unknownIn(metadata) ? currentSnapshot(metadata)?.['manifest-list'] : undefined
    let manifests: Manifest[] | string = []
    if (list === offer?.snapshot['manifest-list'] && offer) manifests = offer.manifests
    else if (list)
      manifests = list === this.list && !isMoved ? [...known.values()] : await this.manifestsIn(list, known)
    if (typeof manifests === 'string') {
      // Its snapshot may have been replaced, and have expired, since the catalog answered.
      const newer = await this.table.load()
      if (newer && currentSnapshot(newer)?.['manifest-list'] === list) throw reader.damage(manifests, 'it is missing')
      return this.take(newer)
    }
    snapshot.update(metadata, manifests, await this.deletes.resolve(manifests, snapshot.deletes))
    this.list = list
  }

  /** Or the location of a file that is missing. */
  private async manifestsIn(location: string, known: Map<string, Manifest>): Promise<Manifest[] | string> {
    const { reader } = this
    const list = await reader.list(location)
    if (!list) return location
    const found = await mapLimited(
      list.manifests,
      READS_AT_ONCE,
      async (listed) => known.get(listed.manifest_path) ?? (await reader.manifest(listed)) ?? listed.manifest_path,
    )
    return found.find((each) => typeof each === 'string') ?? (found as Manifest[])
  }
}
