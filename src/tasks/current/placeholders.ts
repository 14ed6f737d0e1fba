import { hasPlaceholders } from '../../table/applied.ts'
import { keptRows } from '../../table/deleted-rows.ts'
import { nextOfParity } from '../../table/layout-marks.ts'
import { PLACEHOLDERS_MARK } from '../../table/marks.ts'
import type { MarkChange } from '../../table/table.ts'
import type { ChangeTable } from './change-table.ts'
import { NO_EVENT } from './events.ts'
import type { Resolution } from './resolution.ts'

/** What a step's commit needs to say whether any row then has Debezium's placeholder for a value. */
export async function placeholderMarks(resolution: Resolution, current: ChangeTable): Promise<MarkChange[]> {
  const had = hasPlaceholders(current.table)
  const expect = current.table.mark(PLACEHOLDERS_MARK)
  const has = resolution.isIncomplete || (had && (await doesAnyOutlast(resolution, current)))
  return has === had ? [] : [{ key: PLACEHOLDERS_MARK, expect, next: nextOfParity(expect, has) }]
}

/** A placeholder outlasts a step in a row that stays, or that lends values to the row after it. */
async function doesAnyOutlast(resolution: Resolution, current: ChangeTable): Promise<boolean> {
  const { loans, keeps, olds, oldRows, events } = resolution
  // An old row may have been read as more than one event.
  const rowOf = (event: number) => `${events.groups[event]}/${events.rows[event]}`
  const lenders = new Set([...loans.values()].flat().map(({ lender }) => rowOf(lender)))
  const lends = (key: number) => olds[key] !== NO_EVENT && lenders.has(rowOf(olds[key]))
  const ended = await oldRows.deletions(keeps.map((isKept, key) => isKept || Number(lends(key))))
  const endedIn = new Map(ended.map(({ path, positions }) => [path, positions]))
  for (const group of await current.groupsOf()) {
    const { file, firstRow, rows } = group
    const lasting = keptRows(endedIn.get(file.path) ?? (await current.deletedIn(file)), firstRow, rows)
    if (lasting?.length !== 0 && (await current.placeholders(group, lasting)).size > 0) return true
  }
  return false
}
