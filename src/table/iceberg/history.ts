import { mapLimited } from '../../core/concurrency.ts'
import { jsonOf } from '../../core/json.ts'
import type { CommitSummary, HistoryRange, Removal } from '../table-format.ts'
import { ADDED } from './manifest-schemas.ts'
import { entriesOf, holdsData, type Listed, type ManifestReader, READS_AT_ONCE } from './manifests.ts'
import { ancestry, type SnapshotEntry, sequenceOf, type TableMetadata } from './metadata.ts'
import { statsOf } from './metrics.ts'
import { MOVED_MARKS, OPERATION, TIME } from './own-files.ts'
import { encodeDeletes, type PositionDeletes } from './position-deletes.ts'
import { Definition, versionAt } from './snapshot.ts'

export const timeOf = ({ summary, 'timestamp-ms': timestamp }: SnapshotEntry) => Number(summary?.[TIME] ?? timestamp)

/** The commits of the main branch. */
export async function* readHistory(
  reader: ManifestReader,
  positionDeletes: PositionDeletes,
  metadata: TableMetadata,
  range: HistoryRange,
): AsyncGenerator<CommitSummary> {
  const { since, until, newestFirst } = range
  const definition = new Definition(metadata)
  const versionOf = (snapshot: SnapshotEntry) => versionAt(metadata, sequenceOf(snapshot))
  const line = ancestry(metadata).filter((snapshot) => versionOf(snapshot) >= since && versionOf(snapshot) <= until)
  const fileOf = ({ entry, manifest }: Listed, deletes: string | undefined) => ({
    ...(deletes && { deletes }),
    path: entry.path,
    size: entry.size,
    rows: entry.rows < 0 ? undefined : entry.rows,
    partitionValues: definition.partitionValuesOf(entry, manifest) ?? {},
    get stats() {
      return statsOf(entry.dataFile(), definition.columns)
    },
  })
  for await (const { snapshot, changes } of changesIn(
    reader,
    newestFirst ? line : line.reverse(),
    newestFirst ? 1 : READS_AT_ONCE,
  )) {
    const around = changes && (await deletesAround(changes, reader, positionDeletes))
    if (!around && newestFirst) return
    if (!around) continue
    const { kept, before, after } = around
    const {
      operation,
      [OPERATION]: own,
      'deleted-records': deleted = 0,
      'added-records': added = 0,
      'added-position-deletes': hidden = 0,
      'removed-position-deletes': hiddenBefore = 0,
    } = snapshot.summary ?? {}
    const isRearranged = operation === 'replace'
    const thinned = isRearranged ? [] : kept.filter((file) => before(file) !== after(file))
    yield {
      version: versionOf(snapshot),
      time: timeOf(snapshot),
      operation: own ?? operation?.toUpperCase(),
      isOwn: own !== undefined,
      isRearranged,
      marks: new Map(jsonOf(changes.header[MOVED_MARKS] ?? '[]') as [string, number][]),
      added: changes.added.filter(isData).map((file) => fileOf(file, after(file))),
      removed: isRearranged ? [] : changes.removed.filter(isData).map((file) => fileOf(file, before(file))),
      thinned: thinned.map((file) => ({ ...fileOf(file, after(file)), deletesBefore: before(file) })),
      deletedRows: isRearranged
        ? 0
        : Math.max(Number(deleted) - Number(added) + Number(hidden) - Number(hiddenBefore), 0),
    }
  }
}

/** Those of the snapshots that the table still has. */
export async function* readRemovals(reader: ManifestReader, metadata: TableMetadata): AsyncGenerator<Removal[]> {
  const removing = ancestry(metadata).filter(({ summary }) => summary?.operation !== 'append')
  for await (const { snapshot, changes } of changesIn(reader, removing, READS_AT_ONCE))
    yield changes?.removed.map(({ entry }) => ({ path: entry.path, removedAt: timeOf(snapshot) })) ?? []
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

/** The data and delete files that a snapshot adds and removes. Undefined if it has expired meanwhile. */
async function changesOf(reader: ManifestReader, snapshot: SnapshotEntry) {
  const id = BigInt(snapshot['snapshot-id'])
  const list = await reader.list(snapshot['manifest-list'])
  if (!list) return undefined
  const own = await reader.manifests(list.manifests.filter((listed) => listed.added_snapshot_id === id))
  if (!own) return undefined
  const [live, deleted] = [entriesOf(own, 'live'), entriesOf(own, 'deleted')]
  const isNew = ({ entry }: Listed) => entry.status === ADDED && entry.snapshotId === id
  return {
    header: list.metadata,
    added: live.filter(isNew),
    removed: deleted.filter(({ entry }) => entry.snapshotId === id),
    /** What it keeps of its parent: in its own manifests, and in older ones that have not been read. */
    carried: live.filter((each) => !isNew(each)),
    older: list.manifests.filter((listed) => listed.added_snapshot_id !== id),
  }
}

type Changes = NonNullable<Awaited<ReturnType<typeof changesOf>>>

const isData = ({ manifest }: Listed) => holdsData(manifest)

/** Each data file's deletes before and after a snapshot, and the files that outlast it. Undefined if it has expired. */
async function deletesAround(
  { added, removed, carried, older }: Changes,
  reader: ManifestReader,
  deletes: PositionDeletes,
) {
  const hasDeletes = older.some(({ content }) => content) || !carried.every(isData)
  const mayMatter = ![...added, ...removed].every(isData) || (removed.length > 0 && hasDeletes)
  const manifests = await reader.manifests(mayMatter ? older : [])
  if (!manifests) return undefined
  const kept = mayMatter ? carried.concat(entriesOf(manifests, 'live')) : []
  async function lookUp(entries: Listed[]) {
    const applying = await deletes.applying(kept.concat(entries))
    return ({ entry }: Listed) => {
      const files = applying.get(entry.path)
      return files && encodeDeletes(files)
    }
  }
  return { kept, before: await lookUp(removed), after: await lookUp(added) }
}
