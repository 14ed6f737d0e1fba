import { NeedsAttentionError } from '../../core/errors.ts'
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
