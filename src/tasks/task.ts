import { isoNow, type TaskNode } from '../core/node.ts'
import { jsonBytes } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import { TASKS_FOLDER } from '../table/side-paths.ts'
import type { MarkChange, Table } from '../table/table.ts'

// How tasks work. Only marks decide what lands. Everything else here saves wasted work or waiting, and may be lost,
// late or wrong.
//
// The queue (queue.ts). A table has one for each kind of task. A command submits by creating the file with the next free
// number, and the mark `ended` holds the number of the last task that ended, so the task whose turn it is is the lowest
// one above the mark.
//
// The marks. Every commit of a task expects `ended` to be what it was when the task was taken up, and its last commit
// moves the mark. So a task ends in the same commit as its last effects, and once it has ended, whether done, failed or
// cancelled, every commit of a runner that has not noticed is fenced. Two runners at once are safe: each plans from the
// table, and its commits also expect what they change. How a task ended is in a file that is written before the last
// commit, under a random token. Rivals each write one, and the commit puts its own token into the mark `ending`. The
// file's name also holds the token before it, so the endings that count form a chain.
//
// Recurring runs (recurrence.ts, timetable.ts) are not submitted. Every member computes the same target times, a run is
// named by its target, and the mark `target` takes the place of `ended`. A run that finds nothing to do writes nothing.
//
// The board (board.ts) spares daemons a look into every table. A command posts a ticket at the store's root before it
// writes its task's file. The group's leader assigns each ticket to a member and publishes that in one file, which the
// members follow (client.ts). Whoever sees that the task has ended removes the ticket. The command waits meanwhile, and
// runs the task itself if no daemon does (submitter.ts). A daemon whose settings differ from the command's declines the
// task, and ends it as failed only when the command is gone.
//
// Heartbeats (heartbeat.ts). A runner renews a file every two seconds, and others keep off the task until that is older
// than the lease, or its process has exited. A failed attempt is stored with the time of the next (attempt.ts), so that
// retries count across nodes.
//
// Cancelling writes a note, and then ends the task if it is first in line. A runner looks for the note before it starts
// and with each heartbeat, so a task that is further back ends as cancelled when its turn comes.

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

/** An open task, as one runner holds it: a submitted one that is first in line, or one run of a recurring one. */
export interface Task {
  table: Table
  kind: string
  /** Its number, or its target time. */
  key: number | Date
  /** As they were stored, and not yet checked. A recurring task has none. */
  parameters?: unknown
  /** For every commit but the last, and for the one that ends the task. While they hold, the task is open. */
  marks: { step: MarkChange[]; last: MarkChange[] }
  /** Stores what the last commit makes true. Comes before that commit. */
  record(ending: Ending): Promise<void>
}

export type TaskName = Pick<Task, 'kind' | 'key'>

export const isOpen = ({ table, marks }: Task) => table.marksHold(marks.step)

export const endedAs = (outcome: Ending['outcome'], self: TaskNode): Ending => ({
  outcome,
  node: self.node,
  endedAt: isoNow(self),
})

/** Ends the task in a commit of its own. False if it has ended otherwise. */
export async function endTask(task: Task, ending: Ending): Promise<boolean> {
  await task.record(ending)
  return (await task.table.commit({ operation: 'END TASK', marks: task.marks.last })) === 'landed'
}

/** One of the files that a task has in its table's side state, such as `tasks/compact/3.attempts.json`. */
export function taskPath({ kind, key }: TaskName, part?: string): string {
  const name = key instanceof Date ? `at${key.getTime()}` : key
  return `${TASKS_FOLDER}/${kind}/${name}${part ? `.${part}` : ''}.json`
}

export function parseTaskPath(path: string): (TaskName & { part: string | undefined }) | undefined {
  const [, kind, at, digits, part] = /^tasks\/(\w+)\/(at)?(\d{1,15})(?:\.([\w-]+))?\.json$/.exec(path) ?? []
  return kind ? { kind, key: at ? new Date(Number(digits)) : Number(digits), part } : undefined
}

export const taskId = (table: string, { kind, key }: TaskName) =>
  `${table}/${kind}/${key instanceof Date ? key.toISOString() : key}`

export const isCancelled = async (store: Store, task: TaskName) => (await store.get(taskPath(task, 'cancel'))) !== null

export const noteCancel = (store: Store, task: TaskName, self: TaskNode) =>
  store.put(taskPath(task, 'cancel'), [jsonBytes({ node: self.node, at: isoNow(self) })])

export const endAsCancelled = (task: Task, self: TaskNode) => endTask(task, endedAs('cancelled', self))

/** Stops or skips one run of a recurring task. False if its mark has moved meanwhile. */
export async function cancelRun(run: Task, self: TaskNode): Promise<boolean> {
  await noteCancel(run.table.state, run, self)
  return endAsCancelled(run, self)
}
