import { z } from 'zod'
import { type CompactResult, compactTable } from '../../compaction/compact.ts'
import type { ConfiguredTable } from '../../config/tables.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { foldLetters } from '../../dead-letters/fold.ts'
import { letterStore } from '../../dead-letters/location.ts'
import type { Work } from '../../tasks/attempt.ts'
import { TASKS_FOLDER } from '../../tasks/task.ts'
import { type VacuumReport, vacuumTable } from '../../vacuum/vacuum.ts'
import { externalStore } from '../letter-store.ts'
import { openTable, settingsOf, type TaskContext } from './context.ts'

export interface CompactReport extends Omit<CompactResult, 'outcome'> {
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
  return async ({ table, parameters, marks, signal, record, onProgress }) => {
    const { targetSize } =
      parameters === undefined ? settingsOf(target.dataset).compact : checked(compactParameters, parameters)
    const turn = () => context.capacity.turns.takeLowest()
    let foldedLetters = 0
    if (target.isHome) {
      const { store } = letterStore(table, await externalStore(context.config, target.dataset))
      foldedLetters = (await foldLetters(table, store, { signal, turn, marks: () => marks.step })).letters
    }
    const reportOf = ({ outcome, ...totals }: CompactResult) => ({ ...totals, foldedLetters })
    const result = await compactTable(table, {
      compression: target.dataset.compression,
      targetBytes: targetSize,
      signal,
      turn,
      onProgress,
      stepMarks: marks.step,
      lastMarks: marks.last,
      beforeLast: (result) => record(reportOf(result)),
    })
    return { report: reportOf(result), isIdle: result.outcome === 'nothing' && foldedLetters === 0 }
  }
}

export function vacuumWork(context: TaskContext, target: ConfiguredTable): Work<VacuumReport> {
  return async ({ table, parameters, signal, onProgress }) => {
    const { retention, logRetention } =
      parameters === undefined ? settingsOf(target.dataset).vacuum : checked(vacuumParameters, parameters)
    const options = { ...(await vacuumSurroundings(context, target)), retention, logRetention, signal, onProgress }
    const report = await vacuumTable(table, options)
    return { report, isIdle: Object.values(report).every((count) => count === 0) }
  }
}

export async function vacuumSurroundings(context: TaskContext, target: ConfiguredTable) {
  const home = target.isHome ? undefined : await openTable(context, target.home)
  const board = context.store.child(TASKS_FOLDER)
  return { clock: context.clock, home, board, external: await externalStore(context.config, target.dataset) }
}
