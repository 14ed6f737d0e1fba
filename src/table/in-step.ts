import { NeedsAttentionError } from '../core/errors.ts'
import { appliedKey, deliveredKey, OUTBOX_MARK } from './marks.ts'
import type { MarkChange, Table } from './table.ts'

// A record's table and its home table have a log each, and a backup may take only one of them back in time.

export function deliveredMark(home: Table, tableId: string, slot: string, number: number): MarkChange {
  const key = deliveredKey({ id: tableId }, slot)
  return { key, expect: home.mark(key), next: number }
}

/** Throws if one of the two has lost commits that the other counts on. */
export async function assertInStep(table: Table, home: Table): Promise<void> {
  const refuse = (older: Table, newer: Table) =>
    new NeedsAttentionError(
      `${older.store.url} has lost commits that ${newer.store.url} counts on, as when only one of them is restored ` +
        "from a backup: restore both from the same backup, or move the record's table away to begin it afresh",
    )
  const { id } = table
  const isBehind = await staysBelow(table, bySlot(home, deliveredKey({ id }, '')), (slot) => appliedKey(home, slot))
  if (isBehind && table.id === id) throw refuse(table, home)
  if (await staysBelow(home, bySlot(table, appliedKey(home, '')), (slot) => OUTBOX_MARK + slot))
    throw refuse(home, table)
}

/** Throws if one of a dataset's tables takes no rows, or other engines cannot read it. */
export async function assertSound(table: Table, home: Table): Promise<void> {
  table.assertWritable()
  if (table !== home) await assertInStep(table, home)
  if (table.recovery.checkpointDamage) throw table.recovery.checkpointDamage
}

const bySlot = (table: Table, prefix: string) =>
  Array.from(table.marks(prefix), ([key, number]) => ({ slot: key.slice(prefix.length), number }))

/** Whether one of the table's marks is below a number that was read elsewhere, also after a refresh. */
async function staysBelow(table: Table, least: ReturnType<typeof bySlot>, keyOf: (slot: string) => string) {
  const isBelow = () => least.some(({ slot, number }) => (table.mark(keyOf(slot)) ?? 0) < number)
  if (isBelow()) await table.refresh()
  return isBelow()
}
