import type { Config } from '../../config/load.ts'
import { ConfigError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { previewFold } from '../../letters/fold.ts'
import { StoreFullError } from '../../store/store.ts'
import type { Table } from '../../table/table.ts'
import { planCompaction } from '../../tasks/compact/plan.ts'
import { commandContext, freeingSpace, openTable, settingsOf, type TaskContext } from '../../tasks/context.ts'
import { isForCommands, submitterFor } from '../../tasks/kinds.ts'
import { Lane } from '../../tasks/lane.ts'
import type { TaskKind } from '../../tasks/task.ts'
import { type VacuumReport, vacuumTable } from '../../tasks/vacuum/vacuum.ts'
import {
  type CompactParameters,
  type CompactReport,
  foldingOf,
  type VacuumParameters,
  vacuumSurroundings,
} from '../../tasks/work.ts'
import { findTables, reportFailures, type TablesScope } from './each-table.ts'

export interface MaintenanceOptions extends TablesScope {
  /** Without it, nothing is written and the result is a preview. */
  apply?: boolean
  /** Cancels the task that is under way. */
  signal?: AbortSignal
  onProgress?(progress: { table: string; files: number }): void
}

export interface MaintenanceResult<Report> {
  applied: boolean
  /** Those that exist and did not fail. If applied, each with its task's id and the node that ran it. */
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
  return maintain(await commandContext(config, options), options, {
    kind: 'compact',
    parameters: ({ dataset }) => ({ targetSize: options.targetSize ?? settingsOf(dataset).compact.targetSize }),
    async preview(context, target, table, { targetSize }: CompactParameters) {
      const { partitions, files, bytes } = planCompaction(table, targetSize)
      const addedFiles = sumOf(partitions, ({ bytes }) => Math.ceil(bytes / targetSize))
      const folded = await foldingOf(context, target, table, (letters) => previewFold(table, letters))
      return { removedFiles: files, removedBytes: bytes, addedFiles, addedBytes: bytes, leftAlone: [], ...folded }
    },
  })
}

/** Deletes, now, what no reader within retention and no commit in flight needs. */
export async function vacuum(config: Config, options: VacuumOptions = {}): Promise<MaintenanceResult<VacuumReport>> {
  const { retention, logRetention, signal } = options
  requireWhole({ retention, logRetention }, 0)
  const run =
    (preview: boolean): Direct<VacuumParameters, VacuumReport> =>
    async (context, target, table, parameters) =>
      vacuumTable(table, { ...(await vacuumSurroundings(context, target)), ...parameters, preview, signal })
  return maintain(freeingSpace(await commandContext(config, options)), options, {
    kind: 'vacuum',
    parameters({ dataset }) {
      const settings = settingsOf(dataset).vacuum
      return { retention: retention ?? settings.retention, logRetention: logRetention ?? settings.logRetention }
    },
    preview: run(true),
    makeRoom: run(false),
  })
}

type Direct<Parameters, Report> = (
  context: TaskContext,
  target: ConfiguredTable,
  table: Table,
  parameters: Parameters,
) => Promise<Report>

interface Chore<Parameters, Report> {
  kind: TaskKind
  parameters(target: ConfiguredTable): Parameters
  preview: Direct<Parameters, Report>
  /** Does the work without a task, if the store is too full for one. */
  makeRoom?: Direct<Parameters, Report>
}

async function maintain<Parameters, Report>(
  context: TaskContext,
  options: MaintenanceOptions,
  chore: Chore<Parameters, Report>,
): Promise<MaintenanceResult<Report>> {
  const { apply = false, signal } = options
  const submit = submitterFor(context)
  const lane = new Lane(context)

  async function directly(work: Direct<Parameters, Report>, target: ConfiguredTable) {
    const table = await openTable(context, target.name)
    if (!isForCommands(target, table)) return undefined
    table.assertWritable()
    return { table: target.name, ...(await work(context, target, table, chore.parameters(target))) }
  }

  async function asTask(target: ConfiguredTable, onStep: () => void) {
    const onProgress = (files: number) => options.onProgress?.({ table: target.name, files })
    const request = { kind: chore.kind, parameters: chore.parameters(target), signal, onProgress, onStep }
    try {
      const task = await submit<Report>(target, request)
      return task && { table: target.name, task: task.id, node: task.node, ...task.report }
    } catch (error) {
      if (!(error instanceof StoreFullError && chore.makeRoom)) throw error
      return directly(chore.makeRoom, target)
    }
  }

  const attempt = (target: ConfiguredTable) =>
    lane
      .run(context.log.child({ table: target.name }), async (onStep) => {
        signal?.throwIfAborted()
        return apply ? asTask(target, onStep) : directly(chore.preview, target)
      })
      .then(
        (result) => ({ target, result }),
        (error: unknown) => ({ target, error }),
      )

  const { targets, failures } = await findTables(context, options.dataset)
  const tables: MaintenanceResult<Report>['tables'] = []
  for (let outcome of await Promise.all(targets.map(attempt))) {
    // A later table may have made the room that this one lacked.
    if ('error' in outcome && outcome.error instanceof StoreFullError && chore.makeRoom)
      outcome = await attempt(outcome.target)
    if ('error' in outcome) failures.push({ table: outcome.target.name, error: outcome.error })
    else if (outcome.result) tables.push(outcome.result)
  }
  if (failures.length > 0) signal?.throwIfAborted()
  reportFailures(failures, options)
  return { applied: apply, tables }
}

function requireWhole(numbers: Record<string, number | undefined>, least: number): void {
  for (const [name, value = least] of Object.entries(numbers)) {
    if (!Number.isSafeInteger(value) || value < least)
      throw new ConfigError(`${name}: must be a whole number, ${least} or more`)
  }
}
