import type { Clock } from '../core/clock.ts'
import { commandLine } from '../core/command-line.ts'
import { messageOf, NeedsAttentionError, type SluiceErrorOptions } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { PartitionValues } from '../engine/partitioner.ts'
import type { FileStats } from '../engine/stats.ts'
import type { StructType } from '../engine/types.ts'
import type { Store, StoredObject } from '../store/store.ts'
import type { Marks } from './marks.ts'

/**
 * How one table is stored. `Table` decides whether a change may land and what it holds; a format reads and writes.
 * Calls of `load`, `identify`, `tryCommit` and `checkpoint` do not overlap. test/table/contract.ts holds what `Table` relies on.
 */
export interface TableFormat {
  readonly name: TableFormatName
  /** As of the last `load` or `tryCommit`. It may be changed in place, as a table may have millions of files. */
  readonly snapshot: TableSnapshot
  /**
   * Brings the snapshot up to date, and writes nothing. A table need not exist.
   * @param recheck which of Sluice's commits to read again, in case something has changed them since they were read
   */
  load(recheck?: 'recent' | 'all'): Promise<void>
  /** The error that says why the snapshot must be left alone, if it has this kind of trouble. */
  refusal(kind: Refusal): NeedsAttentionError | undefined
  /**
   * Makes the commit the version after the snapshot's, unless another writer has taken that. After a lost reply it finds
   * out which. If it cannot, it rejects, and the commit may land yet.
   */
  tryCommit(commit: Commit): Promise<'landed' | 'lost-race'>
  /** What the paths of a partition's new files start with. */
  folderOf(partitionValues: PartitionValues): string
  /** Gives each column of a file the id that it has, or will have, in the table. Readers of the table see no change. */
  identify?(columns: StructType): Promise<StructType>
  /** Whether the snapshot still knows those columns by those ids. */
  takes?(columns: StructType): boolean
  /** Stores the deleted rows of some data files, for a commit to name. The results are in the same order. */
  writeDeletes(thinnings: Thinning[], stamp: number): Promise<StoredDeletes[]>
  /** A data file's deleted positions. A `SluiceError` is the store's; any other means that they are missing or damaged. */
  readDeletes(path: string, deletes: EncodedDeletes): Promise<Uint32Array>
  /** The files that hold these deletes, or else all that the snapshot names. */
  deleteFiles(deletes?: EncodedDeletes[]): string[]
  /** Undefined unless the path is that of a file of deletes that is named unlike a data file. */
  parseDeletesPath?(path: string): { stamp: number | undefined } | undefined
  encodeStats(stats: FileStats, partitionColumns: string[]): EncodedStats
  /** How many rows a file has, if its statistics tell. */
  rowsIn(stats: EncodedStats | undefined): number | undefined
  /** How many nulls a file has in the column at a path, if its statistics tell. */
  nullCounts(stats: EncodedStats | undefined): (path: string[]) => number | undefined
  /** Between which values a file's top-level columns of whole numbers or times lie, if its statistics tell. */
  ranges(stats: EncodedStats | undefined): (column: string, type: RangedType) => NumberRange | undefined
  /** The commits that are still stored, oldest first. Newest first, they end before the first that is gone. */
  history(range: HistoryRange): AsyncIterable<CommitSummary>
  /** The snapshot's schema and those before it, newest first, as far as the history is stored. It reads little of that. */
  schemas(): AsyncIterable<DatedSchema>
  /** The newest removal of each data or delete file that the snapshot remembers, a few at a time. The file may be live again. */
  removedFiles(): AsyncIterable<Removal[]>
  /** The removals in the stored commits after the cutoff, which the snapshot may have forgotten. */
  removedSince(window: Window): AsyncIterable<Removal[]>
  /** The paths of the files that history needs although it ends at the cutoff, such as those of tagged versions. */
  heldFiles?(window: Window): AsyncIterable<string[]>
  /** Whether readers take a file whose types are narrower than the table's, as far as `isPromotion` goes. */
  readonly promotesTypes: boolean
  /** Whether the table's own settings forbid a commit that removes rows. */
  readonly isAppendOnly: boolean
  /** When its catalog last answered, by the catalog's own clock. NaN if that does not tell. */
  readonly catalogTime?: number
  /** How many milliseconds the table's own settings keep a removed file, or 0. */
  readonly fileRetention: number
  /** Deletes the history that no version after the cutoff needs, unless the table's own settings keep it longer. */
  expire(expiry: Expiry): Promise<void>
  /**
   * Deletes the history before the floor mark, whatever the table's settings say, with any of other engines' files that
   * only it could tell of. It follows the commit that moved that mark, and a `checkpoint`. Returns why something stays.
   */
  forget(signal?: AbortSignal): Promise<string[]>
  /** Writes what keeps the table quick to load and lets its history expire, if that is due. */
  checkpoint(): Promise<{ written: Promise<void> | undefined }>
  readonly recovery: Recovery
}

