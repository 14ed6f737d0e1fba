import type { Clock } from '../../core/clock.ts'
import { forEachLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError, problemOf, type WithProblems } from '../../core/errors.ts'
import { sweepLetters } from '../../letters/sweep.ts'
import { spentOutboxTest } from '../../sink/rows/outbox.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import { assertInStep } from '../../table/in-step.ts'
import { OUTBOX_FOLDER, TASKS_FOLDER } from '../../table/side-paths.ts'
import type { Table } from '../../table/table.ts'
import type { Window } from '../../table/table-format.ts'
import { TaskQueue } from '../queue.ts'
import { awaitsRewrite } from '../rewrite/report.ts'
import { parseTaskPath, taskPath } from '../task.ts'
import { DataFileSweep, FILES_AT_ONCE } from './data-files.ts'

export interface VacuumOptions {
  /** Milliseconds. The table's own retention counts if it is longer. */
  retention: number
  /** The same for the log. */
  logRetention: number
  clock: Clock
  /** For a record's table: the home table of its dataset. */
  home?: Table
  /** The dataset's `deadLetters.url`, if it has one. */
  external?: Store
  /** The tasks' folder that all tables share. What killed writes left there is no table's, so it is not counted. */
  board?: Store
  /** The store has no room left, so not even a rewrite's files are spared. */
  isFull?: boolean
  /** Only counts. */
  preview?: boolean
  signal?: AbortSignal
  /** Gets the number of files deleted so far. */
  onProgress?(files: number): void
}

/** How many files were deleted, or would be. Its problems are with letters that could not be looked through. */
export interface VacuumReport extends WithProblems {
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
/** A command that waits for a task has yet to read how it ended. */
const ENDING_GRACE = 3_600_000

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
  const { store, state } = table
  const now = options.clock.now()
  const window = { now, cutoff: now - Math.max(options.retention, table.format.fileRetention) }

  let deleted = 0
  const remove = (count: Exclude<keyof VacuumReport, 'problems'>, files: StoredObject[], from = store) =>
    forEachLimited(files, DELETES_AT_ONCE, async ({ path, size }) => {
      signal?.throwIfAborted()
      if (!preview) await from.delete(path)
      report[count]++
      report.bytes += size
      options.onProgress?.(++deleted)
    })

  // What needs no commit goes first, as the disk may be full.
  const isSpent = spentOutboxTest(table)
  const spentOutboxes = (await state.list(OUTBOX_FOLDER)).filter(({ path }) => isSpent(path))
  const endedTasks = endedTaskFiles(table, await state.list(TASKS_FOLDER), window)
  // In format 1 the side state is inside the table's folder.
  const killedInState = state.url.startsWith(`${store.url}/`) ? [] : await killedWrites(state, now)
  await remove('otherFiles', await killedWrites(store, now))
  await remove('otherFiles', [...killedInState, ...spentOutboxes, ...endedTasks], state)
  if (board && !preview) for (const { path } of await killedWrites(board, now)) await board.delete(path)

  const sweep = new DataFileSweep(table, window, home)
  let orphans: StoredObject[] = []
  const removeOrphans = async () => {
    const found = orphans.splice(0)
    // A rewrite's files are orphans until its one commit, and it would have to make them again.
    if (found.length > 0 && !options.isFull && (await awaitsRewrite(table))) return
    await remove('orphans', preview ? found : await sweep.fenceOff(found))
  }
  for await (const found of sweep.unneeded()) {
    await remove('removedFiles', found.removed)
    orphans = orphans.concat(found.orphans)
    if (orphans.length >= FILES_AT_ONCE) await removeOrphans()
  }
  const cutoff = Math.min(window.cutoff, now - options.logRetention)
  await table.format.expire({
    now,
    cutoff,
    fileCutoff: window.cutoff,
    preview,
    remove: (file) => remove('logEntries', [file]),
  })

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

async function killedWrites(store: Store, now: number): Promise<StoredObject[]> {
  return ((await store.listTemporary?.()) ?? []).filter(({ modifiedAt }) => modifiedAt <= now - TEMPORARY_GRACE)
}

/** The files of the tasks that have ended, and that nothing has touched within retention. */
function endedTaskFiles(table: Table, listing: StoredObject[], { now, cutoff }: Window): StoredObject[] {
  const kept = new Set<string>()
  const files = listing.flatMap((file) => {
    const name = parseTaskPath(file.path)
    if (!name) return []
    const task = taskPath(name)
    const isPending = typeof name.key === 'number' && !new TaskQueue(table, name.kind).hasEnded(name.key)
    if (isPending || file.modifiedAt > Math.min(cutoff, now - ENDING_GRACE)) kept.add(task)
    return { file, task }
  })
  return files.filter(({ task }) => !kept.has(task)).map(({ file }) => file)
}
