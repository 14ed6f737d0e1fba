import { mapLimited } from '../core/concurrency.ts'
import type { TaskNode } from '../core/node.ts'
import type { CountedAttempt } from '../core/policy.ts'
import { readAttempts } from '../sink/attempts.ts'
import type { Table } from '../table/table.ts'
import { TASK_FAILURE } from './attempt.ts'
import { liveRunner } from './heartbeat.ts'
import { KIND_NAMES, type KindName } from './kinds.ts'
import { TaskQueue } from './queue.ts'
import type { Recurrence } from './recurrence.ts'
import { type Ending, isCancelled, type TaskName, taskId, taskPath } from './task.ts'

export interface TaskStatus {
  /** As in `orders/compact/3`. For a run of a recurring task, its target time stands in place of the number. */
  id: string
  table: string
  kind: KindName
  recurring: boolean
  state: 'scheduled' | 'pending' | 'running' | 'retrying' | Ending['outcome']
  /** Who runs it, ended it, or failed at it last. */
  node?: string
  submittedBy?: string
  submittedAt?: string
  /** A recurring run's target time. */
  dueAt?: string
  startedAt?: string
  /** While it runs: the letters or files dealt with so far. */
  progress?: number
  retryAt?: string
  endedAt?: string
  /** Of the latest failure, like `error` and `remedy`. */
  code?: string
  error?: string
  remedy?: string
  /** Those that failed. */
  attempts: readonly CountedAttempt[]
  /** What it did, once it is done. */
  report?: unknown
}

const READS_AT_ONCE = 8

/** The tasks of one table, by kind: submitted ones in order, and then the recurring one. */
export class TaskList {
  constructor(
    private readonly name: string,
    private readonly table: Table,
    private readonly self: Pick<TaskNode, 'clock'>,
  ) {}

  /** @param ended how many of each kind's ended tasks to tell of, the latest */
  async all(recurrences: Recurrence[], ended: number): Promise<TaskStatus[]> {
    const tasks: TaskStatus[] = []
    for (const kind of KIND_NAMES) {
      tasks.push(...(await this.submitted(new TaskQueue(this.table, kind), ended)))
      for (const each of recurrences) if (each.kind === kind) tasks.push(...(await this.recurring(each)))
    }
    return tasks
  }

  private async submitted(queue: TaskQueue, ended: number): Promise<TaskStatus[]> {
    const pending = await queue.pending()
    const endings = queue.hasEnded(1) ? await queue.endings() : undefined
    const numbers = [...[...(endings?.keys() ?? [])].slice(0, ended).reverse(), ...pending]
    return mapLimited(numbers, READS_AT_ONCE, async (key) => {
      const { submittedBy, submittedAt } = await queue.submissionOf(key)
      const status = { ...(await this.statusOf({ kind: queue.kind, key })), submittedBy, submittedAt }
      const ending = await endings?.get(key)?.()
      if (!ending) return status
      const { outcome: state, node, endedAt, code, error, remedy, report } = ending
      const { startedAt, progress, retryAt, ...lasting } = status
      return { ...lasting, state, node, endedAt, code, error, remedy, report }
    })
  }

  /** A run that goes on, the latest if it has failed, and the next. */
  private async recurring(recurrence: Recurrence): Promise<TaskStatus[]> {
    const { table } = this
    const now = this.self.clock.now()
    const targets = new Set<number>()
    for (const { key, part } of await new TaskQueue(table, recurrence.kind).files()) {
      const isLatest = Number(key) === recurrence.targetAt(now)
      if (key instanceof Date && (isLatest || part === 'running')) targets.add(key.getTime())
    }
    const runs = await Promise.all(
      [...targets].flatMap((target) => recurrence.runAt(table, target, now) ?? []).map((run) => this.statusOf(run)),
    )
    const next = recurrence.targetAfter(now)
    const key = new Date(recurrence.runAt(table, next, now) ? next : next + recurrence.every)
    const scheduled: TaskStatus = { ...this.nameOf({ kind: recurrence.kind, key }), state: 'scheduled', attempts: [] }
    return [...runs.filter(({ state }) => state !== 'pending'), scheduled]
  }

  private async statusOf(task: TaskName): Promise<TaskStatus> {
    const store = this.table.state
    const [record, runner, cancelled] = await Promise.all([
      readAttempts(store, taskPath(task, 'attempts')),
      liveRunner(store, task, this.self),
      isCancelled(store, task),
    ])
    const attempts = record?.faults[TASK_FAILURE]?.attempts ?? []
    const status = { ...this.nameOf(task), attempts }
    if (cancelled) return { ...status, state: 'cancelled' }
    if (runner) {
      const { node, startedAt, progress } = runner
      return { ...status, state: 'running', node, startedAt, progress }
    }
    if (!record?.hold) return { ...status, state: 'pending' }
    const { retryAt, code, error, remedy } = record.hold
    const failed = { ...status, node: attempts.at(-1)?.node, code, error, remedy }
    return retryAt === null ? { ...failed, state: 'failed' } : { ...failed, state: 'retrying', retryAt }
  }

  private nameOf(task: TaskName) {
    const dueAt = task.key instanceof Date ? task.key.toISOString() : undefined
    return {
      id: taskId(this.name, task),
      table: this.name,
      kind: task.kind as KindName,
      recurring: dueAt !== undefined,
      dueAt,
    }
  }
}
