import { sumOf } from '../core/sum.ts'
import { adjustedIn } from './adjustments.ts'
import { TOLERATED_DROPS_MARK } from './marks.ts'
import { droppedRows, type Position, readEpochs } from './positions.ts'
import type { MarkChange, Table } from './table.ts'

// Rows that were deleted on purpose and rows that were lost both count as dropped, but only the lost ones make a current
// table stale. So a mark says how many dropped events are no loss to it, and a reload that lands the others ends the state.

/** The epoch's events whose rows a person has given up, less those that have landed again. */
export const droppedIn = (table: Table, position: Position) =>
  droppedRows(table, position) + adjustedIn([table], position).dropped

const allDropped = (home: Table) => sumOf([...readEpochs(home).values()].flat(), (epoch) => droppedIn(home, epoch))

/** The events whose rows were lost and given up, and that a current table therefore lacks. */
export function lostEvents(home: Table): number {
  const tolerated = home.mark(TOLERATED_DROPS_MARK)
  return tolerated === undefined ? 0 : Math.max(allDropped(home) - tolerated, 0)
}

/** For a commit that drops rows, or that accepts the lost ones: the current table may do without so many more events. */
export const tolerating = (home: Table, events: number): MarkChange => ({
  key: TOLERATED_DROPS_MARK,
  expect: home.mark(TOLERATED_DROPS_MARK),
  next: allDropped(home) - lostEvents(home) + events,
})
