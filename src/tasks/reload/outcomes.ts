import { indexOf } from '../../core/search.ts'
import type { LetterTotals } from '../../letters/ledger.ts'
import { type Adjustments, adjustedIn, expiryFloor } from '../../table/adjustments.ts'
import { droppedIn } from '../../table/given-up.ts'
import { SKIPS_VALUES_PROPERTY } from '../../table/marks.ts'
import type { Position } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import type { OldCopies } from './old-copies.ts'

type Absence = 'dropped' | 'skipped' | 'discarded' | 'kept' | 'expired'

/** For the copies that a later epoch replaces. An event that lacked some of its rows may be counted as dropped already. */
export function countReplaced(table: Table, position: Position, copies: OldCopies, adjustments: Adjustments): void {
  const partial = [...copies.rows].filter((offset) => !copies.hadAllRows(offset))
  adjustments.add(position, 'dropped', -Math.min(partial.length, droppedIn(table, position)))
  adjustments.add(position, 'replaced', copies.rows.size + copies.letters.size)
}

/**
 * Moves the events that a reload lands, within their epoch, from their old outcomes to their new ones.
 *
 * An event that had neither all of its rows nor a letter was dropped, skipped, discarded or kept, or a wrong clock expired
 * it. Only counts remain of those, so it is taken from the likeliest that has any left. If none has, its row was lost, and
 * the tallies have promised it all along. In doubt a loss thus stays in the audit, and is never hidden.
 *
 * @param earlier the same landing's copies in earlier epochs, where the row of an event that a rewind has kept is
 */
export function moveOutcomes(
  table: Table,
  position: Position,
  totals: LetterTotals,
  copies: OldCopies,
  earlier: OldCopies[],
  adjustments: Adjustments,
): void {
  const { landing } = copies
  const adjusted = adjustedIn([table], position)
  const left: Record<Absence, number> = {
    dropped: droppedIn(table, position),
    skipped: position.tallies.skipped + totals.skipped + adjusted.skipped,
    discarded: position.tallies.discarded + totals.purged + adjusted.discarded,
    kept: adjusted.kept,
    expired: adjusted.expired,
  }
  function takeFrom(absence: Absence): boolean {
    if (left[absence] <= 0) return false
    left[absence]--
    adjustments.add(position, absence, -1)
    return true
  }
  const skipsValues = SKIPS_VALUES_PROPERTY in table.properties
  const mayHaveBeenSkipped = (offset: number) => skipsValues || landing.tombstones.has(offset)
  const absent = landing.offsets.filter(
    (offset) => !copies.hadAllRows(offset) && !copies.letters.has(offset) && !landing.kept.has(offset),
  )
  const wasKept = (offset: number) => earlier.some(({ rows }) => rows.has(offset)) && takeFrom('kept')
  const floor = expiryFloor(table, position) ?? -Infinity
  const hasExpired = (offset: number) => landing.timestamps[indexOf(landing.offsets, offset)] < floor
  const isAsBefore = (offset: number) =>
    landing.discarded.has(offset)
      ? takeFrom('discarded')
      : landing.skipped.has(offset) && mayHaveBeenSkipped(offset) && takeFrom('skipped')
  for (const offset of absent.filter((offset) => !wasKept(offset) && !isAsBefore(offset))) {
    if (hasExpired(offset) && takeFrom('expired')) continue
    const isSkip = mayHaveBeenSkipped(offset) && takeFrom('skipped')
    if (!isSkip && !takeFrom('dropped') && !takeFrom('discarded')) takeFrom('kept')
  }
  for (const outcome of ['letters', 'discarded', 'skipped'] as const)
    adjustments.add(position, outcome, landing[outcome].size)
}
