import type { Clock } from '../../core/clock.ts'
import { forEachLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import { sweepLetters } from '../../letters/sweep.ts'
import { spentOutboxTest } from '../../sink/rows/outbox.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import { copyPath, readCopies } from '../../table/delta/commit-copies.ts'
import { versionOf } from '../../table/delta/log-files.ts'
import { FILE_RETENTION, intervalOf, LOG_RETENTION } from '../../table/delta/retention.ts'
import { assertInStep } from '../../table/in-step.ts'
import type { Table } from '../../table/table.ts'
import { DataFileSweep, FILES_AT_ONCE } from './data-files.ts'
import { expiredLogEntries, listLogEntries } from './log-entries.ts'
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
  /** Why some letters could not be looked through. All else was done. */
  problems?: Problem[]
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
  for (const each of home ? [table, home] : [table]) {
    await each.verify()
    each.assertWritable()
  }
  table.assertOwnedBy(home ?? table)
  if (home) await assertInStep(table, home)
  const { properties, store } = table
  const now = options.clock.now()
  const retention = Math.max(options.retention, intervalOf(properties[FILE_RETENTION]) ?? 0)
  const logRetention = Math.max(options.logRetention, intervalOf(properties[LOG_RETENTION]) ?? 0)
  const window = { now, cutoff: now - retention }

  let deleted = 0
  const remove = (count: Exclude<keyof VacuumReport, 'problems'>, files: StoredObject[], atOnce = DELETES_AT_ONCE) =>
    forEachLimited(files, atOnce, async ({ path, size }) => {
      signal?.throwIfAborted()
      if (!preview) await store.delete(path)
      report[count]++
      report.bytes += size
      options.onProgress?.(++deleted)
    })

  // What needs no commit goes first, as the disk may be full.
  const sideFiles = await store.list('_sluice')
  const isSpent = spentOutboxTest(table)
  await remove('otherFiles', [
    ...(await killedWrites(store, now)),
    ...sideFiles.filter(({ path }) => isSpent(path)),
    ...endedTaskFiles(table, sideFiles, window),
  ])
  if (board && !preview) for (const { path } of await killedWrites(board, now)) await board.delete(path)

  const log = await listLogEntries(store, now)
  const sweep = new DataFileSweep(table, log, window, home)
  let orphans: StoredObject[] = []
  const removeOrphans = async () =>
    remove('orphans', preview ? orphans.splice(0) : await sweep.fenceOff(orphans.splice(0)))
  for await (const found of sweep.unneeded()) {
    await remove('removedFiles', found.removed)
    orphans = orphans.concat(found.orphans)
    if (orphans.length >= FILES_AT_ONCE) await removeOrphans()
  }
  const expired = await expiredLogEntries(table, log, Math.min(window.cutoff, now - logRetention))
  // One at a time: readers and writers rely on a log that has no holes.
  await remove('logEntries', expired, 1)
  if (!preview) await deleteCopiesOf(store, expired)

  await removeOrphans()
  try {
    const letters = home
      ? undefined
      : await sweepLetters(table, { external, through: window.cutoff, now, preview, signal })
    if (letters?.problems) report.problems = letters.problems
    report.letterFiles = letters?.files ?? 0
    report.bytes += letters?.bytes ?? 0
  } catch (error) {
    if (!(error instanceof NeedsAttentionError)) throw error
    table.assertWritable()
    report.problems = [problemOf(error)]
  }
  // Short commands leave before a large checkpoint is written, and the log cannot be cleaned up without one.
  if (!preview) await table.checkpoint()
  return report
}

/** A commit's statistics hold values of events, which must not outlast it. */
async function deleteCopiesOf(store: Store, entries: StoredObject[]): Promise<void> {
  const versions = new Set(entries.map(({ path }) => versionOf(path)))
  for (const { version } of versions.size > 0 ? await readCopies(store) : [])
    if (versions.has(version)) await store.delete(copyPath(version))
}

async function killedWrites(store: Store, now: number): Promise<StoredObject[]> {
  return ((await store.listTemporary?.()) ?? []).filter(({ modifiedAt }) => modifiedAt <= now - TEMPORARY_GRACE)
}
