import { isDeepStrictEqual } from 'node:util'
import { ConfigError, NeedsAttentionError, SluiceError } from '../core/errors.ts'
import { mergeSchemas } from '../engine/merge.ts'
import type { StructType } from '../engine/types.ts'
import type { Store } from '../store/store.ts'
import {
  COUNT_MARK,
  HISTORY_FLOOR_MARK,
  HORIZON_MARK,
  INHERITED_ROWS_MARK,
  isHomeMark,
  isOwnMark,
  LAST_COMMIT_MARK,
  OWNER_MARK,
} from './marks.ts'
import type { Commit, DataFile, LiveFile, StoredDeletes, TableSnapshot } from './table-format.ts'

export interface MarkChange {
  key: string
  /** Undefined expects the mark to be absent. */
  expect: number | undefined
  next?: number
}

export interface StoredFile {
  store: Store
  path: string
  size: number
}

/** A live file as the writer read it. It must still be live, and have the same deletes. */
export interface ReadFile {
  path: string
  was: Pick<LiveFile, 'deletes'>
}

export interface RowDeletion {
  path: string
  /** As in `ReadFile`. A file that the same change adds has none. */
  was?: ReadFile['was']
  /** All of the file's deleted rows after the commit, ascending. The table keeps the array, so it must not be changed. */
  positions: Uint32Array
}

/** What a commit is to do, and what it expects. If any of that no longer holds, it is fenced: nothing of it lands. */
export interface Change {
  /** The table's id when the work began. If a rival has created the table since, the change is fenced. */
  tableId?: string
  add?: DataFile[]
  /** A path alone stands for a file that was read without deletes. */
  remove?: (string | ReadFile)[]
  /** A file that is left without rows is removed instead. */
  deleteRows?: RowDeletion[]
  /** False if the rows stay the same, as in compaction. */
  dataChange?: boolean
  /** For the table's history. */
  operation?: string
  /** Merged into the table's. Needed to create the table. */
  schema?: StructType
  /** May differ from the table's only while it has no live files. */
  partitionColumns?: string[]
  /** Both replace the table's instead. The change sees to it that no file of the old ones stays live. */
  isRewrite?: boolean
  /** Set if absent; the table must not have another value. */
  properties?: Record<string, string>
  /** Set whatever value the table has. */
  replaceProperties?: Record<string, string>
  /** Of the side files, such as letters, that this commit makes reachable. */
  oldestStamp?: number
  /** The side files themselves. As for `add`, the change is fenced if one of them is gone. */
  sideFiles?: StoredFile[]
  /** For a record's table: its dataset's home table. The first to name itself owns the table, and others are refused. */
  home?: { id: string; version: number }
  /** Commits although a rollback or a lost commit has taken rows. What is left counts as the table from then on. */
  acceptRestore?: boolean
  marks: MarkChange[]
  /** One more precondition. It is asked before each try, while the table shows the version that the try builds on. */
  holds?(): boolean
}

export const readFileOf = (file: string | ReadFile): ReadFile =>
  typeof file === 'string' ? { path: file, was: {} } : file

/**
 * The commit that makes the change on top of this snapshot, or why it is fenced.
 * @param thin the change's `deleteRows`, stored
 */
export function planCommit(
  base: TableSnapshot,
  change: Change,
  tableId: string,
  time: number,
  thin: StoredDeletes[] = [],
): Commit | { fenced: string } {
  const { add = [], remove = [], dataChange = true, operation = 'WRITE' } = change
  const partitionColumns = change.partitionColumns ?? base.partitionColumns
  const fenced = conflictOf(base, change)
  if (fenced) return { fenced }
  const schema =
    base.schema && change.schema && !change.isRewrite
      ? mergeSchemas(base.schema, change.schema)
      : (change.schema ?? base.schema ?? undefined)
  if (schema === null) return { fenced: "the table's schema disagrees" }
  if (!schema) throw new SluiceError('STORE_FAILED', 'the table does not exist, or has just been dropped')
  const stray = partitionColumns.find((name) => !schema.fields.some((field) => field.name === name))
  if (stray !== undefined) throw new ConfigError(`the partition column ${stray} is not a column of the table`)
  const partitioning = [...partitionColumns].sort()
  if (add.some((file) => !isDeepStrictEqual(Object.keys(file.partitionValues).sort(), partitioning)))
    return { fenced: 'a file is partitioned by other columns than the table' }
  return {
    tableId,
    time,
    operation,
    schema,
    partitionColumns,
    properties: { ...base.properties, ...change.properties, ...change.replaceProperties },
    marks: marksToWrite(base, change, tableId),
    add,
    remove: remove.map((file) => readFileOf(file).path),
    thin,
    dataChange,
    acceptsLoss: change.acceptRestore,
  }
}

