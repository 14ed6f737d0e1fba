import { randomBytes } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { isAhead } from '../../core/clock.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { isHidden } from '../../engine/hidden-partitions.ts'
import { type Field, type StructType, structOf } from '../../engine/types.ts'
import { HISTORY_FLOOR_MARK } from '../marks.ts'
import type { Commit, StoredDeletes } from '../table-format.ts'
import { beyondCount, removing } from './expiry.ts'
import { addSchema, nextSchemaId } from './field-ids.ts'
import { DATA, PATH_ID, POSITION_DELETES } from './manifest-schemas.ts'
import { locationOf, ManifestWriter, type NewDeletes, type NewFile } from './manifest-writer.ts'
import { holdsData, type Manifest, type ManifestReader, rowsOf } from './manifests.ts'
import {
  currentSnapshot,
  lastSequence,
  refAt,
  type SnapshotEntry,
  sameFieldIds,
  sameSchema,
  sameTable,
  type TableMetadata,
  type TableUpdate,
} from './metadata.ts'
import { metricsMaker } from './metrics.ts'
import { MOVED_MARKS, OPERATION, TIME } from './own-files.ts'
import { Partitioning } from './partitioning.ts'
import {
  COLUMN_NOTES,
  CREATED_AT,
  LAST_SNAPSHOT,
  MARK_PREFIX,
  PARTITION_COLUMNS,
  RESERVED_IDS,
  TABLE_ID,
} from './properties.ts'
import { columnsOf, fromIceberg, notesOf, toIceberg } from './schema.ts'
import type { Definition, Snapshot } from './snapshot.ts'

// No requirement can assert a property, and marks are properties. So every commit adds a snapshot, empty if need be, and
// requires that the main branch has not moved.

/** All that one try of a commit stores and sends. */
export interface Offer {
  update: TableUpdate
  snapshot: SnapshotEntry
  manifests: Manifest[]
  /** To be stored first, by path. */
  files: Map<string, Buffer>
}

export const withoutHidden = ({ fields }: StructType) => structOf(fields.filter((field) => !isHidden(field)))

