import type { Config } from '../config/load.ts'
import { soleCapacity } from '../core/capacity/capacity.ts'
import { ConfigError } from '../core/errors.ts'
import { CurrentPair } from '../lake/current-pair.ts'
import { type CurrentTable, openLake } from '../lake/lake.ts'
import { alteredAt } from '../table/applied.ts'
import { updateCurrent } from '../tasks/keep-current.ts'
import { findTables, type MaintenanceOptions, type MaintenanceResult, reportFailures } from './tasks.ts'

export interface MergeOptions extends MaintenanceOptions {
  /** Works every row out anew from the log, which mends what an audit has found. */
  rescan?: boolean
}

export interface MergeReport {
  /** The log. */
  dataset: string
  /** The log's version that the current table held, or -1, and the one that it holds now, or would. */
  from: number
  to: number
  /** Set if another engine had changed the table's rows, which a merge undoes. */
  wasAltered?: true
}

/** Brings current tables up to their logs now. It is safe beside a daemon, and frees merges that are parked. */
export async function merge(config: Config, options: MergeOptions = {}): Promise<MaintenanceResult<MergeReport>> {
  const { apply = false, signal, rescan, dataset: only } = options
  const lake = await openLake(config, { log: options.log, capacity: soleCapacity(config.bufferMemory) })
  const { targets, failures } = await findTables(lake, only)
  const isKept = only === undefined || targets.length === 0 ? config.datasets : [targets[0].dataset.config]
  if (!isKept.some(({ current }) => current))
    throw new ConfigError(`current: ${only ?? 'the config'} has no current table to merge`)

  async function reportOf(target: CurrentTable): Promise<MergeReport | undefined> {
    const pair = await CurrentPair.open(target)
    const { refusal, applied: from, current, log } = pair
    if (refusal && !apply) throw refusal
    const wasAltered = (await alteredAt(current)) !== undefined
    const to = apply ? ((await updateCurrent(target.dataset, { signal, rescan }))?.to ?? from) : log.version
    return log.version < 0 ? undefined : { dataset: target.dataset.name, from, to, ...(wasAltered && { wasAltered }) }
  }

  const tables: MaintenanceResult<MergeReport>['tables'] = []
  for (const target of targets.filter((each) => each.isCurrent())) {
    try {
      const report = await reportOf(target)
      if (report) tables.push({ table: target.name, ...report })
    } catch (error) {
      signal?.throwIfAborted()
      failures.push({ table: target.name, error })
    }
  }
  reportFailures(failures, options)
  return { applied: apply, tables }
}
