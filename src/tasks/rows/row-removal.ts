import type { Compression } from '../../core/codecs/compress.ts'
import { messageOf, NeedsAttentionError, SluiceError } from '../../core/errors.ts'
import { addedNames } from '../../engine/added-columns.ts'
import { rowFileOf } from '../../lake/snapshot.ts'
import { addedPrefixOf } from '../../table/added-prefix.ts'
import { FencedError, type Pending } from '../../table/commit.ts'
import type { Change, DataFile, Table } from '../../table/table.ts'
import type { CommittedFile, LiveFile, NumberRange } from '../../table/table-format.ts'
import { copyWithout } from './copy-rows.ts'
import { type RowRun, readRowPositions } from './row-positions.ts'

export type TableFile = LiveFile & { path: string }

/** Those that are live now. The list stays as it is when the table moves on. */
export const liveFiles = (table: Table): TableFile[] => Array.from(table.files, ([path, file]) => ({ ...file, path }))

const ANY: NumberRange = { min: -Infinity, max: Infinity }

/** Where a file's rows may have come from, by its statistics. */
export function placeRanges(table: Table, { stats }: LiveFile) {
  const added = addedNames(addedPrefixOf(table))
  const rangeOf = table.format.ranges(stats)
  return {
    partition: rangeOf(added.partition, 'integer') ?? ANY,
    epoch: rangeOf(added.epoch, 'integer') ?? ANY,
    offset: rangeOf(added.offset, 'long') ?? ANY,
    timestamp: rangeOf(added.timestamp, 'timestamp') ?? ANY,
  }
}

export type PlacedRun = RowRun & { source: NonNullable<RowRun['source']> }

/** Visits the rows that name a position, with their times. It rejects as `RowRemoval.remove` does. */
export async function readPlacedRows(table: Table, file: CommittedFile, visit: (run: PlacedRun) => void) {
  const added = addedNames(addedPrefixOf(table))
  const visitPlaced = (run: RowRun) => run.source && visit(run as PlacedRun)
  const failure = await readRowPositions(rowFileOf(table, file), added, visitPlaced, true)
  if (failure) throw await explain(table, file, failure)
}

export class UnreadableRowsError extends NeedsAttentionError {}

/** A file may be gone because a compaction and a vacuum have come between. */
async function explain(table: Table, { path }: CommittedFile, failure: unknown): Promise<unknown> {
  await table.refresh()
  if (!table.files.has(path)) return new FencedError()
  return new UnreadableRowsError(`the data file ${table.store.url}/${path} cannot be read: ${messageOf(failure)}`)
}

/** The part of a commit that takes rows out of a table, by putting copies without them in their files' place. */
export class RowRemoval implements Pending {
  readonly removed: TableFile[] = []
  readonly copies: DataFile[] = []

  constructor(
    private readonly table: Table,
    private readonly compression: Compression,
  ) {}

  /**
   * Rejects as fenced if the file is no longer live, and with an `UnreadableRowsError` if it is damaged.
   * @param places rising
   */
  async remove(file: TableFile, places: Uint32Array): Promise<void> {
    const { table, compression } = this
    try {
      const isEmptied = places.length + (file.deletedRows ?? 0) === file.rows
      if (!isEmptied) this.copies.push(...(await copyWithout(table, file.path, places, { compression, file })))
      this.removed.push(file)
    } catch (error) {
      throw error instanceof SluiceError && table.files.has(file.path) ? error : await explain(table, file, error)
    }
  }

  prepare(): Change {
    return { add: this.copies, remove: this.removed.map((was) => ({ path: was.path, was })), marks: [] }
  }

  /** What cannot be deleted now is left to vacuum. */
  async discard(): Promise<void> {
    for (const { path } of this.copies) await this.table.store.delete(path).catch(() => {})
  }
}
