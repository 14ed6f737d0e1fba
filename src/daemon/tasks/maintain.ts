import { planCompaction } from '../../compaction/plan.ts'
import type { Config } from '../../config/load.ts'
import { type ConfiguredTable, listTables } from '../../config/tables.ts'
import { ConfigError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { previewFold } from '../../dead-letters/fold.ts'
import { letterStore } from '../../dead-letters/location.ts'
import type { Table } from '../../table/table.ts'
import type { TaskKind } from '../../tasks/task.ts'
import { type VacuumReport, vacuumTable } from '../../vacuum/vacuum.ts'
import { externalStore } from '../letter-store.ts'
import { commandContext, openTable, settingsOf, type TaskContext, type TaskScope } from './context.ts'
import { isForCommands, submitterFor } from './jobs.ts'
import { type CompactParameters, type CompactReport, type VacuumParameters, vacuumSurroundings } from './work.ts'

export interface MaintenanceOptions extends TaskScope {
  /** Without it, nothing is written and the result is a preview. */
  apply?: boolean
  /** Cancels the task that is under way. */
  signal?: AbortSignal
  onProgress?(progress: { table: string; files: number }): void
}

export interface MaintenanceResult<Report> {
  applied: boolean
  /** Those that exist. If applied, each with its task's id and the node that ran it. */
  tables: (Report & { table: string; task?: string; node?: string })[]
}

export interface CompactOptions extends MaintenanceOptions {
  /** In bytes, in place of the config's. */
  targetSize?: number
}

export interface VacuumOptions extends MaintenanceOptions {
  /** In milliseconds, in place of the config's. */
  retention?: number
  logRetention?: number
}

/** Merges small data files and small letter files now. A preview estimates what would be added. */
export async function compact(config: Config, options: CompactOptions = {}): Promise<MaintenanceResult<CompactReport>> {
  requireWhole({ targetSize: options.targetSize }, 1)
  return maintain(config, options, {
    kind: 'compact',
    parameters: ({ dataset }) => ({ targetSize: options.targetSize ?? settingsOf(dataset).compact.targetSize }),
    async preview(context, target, table, { targetSize }: CompactParameters) {
      const { partitions, files, bytes } = planCompaction(table, targetSize)
      const addedFiles = sumOf(partitions, ({ bytes }) => Math.ceil(bytes / targetSize))
      const letters = target.isHome && letterStore(table, await externalStore(context.config, target.dataset)).store
      const foldedLetters = letters ? (await previewFold(table, letters)).letters : 0
      return { removedFiles: files, removedBytes: bytes, addedFiles, addedBytes: bytes, leftAlone: [], foldedLetters }
    },
  })
}

/** Deletes, now, what no reader within retention and no commit in flight needs. */
export async function vacuum(config: Config, options: VacuumOptions = {}): Promise<MaintenanceResult<VacuumReport>> {
  const { retention, logRetention, signal } = options
  requireWhole({ retention, logRetention }, 0)
  return maintain(config, options, {
    kind: 'vacuum',
    parameters({ dataset }) {
      const settings = settingsOf(dataset).vacuum
      return { retention: retention ?? settings.retention, logRetention: logRetention ?? settings.logRetention }
    },
    preview: async (context, target, table, parameters: VacuumParameters) =>
      vacuumTable(table, { ...(await vacuumSurroundings(context, target)), ...parameters, preview: true, signal }),
  })
}

interface Chore<Parameters, Report> {
  kind: TaskKind
  parameters(target: ConfiguredTable): Parameters
  preview(context: TaskContext, target: ConfiguredTable, table: Table, parameters: Parameters): Promise<Report>
}

async function maintain<Parameters, Report>(
  config: Config,
  options: MaintenanceOptions,
  chore: Chore<Parameters, Report>,
): Promise<MaintenanceResult<Report>> {
  const { apply = false, signal } = options
  const context = await commandContext(config, options)
  const submit = submitterFor(context)
  const tables: MaintenanceResult<Report>['tables'] = []
  for (const target of await listTables(config, context.store, options.dataset)) {
    signal?.throwIfAborted()
    const { name } = target
    const parameters = chore.parameters(target)
    if (apply) {
      const onProgress = (files: number) => options.onProgress?.({ table: name, files })
      const task = await submit<Report>(target, { kind: chore.kind, parameters, signal, onProgress })
      if (task) tables.push({ table: name, task: task.id, node: task.node, ...task.report })
    } else {
      const table = await openTable(context, name)
      if (!isForCommands(target, table)) continue
      table.assertWritable()
      tables.push({ table: name, ...(await chore.preview(context, target, table, parameters)) })
    }
  }
  return { applied: apply, tables }
}

function requireWhole(numbers: Record<string, number | undefined>, least: number): void {
  for (const [name, value = least] of Object.entries(numbers)) {
    if (!Number.isSafeInteger(value) || value < least)
      throw new ConfigError(`${name}: must be a whole number, ${least} or more`)
  }
}
