import { NeedsAttentionError } from '../core/errors.ts'
import {
  CURRENT_PROPERTY,
  EXPIRED_VERSION_MARK,
  MERGE_CHECKED_MARK,
  MERGE_STEP_MARK,
  MERGED_MARK,
  PLACEHOLDERS_MARK,
} from './marks.ts'
import type { Change, MarkChange, Table } from './table.ts'
import { type CommitSummary, EXPIRE } from './table-format.ts'

// A current table holds what follows from its log up to one version, which a mark names together with the log's id. Each
// commit of a merge expects that mark, so of two merges from the same version only one lands. The log's dataset owns the
// table, which keeps every other dataset from writing there.
//
// A commit of the log that is too large for one step of a merge is applied in several, and the mark moves with the last.
// Each step also expects the step mark, so that the steps of two merges never alternate. One that was cut short begins
// that commit again.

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

/** The version of the log that a current table must hold, or it has missed rows that have expired; -1 if none has. */
export const expiredVersion = (log: Table) => log.mark(EXPIRED_VERSION_MARK) ?? -1

/** For a commit by which rows that the log had at this version expire. */
export const expiringAt = (log: Table, version: number): MarkChange => ({
  key: EXPIRED_VERSION_MARK,
  expect: log.mark(EXPIRED_VERSION_MARK),
  next: version > expiredVersion(log) ? version : undefined,
})

export const isMidMerge = (current: Table) => (current.mark(MERGE_STEP_MARK) ?? 0) % 2 === 1

export const hasPlaceholders = (current: Table) => (current.mark(PLACEHOLDERS_MARK) ?? 0) % 2 === 1

/** Expiry takes no row from a current table. */
export const changesCurrent = ({ operation, isRearranged, added, removed, thinned }: CommitSummary) =>
  !isRearranged && operation !== EXPIRE && added.length + removed.length + thinned.length > 0

/** When another engine changed the current table's rows, if it has since the last merge. The next one undoes that. */
export async function alteredAt(current: Table): Promise<number | undefined> {
  const checked = current.mark(MERGE_CHECKED_MARK)
  if (checked === undefined) return undefined
  for await (const commit of current.history({ since: checked + 1 }))
    if (!commit.isOwn && changesCurrent(commit)) return commit.time ?? Number.NaN
}

interface Settings {
  changes: string
  keyFields?: string[]
  orderBy?: string[]
}

export const currentSettings = ({ changes, keyFields, orderBy }: Settings) => ({
  [CURRENT_PROPERTY]: JSON.stringify({ changes, keyFields, orderBy }),
})

/** Why the table cannot go on under these settings, if so. */
export function settingsRefusal(current: Table, settings: Settings): NeedsAttentionError | undefined {
  const recorded = current.properties[CURRENT_PROPERTY]
  if (recorded === undefined || recorded === currentSettings(settings)[CURRENT_PROPERTY]) return undefined
  return new NeedsAttentionError(
    `current: ${current.store.url} was built with ${recorded}: keep that, or give current.name another value, and it is built anew`,
  )
}
