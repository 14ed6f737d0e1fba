import { loadDatasetRetry } from '../config/plugins.ts'
import { retryPlan } from '../core/retry/plan.ts'
import { type ConfiguredTable, listTables } from '../lake/tables.ts'
import type { Table } from '../table/table.ts'
import { TaskBoard } from './board.ts'
import type { Job, OpenJob } from './client.ts'
import { freeingSpace, openTable, type TaskContext } from './context.ts'
import { isOurs } from './recurrence.ts'
import { replaySettings, replayWork } from './replay/replay-work.ts'
import { type Request, Submitter } from './submitter.ts'
import type { TaskKind } from './task.ts'
import { compactWork, vacuumWork } from './work.ts'

const WORK = { replay: replayWork, compact: compactWork, vacuum: vacuumWork }

/** The same for a command as for a daemon. */
async function workOn(context: TaskContext, target: ConfiguredTable, kind: TaskKind): Promise<Omit<Job, 'retry'>> {
  const settings = kind === 'replay' ? await replaySettings(context.config, target.dataset) : undefined
  return { table: await openTable(context, target.name), work: WORK[kind](context, target), settings }
}

/** A table that exists. One that only a name's pattern has found must also be Sluice's. */
export const isForCommands = ({ dataset }: ConfiguredTable, table: Table) =>
  dataset.name.includes('{') ? isOurs(table) : table.version >= 0

/** Returns a function that has a task run on a table, by a daemon or else here. It gives nothing if there is no such table. */
export function submitterFor(context: TaskContext) {
  const submitter = new Submitter(new TaskBoard(context.store), context)
  return async <Report>(target: ConfiguredTable, request: Omit<Request, 'dataset' | 'table' | 'home'>) => {
    const job = await workOn(context, target, request.kind)
    const names = { dataset: target.dataset.name, table: target.name, home: target.home }
    return isForCommands(target, job.table) ? submitter.run<Report>({ ...request, ...names }, job) : undefined
  }
}

/** A ticket's names come from the store, so only the config turns them into a table. */
export async function findTable({ config, store }: TaskContext, name: Parameters<OpenJob>[0]) {
  const tables = await listTables(config, store, name.dataset)
  return tables.find((table) => table.name === name.table && (table.isHome || name.kind !== 'replay'))
}

export async function openJob(context: TaskContext, target: ConfiguredTable, kind: TaskKind): Promise<Job> {
  const { levels, taskLevel } = await loadDatasetRetry(context.config, target.dataset, context.log)
  const job = await workOn(kind === 'vacuum' ? freeingSpace(context) : context, target, kind)
  return { ...job, retry: retryPlan([...levels, taskLevel]) }
}