/** @param base of a table that is in the catalog, if only as a draft */
export async function offerOf(
  commit: Commit,
  base: Snapshot,
  reader: ManifestReader,
  maxSnapshots: number,
  catalogTime: number,
  heldFrom?: number,
): Promise<Offer> {
  const metadata = base.metadata as TableMetadata
  const { schema, schemaId, partitioning, ...defining } = redefine(commit, base, metadata)
  if (partitioning.isForeign && commit.add.length > 0)
    throw new NeedsAttentionError(
      `another engine has partitioned ${metadata.location} by ${partitioning.columnNames.join(', ')}`,
    )

  const { time } = commit
  const [id, sequence] = [String(randomBytes(8).readBigUInt64BE() >> 1n), lastSequence(metadata) + 1]
  const kind = () => ({
    specId: partitioning.spec['spec-id'],
    partition: partitioning.avroSchema,
    metadata: {
      schema: JSON.stringify({ ...toIceberg(schema), 'schema-id': schemaId }),
      'schema-id': `${schemaId}`,
      'partition-spec': JSON.stringify(partitioning.spec.fields),
    },
  })
  const writer = new ManifestWriter(metadata, { id, sequence, time }, partitioning, kind, reader)
  const metricsOf = metricsMaker([...columnsOf(schema)], commit.properties)
  const add = commit.add.map(({ path, size, partitionValues, stats }) => ({
    file_path: locationOf(metadata, path),
    file_format: 'PARQUET',
    file_size_in_bytes: size,
    partition: partitioning.tupleOf(partitionValues),
    ...metricsOf(stats),
  }))
  const added = new Map(commit.add.map(({ path }, at) => [path, add[at]]))
  const deletes = commit.thin.map((each): NewDeletes => {
    const { entry, manifest } = base.files.get(each.path)?.listed ?? {}
    const { partition } = entry ?? (added.get(each.path) as NewFile)
    return { file: deleteFileOf(each, base, partition), beside: manifest }
  })
  const remove = new Set([...commit.remove, ...unneededDeletes(commit, base)])
  const before = [...base.manifests.values()]
  const kept = commit.marks.has(HISTORY_FLOOR_MARK) ? await writer.withoutRemovals(before) : before
  const manifests = await writer.change(kept, add, remove, deletes)
  const [data, deleting] = [manifests.filter(holdsData), manifests.filter((manifest) => !holdsData(manifest))]
  const removed = writer.removed.filter(({ content }) => content === DATA)
  const removedDeletes = writer.removed.filter(({ content }) => content !== DATA)

  const parent = currentSnapshot(metadata)?.['snapshot-id']
  const rows = sumOf(data, (manifest) => manifest.rows)
  // A catalog refuses a snapshot that is older than the table's last change. After one that is dated ahead, it
  // refuses every engine's changes of columns and properties until that time has come.
  const timestamp = Math.max(isAhead(time, catalogTime) ? catalogTime : time, metadata['last-updated-ms'])
  const counts = {
    'added-data-files': add.length,
    'added-records': sumOf(add, ({ record_count }) => Math.max(Number(record_count), 0)),
    'added-files-size': sumOf([...commit.add, ...commit.thin], ({ size }) => size),
    'deleted-data-files': removed.length,
    'deleted-records': rowsOf(removed),
    'added-delete-files': deletes.length,
    'added-position-delete-files': deletes.length,
    'added-position-deletes': sumOf(commit.thin, ({ deletedRows }) => deletedRows),
    'removed-delete-files': removedDeletes.length,
    'removed-position-delete-files': removedDeletes.length,
    'removed-position-deletes': rowsOf(removedDeletes),
    'removed-files-size': sumOf(writer.removed, ({ size }) => size),
    [TIME]: timestamp === time ? 0 : time,
  }
  const snapshot: SnapshotEntry = {
    'snapshot-id': id,
    'parent-snapshot-id': parent,
    'sequence-number': sequence,
    'timestamp-ms': timestamp,
    'schema-id': schemaId,
    'manifest-list': writer.list(manifests, {
      'parent-snapshot-id': parent ?? 'null',
      [MOVED_MARKS]: JSON.stringify([...commit.marks]),
    }),
    summary: {
      operation: operationOf(commit),
      [OPERATION]: commit.operation,
      ...Object.fromEntries(Object.entries(counts).flatMap(([key, count]) => (count ? [[key, `${count}`]] : []))),
      'total-records': `${rows}`,
      'total-data-files': `${sumOf(data, ({ live }) => live.length)}`,
      'total-files-size': `${sumOf(manifests, ({ bytes }) => bytes)}`,
      'total-delete-files': `${sumOf(deleting, ({ live }) => live.length)}`,
      'total-position-deletes': `${sumOf(deleting, (manifest) => manifest.rows)}`,
      'total-equality-deletes': '0',
    },
  }

  const properties = {
    ...commit.properties,
    ...defining.properties,
    ...Object.fromEntries(Array.from(commit.marks, ([key, value]) => [MARK_PREFIX + key, `${value} ${time}`])),
    ...(base.version < 0 && { [CREATED_AT]: `${time}` }),
    [TABLE_ID]: commit.tableId,
    [LAST_SNAPSHOT]: `${id} ${rows}`,
  }
  const changed = Object.entries(properties).filter(([key, value]) => metadata.properties?.[key] !== value)
  const sameSpec = { type: 'assert-default-spec-id', 'default-spec-id': metadata['default-spec-id'] }
  const update = {
    requirements: [
      sameTable(metadata),
      refAt('main', parent ?? null),
      sameSchema(metadata),
      sameSpec,
      ...defining.requirements,
    ],
    updates: [
      ...defining.updates,
      { action: 'add-snapshot', snapshot },
      { action: 'set-snapshot-ref', 'ref-name': 'main', ...metadata.refs?.main, type: 'branch', 'snapshot-id': id },
      { action: 'set-properties', updates: Object.fromEntries(changed) },
      ...removing(
        beyondCount(
          { ...metadata, properties: { ...metadata.properties, ...properties } },
          maxSnapshots - 1,
          time,
          heldFrom,
        ),
      ),
    ],
  }
  return { update, snapshot, manifests, files: writer.files }
}

