import { forEachLimited, mapLimited } from '../../core/concurrency.ts'
import { when } from '../../core/errors.ts'
import type { StoredObject } from '../../store/store.ts'
import { DamagedLogError, type Expiry, type Removal, type Window } from '../table-format.ts'
import type { CatalogTable } from './catalog-table.ts'
import { beforeCutoff, removing } from './expiry.ts'
import type { ListedManifest } from './manifest-schemas.ts'
import { locationOf } from './manifest-writer.ts'
import { type ManifestReader, READS_AT_ONCE } from './manifests.ts'
import { lastSequence, refAt, type SnapshotEntry, sameTable, type TableMetadata } from './metadata.ts'
import { METADATA_FOLDER, manifestFolder, REMOVALS, sequenceInPath, TIME } from './own-files.ts'

/** Writers of a busy table may come first so often. The next vacuum tries again. */
const MOST_RACES = 10
/** Directly in the folder, and no list. */
const FOREIGN_MANIFEST = new RegExp(`^${METADATA_FOLDER}/(?!snap-)[^/]+\\.avro$`)

/** What vacuum asks of a table. Each answer goes by the table as it is then. */
export class CleanUp {
  constructor(
    private readonly table: CatalogTable,
    private readonly reader: ManifestReader,
    private readonly heldFrom?: () => Promise<number>,
  ) {}

  /** The files of every snapshot that outlasts the cutoff. */
  async *heldFiles({ cutoff, now }: Window): AsyncGenerator<string[]> {
    const heldFrom = await this.heldFrom?.()
    const metadata = await this.table.load()
    const manifests = metadata
      ? [...(await this.manifestsOf(this.without(metadata, beforeCutoff(metadata, cutoff, now, heldFrom)))).values()]
      : []
    for (let from = 0; from < manifests.length; from += READS_AT_ONCE) {
      const some = await mapLimited(manifests.slice(from, from + READS_AT_ONCE), READS_AT_ONCE, (each) =>
        this.reader.manifest(each),
      )
      yield some.flatMap((manifest) => manifest?.live.map(({ path }) => path) ?? [])
    }
  }

  /** From the manifests in the store, as the snapshots of a busy table expire long before its removed files may. */
  async *removedSince({ cutoff, now }: Window): AsyncGenerator<Removal[]> {
    const metadata = await this.table.load()
    if (!metadata) return
    const mayTell = ({ path, modifiedAt }: StoredObject) =>
      modifiedAt > cutoff &&
      (FOREIGN_MANIFEST.test(path) || (path.startsWith(manifestFolder(metadata)) && path.endsWith(`-${REMOVALS}.avro`)))
    for await (const page of this.table.store?.listPages(METADATA_FOLDER) ?? []) {
      const found = await mapLimited(page.filter(mayTell), READS_AT_ONCE, async ({ path, size, modifiedAt }) => {
        const unlisted = { manifest_length: size, partition_spec_id: 0, added_snapshot_id: 0n, partitions: null }
        // Another engine may be writing it, or it may be no manifest.
        const manifest = await this.reader
          .manifest({ ...unlisted, manifest_path: locationOf(metadata, path) })
          .catch(when(DamagedLogError, () => undefined))
        const time = Number(manifest?.metadata[TIME])
        return (
          manifest?.deleted.map((entry) => ({ path: entry.path, removedAt: time <= now ? time : modifiedAt })) ?? []
        )
      })
      yield found.flat()
    }
  }

  /** Removes the snapshots whose files may be gone, and then Sluice's manifests and lists that no snapshot names. */
  async expire({ fileCutoff, now, preview, remove }: Expiry): Promise<void> {
    const heldFrom = await this.heldFrom?.()
    const expired = (metadata: TableMetadata) => beforeCutoff(metadata, fileCutoff, now, heldFrom)
    const metadata = await (preview ? this.table.load() : this.removeSnapshots(expired))
    if (!metadata) return
    const kept = this.without(metadata, preview ? expired(metadata) : [])
    const locations = [...kept.map((snapshot) => snapshot['manifest-list']), ...(await this.manifestsOf(kept)).keys()]
    const named = new Set(locations.map((location) => this.table.pathOf(location)))
    const isUnneeded = ({ path, modifiedAt }: StoredObject) =>
      sequenceInPath(path) <= lastSequence(metadata) && modifiedAt <= fileCutoff && !named.has(path)
    const unneeded = (await this.table.store?.list(manifestFolder(metadata)))?.filter(isUnneeded) ?? []
    await forEachLimited(unneeded, READS_AT_ONCE, remove)
  }

  /** Gives the table as it is afterwards. No ref may move meanwhile, as a catalog drops one whose snapshot is removed. */
  async removeSnapshots(expired: (metadata: TableMetadata) => SnapshotEntry[], mostRaces = MOST_RACES) {
    for (let races = 0; ; races++) {
      const metadata = await this.table.load()
      const updates = metadata ? removing(expired(metadata)) : []
      if (!metadata || updates.length === 0 || races === mostRaces) return metadata
      const refs = Object.entries(metadata.refs ?? {}).map(([name, ref]) => refAt(name, ref['snapshot-id']))
      const outcome = await this.table.commit({ requirements: [sameTable(metadata), ...refs], updates })
      if (!('error' in outcome)) return outcome
      if (!outcome.isConflict && !outcome.isRepeat) throw outcome.error
    }
  }

  private without({ snapshots = [] }: TableMetadata, expired: SnapshotEntry[]): SnapshotEntry[] {
    const gone = new Set(expired)
    return snapshots.filter((snapshot) => !gone.has(snapshot))
  }

  /** By location. Rejects if a list is missing, unless its snapshot has gone too, as nothing then says what it needs. */
  async manifestsOf(snapshots: SnapshotEntry[]): Promise<Map<string, ListedManifest>> {
    const manifests = new Map<string, ListedManifest>()
    await forEachLimited(snapshots, READS_AT_ONCE, async ({ 'snapshot-id': id, 'manifest-list': location }) => {
      const list = await this.reader.list(location)
      if (!list && (await this.table.load())?.snapshots?.some((snapshot) => snapshot['snapshot-id'] === id))
        throw this.reader.damage(location, `it is missing; put it back, or expire the snapshot ${id}`)
      for (const listed of list?.manifests ?? []) manifests.set(listed.manifest_path, listed)
    })
    return manifests
  }
}
