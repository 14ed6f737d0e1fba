import { indexOf } from '../../core/search.ts'
import type { AddedNames } from '../../engine/added-columns.ts'
import type { EpochName } from '../../table/adjustments.ts'
import { between } from '../../table/deleted-rows.ts'
import { epochName } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'
import { type RowRun, readRowPositions } from '../../tasks/rows/row-positions.ts'

/** A row that is to go, and the event that it came from. Rows of other writers have no `source`. */
export interface HitRow {
  position: number
  /** It is still stored, but readers no longer see it. */
  isDeleted: boolean
  source: EpochName | undefined
  offset: number
  time: number
  /** How many rows its event has made. */
  siblings: number
}

async function visitRuns(table: Table, path: string, added: AddedNames, visit: (run: RowRun) => void) {
  const { size, partitionValues } = table.files.get(path) as LiveFile
  const failure = await readRowPositions({ store: table.store, path, size, partitionValues }, added, visit, true)
  if (failure) throw failure
}

export async function readHitRows(table: Table, path: string, positions: Uint32Array, added: AddedNames) {
  const deleted = await table.deletedIn(path)
  const rows: HitRow[] = []
  await visitRuns(table, path, added, ({ source, first, offsets, times, numbers }) => {
    const within = between(positions, first, first + offsets.length)
    for (const position of within) {
      const at = position - first
      rows.push({
        position,
        isDeleted: indexOf(deleted, position) >= 0,
        source: Number.isNaN(offsets[at]) ? undefined : source,
        offset: offsets[at],
        time: times[at],
        siblings: numbers?.counts[at] || 1,
      })
    }
  })
  return rows
}

const eventOf = (source: EpochName, offset: number) => `${epochName(source)}/${offset}`

/** The epoch of each event that the table has whole, and will not have once these rows are gone. */
export async function eventsBroken(table: Table, hits: HitRow[], added: AddedNames): Promise<EpochName[]> {
  const whole: EpochName[] = []
  /** An event of several rows may have lost some to an earlier erase, which has counted it. */
  const several = new Map<string, { source: EpochName; lacking: number }>()
  for (const { source, offset, siblings, isDeleted } of hits) {
    if (!source || isDeleted) continue
    if (siblings === 1) whole.push(source)
    else several.set(eventOf(source, offset), { source, lacking: siblings })
  }
  for (const path of several.size > 0 ? table.files.keys() : []) {
    await visitRuns(table, path, added, ({ source, offsets, numbers }) => {
      for (const offset of numbers ? offsets : []) {
        const event = source && several.get(eventOf(source, offset))
        if (event) event.lacking--
      }
    })
  }
  return whole.concat([...several.values()].flatMap(({ source, lacking }) => (lacking > 0 ? [] : source)))
}
