import { z } from 'zod'
import type { DatasetConfig } from '../../config/load.ts'
import { MAINTENANCE_DEFAULTS } from '../../config/schema/dataset.ts'
import { commandLine } from '../../core/command-line.ts'
import {
  ConfigError,
  NeedsAttentionError,
  problemOf,
  SluiceError,
  StoreError,
  type WithProblems,
} from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { FoldReport } from '../../letters/fold.ts'
import type { Store } from '../../store/store.ts'
import type { Kind, Site } from '../kind.ts'
import { awaitsRewrite } from '../rewrite/report.ts'
import type { CompactOptions, CompactResult } from './compact.ts'
import { planCompaction } from './plan.ts'

export interface CompactReport extends Omit<CompactResult, 'outcome'>, WithProblems {
  /** How many letters were copied into fewer files. */
  foldedLetters: number
}

const parameters = z.strictObject({ targetSize: z.int().min(1) })

/** Undefined where the daemon's runs are off. */
export const compactSettings = ({ maintenance }: DatasetConfig) =>
  maintenance === false ? undefined : maintenance.compact || undefined

/** Merges a table's small letter files, and then its small data files. */
export const compactKind = {
  name: 'compact' as const,
  command: ['compact'],
  parameters,
  defaults: (config) => ({
    targetSize: (compactSettings(config) ?? MAINTENANCE_DEFAULTS.compact).targetSize,
  }),
  every: (config) => compactSettings(config)?.every,

  async preview(site): Promise<CompactReport> {
    const { previewFold } = await import('../../letters/fold.ts')
    const { targetSize } = site.parameters
    const { partitions, files, bytes, keptBytes } = planCompaction(site.table, targetSize)
    const addedFiles = sumOf(partitions, ({ keptBytes }) => Math.ceil(keptBytes / targetSize))
    const folded = await foldingOf(site, (letters) => previewFold(site.table, letters))
    return { removedFiles: files, removedBytes: bytes, addedFiles, addedBytes: keptBytes, leftAlone: [], ...folded }
  },

  async work(run) {
    const { compactTable } = await import('./compact.ts')
    const { foldLetters } = await import('../../letters/fold.ts')
    const { table, marks, signal } = run
    // Whatever it merged would have to be rewritten again.
    if (await awaitsRewrite(table)) {
      const report = { removedFiles: 0, removedBytes: 0, addedFiles: 0, addedBytes: 0, leftAlone: [], foldedLetters: 0 }
      if (run.key instanceof Date) return { report, isIdle: true }
      throw new SluiceError('TASK_FAILED', 'the table is being rewritten; compact it afterwards', {
        remedy: commandLine`tasks list`,
      })
    }
    const options = { ...(await compactOptions(run)), onProgress: run.onProgress, stepMarks: marks.step }
    const { turn } = options
    const fold = (letters: Store) => foldLetters(table, letters, { signal, turn, marks: () => marks.step })
    const folded = await foldingOf(run, fold).catch(async (error) => {
      // The letters may be in another store. The task stays open, for them to be tried again.
      if (error instanceof StoreError || error instanceof ConfigError) await compactTable(table, options)
      throw error
    })
    const reportOf = ({ outcome, ...totals }: CompactResult) => ({ ...totals, ...folded })
    const beforeLast = (result: CompactResult) => run.record(reportOf(result))
    const result = await compactTable(table, { ...options, lastMarks: marks.last, beforeLast })
    const isIdle = result.outcome === 'nothing' && folded.foldedLetters === 0
    return { report: reportOf(result), problems: folded.problems, isIdle }
  },
} satisfies Kind<z.output<typeof parameters>, CompactReport>

/** How any compaction of one of the lake's tables runs. */
export async function compactOptions(
  run: Omit<Site<z.output<typeof parameters>>, 'table'> & { onStep(): void },
): Promise<CompactOptions & { turn(): Promise<void> }> {
  const { lake, dataset } = run.target
  const { turns } = await lake.capacity()
  const turn = () => turns.takeLowest().then(run.onStep)
  return { compression: dataset.config.compression, targetBytes: run.parameters.targetSize, signal: run.signal, turn }
}

/** The letters' part of the report. Damage to them stops only `fold`. */
async function foldingOf(
  { target, table }: Site<unknown>,
  fold: (letters: Store) => Promise<FoldReport>,
): Promise<Pick<CompactReport, 'foldedLetters' | 'problems'>> {
  if (!target.isHome) return { foldedLetters: 0 }
  try {
    const { letters, ...rest } = await fold(await target.dataset.letters(table))
    return { foldedLetters: letters, ...rest }
  } catch (error) {
    if (!(error instanceof NeedsAttentionError)) throw error
    // The trouble may be the table's own.
    table.assertWritable()
    return { foldedLetters: 0, problems: [problemOf(error)] }
  }
}
