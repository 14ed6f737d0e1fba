import type { Config } from '../config/load.ts'
import { soleCapacity } from '../core/capacity/capacity.ts'
import { commandLine } from '../core/command-line.ts'
import { mapLimited } from '../core/concurrency.ts'
import { ConfigError, SluiceError } from '../core/errors.ts'
import { type Lake, type LakeTable, openLake } from '../lake/lake.ts'
import { StoreFullError } from '../store/store.ts'
import { retryFenced } from '../table/commit.ts'
import type { Table } from '../table/table.ts'
import { TaskBoard } from '../tasks/board.ts'
import { type CompactReport, compactKind } from '../tasks/compact/kind.ts'
import type { ExpiryReport } from '../tasks/expire/expire.ts'
import { expireKind } from '../tasks/expire/kind.ts'
import { appliesTo, isOurs, type Kind, openJob } from '../tasks/kind.ts'
import { isKind, type KindName, reserveOf } from '../tasks/kinds.ts'
import { TaskList, type TaskStatus } from '../tasks/list.ts'
import { OneAtATime } from '../tasks/pacing.ts'
import { cancelSubmitted, TaskQueue } from '../tasks/queue.ts'
import { recurrencesFor } from '../tasks/recurrence.ts'
import { isForCommands, Submitter } from '../tasks/submitter.ts'
import { cancelRun, type TaskName, taskId } from '../tasks/task.ts'
import { vacuumKind } from '../tasks/vacuum/kind.ts'
import type { VacuumReport } from '../tasks/vacuum/vacuum.ts'
import type { Applying, Selection } from './scope.ts'

export interface TableFailure {
  /** Or the dataset as the config names it, if its tables could not be found. */
  table: string
  error: unknown
}

/** The scope of an operation that goes on with the other tables when one fails. */
interface TablesScope extends Selection {
  /** Hears of each table that failed. Without it, the operation does the others and then rejects with the first failure. */
  onFailure?(failure: TableFailure): void
}

export interface MaintenanceOptions extends TablesScope, Applying {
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
  const given = wholeNumbers({ targetSize: options.targetSize }, 1)
  return maintain(compactKind, config, options, ({ dataset }) => ({
    ...compactKind.defaults(dataset.config),
    ...given,
  }))
}

/** Deletes, now, what no reader within retention and no commit in flight needs. */
export async function vacuum(config: Config, options: VacuumOptions = {}): Promise<MaintenanceResult<VacuumReport>> {
  const { retention, logRetention } = options
  const given = wholeNumbers({ retention, logRetention }, 0)
  return maintain(vacuumKind, config, options, (target) => ({
    ...vacuumKind.defaults(target.dataset.config, target.isCurrent()),
    ...given,
  }))
}

/** Removes, now, the rows and letters that are older than their dataset's `expireAfter`. */
export async function expire(
  config: Config,
  options: MaintenanceOptions = {},
): Promise<MaintenanceResult<ExpiryReport>> {
  const isIdle = ({ before }: ExpiryReport) => before === null
  const result = await maintain(expireKind, config, options, ({ dataset }) => expireKind.defaults(dataset.config), {
    isIdle,
    withRecordTables: true,
  })
  // Vacuum keeps the files that a commit has removed until the current table has passed it.
  const shrunk = result.tables.filter(({ rows }) => result.applied && rows > 0)
  if (shrunk.length === 0) return result
  const { updateCurrent } = await import('../tasks/keep-current.ts')
  const lake = await openLake(config, { log: options.log })
  for (const dataset of await lake.datasets(options.dataset))
    if (shrunk.some(({ table }) => table === dataset.name)) await updateCurrent(dataset, { signal: options.signal })
  return result
}

export type Previewable<Parameters, Report> = Kind<Parameters, Report> &
  Required<Pick<Kind<Parameters, Report>, 'preview'>>

/**
 * Runs or previews one kind of task on each table, and goes on with the others when one fails.
 * @param isIdle tells from a preview that a table needs no task
 * @param withRecordTables has a home table's name stand for its records' tables too
 */
