import { posix } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { forEachLimited } from '../../core/concurrency.ts'
import { SluiceError } from '../../core/errors.ts'
import { jsonOf } from '../../core/json.ts'
import { jsonBytes } from '../../store/json.ts'
import { isAbsolute } from '../../store/paths.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import { FORGOTTEN_FILES_PATH } from '../side-paths.ts'
import type { CatalogTable } from './catalog-table.ts'
import type { CleanUp } from './clean-up.ts'
import { heldByRefs, isShared } from './expiry.ts'
import { type ManifestReader, READS_AT_ONCE } from './manifests.ts'
import { lastSequence, type SnapshotEntry, sequenceOf, type TableMetadata } from './metadata.ts'
import { dataFolder, METADATA_FOLDER, manifestFolder, sequenceInPath } from './own-files.ts'
import { GC_ENABLED } from './properties.ts'
import { versionAt } from './snapshot.ts'

/** Unlike a vacuum, this cannot leave the work to the next time. */
const MOST_RACES = 200
/** Another engine's manifest that no snapshot names may be waiting for its commit. */
const FOREIGN_GRACE = 3_600_000
/** Directly in the folder, as Sluice's own are not. */
const FOREIGN_FILE = new RegExp(`^${METADATA_FOLDER}/[^/]+\\.(avro|stats|puffin)$`)

/** Removes a table's snapshots before a version, and deletes the manifests, lists and statistics that only they need. */
export class HistoryPurge {
  constructor(
    private readonly table: CatalogTable,
    private readonly reader: ManifestReader,
    private readonly cleanUp: CleanUp,
    private readonly state: Store,
    private readonly floor: number,
  ) {}

  /** Returns why something stays. */
  async run(now: number, signal?: AbortSignal): Promise<string[]> {
    const { table, cleanUp, state } = this
    const before = (await table.load()) as TableMetadata
    if (isShared(before))
      return [`${table.name} sets ${GC_ENABLED} to false, so its earlier snapshots stay: unset it, and erase again`]
    // Only their snapshots tell that other engines' files are this table's, so a second run needs the list.
    const noted = (jsonOf(await state.get(FORGOTTEN_FILES_PATH)) ?? []) as string[]
    const ofDoomed = await this.filesOf(before, this.doomed(before))
    const forgotten = new Set([...noted, ...ofDoomed.filter((path) => !path.startsWith(manifestFolder(before)))])
    if (forgotten.size > 0) await state.put(FORGOTTEN_FILES_PATH, [jsonBytes([...forgotten])])
    const metadata = (await cleanUp.removeSnapshots((each) => this.doomed(each), MOST_RACES)) as TableMetadata
    if (this.doomed(metadata).length > 0)
      throw new SluiceError('FENCED', `other writers kept the snapshots of ${table.name} from being removed; try again`)

    const store = table.store as Store
    const listed = await store.list(METADATA_FOLDER)
    const kept = (await table.load()) as TableMetadata
    const named = new Set(await this.filesOf(kept, kept.snapshots ?? []))
    const hasNeighbour = (await store.listFolders(METADATA_FOLDER)).some((each) => each !== kept['table-uuid'])
    const strays: string[] = []
    const isUnneeded = async ({ path, modifiedAt }: StoredObject) => {
      if (named.has(path)) return false
      if (path.startsWith(manifestFolder(kept))) return this.isBefore(kept, sequenceInPath(path) - 1)
      if (path.includes('.metadata.json')) return this.quotesPartitions(kept, await store.get(path))
      if (forgotten.has(path) || !FOREIGN_FILE.test(path)) return forgotten.has(path)
      const isAbandoned = !hasNeighbour && modifiedAt <= now - FOREIGN_GRACE
      if (!isAbandoned) strays.push(path)
      return isAbandoned
    }
    await forEachLimited(listed, READS_AT_ONCE, async (file) => {
      signal?.throwIfAborted()
      if (await isUnneeded(file)) await store.delete(file.path)
    })
    const dataFiles = [...forgotten].filter((path) => !named.has(path) && !path.startsWith(`${METADATA_FOLDER}/`))
    const [outside, inside] = [true, false].map((is) => dataFiles.filter((path) => isAbsolute(path) === is))
    await forEachLimited(inside, READS_AT_ONCE, (path) => store.delete(path))
    await state.delete(FORGOTTEN_FILES_PATH)
    return [...this.holdingRefs(kept), ...this.describeStrays([...strays, ...outside])]
  }

  private isBefore(metadata: TableMetadata, sequence: number): boolean {
    return versionAt(metadata, sequence) < this.floor
  }

  private doomed(metadata: TableMetadata): SnapshotEntry[] {
    const held = new Set([...heldByRefs(metadata).values()].flat())
    return (metadata.snapshots ?? []).filter((each) => this.isBefore(metadata, sequenceOf(each)) && !held.has(each))
  }

  private holdingRefs(metadata: TableMetadata): string[] {
    return [...heldByRefs(metadata)]
      .filter(([, snapshots]) => snapshots.some((each) => this.isBefore(metadata, sequenceOf(each))))
      .map(([name]) => {
        const ref = `the ${metadata.refs?.[name].type} ${name} of ${this.table.name}`
        return `${ref} keeps an earlier version, with all of its rows: drop it, and erase again`
      })
  }

  private describeStrays(paths: string[]): string[] {
    if (paths.length === 0) return []
    const files = `${posix.basename(paths.sort()[0])}${paths.length > 1 ? ` and ${paths.length - 1} more files` : ''}`
    return [`another engine has left ${files} in ${this.table.name}, which no snapshot names: remove its orphan files`]
  }

  /** The paths of the snapshots' lists, manifests and statistics, and of other engines' data files in them. */
  private async filesOf(metadata: TableMetadata, snapshots: SnapshotEntry[]): Promise<string[]> {
    const ids = new Set(snapshots.map((snapshot) => snapshot['snapshot-id']))
    const statistics = [...(metadata.statistics ?? []), ...(metadata['partition-statistics'] ?? [])]
    const manifests = await this.cleanUp.manifestsOf(snapshots)
    const locations = [
      ...snapshots.map((snapshot) => snapshot['manifest-list']),
      ...manifests.keys(),
      ...statistics.flatMap((each) => (ids.has(each['snapshot-id']) ? each['statistics-path'] : [])),
    ]
    const paths = new Set(locations.map((location) => this.table.pathOf(location)))
    await forEachLimited(manifests.values(), READS_AT_ONCE, async (listed) => {
      for (const { path } of (await this.reader.manifest(listed))?.live ?? [])
        if (!path.startsWith(dataFolder(metadata))) paths.add(path)
    })
    return [...paths]
  }

  /**
   * A metadata file quotes rows only where another engine's summary of a snapshot names partitions. The others are the
   * catalog's to delete.
   */
  private quotesPartitions(kept: TableMetadata, bytes: Buffer | null): boolean {
    const old = jsonOf(bytes?.[0] === 0x1f ? gunzipSync(bytes) : bytes) as TableMetadata | undefined
    if (old?.['table-uuid'] !== kept['table-uuid'] || lastSequence(old) > lastSequence(kept)) return false
    const stillThere = new Set(kept.snapshots?.map(sequenceOf))
    return (old.snapshots ?? []).some(
      (each) =>
        !stillThere.has(sequenceOf(each)) &&
        this.isBefore(kept, sequenceOf(each)) &&
        Object.keys(each.summary ?? {}).some((key) => key.startsWith('partitions.')),
    )
  }
}
