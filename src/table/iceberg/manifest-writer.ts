import { mapLimited } from '../../core/concurrency.ts'
import { sumOf } from '../../core/sum.ts'
import { decodeAvroFile, encodeAvroFile } from './avro-files.ts'
import {
  ADDED,
  DATA,
  type DataFileRecord,
  DELETED,
  type EntryRecord,
  EXISTING,
  entrySchema,
  LIST_SCHEMA,
  type PartitionSummary,
} from './manifest-schemas.ts'
import { type Entry, holdsData, type Manifest, type ManifestKind, type ManifestReader } from './manifests.ts'
import type { SnapshotId, TableMetadata } from './metadata.ts'
import { manifestPath, REMOVALS, TIME } from './own-files.ts'
import type { Partitioning } from './partitioning.ts'

// Each commit adds a manifest, and readers open every one. So manifests of about one size are merged as soon as there are
// a few, which rewrites an entry only a few times in its life, and keeps the list short however many commits there are.

const MERGED_AT_ONCE = 8
/** A manifest with this many files is left as it is. */
const FULL = 4096

/** A file for a manifest, with its partition as the values of the spec's fields. */
export type NewFile = Omit<DataFileRecord, 'partition'> & { partition: unknown[] }

/** A delete file. It is listed under the spec of its data file: that of this manifest, or else the table's. */
export interface NewDeletes {
  file: NewFile
  beside?: ManifestKind
}

type NewEntry = Omit<EntryRecord, 'data_file'> & { data_file: NewFile }

interface NewSnapshot {
  id: SnapshotId
  sequence: number
  time: number
}

/** Makes the manifests of one snapshot, in memory. */
export class ManifestWriter {
  /** What must be stored before the commit, by path. */
  readonly files = new Map<string, Buffer>()
  readonly removed: Entry[] = []

  /** @param kind of the manifests of the table's spec as it is after the commit */
  constructor(
    private readonly table: TableMetadata,
    private readonly snapshot: NewSnapshot,
    private readonly partitioning: Partitioning,
    private readonly kind: () => ManifestKind,
    private readonly reader: ManifestReader,
  ) {}

  /** The snapshot's manifests. Those that nothing is removed from or merged with are not touched. */
  async change(before: Manifest[], add: NewFile[], remove: Set<string>, deletes: NewDeletes[]): Promise<Manifest[]> {
    const { spec, isForeign } = this.partitioning
    const made = await this.adding(add)
    const specOf = ({ beside }: NewDeletes) => beside?.specId ?? spec['spec-id']
    for (const specId of new Set(deletes.map(specOf))) {
      const group = deletes.filter((each) => specOf(each) === specId)
      const files = group.map(({ file }) => file)
      const isOwnSpec = specId === spec['spec-id'] && !isForeign
      made.push(...(await (isOwnSpec ? this.adding(files) : this.adding(files, group[0].beside, null))))
    }
    const kept = new Set<Manifest>()
    for (const manifest of before) {
      if (remove.size > 0 && manifest.live.some(({ path }) => remove.has(path)))
        made.push(await this.without(manifest, remove))
      else if (manifest.live.length > 0) kept.add(manifest)
    }
    const byContent = [[...kept].filter(holdsData), [...kept].filter((manifest) => !holdsData(manifest))]
    for (const group of byContent.flatMap((manifests) => this.dueForMerging(manifests))) {
      made.push(await this.write(group.flatMap(({ live }) => live.map((entry) => this.carried(entry, EXISTING)))))
      for (const manifest of group) kept.delete(manifest)
    }
    return [...made, ...kept]
  }

  /** Writes again each manifest whose entries or summaries still tell of removed files. */
  withoutRemovals(manifests: Manifest[]): Promise<Manifest[]> {
    const { spec, isForeign } = this.partitioning
    return mapLimited(manifests, 1, async (manifest) => {
      if (manifest.deleted.length === 0 || manifest.live.length === 0) return manifest
      const entries = manifest.live.map((entry) => this.carried(entry, EXISTING))
      return manifest.specId === spec['spec-id'] && !isForeign
        ? this.write(entries)
        : this.write(entries, manifest, null)
    })
  }