function conflictOf(base: TableSnapshot, change: Change): string | undefined {
  const { marks, add = [], properties = {}, partitionColumns, oldestStamp = Infinity } = change
  const moved = marks.find(({ key, expect }) => base.marks.get(key) !== expect)
  if (moved) return `the mark ${moved.key} is ${base.marks.get(moved.key)}, not ${moved.expect}`
  if (change.holds && !change.holds()) return 'its own precondition no longer holds'
  const horizon = base.marks.get(HORIZON_MARK) ?? -Infinity
  if (oldestStamp <= horizon || add.some(({ stamp }) => stamp <= horizon)) return 'a file is older than the horizon'
  const changed = changedFileOf(base, change)
  if (changed) return changed
  const property = Object.keys(properties).find((key) => (base.properties[key] ?? properties[key]) !== properties[key])
  if (property) return `the property ${property} has another value`
  const repartitions =
    !change.isRewrite && partitionColumns && !isDeepStrictEqual(partitionColumns, base.partitionColumns)
  return repartitions && base.files.size > 0 ? 'the table is partitioned by other columns' : undefined
}

/** Why one of the files that the change was made from is not as it was, if so. */
export function changedFileOf({ files }: TableSnapshot, { add = [], remove = [], deleteRows = [] }: Change) {
  const added = new Set(deleteRows.length > 0 ? add.map(({ path }) => path) : [])
  const read = [...remove.map(readFileOf), ...deleteRows.filter(({ path }) => !added.has(path))]
  if (read.some(({ path }) => !files.has(path))) return 'a file to change is no longer live'
  return read.some(({ path, was }) => files.get(path)?.deletes !== was?.deletes)
    ? 'a file to change has other deleted rows by now'
    : undefined
}

/** The change's own, and those that every commit keeps up. */
function marksToWrite(base: TableSnapshot, change: Change, tableId: string): Map<string, number> {
  const moved = new Map<string, number>()
  for (const { key, next } of change.marks) {
    if (next === undefined) continue
    if (!Number.isSafeInteger(next) || moved.has(key)) throw new RangeError(`the mark ${key} cannot move to ${next}`)
    moved.set(key, next)
  }
  const owner = newOwner(base, change, tableId)
  if (owner) moved.set(OWNER_MARK + owner, base.version + 1)
  if (moved.has(HISTORY_FLOOR_MARK)) moved.set(HISTORY_FLOOR_MARK, base.version + 1)
  moved.set(COUNT_MARK, 0).set(LAST_COMMIT_MARK, base.version + 1)
  const added = [...moved.keys()].filter((key) => isOwnMark(key) && base.marks.get(key) === undefined)
  return moved.set(COUNT_MARK, base.marks.ownCount + added.length)
}

// Ownership. A table takes rows from one dataset only, since two would each count the other's rows as their own. A
// dataset is known by the id of its home table, which holds its offsets. A table that holds offsets owns itself. A
// record's table is claimed by the first commit that names a home table. Only a take-over changes the owner.

/** The home table in whose name a change brings rows or offsets, if it does. A take-over needs no owner's consent. */
export function writerOf({ home, marks }: Change, tableId: string): string | undefined {
  if (home) return home.id
  return marks.some(({ key }) => isHomeMark(key)) && !isTakeover(marks) ? tableId : undefined
}

/** @param home the id of the home table of the dataset that would write */
export function assertOwner({ marks, id }: TableSnapshot, url: string, home: string): void {
  const owner = marks.ownerOf(id)
  if (owner === undefined || owner === home) return
  const whose = owner === id ? 'which keeps its offsets there' : `whose home table has the id ${owner}`
  throw new NeedsAttentionError(
    `${url} belongs to another dataset, ${whose}: give one of the two another name, or move the table away`,
  )
}

/** A home table that does not exist yet claims nothing, as it may still get another id. */
function newOwner(base: TableSnapshot, { home, marks }: Change, tableId: string): string | undefined {
  const owner = base.marks.ownerOf(base.id)
  const claimant = home ? home.version >= 0 && home.id : owner && isTakeover(marks) && tableId
  return claimant && claimant !== owner ? claimant : undefined
}

const isTakeover = (marks: MarkChange[]) => marks.some(({ key }) => key === INHERITED_ROWS_MARK)
