import type { Clock } from '../core/clock.ts'
import { forEachLimited } from '../core/concurrency.ts'
import { sweepLetters } from '../dead-letters/sweep.ts'
import { spentOutboxTest } from '../rows/outbox.ts'
import type { Store, StoredObject } from '../store/store.ts'
import { FILE_RETENTION, intervalOf } from '../table/snapshot.ts'
import type { Table } from '../table/table.ts'
import { unneededFiles } from './data-files.ts'
import { expiredLogEntries } from './log-entries.ts'
import { endedTaskFiles } from './task-files.ts'

export interface VacuumOptions {
  /** Milliseconds. The table's own `delta.deletedFileRetentionDuration` counts if it is longer. */
  retention: number
  /** The same for the log, and `delta.logRetentionDuration`. */
  logRetention: number
  clock: Clock
  /** For a record's table: the home table of its dataset. */
  home?: Table
  /** The dataset's `deadLetters.url`, if it has one. */
  external?: Store
  /** The tasks' folder that all tables share. What killed writes left there is no table's, so it is not counted. */
  board?: Store
  /** Only counts. */
  preview?: boolean
  signal?: AbortSignal
  /** Gets the number of files deleted so far. */
  onProgress?(files: number): void
}

/** How many files were deleted, or would be. */
export interface VacuumReport {
  /** Data files that a commit took out of the table. */
  removedFiles: number
  /** Data files that the log does not know. */
  orphans: number
  letterFiles: number
  logEntries: number
  /** Of ended tasks, spent outboxes and killed writes. */
  otherFiles: number
  /** Of all of these. */
  bytes: number
}

const DELETES_AT_ONCE = 16
/** A temporary file that is younger may be that of a write under way, which would fail without it. */
const TEMPORARY_GRACE = 3_600_000

export const emptyVacuumReport = (): VacuumReport => ({
  removedFiles: 0,
  orphans: 0,
  letterFiles: 0,
  logEntries: 0,
  otherFiles: 0,
  bytes: 0,
})

/** Deletes what no reader within retention and no commit in flight needs. It can be killed and run again at any point. */
export async function vacuumTable(table: Table, options: VacuumOptions): Promise<VacuumReport> {
  const { home, external, board, preview, signal } = options
  const report = emptyVacuumReport()
  if (table.version < 0) return report
  const { properties, store } = table
  const now = options.clock.now()
  const retention = Math.max(options.retention, intervalOf(properties[FILE_RETENTION]) ?? 0)
  const logRetention = Math.max(options.logRetention, intervalOf(properties['delta.logRetentionDuration']) ?? 0)
  const window = { now, cutoff: now - retention }

  let deleted = 0
  const remove = (count: keyof VacuumReport, files: StoredObject[], atOnce = DELETES_AT_ONCE) =>
    forEachLimited(files, atOnce, async ({ path, size }) => {
      signal?.throwIfAborted()
      if (!preview) await store.delete(path)
      report[count]++
      report.bytes += size
      options.onProgress?.(++deleted)
    })

  const listing = await store.list('')
  const { removed, orphans } = await unneededFiles(table, listing, { ...window, home, preview })
  await remove('removedFiles', removed)
  await remove('orphans', orphans)
  if (!home) {
    const letters = await sweepLetters(table, { external, through: window.cutoff, preview, signal })
    report.letterFiles = letters.files
    report.bytes += letters.bytes
  }
  const isSpent = spentOutboxTest(table)
  await remove('otherFiles', [
    ...(await killedWrites(store, now)),
    ...listing.filter(({ path }) => isSpent(path)),
    ...endedTaskFiles(table, listing, window),
  ])
  if (board && !preview) for (const { path } of await killedWrites(board, now)) await board.delete(path)
  // One at a time: readers and writers rely on a log that has no holes.
  await remove('logEntries', await expiredLogEntries(table, listing, Math.min(window.cutoff, now - logRetention)), 1)
  return report
}

async function killedWrites(store: Store, now: number): Promise<StoredObject[]> {
  return ((await store.listTemporary?.()) ?? []).filter(({ modifiedAt }) => modifiedAt <= now - TEMPORARY_GRACE)
}
