import { NeedsAttentionError } from '../../core/errors.ts'
import { jsonBytes } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'
import { retryFenced } from '../../table/commit.ts'
import { assertInStep, deliveredMark } from '../../table/in-step.ts'
import { appliedKey, OUTBOX_MARK as MARK } from '../../table/marks.ts'
import { outboxFloor } from '../../table/side-migration.ts'
import { outboxPath } from '../../table/side-paths.ts'
import { missingOutbox } from '../../table/side-state.ts'
import type { DataFile, MarkChange, Table } from '../../table/table.ts'
import type { EncodedStats } from '../../table/table-format.ts'

/*
 * Outboxes.
 *
 * A `{record}` dataset puts the rows of one batch into several tables, and no commit spans tables. So only its home
 * table, which holds no rows, decides whether a batch has landed:
 *
 * 1. The writer stores the data files in the records' tables, and commits any new columns there, so that those tables
 *    can no longer refuse the files.
 * 2. It stores an outbox, a numbered file that lists them, and moves its slot's mark to that number in the home table's
 *    commit, along with the offsets. From that moment the rows have landed.
 * 3. It delivers the outbox: each record's table gets its files in a commit that moves its own `applied` mark to the
 *    outbox's number. That mark fences a second delivery.
 *
 * Whoever opens the dataset first delivers what a writer that died has left. A slot holds one outbox at a time, which is
 * delivered before the next replaces it. Writers use different slots, so they do not fence each other. Vacuum and the
 * audit count the files of an undelivered outbox as live.
 */

/** The files that a record's table is owed, with their statistics as its format encodes them. */
interface Delivery {
  record: string
  /** Early outboxes lack it. */
  tableId?: string
  add: (DataFile & { stats: EncodedStats })[]
}

/** The stored form. */
export type Outbox = Delivery[]

export type OpenRecordTable = (record: string) => Promise<Table>

/** An outbox that the home table's mark points to. */
export interface PostedOutbox {
  outbox: Outbox
  isAppliedTo(table: Table): boolean
  /** Whether a record's table has yet to get this part of it. */
  isOwedTo(table: Table, delivery: Delivery): Promise<boolean>
}

const slotsOf = (home: Table) =>
  Array.from(home.marks(MARK), ([key, number]) => ({ slot: key.slice(MARK.length), number }))

/** The outboxes as of the home table's version. Undefined, with that table refreshed, if one has been replaced. */
export async function readOutboxes(home: Table): Promise<PostedOutbox[] | undefined> {
  const slots = slotsOf(home)
  const stored = await Promise.all(slots.map(({ slot, number }) => home.state.get(outboxPath(slot, number))))
  const lost = slots[stored.indexOf(null)]
  if (lost) {
    await home.refresh()
    if (home.mark(MARK + lost.slot) !== lost.number) return undefined
    throw lostOutbox(home, lost.slot, lost.number)
  }
  return slots.map(({ slot, number }, index) => ({
    outbox: JSON.parse(String(stored[index])),
    isAppliedTo: (table) => (table.mark(appliedKey(home, slot)) ?? 0) >= number,
    isOwedTo: (table, delivery) => isOwed(table, appliedKey(home, slot), number, delivery),
  }))
}

/**
 * A table that was dropped took its mark with it. Nothing is owed to it or to its successor, though files may be left.
 * Only where an outbox names no table do its files have to tell which it is.
 */
async function isOwed(table: Table, key: string, number: number, { tableId, add: [first] }: Delivery) {
  if (table.id !== (tableId ?? table.id)) return false
  const applied = table.mark(key)
  if (applied !== undefined) return applied < number
  return table.version >= 0 && (tableId !== undefined || (await table.store.getRange(first.path, 0, 1)) !== null)
}

export const undeliverable = ({ url }: Store) =>
  new NeedsAttentionError(
    `${url} no longer takes the files that were committed for it, as when they have been deleted: ` +
      "bring them back, or move the record's table away to begin it afresh",
  )

