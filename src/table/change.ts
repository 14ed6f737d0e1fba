import { randomUUID } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import { ConfigError, NeedsAttentionError } from '../core/errors.ts'
import { mergeSchemas } from '../engine/merge.ts'
import type { FileStats } from '../engine/stats.ts'
import type { StructType } from '../engine/types.ts'
import type { Store } from '../store/store.ts'
import { type Action, type CommitInfo, ENGINE, type Metadata, toLogPath } from './delta/actions.ts'
import { protocolFor } from './delta/protocol.ts'
import type { Snapshot } from './delta/snapshot.ts'
import { statsJson } from './delta/statistics.ts'
import { COUNT_MARK, HORIZON_MARK, isOwnMark, LAST_COMMIT_MARK } from './marks.ts'
import { ownerMark } from './owner.ts'

export interface MarkChange {
  key: string
  /** Undefined expects the mark to be absent. */
  expect: number | undefined
  next?: number
}

export interface DataFile {
  path: string
  stamp: number
  size: number
  partitionValues: Record<string, string | null>
  /** Or Delta's JSON for them. */
  stats: FileStats | string
}

export interface StoredFile {
  store: Store
  path: string
  size: number
}

export interface Change {
  /** The table's id when the work began. If a rival has created the table since, the change is fenced. */
  tableId?: string
  add?: DataFile[]
  /** Paths of files that must still be live. */
  remove?: string[]
  /** False if the rows stay the same, as in compaction. */
  dataChange?: boolean
  /** For the table's history. */
  operation?: string
  /** Merged into the table's. Needed to create the table. */
  schema?: StructType
  /** May differ from the table's only while it has no live files. */
  partitionColumns?: string[]
  /** Set if absent; the table must not have another value. */
  properties?: Record<string, string>
  /** Of the side files, such as letters, that this commit makes reachable. */
  oldestStamp?: number
  /** The side files themselves. As for `add`, the change is fenced if one of them is gone. */
  sideFiles?: StoredFile[]
  /** For a record's table: its dataset's home table. The first to name itself owns the table, and others are refused. */
  home?: { id: string; version: number }
  /** Commits although a RESTORE or a broken commit has taken rows. What is left counts as the table from then on. */
  acceptRestore?: boolean
  marks: MarkChange[]
}

const SIDE_FOLDERS = ['_dead_letters', '_delta_log', '_sluice']

/** The actions that make the change on top of this snapshot, or why it is fenced. */
export function planCommit(snapshot: Snapshot, change: Change, id: string, now: number): Action[] | { fenced: string } {
  const { add = [], remove = [], dataChange = true, operation = 'WRITE' } = change
  const fenced = conflictOf(snapshot, change)
  if (fenced) return { fenced }
  const schema =
    snapshot.schema && change.schema ? mergeSchemas(snapshot.schema, change.schema) : (snapshot.schema ?? change.schema)
  if (schema === null) return { fenced: "the table's schema disagrees" }
  if (!schema) throw new Error('the commit that creates a table needs a schema')
  if (dataChange && remove.length > 0 && snapshot.properties['delta.appendOnly'] === 'true') {
    throw new NeedsAttentionError('rows cannot be removed from a table that sets delta.appendOnly')
  }

  const metaData: Metadata = {
    ...(snapshot.metadata ?? { id, format: { provider: 'parquet', options: {} }, createdTime: now }),
    schemaString:
      snapshot.metadata && schema === snapshot.schema ? snapshot.metadata.schemaString : JSON.stringify(schema),
    partitionColumns: change.partitionColumns ?? snapshot.metadata?.partitionColumns ?? [],
    configuration: { ...snapshot.properties, ...change.properties },
  }
  const { partitionColumns } = metaData
  checkPartitionColumns(partitionColumns, schema)
  const partitioning = [...partitionColumns].sort()
  if (add.some((file) => !isDeepStrictEqual(Object.keys(file.partitionValues).sort(), partitioning))) {
    return { fenced: 'a file is partitioned by other columns than the table' }
  }

  const actions: Action[] = []
  const protocol = protocolFor(schema, snapshot.protocol)
  if (protocol !== snapshot.protocol) actions.push({ protocol })
  if (!isDeepStrictEqual(metaData, { configuration: {}, ...snapshot.metadata })) actions.push({ metaData })
  const txns = Array.from(marksToWrite(snapshot, change, id), ([appId, version]) => ({
    txn: { appId, version, lastUpdated: now },
  }))
  for (const txn of txns.slice(0, -1)) actions.push(txn)
  for (const live of remove.flatMap((path) => snapshot.files.get(path) ?? [])) {
    const { path, partitionValues, size } = live
    actions.push({
      remove: { path, deletionTimestamp: now, dataChange, extendedFileMetadata: true, partitionValues, size },
    })
  }
  for (const { path, partitionValues, size, stats } of add) {
    const file = { path: toLogPath(path), partitionValues, size, modificationTime: now, dataChange }
    actions.push({ add: { ...file, stats: typeof stats === 'string' ? stats : statsJson(stats, partitionColumns) } })
  }
  // The mark of the last commit ends it, so a checkpoint that was built on a cut commit lacks that too.
  actions.push(txns[txns.length - 1])
  const commitInfo: CommitInfo = {
    timestamp: now,
    operation,
    operationParameters: {},
    engineInfo: ENGINE,
    txnId: randomUUID(),
    // No row of the table was read to make it, so other engines may order their own work before it.
    isBlindAppend: dataChange && remove.length === 0 && operation === 'WRITE',
    sluice: { actions: actions.length + 1, previous: snapshot.mark(LAST_COMMIT_MARK), accepts: change.acceptRestore },
  }
  return [{ commitInfo }, ...actions]
}

