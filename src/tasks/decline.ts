import { hasExited, isoNow, type TaskNode } from '../core/node.ts'
import { jsonBytes, readJson } from '../store/json.ts'
import { isWithinLease, liveRunner } from './heartbeat.ts'
import type { SubmittedTask } from './queue.ts'
import { endTask, taskPath } from './task.ts'

const ORPHANED =
  "the command that submitted it is gone, and this node's schemas or parsing settings differ from that command's; " +
  'what it had committed stays, and the same command does the rest'

/** Whether a node with these settings would come to the result that the task's submitter has previewed. */
export const mayRun = ({ submission }: SubmittedTask, settings: string | undefined) =>
  submission.settings === undefined || submission.settings === settings

/** Leaves the task to its submitter. If that is gone, ends it as failed, so that it holds up no other, and returns true. */
export async function decline(task: SubmittedTask, self: TaskNode): Promise<boolean> {
  const { store } = task.table
  if (await liveRunner(store, task, self)) return false
  const path = taskPath(task, 'declined')
  const earlier = await readJson<{ at: string }>(store, path)
  // The submitter's time counts from here, as the task may have waited long for its turn.
  if (!earlier) await store.put(path, [jsonBytes({ node: self.node, at: isoNow(self) })])
  const isOverdue = earlier && !isWithinLease(earlier.at, self)
  if (!isOverdue && !hasExited(task.submission.submittedBy)) return false
  return endTask(task, {
    outcome: 'failed',
    node: self.node,
    endedAt: isoNow(self),
    code: 'TASK_FAILED',
    error: ORPHANED,
  })
}
