import { isAhead } from '../core/clock.ts'
import type { PartitionName } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import { ADJUSTED_MARK, FLOOR_MARK, LAPSED_MARK } from './marks.ts'
import { epochName, type Position, partitionKey } from './positions.ts'
import type { MarkChange, Table } from './table.ts'

// Ingest's tallies say what became of each epoch's events when they were read, and only ingest moves them. Whoever later
// gives an event another outcome says so in the same commit, in marks of its own, so that it fences no writer.
//
// Like the tallies, adjustments count events, and an event that has no other outcome is a row. So removing a row is one
// more `erased`, `expired` or `replaced`, however many rows the event made. A letter leaves through the letter list: as
// `purged`, or as `replayed`, which makes it a row that an adjustment can then take.

/** The operations of the commits by which Sluice takes rows out of a dataset. A rewind's are `RELOAD` too. */
export const RELOAD = 'RELOAD'
export const ERASE = 'ERASE'

/**
 * `replaced`: a later epoch has landed the event again. `kept`: it has failed in this epoch, and left its row in an earlier
 * one. A reload moves events among the first five and the rows.
 */
const OUTCOMES = ['letters', 'discarded', 'skipped', 'dropped', 'kept', 'erased', 'expired', 'replaced'] as const

export type Outcome = (typeof OUTCOMES)[number]

export type EpochName = PartitionName & { epoch: number }

const adjustedKey = (epoch: EpochName, outcome: Outcome) => `${ADJUSTED_MARK}${epochName(epoch)}/${outcome}`

/** Those of one commit. */
export class Adjustments {
  private readonly counts = new Map<string, number>()

  /** @param events may be negative */
  add(epoch: EpochName, outcome: Outcome, events = 1): void {
    this.move(adjustedKey(epoch, outcome), events)
  }

  /** Letters that end for their age, with nobody having dealt with them. */
  addLapsed(letters = 1): void {
    this.move(LAPSED_MARK, letters)
  }

  private move(key: string, by: number): void {
    this.counts.set(key, (this.counts.get(key) ?? 0) + by)
  }

  /** For the table that the rows leave, which may be a record's. They expect what that table now shows. */
  marks(table: Table): MarkChange[] {
    return [...this.counts].flatMap(([key, events]) => {
      const expect = table.mark(key)
      return events === 0 ? [] : { key, expect, next: (expect ?? 0) + events }
    })
  }
}

/** All that has been committed for an epoch, in any of the dataset's tables. */
export function adjustedIn(tables: Table[], epoch: EpochName): Record<Outcome, number> {
  const total = (outcome: Outcome) => sumOf(tables, (table) => table.mark(adjustedKey(epoch, outcome)) ?? 0)
  return Object.fromEntries(OUTCOMES.map((outcome) => [outcome, total(outcome)])) as Record<Outcome, number>
}

/** The epoch with its tallies as they are after reloads. It serves for counting, and never for moving a position. */
export function withReloads<Epoch extends Position>(home: Table, epoch: Epoch): Epoch {
  const tallies = { ...epoch.tallies }
  for (const tally of ['letters', 'discarded', 'skipped'] as const)
    tallies[tally] += home.mark(adjustedKey(epoch, tally)) ?? 0
  return { ...epoch, tallies }
}

/** The letters that have expired, and whose loss nobody has accepted. */
export const lapsedLetters = (home: Table) => home.mark(LAPSED_MARK) ?? 0

const floorKey = (partition: PartitionName) => FLOOR_MARK + partitionKey(partition)

/**
 * The table may lack the partition's rows whose timestamp is before this time, in milliseconds, because they have
 * expired. Undefined if none has.
 */
export const expiryFloor = (table: Table, partition: PartitionName) => table.mark(floorKey(partition))

/**
 * The time before which the partition's events must not land again. A floor that was committed in the future is from a
 * wrong clock, and counts as if that run were now. The mark stays, as the table may still lack the rows before it.
 */
export function landingFloor(table: Table, partition: PartitionName): number {
  const now = table.clock.now()
  const committedAt = table.markTime(floorKey(partition)) ?? now
  return (expiryFloor(table, partition) ?? -Infinity) - (isAhead(committedAt, now) ? committedAt - now : 0)
}

/** Expects the floor that the table shows, and raises it to `time` if that is later. */
export function floorMark(table: Table, partition: PartitionName, time = -Infinity): MarkChange {
  const expect = expiryFloor(table, partition)
  return { key: floorKey(partition), expect, next: time > (expect ?? -Infinity) ? time : undefined }
}
