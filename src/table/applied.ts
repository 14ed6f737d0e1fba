import { NeedsAttentionError } from '../core/errors.ts'
import { MERGED_MARK } from './marks.ts'
import type { Change, Table } from './table.ts'

// A current table holds what follows from its log up to one version, which a mark names together with the log's id. Each
// commit of a merge expects that mark, so of two merges from the same version only one lands. The log's dataset owns the
// table, which keeps every other dataset from writing there.

type Log = Pick<Table, 'id' | 'version'>

/** The newest version of the log that the current table holds, or -1. */
export const appliedVersion = (current: Table, log: Pick<Table, 'id'>) => current.mark(MERGED_MARK + log.id) ?? -1

/** When that version was applied. */
export const appliedAt = (current: Table, log: Pick<Table, 'id'>) => current.markTime(MERGED_MARK + log.id)

/**
 * What a change needs to take the current table, as it is now, to a version of the log. Without a version, the change
 * is only fenced by any merge that lands first.
 */
export function applying(current: Table, log: Log, version?: number): Required<Pick<Change, 'home' | 'marks'>> {
  const key = MERGED_MARK + log.id
  return { home: { id: log.id, version: log.version }, marks: [{ key, expect: current.mark(key), next: version }] }
}

/** Whether a table is some dataset's current table. */
export const isCurrentTable = (table: Table) => [...table.marks(MERGED_MARK)].length > 0

/**
 * Why the table cannot be kept from this log, if so. The log must have been read after the current table, which another
 * process may take further at any time.
 */
export function followRefusal(current: Table, log: Table): NeedsAttentionError | undefined {
  const refusal = (reason: string) =>
    new NeedsAttentionError(
      `${current.store.url} ${reason}: give current.name another value, or move that table away, and it is built anew`,
    )
  const applied = appliedVersion(current, log)
  if (applied > log.version)
    return refusal(`holds version ${applied} of ${log.store.url}, which ends at ${log.version}`)
  if (applied >= 0 || current.owner === log.id) return undefined
  if (isCurrentTable(current)) return refusal(`was kept from another table than today's ${log.store.url}`)
  if (current.owner !== undefined || current.files.size > 0) return refusal("is no current table, and has others' rows")
  return undefined
}
