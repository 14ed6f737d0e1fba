import { NeedsAttentionError } from '../../core/errors.ts'
import type { Dataset } from '../../lake/lake.ts'
import { forbidsRemoval } from '../../table/formats.ts'
import type { Census } from './census.ts'

/**
 * Takes the missing and corrupt files out of their tables, and says whether there were any. Their rows are then missing,
 * which only a new census can count, as this one may have read a part of them.
 */
export async function giveUpFiles({ dataset, lost }: Census): Promise<'fenced' | boolean> {
  const { format, tableProperties } = dataset.config
  for (const [table, files] of lost) {
    if (table.format.isAppendOnly || forbidsRemoval(format, tableProperties))
      throw new NeedsAttentionError(
        `${table.store.url} is append-only, so its lost files cannot be taken out: set delta.appendOnly to false first`,
      )
    // This is fenced if a compaction has replaced one of them, which is then no loss.
    const remove = files.map((was) => ({ path: was.path, was }))
    const outcome = await table.commit({ remove, marks: [], acceptRestore: true, operation: 'ACCEPT LOST FILES' })
    if (outcome === 'fenced') return outcome
    for (const { path } of files)
      dataset.lake.log.warn({ table: table.store.url, file: path }, 'a lost file is given up')
  }
  return lost.size > 0
}

/** What a person must know before the remedy. */
export function costOfGivingUp({ current }: Dataset): string {
  const advice =
    'put lost files back from a backup if you can. The remedy takes them out of the table, and their rows stay gone until ' +
    'a reload or a rewind lands what Kafka still holds'
  return current
    ? `${advice}. Each key of ${current.name} then falls back on the events that are left, so copy that table first unless Kafka holds them all`
    : advice
}
