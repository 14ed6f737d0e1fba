import { rowFileOf } from '../../lake/snapshot.ts'
import { addedNamesOf } from '../../table/added-prefix.ts'
import type { TableFile } from '../../table/live-files.ts'
import type { Table } from '../../table/table.ts'
import type { NumberRange } from '../../table/table-format.ts'
import { type RowRun, readRowPositions } from './row-positions.ts'
import { explainUnreadable } from './unreadable.ts'

const ANY: NumberRange = { min: -Infinity, max: Infinity }

/** Where a file's rows may have come from, by its statistics. Anywhere, once it has left the table. */
export function placeRanges(table: Table, { path }: TableFile) {
  const added = addedNamesOf(table)
  const rangeOf = table.format.ranges(table.files.get(path)?.stats)
  return {
    partition: rangeOf(added.partition, 'integer') ?? ANY,
    epoch: rangeOf(added.epoch, 'integer') ?? ANY,
    offset: rangeOf(added.offset, 'long') ?? ANY,
    timestamp: rangeOf(added.timestamp, 'timestamp') ?? ANY,
  }
}

type PlacedRun = RowRun & { source: NonNullable<RowRun['source']> }

/** Visits the rows that name a position, with their times. It rejects as `explainUnreadable` says. */
export async function readPlacedRows(table: Table, file: TableFile, visit: (run: PlacedRun) => void) {
  const visitPlaced = (run: RowRun) => run.source && visit(run as PlacedRun)
  const failure = await readRowPositions(rowFileOf(table, file), addedNamesOf(table), visitPlaced, true)
  if (failure) throw await explainUnreadable(table, file.path, failure)
}