  /** Returns the list's location. */
  list(manifests: Manifest[], metadata: Record<string, string>): string {
    const { id, sequence } = this.snapshot
    const header = { 'snapshot-id': id, 'sequence-number': `${sequence}`, 'format-version': '2', ...metadata }
    return this.keep(
      'list',
      encodeAvroFile(
        LIST_SCHEMA,
        manifests.map(({ listed }) => listed),
        header,
      ),
    )
  }

  private async adding(files: NewFile[], kind?: ManifestKind, partitions?: null): Promise<Manifest[]> {
    const entries = files.map((data_file) => ({ status: ADDED, snapshot_id: BigInt(this.snapshot.id), data_file }))
    const made: Manifest[] = []
    for (let from = 0; from < entries.length; from += FULL)
      made.push(await this.write(entries.slice(from, from + FULL), kind, partitions))
    return made
  }

  private dueForMerging(manifests: Manifest[]): Manifest[][] {
    const { spec, isForeign } = this.partitioning
    const tiers: Manifest[][] = []
    const isFull = (group: Manifest[]) => sumOf(group, ({ live }) => live.length) >= FULL
    // Oldest first, so that neighbours in time stay neighbours.
    for (const manifest of isForeign ? [] : manifests.toReversed()) {
      if (manifest.specId !== spec['spec-id'] || isFull([manifest])) continue
      const tier = Math.floor(Math.log2(manifest.live.length) / Math.log2(MERGED_AT_ONCE))
      tiers[tier] ??= []
      if (!isFull(tiers[tier])) tiers[tier].push(manifest)
    }
    return tiers.filter((group) => group.length >= MERGED_AT_ONCE || isFull(group))
  }

  /** It keeps the original's spec and summaries, which may be another engine's. */
  private without(manifest: Manifest, remove: Set<string>): Promise<Manifest> {
    const entries = manifest.live.map((entry) => this.carried(entry, remove.has(entry.path) ? DELETED : EXISTING))
    for (const entry of manifest.live) if (remove.has(entry.path)) this.removed.push(entry)
    const kind = { ...manifest, metadata: { ...manifest.metadata, [TIME]: `${this.snapshot.time}` } }
    return this.write(entries, kind, manifest.listed.partitions, `-${REMOVALS}`)
  }

  private carried(entry: Entry, status: number): NewEntry {
    return {
      status,
      snapshot_id: status === DELETED ? BigInt(this.snapshot.id) : entry.snapshotId,
      sequence_number: entry.sequence,
      file_sequence_number: entry.fileSequence,
      data_file: { ...entry.dataFile(), partition: entry.partition },
    }
  }

  private async write(
    entries: NewEntry[],
    { specId, partition, metadata } = this.kind(),
    partitions: PartitionSummary[] | null = this.partitioning.summariesOf(
      entries.map(({ data_file }) => data_file.partition),
    ),
    suffix = '',
  ): Promise<Manifest> {
    const named = (tuple: unknown[]) => Object.fromEntries(partition.fields.map(({ name }, at) => [name, tuple[at]]))
    const records = entries.map(({ data_file: file, ...entry }) => ({
      ...entry,
      data_file: { ...file, content: file.content ?? DATA, partition: named(file.partition) },
    }))
    const holdsDeletes = records.some(({ data_file }) => data_file.content !== DATA)
    const content = holdsDeletes ? 'deletes' : 'data'
    const header = { ...metadata, 'partition-spec-id': `${specId}`, 'format-version': '2', content }
    const bytes = encodeAvroFile(entrySchema(partition, holdsDeletes), records, header)
    const listed = {
      manifest_path: this.keep(`m${this.files.size}${suffix}`, bytes),
      manifest_length: bytes.length,
      partition_spec_id: specId,
      content: Number(holdsDeletes),
      sequence_number: BigInt(this.snapshot.sequence),
      added_snapshot_id: BigInt(this.snapshot.id),
      partitions,
    }
    return this.reader.parse(listed, await decodeAvroFile(bytes))
  }

  private keep(label: string, bytes: Buffer): string {
    const path = manifestPath(this.table, this.snapshot.sequence, this.snapshot.id, label)
    this.files.set(path, bytes)
    return locationOf(this.table, path)
  }
}

export const locationOf = ({ location }: TableMetadata, path: string) => `${location.replace(/\/+$/, '')}/${path}`
