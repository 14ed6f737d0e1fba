import type { Config } from '../../config/load.ts'
import type { Problem } from '../../core/errors.ts'
import { acceptLoss, type LossOptions } from '../../letters/accept-loss.ts'
import { epochName } from '../../table/positions.ts'
import { LeftOut } from './left-out.ts'
import { type LetterQuery, letterTables, openLetters } from './query.ts'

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
  for (const each of await letterTables(config, query.dataset)) {
    await leftOut.unless(each, async () => {
      const { table, store } = await openLetters(config, each, log)
      const readRows = () => rowsOf(config, { dataset: each.name, log })
      const report = await acceptLoss(table, store, { readRows, preview: !apply, signal })
      if (report.losses.length > 0) tables.push({ dataset: each.name, ...report })
    })
  }
  leftOut.throwUnlessHeard()
  return { applied: apply, tables }
}

async function rowsOf(
  config: Config,
  scope: Pick<LetterQuery, 'dataset' | 'log'>,
): ReturnType<LossOptions['readRows']> {
  const [{ Census }, { openLake }] = await Promise.all([import('../audit/census.ts'), import('../../lake/lake.ts')])
  const [dataset] = await (await openLake(config, { log: scope.log })).datasets(scope.dataset)
  const { epochs } = await Census.take(dataset)
  return (position) => {
    const epoch = epochs.get(epochName(position))
    return epoch && { has: (offset) => epoch.found.has(offset), replayed: epoch.totals.replayed - epoch.rowsShort }
  }
}
