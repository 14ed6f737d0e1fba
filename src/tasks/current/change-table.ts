import type { CurrentConfig } from '../../config/load.ts'
import { forEachLimited, mapLimited } from '../../core/concurrency.ts'
import { messageOf } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { AddedNames, RowTree } from '../../engine/added-columns.ts'
import { addedNamesOf } from '../../table/added-prefix.ts'
import { isCurrentTable } from '../../table/applied.ts'
import { between, keptRows } from '../../table/deleted-rows.ts'
import { liveFiles } from '../../table/live-files.ts'
import type { Table } from '../../table/table.ts'
import { isStoreFailure } from '../../table/table-deletes.ts'
import type { CommittedFile } from '../../table/table-format.ts'
import { type FileGroup, StoredRows } from '../rows/stored-rows.ts'
import { type Changes, readChanges } from './changes.ts'
import { type Extent, extentOf } from './extents.ts'
import type { KeySet, Matches } from './key-set.ts'
import { type Keys, readKeys } from './keys.ts'
import { Partitions } from './partitions.ts'
import { type ChangeColumns, changeColumns, type Side } from './shape.ts'
import { type ColumnSet, readUnavailable } from './unavailable.ts'

/** What a footer says of a row group. It is small enough to be kept for every file of a table. */
interface GroupNote {
  firstRow: number
  rows: number
  /** Of the keys, decompressed. */
  keyBytes: number
  /** Of all columns, as stored. */
  bytes: number
  extent: Extent
}

export interface Group extends GroupNote {
  of: ChangeTable
  file: CommittedFile
}

/** A file is missing or damaged, or no longer fits the table's columns. */
export class UnreadableRows extends Error {
  constructor(
    readonly table: Table,
    readonly path: string,
    cause: unknown,
  ) {
    const advice = isCurrentTable(table)
      ? 'put it back from a backup, or move the table away (in Iceberg, drop it), and it is built anew from its log'
      : 'sluice audit says how to go on'
    super(`${table.store.url}/${path} cannot be read: ${messageOf(cause)}; ${advice}`, { cause })
  }
}

export interface Reading {
  config: CurrentConfig
  added: AddedNames
  partitions: Partitions
  /** Is given the size of each piece of work that is done. */
  pace(bytes: number): Promise<void>
}

/** As of the log's version. */
export const readingOf = (config: CurrentConfig, log: Table, pace: Reading['pace']): Reading => ({
  config,
  added: addedNamesOf(log),
  partitions: new Partitions(log),
  pace,
})

/** In place of a key's start. */
const DELETED = -3
const FOOTERS_AT_ONCE = 16
const GROUPS_AT_ONCE = 3
/** Each holds up to 64 KiB of its file. */
const MOST_OPEN_FILES = 256
/** What a row's work counts as, for pacing. */
const ROW_BYTES = 16

/** By path. They last from merge to merge, so that only new files' footers are fetched. */
const notesOfTables = new WeakMap<Table, Map<string, GroupNote[]>>()

/** One version of a log, or of its current table, read as changes of keys. */
export class ChangeTable {
  readonly version: number
  readonly files: Map<string, CommittedFile>
  readonly tree: RowTree
  readonly columns: ChangeColumns
  private readonly stored: StoredRows
  private readonly notes: Map<string, GroupNote[]>
  private readonly opened = new Map<string, Promise<FileGroup[]>>()

  constructor(
    readonly table: Table,
    private readonly side: Side,
    private readonly reading: Reading,
  ) {
    this.version = table.version
    this.files = new Map(liveFiles(table).map((file) => [file.path, file]))
    this.stored = new StoredRows(table)
    this.tree = { ...this.stored.tree, added: reading.added }
    this.columns = changeColumns(reading.config, this.tree, side)
    this.notes = new Map([...(notesOfTables.get(table) ?? [])].filter(([path]) => this.files.has(path)))
    notesOfTables.set(table, this.notes)
  }

  /** The files need not be live. */
  async groupsOf(files: Iterable<CommittedFile> = this.files.values()): Promise<Group[]> {
    const groups = await mapLimited(files, FOOTERS_AT_ONCE, async (file) => {
      const notes = this.notes.get(file.path) ?? (await this.blaming(file, () => this.notesOf(file)))
      this.notes.set(file.path, notes)
      return notes.map((note) => ({ ...note, of: this, file }))
    })
    return groups.flat()
  }

