import { isRestored } from '../../lake/dataset-snapshot.ts'
import { droppedRowsMark, epochName } from '../../table/positions.ts'
import type { MarkChange } from '../../table/table.ts'
import type { Census, EpochCensus } from './census.ts'
import type { DatasetAudit } from './dataset-audit.ts'
import { acceptedKey } from './deletions.ts'

/** The marks that count the rows which the audit found deleted as gone for good, and the missing ones if asked. */
function acceptanceMarks({ snapshot, epochs }: Census, audit: DatasetAudit, withMissing: boolean): MarkChange[] {
  const { home, tables } = snapshot
  const marks = audit.partitions.flatMap((partition) =>
    partition.epochs.flatMap(({ epoch, deleted }) => {
      const { position, rowsShort } = epochs.get(epochName({ ...partition, epoch })) as EpochCensus
      const count = withMissing ? Math.max(rowsShort, deleted.count) : deleted.count
      return count > 0 ? droppedRowsMark(home, position, count) : []
    }),
  )
  for (const table of tables) {
    if (isRestored(table) || audit.deletions.some((deletion) => deletion.table === table.store.url))
      marks.push({ key: acceptedKey(table), expect: home.mark(acceptedKey(table)), next: table.version })
  }
  return marks
}

/** Lets restored record tables take rows again. It follows the home table's commit, and can be done again. */
async function acceptRestoredRecordTables({ snapshot }: Census): Promise<void> {
  for (const table of snapshot.tables.filter((table) => table !== snapshot.home && isRestored(table)))
    await table.commit({ marks: [], acceptRestore: true, operation: 'ACCEPT RESTORE' })
}

/** Resolves to false if another process came first, so that the audit must be done again. */
export async function acceptDeletions(census: Census, audit: DatasetAudit, withMissing = false): Promise<boolean> {
  // The rows of a file that cannot be read just now are not known to be gone.
  const marks = acceptanceMarks(census, audit, withMissing && census.faults.length === 0)
  if (marks.length === 0) return true
  const outcome = await census.snapshot.home.commit({ marks, acceptRestore: true, operation: 'ACCEPT DELETIONS' })
  if (outcome === 'landed') await acceptRestoredRecordTables(census)
  return outcome === 'landed'
}
