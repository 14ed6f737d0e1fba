import { messageOf, NeedsAttentionError } from '../../core/errors.ts'
import { FencedError } from '../../table/commit.ts'
import type { Table } from '../../table/table.ts'

export class DamagedFileError extends NeedsAttentionError {}

/** Fenced if the file has left the table, as a compaction and a vacuum may have come between. Otherwise it is damaged. */
export async function explainUnreadable(table: Table, path: string, failure: unknown): Promise<Error> {
  await table.refresh()
  if (!table.files.has(path)) return new FencedError()
  return new DamagedFileError(`the data file ${table.store.url}/${path} cannot be read: ${messageOf(failure)}`)
}
