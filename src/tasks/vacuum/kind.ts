import { z } from 'zod'
import type { DatasetConfig } from '../../config/load.ts'
import { MAINTENANCE_DEFAULTS } from '../../config/schema/dataset.ts'
import { BOARD_FOLDER } from '../../table/side-paths.ts'
import type { Kind, Site } from '../kind.ts'
import type { VacuumOptions, VacuumReport } from './vacuum.ts'

const parameters = z.strictObject({ retention: z.int().min(0), logRetention: z.int().min(0) })
type Parameters = z.output<typeof parameters>

const CURRENT_EVERY = 3_600_000

const settingsOf = ({ maintenance }: DatasetConfig) =>
  maintenance === false ? undefined : maintenance.vacuum || undefined

/** Deletes the files that nothing needs. */
export const vacuumKind = {
  name: 'vacuum' as const,
  command: ['vacuum'],
  parameters,
  defaults(config, ofCurrent?: boolean) {
    // Its history is the log, and each of its commits leaves much behind.
    if (ofCurrent && config.current) return { retention: config.current.retention, logRetention: 0 }
    const { retention, logRetention } = settingsOf(config) ?? MAINTENANCE_DEFAULTS.vacuum
    return { retention, logRetention }
  },
  every(config, ofCurrent?: boolean) {
    const every = settingsOf(config)?.every
    return every && ofCurrent ? Math.min(every, CURRENT_EVERY) : every
  },
  preview: (site) => vacuum(site, { preview: true }),
  makeRoom: (site) => vacuum(site, { isFull: true }),
  async work(run) {
    const report = await vacuum(run, { onProgress: run.onProgress })
    const { problems, ...counts } = report
    return { report, problems, isIdle: Object.values(counts).every((count) => count === 0) }
  },
} satisfies Kind<Parameters, VacuumReport>

async function vacuum({ target, table, parameters, signal }: Site<Parameters>, options: Partial<VacuumOptions>) {
  const { vacuumTable } = await import('./vacuum.ts')
  return vacuumTable(table, {
    ...parameters,
    ...options,
    signal,
    clock: target.lake.clock,
    home: target.isHome ? undefined : await target.dataset.open(),
    board: target.lake.store.child(BOARD_FOLDER),
    external: await target.dataset.externalStore(),
  })
}
