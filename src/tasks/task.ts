import { isoNow, type TaskNode } from '../core/node.ts'
import { jsonBytes } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import type { MarkChange, Table } from '../table/table.ts'

export const TASKS_FOLDER = '_sluice/tasks'

/** How a task ended. */
export interface Ending<Report = unknown> {
  outcome: 'done' | 'cancelled' | 'failed'
  node: string
  endedAt: string
  report?: Report
  code?: string
  error?: string
  remedy?: string
  /** Set if trying again cannot help. */
  needsAttention?: true
}

/** The marks of a task's commits. While they hold, the task is open. */
export interface TaskMarks {
  /** For every commit but the last. */
  step: MarkChange[]
  /** For the commit that ends the task. */
  last: MarkChange[]
}

/** An open task, as one runner holds it: a submitted one that is first in line, or one run of a recurring one. */
export interface Task {
  table: Table
  kind: string
  /** Its number, or its target time. */
  key: number | Date
  /** As they were stored, and not yet checked. A recurring task has none. */
  parameters?: unknown
  marks: TaskMarks
  /** Stores what the last commit makes true. Comes before that commit. */
  record(ending: Ending): Promise<void>
}

export type TaskName = Pick<Task, 'kind' | 'key'>

export const isOpen = ({ table, marks }: Task) => marks.step.every(({ key, expect }) => table.mark(key) === expect)

/** Ends the task in a commit of its own. False if it has ended otherwise. */
export async function endTask(task: Task, ending: Ending): Promise<boolean> {
  await task.record(ending)
  return (await task.table.commit({ operation: 'END TASK', marks: task.marks.last })) === 'landed'
}

/** One of the files that a task has in its table, such as `_sluice/tasks/compact/3.attempts.json`. */
export function taskPath({ kind, key }: TaskName, part?: string): string {
  const name = key instanceof Date ? `at${key.getTime()}` : key
  return `${TASKS_FOLDER}/${kind}/${name}${part ? `.${part}` : ''}.json`
}

export function parseTaskPath(path: string): (TaskName & { part: string | undefined }) | undefined {
  const [, kind, at, digits, part] = /^_sluice\/tasks\/(\w+)\/(at)?(\d{1,15})(?:\.([\w-]+))?\.json$/.exec(path) ?? []
  return kind ? { kind, key: at ? new Date(Number(digits)) : Number(digits), part } : undefined
}

export const taskId = (table: string, { kind, key }: TaskName) =>
  `${table}/${kind}/${key instanceof Date ? key.toISOString() : key}`

export const isCancelled = async (store: Store, task: TaskName) => (await store.get(taskPath(task, 'cancel'))) !== null

/** Its runner reads this with each heartbeat, and whoever would start it does so first. */
export const noteCancel = (store: Store, task: TaskName, self: TaskNode) =>
  store.put(taskPath(task, 'cancel'), [jsonBytes({ node: self.node, at: isoNow(self) })])

export const endAsCancelled = (task: Task, self: TaskNode) =>
  endTask(task, { outcome: 'cancelled', node: self.node, endedAt: isoNow(self) })

/** Stops or skips one run of a recurring task. False if its mark has moved meanwhile. */
export async function cancelRun(run: Task, self: TaskNode): Promise<boolean> {
  await noteCancel(run.table.store, run, self)
  return endAsCancelled(run, self)
}
