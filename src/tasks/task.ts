import { ConfigError } from '../core/errors.ts'
import type { MarkChange, Table } from '../table/table.ts'

export const TASK_KINDS = ['replay', 'compact', 'vacuum'] as const
export type TaskKind = (typeof TASK_KINDS)[number]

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
  kind: TaskKind
  /** Its number, or its target time. */
  key: number | Date
  /** As they were stored, so the work checks them. A recurring task has none. */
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
  return isKind(kind) ? { kind, key: at ? new Date(Number(digits)) : Number(digits), part } : undefined
}

export const taskId = (table: string, { kind, key }: TaskName) =>
  `${table}/${kind}/${key instanceof Date ? key.toISOString() : key}`

export function parseTaskId(id: string): TaskName & { table: string } {
  const [, table, kind, number, time] = /^(.+)\/(\w+)\/(?:([1-9]\d{0,14})|(\d{4}-[\d-]+T[\d:.]+Z))$/.exec(id) ?? []
  const key = number ? Number(number) : new Date(time)
  if (isKind(kind) && !Number.isNaN(Number(key))) return { table, kind, key }
  throw new ConfigError(`${JSON.stringify(id)} is not a task's id, which looks like orders/compact/3`)
}

export const isKind = (text: unknown): text is TaskKind => TASK_KINDS.includes(text as TaskKind)
