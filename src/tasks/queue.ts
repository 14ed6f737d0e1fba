import { randomInt } from 'node:crypto'
import { hasExited, isoNow, type TaskNode } from '../core/node.ts'
import { jsonBytes, readJson } from '../store/json.ts'
import { taskKey } from '../table/marks.ts'
import { TASKS_FOLDER } from '../table/side-paths.ts'
import type { Table } from '../table/table.ts'
import { isWithinLease, liveRunner } from './heartbeat.ts'
import {
  type Ending,
  endAsCancelled,
  endedAs,
  endTask,
  noteCancel,
  parseTaskPath,
  type Task,
  taskPath,
} from './task.ts'

/** The stored form of a submitted task. */
interface Submission {
  submittedBy: string
  submittedAt: string
  parameters: unknown
  /** A digest of the submitter's config, where that matters. A node whose own differs never runs the task. */
  settings?: string
}

export interface SubmittedTask extends Task {
  key: number
  /** Empty if its file is damaged. */
  submission: Partial<Submission>
}

const ENDING = /^end-(\d+)-(\d+)$/

/** One table's submitted tasks of one kind. They run in the order of their numbers, and a mark says how many ended. */
export class TaskQueue {
  private readonly endedMark: string
  private readonly endingMark: string

  constructor(
    readonly table: Table,
    readonly kind: string,
  ) {
    this.endedMark = taskKey(kind, 'ended')
    this.endingMark = taskKey(kind, 'ending')
  }

  /** As of the table's last refresh. */
  hasEnded(number: number): boolean {
    return number <= (this.table.mark(this.endedMark) ?? 0)
  }

  /** `announce` comes before the task's file, so that no kill leaves a task of which no daemon hears. */
  async submit(submission: Submission, announce: (number: number) => Promise<void>): Promise<number> {
    const { table, kind } = this
    const pending = await this.pending()
    for (let key = (pending.at(-1) ?? table.mark(this.endedMark) ?? 0) + 1; ; key++) {
      await announce(key)
      if (await table.state.putIfAbsent(taskPath({ kind, key }), jsonBytes(submission))) return key
    }
  }

  /** The numbers of the tasks that have not ended, in order. Refreshes the table. */
  async pending(): Promise<number[]> {
    const { id } = this.table
    const files = await this.files()
    await this.table.refresh()
    // Those were the tasks of a table that has been dropped.
    if (this.table.id !== id) return this.pending()
    const numbers = files.flatMap(({ key, part }) => (part === undefined && typeof key === 'number' ? key : []))
    return numbers.filter((number) => !this.hasEnded(number)).sort((a, b) => a - b)
  }

  /** The task whose turn it is. Refreshes the table. */
  async first(): Promise<SubmittedTask | undefined> {
    const { table, kind } = this
    const [key] = await this.pending()
    if (key === undefined) return undefined
    const ended = { key: this.endedMark, expect: table.mark(this.endedMark) }
    const ending = { key: this.endingMark, expect: table.mark(this.endingMark), next: randomInt(1, 2 ** 48) }
    const submission = await this.submissionOf(key)
    const endingPath = taskPath({ kind, key }, `end-${ending.next}-${ending.expect ?? 0}`)
    return {
      table,
      kind,
      key,
      submission,
      parameters: submission.parameters ?? null,
      marks: { step: [ended], last: [{ ...ended, next: key }, ending] },
      record: (value) => table.state.put(endingPath, [jsonBytes(value)]),
    }
  }

  async submissionOf(key: number): Promise<Partial<Submission>> {
    return (await readJson<Submission>(this.table.state, taskPath({ kind: this.kind, key }))) ?? {}
  }

  /** For each ended task that vacuum has left, a way to read its ending. Newest first, as of the last refresh. */
  async endings(): Promise<Map<number, () => Promise<Ending | undefined>>> {
    const store = this.table.state
    let token = this.table.mark(this.endingMark)
    const stored = new Map<number | undefined, { key: number; path: string; previous: number }>()
    for (const { key, part = '', path } of await this.files()) {
      const [, own, previous] = ENDING.exec(part)?.map(Number) ?? []
      if (own) stored.set(own, { key: Number(key), path, previous })
    }
    const endings = new Map<number, () => Promise<Ending | undefined>>()
    for (let file = stored.get(token); file && stored.delete(token); file = stored.get(token)) {
      const { key, path, previous } = file
      endings.set(key, () => readJson<Ending>(store, path))
      token = previous
    }
    return endings
  }

  /** All files of this kind of task, those of recurring runs included. */
  async files() {
    return (await this.table.state.list(`${TASKS_FOLDER}/${this.kind}`)).flatMap(({ path }) => {
      const name = parseTaskPath(path)
      return name ? { ...name, path } : []
    })
  }
}

/** Once this resolves, no commit of the task can land. False if it has ended otherwise. */
export async function cancelSubmitted(queue: TaskQueue, key: number, self: TaskNode): Promise<boolean> {
  await noteCancel(queue.table.state, { kind: queue.kind, key }, self)
  // A runner looks at the note after it finds the task first in line, so one of the two sees the other.
  const first = await queue.first()
  if (first?.key === key && (await endAsCancelled(first, self))) return true
  if (!queue.hasEnded(key)) return true
  return (await (await queue.endings()).get(key)?.())?.outcome === 'cancelled'
}

const ORPHANED =
  "the command that submitted it is gone, and this node's schemas or parsing settings differ from that command's; " +
  'what it had committed stays, and the same command does the rest'

/** Whether a node with these settings would come to the result that the task's submitter has previewed. */
export const mayRun = ({ submission }: SubmittedTask, settings: string | undefined) =>
  submission.settings === undefined || submission.settings === settings

/** Leaves the task to its submitter. If that is gone, ends it as failed, so that it holds up no other, and returns true. */
export async function decline(task: SubmittedTask, self: TaskNode): Promise<boolean> {
  const store = task.table.state
  if (await liveRunner(store, task, self)) return false
  const path = taskPath(task, 'declined')
  const earlier = await readJson<{ at: string }>(store, path)
  // The submitter's time counts from here, as the task may have waited long for its turn.
  if (!earlier) await store.put(path, [jsonBytes({ node: self.node, at: isoNow(self) })])
  const isOverdue = earlier && !isWithinLease(earlier.at, self)
  if (!isOverdue && !hasExited(task.submission.submittedBy)) return false
  return endTask(task, { ...endedAs('failed', self), code: 'TASK_FAILED', error: ORPHANED })
}