/** As its manifest spells it, or will. Readers compare a delete file's locations with that letter by letter. */
export const dataLocationOf = ({ files, metadata }: Snapshot, path: string) =>
  files.get(path)?.listed.entry.dataFile().file_path ?? locationOf(metadata as TableMetadata, path)

/** Its whole bounds tell readers that it is for one data file only. */
function deleteFileOf({ path, file, size, deletedRows }: StoredDeletes, base: Snapshot, partition: unknown[]): NewFile {
  const location = dataLocationOf(base, path)
  const bounds = [{ key: PATH_ID, value: Buffer.from(location) }]
  return {
    content: POSITION_DELETES,
    file_path: locationOf(base.metadata as TableMetadata, file),
    file_format: 'PARQUET',
    file_size_in_bytes: size,
    partition,
    record_count: deletedRows,
    lower_bounds: bounds,
    upper_bounds: bounds,
    referenced_data_file: location,
  }
}

/** The delete files that no data file needs once the commit has removed some, and given others new ones. */
function unneededDeletes({ remove, thin }: Commit, base: Snapshot): string[] {
  const done = new Set([...remove, ...thin.map(({ path }) => path)])
  // An append removes nothing.
  if (done.size === 0) return []
  const needed = new Set(
    [...base.deletes].flatMap(([path, { files }]) => (done.has(path) ? [] : files.map((file) => file.path))),
  )
  return base.deleteFiles.filter((path) => !needed.has(path))
}

function operationOf({ add, remove, thin, dataChange }: Commit): string {
  if (remove.length + thin.length === 0) return 'append'
  return !dataChange ? 'replace' : add.length > 0 ? 'overwrite' : 'delete'
}

/** The schema and the spec after the commit, and its part that makes them so. */
function redefine(commit: Commit, base: Snapshot, metadata: TableMetadata) {
  const old = base.definition as Definition
  const update: TableUpdate = { requirements: [], updates: [] }
  const hasSamePartitions = isDeepStrictEqual(commit.partitionColumns, base.partitionColumns)
  if (commit.schema === base.schema && hasSamePartitions) {
    const same = {
      schema: withoutHidden(old.schema),
      schemaId: metadata['current-schema-id'],
      partitioning: old.partitioning,
    }
    return { ...update, ...same, properties: {} }
  }

  const { schema, fresh } = old.ids.assign(withoutHidden(commit.schema))
  const wanted = toIceberg(schema)
  const known = metadata.schemas.findLast((each) => isDeepStrictEqual(toIceberg(fromIceberg(each)), wanted))?.[
    'schema-id'
  ]
  update.requirements.push(sameFieldIds(metadata))
  if (known === undefined) update.updates.push(addSchema(metadata, schema, fresh))
  if (known !== metadata['current-schema-id'])
    update.updates.push({ action: 'set-current-schema', 'schema-id': known ?? -1 })

  const columns = commit.partitionColumns.map(
    (name) => commit.schema.fields.find((field) => field.name === name) as Field,
  )
  const partitioning =
    old.partitioning.isForeign && hasSamePartitions ? old.partitioning : Partitioning.of(columns, schema, metadata)
  const { spec } = partitioning
  const isNew = !metadata['partition-specs'].some((each) => each['spec-id'] === spec['spec-id'])
  if (isNew) {
    update.requirements.push({
      type: 'assert-last-assigned-partition-id',
      'last-assigned-partition-id': metadata['last-partition-id'] ?? 999,
    })
    update.updates.push({ action: 'add-spec', spec })
  }
  if (spec['spec-id'] !== metadata['default-spec-id'])
    update.updates.push({ action: 'set-default-spec', 'spec-id': isNew ? -1 : spec['spec-id'] })

  const properties = {
    [COLUMN_NOTES]: JSON.stringify(notesOf(schema)),
    [PARTITION_COLUMNS]: partitioning.recorded,
    [RESERVED_IDS]: old.ids.reservedBeside(schema),
  }
  return { ...update, schema, schemaId: known ?? nextSchemaId(metadata), partitioning, properties }
}
