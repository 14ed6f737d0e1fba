import type { Config } from '../config/load.ts'
import { type Capacity, soleCapacity } from '../core/capacity/capacity.ts'
import { systemClock } from '../core/clock.ts'
import { type Log, silentLog } from '../core/log.ts'
import { type TaskNode, thisNode } from '../core/node.ts'
import { Lake } from '../lake/lake.ts'
import type { ConfiguredTable } from '../lake/tables.ts'
import { openStore } from '../store/open.ts'
import type { Store } from '../store/store.ts'
import { Table } from '../table/table.ts'
import { Submitter } from './submitter.ts'

/** What a node needs to deal with tasks. */
export interface TaskContext extends TaskNode {
  config: Config
  store: Store
  capacity: Capacity
}

/** Which tables an operation on tasks is about. */
export interface TaskScope {
  /** A dataset as the config names it, or one of its tables. */
  dataset?: string
  log?: Log
}

export async function commandContext(config: Config, { log = silentLog }: TaskScope): Promise<TaskContext> {
  const store = await openStore(config.store.url, config.store)
  return { config, store, log, node: thisNode, clock: systemClock, capacity: soleCapacity() }
}

export const openTable = (context: TaskContext, name: string) => Table.open(context.store.child(name), context)

export function submitterFor(context: TaskContext) {
  const lake = new Lake(context.config, context)
  const submitter = new Submitter(lake)
  return async <Report>({ name }: ConfiguredTable, request: Parameters<Submitter['run']>[1]) =>
    submitter.run<Report>((await lake.tables(name))[0], request)
}