function conflictOf(snapshot: Snapshot, change: Change): string | undefined {
  const { marks, add = [], remove = [], properties = {}, partitionColumns, oldestStamp = Infinity } = change
  const moved = marks.find(({ key, expect }) => snapshot.mark(key) !== expect)
  if (moved) return `the mark ${moved.key} is ${snapshot.mark(moved.key)}, not ${moved.expect}`
  const horizon = snapshot.mark(HORIZON_MARK) ?? -Infinity
  if (oldestStamp <= horizon || add.some(({ stamp }) => stamp <= horizon)) return 'a file is older than the horizon'
  if (remove.some((path) => !snapshot.files.has(path))) return 'a file to remove is no longer live'
  const property = Object.keys(properties).find(
    (key) => (snapshot.properties[key] ?? properties[key]) !== properties[key],
  )
  if (property) return `the property ${property} has another value`
  const repartitions = partitionColumns && !isDeepStrictEqual(partitionColumns, snapshot.metadata?.partitionColumns)
  return repartitions && snapshot.files.size > 0 ? 'the table is partitioned by other columns' : undefined
}

/** The change's own, and those that every commit keeps up. */
function marksToWrite(snapshot: Snapshot, change: Change, id: string): Map<string, number> {
  const moved = new Map<string, number>()
  for (const { key, next } of [...change.marks, ...ownerMark(snapshot, change, id)]) {
    if (next === undefined) continue
    if (!Number.isSafeInteger(next) || moved.has(key)) throw new RangeError(`the mark ${key} cannot move to ${next}`)
    moved.set(key, next)
  }
  moved.set(COUNT_MARK, 0).set(LAST_COMMIT_MARK, snapshot.version + 1)
  const added = [...moved.keys()].filter((key) => isOwnMark(key) && snapshot.mark(key) === undefined)
  return moved.set(COUNT_MARK, snapshot.marks.ownCount + added.length)
}

function checkPartitionColumns(names: string[], schema: StructType): void {
  for (const name of names) {
    if (!schema.fields.some((field) => field.name === name)) {
      throw new ConfigError(`the partition column ${name} is not a column of the table`)
    }
    const exposed = SIDE_FOLDERS.find((folder) => folder.startsWith(name))
    if (exposed)
      throw new ConfigError(`a partition column named ${name} would let delta-rs's VACUUM delete ${exposed}/`)
  }
}