/** Tells the outbox files that a mark has passed, and so no commit can reach. */
export function spentOutboxTest(home: Table): (path: string) => boolean {
  const slots = slotsOf(home)
  return (path) => {
    const number = Number(/(\d+)\.json$/.exec(path)?.[1])
    return slots.some(({ slot, number: current }) => number < current && path === outboxPath(slot, number))
  }
}

/** Whether a record table holds the files of a later commit than the home table's version. */
export function isAheadOfHome(table: Table, home: Table): boolean {
  const prefix = appliedKey(home, '')
  return [...table.marks(prefix)].some(([key, number]) => number > (home.mark(MARK + key.slice(prefix.length)) ?? 0))
}

const lostOutbox = (home: Table, slot: string, number: number) =>
  missingOutbox(`${home.state.url}/${outboxPath(slot, number)}`)

/** Posts and delivers the outboxes of one home table. */
export class Outboxes {
  /** By slot: the outbox that was delivered last, and the ids of the tables that hold it. */
  private readonly delivered = new Map<string, { number: number; tableIds: string[] }>()

  constructor(
    private readonly home: Table,
    private readonly open: OpenRecordTable,
  ) {}

  /** Stores an outbox, and returns the move that makes it count, then those that note where the last one went. */
  async post(slot: string, outbox: Outbox): Promise<MarkChange[]> {
    const previous = await this.deliver(slot)
    const bytes = jsonBytes(outbox)
    let number = Math.max(previous ?? 0, outboxFloor(this.home)) + 1
    while (!(await this.home.state.putIfAbsent(outboxPath(slot, number), bytes))) number++
    const holders = this.delivered.get(slot)?.tableIds ?? []
    const notes = previous === undefined ? [] : holders.map((id) => deliveredMark(this.home, id, slot, previous))
    return [{ key: MARK + slot, expect: previous, next: number }, ...notes]
  }

  /** After the move has landed. */
  async complete({ key, expect }: MarkChange): Promise<void> {
    const slot = key.slice(MARK.length)
    await this.deliver(slot)
    if (expect !== undefined) await this.home.state.delete(outboxPath(slot, expect)).catch(() => {})
  }

  async deliverAll(): Promise<void> {
    for (const [key] of this.home.marks(MARK)) await this.deliver(key.slice(MARK.length))
  }

  /** Returns the number of the slot's outbox, all of whose files are then in their tables. */
  private async deliver(slot: string): Promise<number | undefined> {
    const { home } = this
    const number = home.mark(MARK + slot)
    if (number === undefined || number === this.delivered.get(slot)?.number) return number
    const bytes = await home.state.get(outboxPath(slot, number))
    // Once the mark has moved on, the file may be gone, or be a fenced writer's that has taken its number.
    await home.refresh()
    if (home.mark(MARK + slot) !== number) return this.deliver(slot)
    if (!bytes) throw lostOutbox(home, slot, number)
    const tableIds: string[] = []
    for (const delivery of JSON.parse(bytes.toString()) as Outbox) {
      const table = await this.open(delivery.record)
      await assertInStep(table, home)
      await this.apply(table, appliedKey(home, slot), number, delivery)
      if ((table.mark(appliedKey(home, slot)) ?? 0) >= number) tableIds.push(table.id)
    }
    this.delivered.set(slot, { number, tableIds })
    return number
  }

  private async apply(table: Table, key: string, number: number, delivery: Delivery): Promise<void> {
    // The home table's commit has vouched for these files, so no horizon of this table may turn them away.
    const add = delivery.add.map((file) => ({ ...file, stamp: Infinity }))
    if (table.mark(key) === undefined || table.id !== delivery.tableId) await table.refresh()
    await retryFenced(table, async () => {
      if (!(await isOwed(table, key, number, delivery))) return 'landed'
      const [tableId, applied] = [table.id, table.mark(key)]
      const outcome = await table.commit({ tableId, add, marks: [{ key, expect: applied, next: number }] })
      if (outcome === 'landed' || table.id !== tableId || table.mark(key) !== applied) return outcome
      throw undeliverable(table.store)
    })
  }
}
