import type { Config } from '../config/load.ts'
import { NeedsAttentionError, type Problem, problemOf } from '../core/errors.ts'
import { openLake } from '../lake/lake.ts'
import type { Repair } from '../table/repair.ts'
import type { Applying, Selection } from './scope.ts'

export interface RepairOptions extends Selection, Applying {}

export interface RepairReport {
  applied: boolean
  /** Those whose logs had lost something, with what was put back. */
  tables: (Repair & { table: string })[]
  /** Those that stay parked. */
  failed: (Problem & { table: string })[]
}

/** Puts back the commits and marks that the tables' logs have lost, and lets their datasets go on. */
export async function repair(config: Config, options: RepairOptions = {}): Promise<RepairReport> {
  const { dataset, apply = false, log } = options
  const lake = await openLake(config, { log, dryRun: !apply })
  const report: RepairReport = { applied: apply, tables: [], failed: [] }
  const seen = new Set<string>()
  // A home table that cannot be read does not tell which records' tables are its own, so they show only afterwards.
  for (let repaired = -1; repaired < report.tables.length; ) {
    repaired = report.tables.length
    for (const each of await lake.tables(dataset)) {
      const table = each.name
      if (seen.has(table)) continue
      seen.add(table)
      try {
        const done = await each.repair()
        if (done) report.tables.push({ table, ...done })
        if (done && apply) await each.dataset.unpark()
      } catch (error) {
        if (!(error instanceof NeedsAttentionError)) throw error
        report.failed.push({ table, ...problemOf(error) })
      }
    }
  }
  return report
}
