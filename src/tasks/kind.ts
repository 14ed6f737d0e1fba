import type { z } from 'zod'
import type { DatasetConfig } from '../config/load.ts'
import type { WithProblems } from '../core/errors.ts'
import type { Dataset, LakeTable } from '../lake/lake.ts'
import { LAST_COMMIT_MARK } from '../table/marks.ts'
import type { Table } from '../table/table.ts'
import type { Task } from './task.ts'

/**
 * A kind of task. To add one, write a `kind.ts` in a folder of its own and list it in `kinds.ts`. Every daemon loads
 * that file at its start, so it imports the modules that do the work only when there is work.
 */
export interface Kind<Parameters = unknown, Report = unknown> {
  /** Stored in marks and paths. */
  name: string
  /** The words after `sluice` with which a person asks for it. */
  command: string[]
  /** A task's file is data from the store, so its parameters are checked as a config is. */
  parameters: z.ZodType<Parameters>
  /** The parameters of a recurring run, and those that a command is not given. */
  defaults?(config: DatasetConfig, ofCurrent?: boolean): Parameters
  /** The milliseconds between a daemon's own runs, if the config has it recur. */
  every?(config: DatasetConfig, ofCurrent?: boolean): number | undefined
  /** It has no business with a record's table. */
  isHomeOnly?: boolean
  /** It has no business with a current table, whose layout the merge decides. */
  sparesCurrent?: boolean
  /** A digest of the settings on which the result depends. A node whose own differs leaves the task to its submitter. */
  digest?(dataset: Dataset): Promise<string>
  /** What `work` would report. It writes nothing. */
  preview?(site: Site<Parameters>): Promise<Report>
  /**
   * May be killed at any point and called again, also on two nodes at once. What it throws counts as a failed attempt.
   * If it leaves the task open, a commit of its own ends the task.
   */
  work(run: TaskRun<Parameters, Report>): Promise<Done<Report>>
  /**
   * For a kind that frees space: does the work without a task, when the store is too full to take one. Such a kind may
   * also use the store's reserve.
   */
  makeRoom?(site: Site<Parameters>): Promise<Report>
}

/** One kind of task, opened on one table. */
export interface Job {
  kind: Kind
  target: LakeTable
  table: Table
  /** This node's `digest`. */
  settings?: string
}

/** The same for a command as for a daemon. */
export async function openJob(kind: Kind, target: LakeTable): Promise<Job> {
  const settings = await kind.digest?.(target.dataset)
  return { kind, target, settings, table: await target.open() }
}

export const appliesTo = (kind: Pick<Kind, 'isHomeOnly' | 'sparesCurrent'>, target: LakeTable) =>
  (target.isHome || !kind.isHomeOnly) && !(target.isCurrent() && kind.sparesCurrent)

/** A table that Sluice has never committed to is someone else's, even if a dataset's name fits it. */
export const isOurs = (table: Table) => table.mark(LAST_COMMIT_MARK) !== undefined

/** Where work is done, and with what. */
export interface Site<Parameters> extends Pick<Job, 'target' | 'table'> {
  parameters: Parameters
  signal?: AbortSignal
}

/** Every commit of the work must carry `marks.step`, or else `marks.last`, which ends the task. */
export interface TaskRun<Parameters, Report> extends Site<Parameters>, Pick<Task, 'key' | 'marks'> {
  signal: AbortSignal
  /** To be awaited before a commit with `marks.last`. */
  record(report: Report): Promise<void>
  onProgress(done: number): void
  /** Shows that the work gets further, between calls of `onProgress`. */
  onStep(): void
}

export interface Done<Report> extends WithProblems {
  report: Report
  /** There was nothing to do. A recurring run then commits nothing. */
  isIdle?: boolean
}
