import type { Config } from '../../config/load.ts'
import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, SluiceError } from '../../core/errors.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { retryFenced } from '../../table/commit.ts'
import type { Table } from '../../table/table.ts'
import { TaskBoard } from '../../tasks/board.ts'
import { commandContext, freeingSpace, openTable, type TaskContext, type TaskScope } from '../../tasks/context.ts'
import { isKind, type KindName } from '../../tasks/kinds.ts'
import { TaskList, type TaskStatus } from '../../tasks/list.ts'
import { cancelSubmitted, TaskQueue } from '../../tasks/queue.ts'
import { isOurs, recurrencesOf } from '../../tasks/recurrence.ts'
import { cancelRun, type TaskName, taskId } from '../../tasks/task.ts'
import { findTables, reportFailures, type TablesScope } from './each-table.ts'

export interface TaskQuery extends TablesScope {
  /** How many ended tasks to list for each table and kind, the latest. Default: 5. */
  ended?: number
}

export interface CancelOptions extends TaskScope {
  /** Without it, nothing is changed and the result is a preview. */
  apply?: boolean
}

export interface CancelResult {
  applied: boolean
  task: TaskStatus
}

const TABLES_AT_ONCE = 8

/** The tasks of the tables that exist, in the config's order. It only reads. */
export async function listTasks(config: Config, query: TaskQuery = {}): Promise<TaskStatus[]> {
  const context = await commandContext(config, query)
  const { targets, failures } = await findTables(context, query.dataset)
  const lists = await mapLimited(targets, TABLES_AT_ONCE, async (target) => {
    try {
      return await tasksOf(context, target, await openTable(context, target.name), query.ended ?? 5)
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
  const context = freeingSpace(await commandContext(config, options))
  const { targets, failures } = await findTables(context, options.dataset)
  const target = targets.find((each) => each.name === name.table)
  if (!target) throw failures[0]?.error ?? unknown()
  const table = await openTable(context, target.name)
  const all = async () => tasksOf(context, target, table, Infinity)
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
  if (!task.endedAt && !(await cancel(context, target, table, name))) throw tooLate((await find())?.state)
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

async function cancel(context: TaskContext, target: ConfiguredTable, table: Table, { kind, key }: TaskId) {
  table.assertWritable()
  if (typeof key === 'number') {
    const queue = new TaskQueue(table, kind)
    const isCancelled = await cancelSubmitted(queue, key, context)
    // One that is further back in line keeps its ticket, so that a daemon ends it when its turn comes.
    if (queue.hasEnded(key)) await new TaskBoard(context.store).remove({ table: target.name, kind, number: key })
    return isCancelled
  }
  const recurrence = recurrencesOf(target.name, target.dataset).find((each) => each.kind === kind)
  return retryFenced(table, async () => {
    const run = recurrence?.runAt(table, key.getTime(), context.clock.now())
    return run !== undefined && ((await cancelRun(run, context)) || 'fenced')
  })
}

function tasksOf(context: TaskContext, { name, dataset }: ConfiguredTable, table: Table, ended: number) {
  return table.version < 0
    ? []
    : new TaskList(name, table, context).all(isOurs(table) ? recurrencesOf(name, dataset) : [], ended)
}
