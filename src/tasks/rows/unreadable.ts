import { messageOf, NeedsAttentionError } from '../../core/errors.ts'
import { rowFileOf } from '../../lake/snapshot.ts'
import { FencedError } from '../../table/commit.ts'
import type { Table } from '../../table/table.ts'
import { acceptMissingCommand } from '../../table/table-format.ts'
import { findDamage } from './damage.ts'

export class DamagedFileError extends NeedsAttentionError {}

/** No engine can read it, so it must be put back or given up. */
export class LostFileError extends DamagedFileError {}

/** Fenced if the file has left the table or has other deletes, as a vacuum may have come between. Otherwise it is damaged. */
export async function explainUnreadable(table: Table, path: string, failure: unknown): Promise<Error> {
  const live = table.files.get(path)
  const file = live && rowFileOf(table, { ...live, path })
  const damage = file && (await findDamage(file))
  await table.refresh()
  if (!table.files.has(path) || table.files.get(path)?.deletes !== file?.deletes) return new FencedError()
  const reason = `the data file ${table.store.url}/${path} cannot be read: ${messageOf(failure)}`
  if (!damage) return new DamagedFileError(reason)
  return new LostFileError(`${reason}; put it back from a backup, or give its rows up`, {
    remedy: acceptMissingCommand(table.datasetName),
  })
}
