import type { Config } from '../../config/load.ts'
import { ConfigError } from '../../core/errors.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { StoreFullError } from '../../store/store.ts'
import { type CompactReport, compactKind } from '../../tasks/compact/kind.ts'
import { commandContext } from '../../tasks/context.ts'
import type { Kind } from '../../tasks/kind.ts'
import { contextFor, type KindName, openJob } from '../../tasks/kinds.ts'
import { OneAtATime } from '../../tasks/pacing.ts'
import { isForCommands, Submitter } from '../../tasks/submitter.ts'
import { vacuumKind } from '../../tasks/vacuum/kind.ts'
import type { VacuumReport } from '../../tasks/vacuum/vacuum.ts'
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
  return maintain(compactKind, config, options, wholeNumbers({ targetSize: options.targetSize }, 1))
}

/** Deletes, now, what no reader within retention and no commit in flight needs. */
export async function vacuum(config: Config, options: VacuumOptions = {}): Promise<MaintenanceResult<VacuumReport>> {
  const { retention, logRetention } = options
  return maintain(vacuumKind, config, options, wholeNumbers({ retention, logRetention }, 0))
}

/** Runs or previews one kind of task on each table, and goes on with the others when one fails. */
async function maintain<Parameters, Report>(
  kind: Kind<Parameters, Report> &
    Required<Pick<Kind<Parameters, Report>, 'defaults' | 'preview'>> & { name: KindName },
  config: Config,
  options: MaintenanceOptions,
  given: object,
): Promise<MaintenanceResult<Report>> {
  const { apply = false, signal } = options
  const context = contextFor(kind, await commandContext(config, options))
  const submitter = new Submitter(context)
  const oneAtATime = new OneAtATime(context)
  const parametersOf = ({ dataset }: ConfiguredTable) => ({ ...kind.defaults(dataset), ...given })

  async function directly(work: typeof kind.preview, target: ConfiguredTable) {
    const job = await openJob(kind, context, target)
    if (!isForCommands(job)) return undefined
    job.table.assertWritable()
    return { table: target.name, ...(await work({ ...job, parameters: parametersOf(target), signal })) }
  }

  async function asTask(target: ConfiguredTable, onStep: () => void) {
    const onProgress = (files: number) => options.onProgress?.({ table: target.name, files })
    const request = { kind: kind.name, parameters: parametersOf(target), signal, onProgress, onStep }
    try {
      const task = await submitter.run<Report>(target, request)
      return task && { table: target.name, task: task.id, node: task.node, ...task.report }
    } catch (error) {
      if (!(error instanceof StoreFullError && kind.makeRoom)) throw error
      return directly(kind.makeRoom, target)
    }
  }

  const attempt = (target: ConfiguredTable) =>
    oneAtATime
      .run(context.log.child({ table: target.name }), async (onStep) => {
        signal?.throwIfAborted()
        return apply ? asTask(target, onStep) : directly(kind.preview, target)
      })
      .then(
        (result) => ({ target, result }),
        (error: unknown) => ({ target, error }),
      )

  const { targets, failures } = await findTables(context, options.dataset)
  const tables: MaintenanceResult<Report>['tables'] = []
  for (let outcome of await Promise.all(targets.map(attempt))) {
    // A later table may have made the room that this one lacked.
    if ('error' in outcome && outcome.error instanceof StoreFullError && kind.makeRoom)
      outcome = await attempt(outcome.target)
    if ('error' in outcome) failures.push({ table: outcome.target.name, error: outcome.error })
    else if (outcome.result) tables.push(outcome.result)
  }
  if (failures.length > 0) signal?.throwIfAborted()
  reportFailures(failures, options)
  return { applied: apply, tables }
}

/** Those of the numbers that are given. */
function wholeNumbers(numbers: Record<string, number | undefined>, least: number) {
  for (const [name, value = least] of Object.entries(numbers)) {
    if (!Number.isSafeInteger(value) || value < least)
      throw new ConfigError(`${name}: must be a whole number, ${least} or more`)
  }
  return Object.fromEntries(Object.entries(numbers).filter(([, value]) => value !== undefined))
}
