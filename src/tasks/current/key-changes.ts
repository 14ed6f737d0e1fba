import { sumOf } from '../../core/sum.ts'
import { placesOf, rowsAt } from './arrays.ts'
import { Candidates, type Trace } from './candidates.ts'
import type { ChangeTable, Group } from './change-table.ts'
import { CREATE, compareRanks, DELETE, FAULTY, type Rank } from './changes.ts'
import { NO_EVENT } from './events.ts'
import { KeySet, NO_KEY } from './key-set.ts'
import type { Keys } from './keys.ts'
import type { EventReader } from './log-search.ts'

// When a row's key changes in Postgres, Debezium sends a delete of the old key and a create of the new one, with one
// position. The create may have placeholders, whose values only the old key's events have. The two may land in any order.

/** Some rows of a row group. */
export interface Rows {
  group: Group
  rows: Uint32Array
}

/** The events of one kind at these positions. */
async function findAt(log: ChangeTable, groups: Group[], kind: number, ranks: Set<Rank>) {
  const found: (Rows & { ranks: Rank[] })[] = []
  if (ranks.size === 0) return found
  const { lsnPart = 0 } = log.columns
  const least = [...ranks].reduce((a, b) => (compareRanks(a, b) <= 0 ? a : b))
  const reached = groups.filter(({ extent }) => compareRanks(extent.position[lsnPart], least) >= 0)
  await log.each(reached, async (group, kept) => {
    const { kinds, positions } = await log.changes(group, kept)
    const places = placesOf(kinds, (each, at) => (each & (kind | FAULTY)) === kind && ranks.has(positions[lsnPart][at]))
    if (places.length > 0)
      found.push({ group, rows: rowsAt(places, kept), ranks: Array.from(places, (at) => positions[lsnPart][at]) })
  })
  return found
}

/** The creates that have placeholders, and so take values from the keys that were deleted at these positions. */
export async function findHeirs(log: ChangeTable, groups: Group[], deletes: Set<Rank>): Promise<Rows[]> {
  const heirs: Rows[] = []
  for (const { group, rows } of await findAt(log, groups, CREATE, deletes)) {
    const unavailable = await log.unavailable(group, rows)
    if (unavailable) heirs.push({ group, rows: rows.filter((_, at) => unavailable.has(at)) })
  }
  return heirs
}

/**
 * Carries on the traces that have ended at a create, through the keys that their rows had before.
 * @param oldRowsOf the events that stand for these keys' rows in the current table
 */
export async function inherit(
  log: ChangeTable,
  groups: Group[],
  reader: EventReader,
  traces: Trace[],
  oldRowsOf: (keys: Keys) => Int32Array,
): Promise<void> {
  const { events } = reader
  const isOpen = ({ missing, end }: Trace) => missing && end !== NO_EVENT && events.is(end, CREATE)
  for (let open = traces.filter(isOpen); open.length > 0; ) {
    const byRank = new Map(open.map(({ end }, heir) => [events.positions[log.columns.lsnPart ?? 0][end], heir]))
    const deletes = await findAt(log, groups, DELETE, new Set(byRank.keys()))
    const formerKeys = new KeySet(sumOf(deletes, ({ rows }) => rows.length))
    const heirsOf: Set<number>[] = []
    const oldRows = new Map<number, number>()
    for (const { group, rows, ranks } of deletes) {
      const keys = await log.keys(group, rows)
      const old = oldRowsOf(keys)
      for (const [at, key] of formerKeys.add(keys).entries()) {
        if (key === NO_KEY) continue
        const heir = byRank.get(ranks[at]) as number
        heirsOf[key] = (heirsOf[key] ?? new Set()).add(heir)
        oldRows.set(heir, old[at])
      }
    }
    if (formerKeys.size === 0) return
    const candidates = new Candidates(events, open.length)
    const ends = open.map(({ end }) => end)
    await reader.search(log, groups, formerKeys, (key, rows, at) => {
      for (const heir of heirsOf[key]) {
        const event = rows.take(at)
        if (events.precedes(event, ends[heir])) candidates.add(heir, event)
        else events.release(event)
      }
    })
    open = open.filter((trace, heir) => {
      const { loans, missing, end } = candidates.trace(heir, trace.missing)
      trace.loans.push(...loans)
      trace.missing = missing
      const old = oldRows.get(heir) ?? NO_EVENT
      // Only the current table has what has expired from the log.
      if (missing && end === NO_EVENT && old !== NO_EVENT && events.precedes(old, ends[heir])) {
        trace.loans.push({ lender: old, columns: missing })
        trace.missing = 0n
      }
      if (end !== NO_EVENT) trace.end = end
      return end !== NO_EVENT && isOpen(trace)
    })
  }
}
