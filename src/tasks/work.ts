import { z } from 'zod'
import { ConfigError, NeedsAttentionError, problemOf, StoreError } from '../core/errors.ts'
import { externalStore } from '../lake/letter-store.ts'
import type { ConfiguredTable } from '../lake/tables.ts'
import { type FoldReport, foldLetters } from '../letters/fold.ts'
import { letterStore } from '../letters/location.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'
import type { Incomplete, Work } from './attempt.ts'
import { type CompactOptions, type CompactResult, compactTable } from './compact/compact.ts'
import { openTable, settingsOf, type TaskContext } from './context.ts'
import { TASKS_FOLDER } from './task.ts'
import { type VacuumReport, vacuumTable } from './vacuum/vacuum.ts'

export interface CompactReport extends Omit<CompactResult, 'outcome'>, Incomplete {
  /** How many letters were copied into fewer files. */
  foldedLetters: number
}

const compactParameters = z.strictObject({ targetSize: z.int().min(1) })
const vacuumParameters = z.strictObject({ retention: z.int().min(0), logRetention: z.int().min(0) })

export type CompactParameters = z.output<typeof compactParameters>
export type VacuumParameters = z.output<typeof vacuumParameters>

/** A task's file is data from the store, so it is checked as a config is. */
export function checked<Schema extends z.ZodType>(schema: Schema, parameters: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(parameters)
  if (!error) return data
  const [{ path, message }] = error.issues
  throw new NeedsAttentionError(`the task's file is damaged at ${['parameters', ...path].join('.')}: ${message}`)
}

export function compactWork(context: TaskContext, target: ConfiguredTable): Work<CompactReport> {
  return async ({ table, parameters, marks, signal, record, onProgress, onStep }) => {
    const { targetSize } =
      parameters === undefined ? settingsOf(target.dataset).compact : checked(compactParameters, parameters)
    const turn = () => context.capacity.turns.takeLowest().then(onStep)
    const compactData = (ending: Pick<CompactOptions, 'lastMarks' | 'beforeLast'>) =>
      compactTable(table, {
        compression: target.dataset.compression,
        targetBytes: targetSize,
        signal,
        turn,
        onProgress,
        stepMarks: marks.step,
        ...ending,
      })
    const folded = await foldingOf(context, target, table, (store) =>
      foldLetters(table, store, { signal, turn, marks: () => marks.step }),
    ).catch(async (error) => {
      // The letters may be in another store. The task stays open, for them to be tried again.
      if (error instanceof StoreError || error instanceof ConfigError) await compactData({ lastMarks: marks.step })
      throw error
    })
    const reportOf = ({ outcome, ...totals }: CompactResult) => ({ ...totals, ...folded })
    const result = await compactData({ lastMarks: marks.last, beforeLast: (result) => record(reportOf(result)) })
    return {
      report: reportOf(result),
      problems: folded.problems,
      isIdle: result.outcome === 'nothing' && folded.foldedLetters === 0,
    }
  }
}

/** The letters' part of a compaction's report. Their damage stops only `fold`. */
export async function foldingOf(
  context: TaskContext,
  target: ConfiguredTable,
  table: Table,
  fold: (letters: Store) => Promise<FoldReport & Incomplete>,
): Promise<Pick<CompactReport, 'foldedLetters' | 'problems'>> {
  if (!target.isHome) return { foldedLetters: 0 }
  try {
    const { letters, ...rest } = await fold(
      letterStore(table, await externalStore(context.config, target.dataset)).store,
    )
    return { foldedLetters: letters, ...rest }
  } catch (error) {
    if (!(error instanceof NeedsAttentionError)) throw error
    // The trouble may be the table's own.
    table.assertWritable()
    return { foldedLetters: 0, problems: [problemOf(error)] }
  }
}

export function vacuumWork(context: TaskContext, target: ConfiguredTable): Work<VacuumReport> {
  return async ({ table, parameters, signal, onProgress }) => {
    const { retention, logRetention } =
      parameters === undefined ? settingsOf(target.dataset).vacuum : checked(vacuumParameters, parameters)
    const options = { ...(await vacuumSurroundings(context, target)), retention, logRetention, signal, onProgress }
    const report = await vacuumTable(table, options)
    const { problems, ...counts } = report
    return { report, problems, isIdle: Object.values(counts).every((count) => count === 0) }
  }
}

export async function vacuumSurroundings(context: TaskContext, target: ConfiguredTable) {
  const home = target.isHome ? undefined : await openTable(context, target.home)
  const board = context.store.child(TASKS_FOLDER)
  return { clock: context.clock, home, board, external: await externalStore(context.config, target.dataset) }
}