export async function maintain<Parameters, Report>(
  kind: Previewable<Parameters, Report>,
  config: Config,
  options: MaintenanceOptions,
  parametersOf: (target: LakeTable) => Parameters | Promise<Parameters>,
  { isIdle, withRecordTables }: { isIdle?(preview: Report): boolean; withRecordTables?: boolean } = {},
): Promise<MaintenanceResult<Report>> {
  const { apply = false, signal } = options
  const lake = await openLake(config, { log: options.log, capacity: soleCapacity(), ...reserveOf(kind) })
  const submitter = new Submitter(lake)
  const oneAtATime = new OneAtATime(lake)

  async function directly(work: typeof kind.preview, target: LakeTable) {
    const job = await openJob(kind, target)
    if (!isForCommands(job)) return undefined
    job.table.assertWritable()
    return { table: target.name, ...(await work({ ...job, parameters: await parametersOf(target), signal })) }
  }

  async function asTask(target: LakeTable, onStep: () => void) {
    const preview = isIdle && (await directly(kind.preview, target))
    if (preview && isIdle(preview)) return preview
    const onProgress = (files: number) => options.onProgress?.({ table: target.name, files })
    const request = { kind: kind as Kind, parameters: await parametersOf(target), signal, onProgress, onStep }
    try {
      const task = await submitter.run<Report>(target, request)
      return task && { table: target.name, task: task.id, node: task.node, ...task.report }
    } catch (error) {
      if (!(error instanceof StoreFullError && kind.makeRoom)) throw error
      return directly(kind.makeRoom, target)
    }
  }

  const attempt = (target: LakeTable) =>
    oneAtATime
      .run(lake.log.child({ table: target.name }), async (onStep) => {
        signal?.throwIfAborted()
        return apply ? asTask(target, onStep) : directly(kind.preview, target)
      })
      .then(
        (result) => ({ target, result }),
        (error: unknown) => ({ target, error }),
      )

  const { targets: found, failures } = await findTables(lake, options.dataset, withRecordTables)
  const targets = found.filter((target) => appliesTo(kind, target))
  if (targets.length === 0 && found.length > 0)
    throw new ConfigError(`--dataset: ${found[0].name} is a current table, which follows ${found[0].dataset.name}`)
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

export interface TaskQuery extends TablesScope {
  /** How many ended tasks to list for each table and kind, the latest. Default: 5. */
  ended?: number
}

export interface CancelOptions extends Selection, Applying {}

export interface CancelResult {
  applied: boolean
  task: TaskStatus
}

const TABLES_AT_ONCE = 8

/** The tasks of the tables that exist, in the config's order. It only reads. */
export async function listTasks(config: Config, query: TaskQuery = {}): Promise<TaskStatus[]> {
  const lake = await openLake(config, { log: query.log })
  const { targets, failures } = await findTables(lake, query.dataset)
  const lists = await mapLimited(targets, TABLES_AT_ONCE, async (target) => {
    try {
      return await tasksOf(target, await target.open(), query.ended ?? 5)
    } catch (error) {
      failures.push({ table: target.name, error })
      return []
    }
  })
  reportFailures(failures, query)
  return lists.flat()
}

/** Ends a task wherever it runs. What it has committed stays. Of a recurring task, it stops or skips one run. */
export async function cancelTask(config: Config, id: string, options: CancelOptions = {}): Promise<CancelResult> {
  const name = parseTaskId(id)
  const unknown = () => new ConfigError(`there is no task ${id}; to see which there are: ${commandLine`tasks list`}`)
  const tooLate = (state = 'done') => new SluiceError('TASK_FAILED', `the task ${id} has already ended, as ${state}`)
  // A task that keeps filling the disk must be stoppable.
  const lake = await openLake(config, { log: options.log, reserve: 'freeing' })
  const { targets, failures } = await findTables(lake, options.dataset)
  const target = targets.find((each) => each.name === name.table)
  if (!target) throw failures[0]?.error ?? unknown()
  const table = await target.open()
  const all = async () => tasksOf(target, table, Infinity)
  const find = async () => (await all()).find((each) => each.id === taskId(name.table, name))
  const task = await find()
  if (!task) throw unknown()
  if (task.endedAt && task.state !== 'cancelled') throw tooLate(task.state)
  // The runs of a recurring task share one mark, so skipping the next would also end the one that is under way.
  const current = task.state === 'scheduled' && (await all()).find((each) => isRunUnderWay(each, name.kind))
  if (current)
    throw new SluiceError(
      'TASK_FAILED',
      `the run before it, ${current.id}, is still ${current.state}: cancel that first, or wait for it`,
    )
  if (!options.apply) return { applied: false, task }
  if (!task.endedAt && !(await cancel(target, table, name))) throw tooLate((await find())?.state)
  const { progress, retryAt, ...lasting } = (await find()) ?? task
  return { applied: true, task: { ...lasting, state: 'cancelled' } }
}

type TaskId = TaskName & { table: string; kind: KindName }

function parseTaskId(id: string): TaskId {
  const [, table, kind, number, time] = /^(.+)\/(\w+)\/(?:([1-9]\d{0,14})|(\d{4}-[\d-]+T[\d:.]+Z))$/.exec(id) ?? []
  const key = number ? Number(number) : new Date(time)
  if (isKind(kind) && !Number.isNaN(Number(key))) return { table, kind, key }
  throw new ConfigError(`${JSON.stringify(id)} is not a task's id, which looks like orders/compact/3`)
}

const isRunUnderWay = ({ id, kind, state }: TaskStatus, wanted: KindName) =>
  kind === wanted && (state === 'running' || state === 'retrying') && parseTaskId(id).key instanceof Date

async function cancel(target: LakeTable, table: Table, { kind, key }: TaskId) {
  const { lake } = target
  table.assertWritable()
  if (typeof key === 'number') {
    const queue = new TaskQueue(table, kind)
    const isCancelled = await cancelSubmitted(queue, key, lake)
    // One that is further back in line keeps its ticket, so that a daemon ends it when its turn comes.
    if (queue.hasEnded(key)) await new TaskBoard(lake.store).remove({ table: target.name, kind, number: key })
    return isCancelled
  }
  const recurrence = recurrencesFor(target).find((each) => each.kind === kind)
  return retryFenced(table, async () => {
    const run = recurrence?.runAt(table, key.getTime(), lake.clock.now())
    return run !== undefined && ((await cancelRun(run, lake)) || 'fenced')
  })
}

function tasksOf(target: LakeTable, table: Table, ended: number) {
  return table.version < 0
    ? []
    : new TaskList(target.name, table, target.lake).all(isOurs(table) ? recurrencesFor(target) : [], ended)
}

/** The tables that `only` leaves, in the config's order, and the datasets whose tables could not be found. */
export async function findTables(lake: Lake, only?: string, withRecordTables = false) {
  const named = lake.config.datasets.filter(({ name }) => name === only)
  const failures: TableFailure[] = []
  const lists = await mapLimited(named.length > 0 ? named : lake.config.datasets, TABLES_AT_ONCE, ({ name }) =>
    lake.tables(name).catch((error): LakeTable[] => {
      failures.push({ table: name, error })
      return []
    }),
  )
  if (only === undefined || named.length > 0) return { targets: lists.flat(), failures }
  const targets = lists
    .flat()
    .filter((table) => table.name === only || (table.dataset.name === only && (withRecordTables || table.isCurrent())))
  // If there is no such table, this says why.
  return { targets: targets.length > 0 ? targets : await lake.tables(only), failures: [] }
}

export function reportFailures(failures: TableFailure[], { onFailure }: TablesScope): void {
  for (const failure of failures) {
    if (!onFailure) throw failure.error
    onFailure(failure)
  }
}
