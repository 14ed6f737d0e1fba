import type { Config } from '../../config/load.ts'
import type { Problem } from '../../core/errors.ts'
import { type Dataset, openLake } from '../../lake/lake.ts'
import { acceptLoss, type LossOptions } from '../../letters/accept-loss.ts'
import { epochName } from '../../table/positions.ts'
import { LeftOut, type LetterQuery, letterTables } from './query.ts'

export interface LossQuery extends Omit<LetterQuery, 'filter' | 'cache'> {
  /** Without it, nothing is changed and the result is a preview. */
  apply?: boolean
}

export interface LossResult {
  applied: boolean
  /** Those that have lost files: how many letters are given up, and what is wrong with each file. */
  tables: { dataset: string; letters: number; losses: Problem[] }[]
}

/** Gives up the letters whose files are missing or damaged. The audit counts them as discarded. */
export async function acceptLostLetters(config: Config, query: LossQuery = {}): Promise<LossResult> {
  const { apply = false, log, signal } = query
  const leftOut = new LeftOut(query)
  const tables: LossResult['tables'] = []
  for (const dataset of await letterTables(await openLake(config, { log }), query.dataset)) {
    await leftOut.unless(dataset, async () => {
      const table = await dataset.open()
      const options = { readRows: () => rowsOf(dataset), preview: !apply, signal }
      const report = await acceptLoss(table, await dataset.letters(table), options)
      if (report.losses.length > 0) tables.push({ dataset: dataset.name, ...report })
    })
  }
  leftOut.throwUnlessHeard()
  return { applied: apply, tables }
}

async function rowsOf(dataset: Dataset): ReturnType<LossOptions['readRows']> {
  const { Census } = await import('../audit/census.ts')
  const { epochs } = await Census.take(dataset)
  return (position) => {
    const epoch = epochs.get(epochName(position))
    return epoch && { has: (offset) => epoch.found.has(offset), replayed: epoch.totals.replayed - epoch.rowsShort }
  }
}