  /** Visits a few at a time, each with its rows that are not deleted, if that is not all. */
  each(groups: Group[], visit: (group: Group, kept: Uint32Array | undefined) => Promise<void>): Promise<void> {
    return forEachLimited(groups, GROUPS_AT_ONCE, async (group) => {
      const kept = keptRows(await this.deletedIn(group.file), group.firstRow, group.rows)
      if (kept?.length !== 0) await visit(group, kept)
      await this.reading.pace(group.rows * ROW_BYTES)
    })
  }

  /** Visits a few at a time, each with its rows that have one of these keys. It is also given the keys of all its rows. */
  eachMatch(
    groups: Group[],
    wanted: KeySet,
    visit: (group: Group, matches: Matches, keys: Keys) => Promise<void> | void,
  ) {
    return forEachLimited(groups, GROUPS_AT_ONCE, async (group) => {
      const { firstRow, rows } = group
      const deleted = await this.deletedIn(group.file)
      const within = between(deleted, firstRow, firstRow + rows)
      if (within.length === rows) return
      // Reading whole pages is quicker than picking from them.
      const keys = await this.keys(group)
      for (let at = 0; at < within.length; at++) keys.starts[within[at] - firstRow] = DELETED
      await visit(group, wanted.match(keys), keys)
      await this.reading.pace(rows * ROW_BYTES)
    })
  }

  deletedIn(file: CommittedFile): Promise<Uint32Array> {
    return this.blaming(file, () => this.table.deletedIn(file.path, file))
  }

  // Each of these reads the kept rows of a group, or all.

  keys(group: Group, kept?: Uint32Array): Promise<Keys> {
    return this.read(group, (stored) => readKeys(stored, this.columns.key, kept))
  }

  changes(group: Group, kept?: Uint32Array): Promise<Changes> {
    return this.read(group, (stored) => readChanges(stored, this.columns, this.reading.partitions, kept))
  }

  /** A current table's rows are as whole as they can be. */
  async unavailable(group: Group, kept?: Uint32Array): Promise<Map<number, ColumnSet> | undefined> {
    if (this.side === 'current' || !this.columns.envelope) return undefined
    const found = await this.placeholders(group, kept)
    return found.size > 0 ? found : undefined
  }

  /** The same on either side. */
  placeholders(group: Group, kept?: Uint32Array): Promise<Map<number, ColumnSet>> {
    return this.read(group, (stored) => readUnavailable(stored, this.tree, this.columns.row, kept))
  }

  read<Result>({ file, firstRow }: Group, use: (stored: FileGroup) => Promise<Result>): Promise<Result> {
    return this.blaming(file, async () =>
      use((await this.open(file)).find((group) => group.firstRow === firstRow) as FileGroup),
    )
  }

  private async notesOf(file: CommittedFile): Promise<GroupNote[]> {
    const keyLeaves = this.columns.key[0]?.parts.flatMap(({ leaf }) => leaf ?? []) ?? []
    return mapLimited(await this.open(file), 1, async (group) => {
      const { firstRow, rows, chunks, origin } = group
      const keyBytes = sumOf(keyLeaves, (leaf) => chunks[origin.sources[leaf].column]?.uncompressedSize ?? 0)
      const bytes = sumOf(chunks, ({ start, end }) => end - start)
      return { firstRow, rows, keyBytes, bytes, extent: await extentOf(group, this.tree, this.columns) }
    })
  }

  private open(file: CommittedFile): Promise<FileGroup[]> {
    const { opened } = this
    const groups = opened.get(file.path) ?? this.stored.groupsOf(file)
    opened.delete(file.path)
    opened.set(file.path, groups)
    if (opened.size > MOST_OPEN_FILES) opened.delete(opened.keys().next().value as string)
    return groups
  }

  private blaming<Result>({ path }: CommittedFile, work: () => Promise<Result>): Promise<Result> {
    return work().catch((error) => {
      throw isStoreFailure(error) ? error : new UnreadableRows(this.table, path, error)
    })
  }
}
