import { isoNow, type TaskNode } from '../core/node.ts'
import { jsonBytes } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import type { TaskQueue } from './queue.ts'
import { endTask, type Task, type TaskName, taskPath } from './task.ts'

export const isCancelled = async (store: Store, task: TaskName) => (await store.get(taskPath(task, 'cancel'))) !== null

/** Its runner reads this with each heartbeat, and whoever would start it does so first. */
const noteCancel = (store: Store, task: TaskName, self: TaskNode) =>
  store.put(taskPath(task, 'cancel'), [jsonBytes({ node: self.node, at: isoNow(self) })])

export const endAsCancelled = (task: Task, self: TaskNode) =>
  endTask(task, { outcome: 'cancelled', node: self.node, endedAt: isoNow(self) })

/** Once this resolves, no commit of the task can land. False if it has ended otherwise. */
export async function cancelSubmitted(queue: TaskQueue, key: number, self: TaskNode): Promise<boolean> {
  await noteCancel(queue.table.store, { kind: queue.kind, key }, self)
  // A runner looks at the note after it finds the task first in line, so one of the two sees the other.
  const first = await queue.first()
  if (first?.key === key && (await endAsCancelled(first, self))) return true
  if (!queue.hasEnded(key)) return true
  return (await (await queue.endings()).get(key)?.())?.outcome === 'cancelled'
}

/** Stops or skips one run of a recurring task. False if its mark has moved meanwhile. */
export async function cancelRun(run: Task, self: TaskNode): Promise<boolean> {
  await noteCancel(run.table.store, run, self)
  return endAsCancelled(run, self)
}
