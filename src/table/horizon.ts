import { retryFenced } from './commit.ts'
import { HORIZON_MARK } from './marks.ts'
import type { Table } from './table.ts'

// The horizon lets vacuum delete the files of commits that never landed, without trusting any clock or time-out.
//
// A writer stores its files first and commits them later. Until then they look just like those of a writer that died,
// and no age proves the difference: a process can stall for a week and then commit. If vacuum had deleted its files
// meanwhile, the table would name rows that are gone, and its offsets would count them as landed.
//
// So every data file and letter file has a stamp in its name, and the table has a mark, the horizon. A commit that
// would make a file with a stamp at or below the horizon reachable is fenced (change.ts). Vacuum then takes three steps:
//
// 1. It picks files that are old and that the table does not name.
// 2. It raises the horizon to the newest of their stamps. That is a commit, so every other commit is before or after it.
// 3. It looks at the table again. A commit that came before shows now, and its files stay. One that comes after is
//    fenced, and its writer does the work again with new files. So nothing will ever name the rest, and they go.
//
// A stamp is the writer's time, or the horizon plus one if that is later (`Table.stamp`), so a writer whose clock is
// behind still gets on. A wrong clock can cost work, but never rows.
//
// Under `{record}`, a file is first committed to the home table's outbox, and only then added to its record's table.
// Vacuum therefore raises the home table's horizon too, which the stamps then pass, and spares what the outboxes list.
// Files that were committed once, as those of an outbox or a repair, are added with the stamp `Infinity`, which no
// horizon turns away.
//
// Other engines' files have no stamp, and no horizon holds their writers back. Only their age protects them.

/** From then on, no commit can land a file that is stamped at or below `stamp`. */
export function raiseHorizon(table: Table, stamp: number): Promise<unknown> {
  return retryFenced(table, async () => {
    const expect = table.mark(HORIZON_MARK)
    if ((expect ?? -Infinity) >= stamp) return 'high enough'
    return table.commit({ operation: 'RAISE HORIZON', marks: [{ key: HORIZON_MARK, expect, next: stamp }] })
  })
}

/**
 * When a stamped file was written. A clock that was ahead leaves stamps in the future, and through the horizon so are
 * those of later files. The store's time counts for those.
 */
export const writtenAt = (stamp: number, modifiedAt: number, now: number) =>
  stamp <= now ? stamp : Math.min(modifiedAt, now)