export type TableFormatName = 'delta' | 'iceberg'

/** A service that knows tables by name, and decides where their files are. A name is a namespace's levels, and one more. */
export interface Catalog {
  /** For messages. Holds no secret. */
  readonly url: string
  /** It asks the catalog nothing until it is used. The table need not exist. */
  storeOf(name: string[]): CatalogedStore
  /** These two give the last part of each name, and nothing for a namespace that does not exist. */
  tablesIn(namespace: string[]): Promise<string[]>
  namespacesIn(namespace: string[]): Promise<string[]>
  /**
   * Rejects as a store's probe does. Resolves to what it could not find out, if anything.
   * @param leavesNothing not even the namespace, which it may have to create
   */
  probe(namespace: string[], options?: { leavesNothing?: boolean }): Promise<string | undefined>
}

/** A table's files, wherever its catalog has put them. Its `url` is the table's name. */
export interface CatalogedStore extends Store {
  openFormat(options: FormatOptions): TableFormat
}

export interface FormatOptions {
  /** The store forgets what is written, and so must a catalog. */
  dryRun?: boolean
  /** For the commands that messages suggest. */
  datasetName?: string
  clock: Clock
  log: Log
  /** The oldest version that a follower of the table has yet to read. No clean-up takes it, or one after it. */
  heldFrom?(): Promise<number>
  /** The table's side state, where a format may keep files of its own. */
  state(): Store
}

export interface TableSnapshot {
  /** -1 until the table exists. Each commit adds one. */
  readonly version: number
  readonly id: string | undefined
  readonly createdAt: number | undefined
  readonly schema: StructType | null
  readonly partitionColumns: string[]
  readonly properties: Record<string, string>
  /** By store-relative path. */
  readonly files: ReadonlyMap<string, LiveFile>
  readonly marks: Marks
}

/** Statistics as a format stores them, which only that format reads. They take far less memory, and fit into JSON. */
export type EncodedStats = string

export type RangedType = 'integer' | 'long' | 'timestamp'

/** Both ends are included, and may be loose. Times are in milliseconds. */
export interface NumberRange {
  min: number
  max: number
}

/** Where a data file's deleted positions are stored, which only its format reads. The same text means the same positions. */
export type EncodedDeletes = string

export interface LiveFile {
  size: number
  partitionValues: PartitionValues
  /** Orders the files by when they were added. */
  modificationTime: number
  /** Its rows may belong to several of the table's partitions, as it is from before another engine changed those. */
  isPartitionedOtherwise?: boolean
  /** With the deleted ones. Another engine may not have counted them. */
  rows?: number
  /** Both are set if some of its rows are deleted by position. */
  deletedRows?: number
  deletes?: EncodedDeletes
  stats?: EncodedStats
}

/** A data file, and all of its deleted positions: at least one, and fewer than its rows. */
export interface Thinning {
  path: string
  rows: number
  positions: Uint32Array
}

export interface StoredDeletes extends Pick<Thinning, 'path' | 'rows'> {
  deletedRows: number
  deletes: EncodedDeletes
  /** The path of the file that holds them, and how much of it they take. */
  file: string
  size: number
}

/** A file that a commit is to add. */
export interface DataFile {
  path: string
  stamp: number
  size: number
  /** As text that keeps the whole value; the schema has each column's type. */
  partitionValues: PartitionValues
  stats: FileStats | EncodedStats | undefined
  /** As `identify` gave them. The commit is fenced if they no longer hold. */
  columns?: StructType
}

