import { sleep } from '../core/clock.ts'
import { LAYOUT_MARK, PAUSE_MARK } from './marks.ts'
import type { MarkChange, Table } from './table.ts'

// A table's *layout* is its columns' types and its partitioning. A rewrite (tasks/rewrite) prepares files of a new layout
// while writers go on, and swaps them in with one commit. No file of the old layout may land after that.
//
// The layout mark. The swap raises it, and lands only if every live file has been dealt with. Each commit of rows, and of
// compaction, expects the mark that it saw with the schema, and so is fenced after a swap.
//
// The pause mark. Writers may keep bringing files, so after a few rounds the rewrite makes this mark odd, and they wait
// before their next commit. The rewrite moves it on now and then. A writer that sees it stand still takes the rewrite for
// dead and makes it even, which fences the swap. So no clock decides what lands.
//
// Under `{record}`, rows land with the home table's commit, and reach their own table later. A writer therefore expects
// the *home* table's layout mark, and takes a record's schema only from a table that is not paused. The rewrite always
// pauses that table, then raises the home table's mark, and then delivers the outboxes. Whoever knows the old schema has
// either been delivered by then, or is fenced.

/** How long writers wait for a pause that is not renewed. */
export const PAUSE_LEASE = 30_000
const POLL = 100

export const sameLayout = (table: Table): MarkChange => ({ key: LAYOUT_MARK, expect: table.mark(LAYOUT_MARK) })
export const nextLayout = (table: Table): MarkChange => ({
  ...sameLayout(table),
  next: (table.mark(LAYOUT_MARK) ?? 0) + 1,
})

export const isPaused = (table: Table) => (table.mark(PAUSE_MARK) ?? 0) % 2 === 1

/** The next value of a mark whose parity says something. */
export function nextOfParity(value: number | undefined, isOdd: boolean): number {
  const next = (value ?? 0) + 1
  return next % 2 === Number(isOdd) ? next : next + 1
}

/** The move from a value of the mark that begins or renews a pause, or ends one. */
export function pauseMove(expect: number | undefined, pauses: boolean): MarkChange & { next: number } {
  return { key: PAUSE_MARK, expect, next: nextOfParity(expect, pauses) }
}

/** Fenced if the pause has been renewed or ended since the mark had that value. */
export const endPause = (table: Table, value = table.mark(PAUSE_MARK)) =>
  table.commit({ operation: 'RESUME WRITERS', marks: [pauseMove(value, false)] })

/** Resolves at once unless the table was paused at its last refresh. */
export async function awaitUnpaused(table: Table): Promise<void> {
  for (let seen: number | undefined, waited = 0; isPaused(table); waited += POLL) {
    if (table.mark(PAUSE_MARK) !== seen) [seen, waited] = [table.mark(PAUSE_MARK), 0]
    if (waited >= PAUSE_LEASE) await endPause(table)
    else await sleep(table.clock, POLL).then(() => table.refresh())
  }
}
