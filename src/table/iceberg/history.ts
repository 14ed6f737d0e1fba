import { mapLimited } from '../../core/concurrency.ts'
import { jsonOf } from '../../core/json.ts'
import type { CommitSummary, HistoryRange, Removal } from '../table-format.ts'
import { ADDED } from './manifest-schemas.ts'
import { type Entry, type Manifest, type ManifestReader, READS_AT_ONCE } from './manifests.ts'
import { ancestry, type SnapshotEntry, sequenceOf, type TableMetadata } from './metadata.ts'
import { MOVED_MARKS, OPERATION, TIME } from './own-files.ts'
import { Definition, versionAt } from './snapshot.ts'

const timeOf = ({ summary, 'timestamp-ms': timestamp }: SnapshotEntry) => Number(summary?.[TIME] ?? timestamp)

/** The commits of the main branch. */
export async function* readHistory(
  reader: ManifestReader,
  metadata: TableMetadata,
  range: HistoryRange,
): AsyncGenerator<CommitSummary> {
  const { since, until, newestFirst } = range
  const definition = new Definition(metadata)
  const versionOf = (snapshot: SnapshotEntry) => versionAt(metadata, sequenceOf(snapshot))
  const line = ancestry(metadata).filter((snapshot) => versionOf(snapshot) >= since && versionOf(snapshot) <= until)
  const fileOf = ({ entry, manifest }: Changed) => ({
    path: entry.path,
    size: entry.size,
    rows: entry.rows < 0 ? undefined : entry.rows,
    partitionValues: definition.partitionValuesOf(entry, manifest) ?? {},
  })
  for await (const { snapshot, changes } of changesIn(
    reader,
    newestFirst ? line : line.reverse(),
    newestFirst ? 1 : READS_AT_ONCE,
  )) {
    if (!changes && newestFirst) return
    if (!changes) continue
    const {
      operation,
      [OPERATION]: own,
      'deleted-records': deleted = 0,
      'added-records': added = 0,
    } = snapshot.summary ?? {}
    const isRearranged = operation === 'replace'
    yield {
      version: versionOf(snapshot),
      time: timeOf(snapshot),
      operation: own ?? operation?.toUpperCase(),
      isOwn: own !== undefined,
      isRearranged,
      marks: new Map(jsonOf(changes.header[MOVED_MARKS] ?? '[]') as [string, number][]),
      added: changes.added.map(fileOf),
      removed: isRearranged ? [] : changes.removed.map(fileOf),
      thinned: [],
      deletedRows: isRearranged ? 0 : Math.max(Number(deleted) - Number(added), 0),
    }
  }
}

/** Those of the snapshots that the table still has. */
export async function* readRemovals(reader: ManifestReader, metadata: TableMetadata): AsyncGenerator<Removal[]> {
  const removing = ancestry(metadata).filter(({ summary }) => summary?.operation !== 'append')
  for await (const { snapshot, changes } of changesIn(reader, removing, READS_AT_ONCE))
    yield changes?.removed.map(({ entry }) => ({ path: entry.path, removedAt: timeOf(snapshot) })) ?? []
}

interface Changed {
  entry: Entry
  manifest: Manifest
}

async function* changesIn(reader: ManifestReader, snapshots: SnapshotEntry[], atOnce: number) {
  for (let from = 0; from < snapshots.length; from += atOnce) {
    const some = snapshots.slice(from, from + atOnce)
    yield* await mapLimited(some, atOnce, async (snapshot) => ({
      snapshot,
      changes: await changesOf(reader, snapshot),
    }))
  }
}

/** Undefined if the snapshot has expired meanwhile. */
async function changesOf(reader: ManifestReader, snapshot: SnapshotEntry) {
  const id = BigInt(snapshot['snapshot-id'])
  const list = await reader.list(snapshot['manifest-list'])
  if (!list) return undefined
  const changes = { header: list.metadata, added: [] as Changed[], removed: [] as Changed[] }
  for (const listed of list.manifests) {
    if (listed.added_snapshot_id !== id || listed.content) continue
    const manifest = await reader.manifest(listed)
    if (!manifest) return undefined
    for (const entry of manifest.live)
      if (entry.status === ADDED && entry.snapshotId === id) changes.added.push({ entry, manifest })
    for (const entry of manifest.deleted) if (entry.snapshotId === id) changes.removed.push({ entry, manifest })
  }
  return changes
}