/** A change whose preconditions hold for the snapshot. */
export interface Commit {
  tableId: string
  time: number
  operation: string
  /** These three are the table's whole, as they are after the commit. An unchanged schema is the snapshot's object. */
  schema: StructType
  partitionColumns: string[]
  properties: Record<string, string>
  /** Only those that move. */
  marks: Map<string, number>
  add: DataFile[]
  /** Paths of live files. */
  remove: string[]
  /** For files that stay live or are added. They replace the deletes that such a file had. */
  thin: StoredDeletes[]
  /** False if the rows stay the same. */
  dataChange: boolean
  /** Ends a refusal of the kind `lost-commit`. */
  acceptsLoss?: boolean
}

/** The operation of the commit that puts back what a table had lost. It ends a refusal of the kind `lost-marks`. */
export const REPAIR = 'REPAIR'
/** That of a commit which removes expired rows. */
export const EXPIRE = 'EXPIRE'

export type Refusal =
  /** It uses something that would make Sluice misread its rows or marks. */
  | 'unreadable'
  /** It has a rule that Sluice cannot honour. */
  | 'unwritable'
  | 'lost-marks'
  /** One of Sluice's commits is no longer stored as it was written. */
  | 'lost-commit'
  /** Another engine has taken it back to a version without rows that its marks count as landed. */
  | 'rolled-back'

/** What `load` rejects with if a file of the table's history cannot be read. A repair may bring it back. */
export class DamagedLogError extends NeedsAttentionError {
  override readonly name = 'DamagedLogError'

  constructor(tableUrl: string, path: string, reason: unknown, options?: SluiceErrorOptions) {
    super(`the table's log is damaged at ${tableUrl}/${path}: ${messageOf(reason)}`, options)
  }
}

/** Both versions are included. */
export interface HistoryRange {
  since: number
  until: number
  newestFirst?: boolean
}

export interface CommitSummary {
  version: number
  time: number | undefined
  /** As the engine that made it calls it, such as `DELETE`. */
  operation: string | undefined
  /** Whether Sluice made it. */
  isOwn: boolean
  /** It replaced files and left the rows as they were, as compaction does. */
  isRearranged: boolean
  /** Those that it moved. */
  marks: Map<string, number>
  added: CommittedFile[]
  /** Without the files that it only rearranged. */
  removed: CommittedFile[]
  /** The files that stayed while their deletes changed. They are neither among the added nor the removed. */
  thinned: (CommittedFile & { deletesBefore: EncodedDeletes | undefined })[]
  /** As its engine counted them, or 0. */
  deletedRows: number
}

/** A removed file has the deletes from before the commit, and any other those after it. */
export type CommittedFile = Pick<LiveFile, 'size' | 'partitionValues' | 'rows' | 'deletes' | 'stats'> & { path: string }

/** A schema, and the first version that is known to have it. It lacks the partition columns that a format hides. */
export interface DatedSchema {
  version: number
  /** That of the commit, if it is stored. */
  time: number | undefined
  schema: StructType
}

export interface Removal {
  path: string
  removedAt: number
}

export interface Window {
  now: number
  /** What happened after this time is recent. */
  cutoff: number
}

export interface Expiry extends Window {
  /** Files that were removed up to this time are gone. It is not before `cutoff`. */
  fileCutoff: number
  /** Is given the expired files in an order in which it is safe to stop. It deletes each, or for a preview counts it. */
  remove(file: StoredObject): Promise<void>
  /** Nothing else is written or deleted. */
  preview?: boolean
}

/** What repair.ts asks of the format of a damaged table. */
export interface Recovery {
  /** Why other engines cannot load the table although Sluice can, if so. Any commit mends that. */
  readonly checkpointDamage: NeedsAttentionError | undefined
  /** Puts back the stored commits that are damaged or missing, and returns their versions. Undefined if it cannot. */
  restoreCommits(options: { preview?: boolean }): Promise<number[] | undefined>
  /** The snapshot as it would be if nothing had been lost, if that can be known. */
  rebuild(): Promise<TableSnapshot | undefined>
}

/** It always names the dataset, as it would otherwise give up the missing rows of every other too. */
export const acceptMissingCommand = (dataset?: string) =>
  dataset && commandLine`audit --dataset ${dataset} --accept-missing --yes`
