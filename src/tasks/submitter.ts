import { isDeepStrictEqual } from 'node:util'
import { sleep } from '../core/clock.ts'
import { commandLine } from '../core/command-line.ts'
import { type ErrorCode, NeedsAttentionError, SluiceError } from '../core/errors.ts'
import { hasExited, isoNow, type TaskNode } from '../core/node.ts'
import { noBackoff } from '../core/retry/backoff.ts'
import { retryPlan } from '../core/retry/plan.ts'
import { attemptTask, loadAttempts, TASK_FAULT } from './attempt.ts'
import type { TaskBoard, Ticket } from './board.ts'
import { cancelSubmitted, endAsCancelled, isCancelled } from './cancel.ts'
import type { Job } from './client.ts'
import { decline, mayRun } from './decline.ts'
import { liveRunner } from './heartbeat.ts'
import { Period } from './period.ts'
import { type SubmittedTask, TaskQueue } from './queue.ts'
import { type Ending, taskId, taskPath } from './task.ts'

export interface Request extends Pick<Ticket, 'dataset' | 'table' | 'home' | 'kind'> {
  /** Plain JSON. */
  parameters: unknown
  /** Cancels the task. */
  signal?: AbortSignal
  onProgress?(done: number): void
  /** Called while the task gets further or is about to start, and not while it stands still. */
  onStep?(): void
}

export interface Finished<Report> {
  id: string
  /** Who ran it. */
  node: string
  report: Report
}

const POLL = 100
const SLOWEST_POLL = 1000
/** How long daemons get to start a task. */
const PATIENCE = 8000
/** A daemon's retries are waited for only so far. */
const MOST_ATTEMPTS = 3
const LONGEST_BACKOFF = 30_000

/** Someone is waiting for the answer, so a failure ends the task. */
const ONE_ATTEMPT = retryPlan([{ backoff: noBackoff }])

const cancelled = (id: string) =>
  new SluiceError('TASK_FAILED', `the task ${id} was cancelled; what it had committed stays`)

function failureOf(id: string, { node, error, remedy, needsAttention, ...ending }: Ending): SluiceError {
  const reason = `the task ${id} failed on ${node}: ${error}`
  const code = ending.code as ErrorCode | undefined
  return needsAttention
    ? new NeedsAttentionError(reason, { code, remedy })
    : new SluiceError(code ?? 'TASK_FAILED', reason, { remedy })
}

/** Submits tasks and sees them through: it waits for a daemon, and runs them itself if none takes them. */
export class Submitter {
  private expectsDaemon: boolean | undefined

  constructor(
    private readonly board: TaskBoard,
    private readonly self: TaskNode,
  ) {}

  /** Rejects unless the task ends as done. */
  async run<Report>(request: Request, job: Omit<Job, 'retry'>): Promise<Finished<Report>> {
    const { board, self } = this
    const { dataset, table, home, kind, signal } = request
    const queue = new TaskQueue(job.table, kind)
    signal?.throwIfAborted()
    job.table.assertWritable()
    this.expectsDaemon ??= await board.hasServer()
    const parameters = JSON.parse(JSON.stringify(request.parameters))
    const submission = { submittedBy: self.node, submittedAt: isoNow(self), parameters, settings: job.settings }
    const number = await queue.submit(submission, (number) =>
      board.post({ dataset, table, home, kind, number, postedAt: submission.submittedAt }),
    )
    const id = taskId(table, { kind, key: number })
    const failure = await this.seeThrough(queue, number, { ...request, parameters }, job).catch(async (error) => {
      if (!signal?.aborted) throw error
      if (!(await cancelSubmitted(queue, number, self))) return undefined
      await board.remove({ table, kind, number })
      throw signal.reason
    })
    await board.remove({ table, kind, number })
    const ending = (await (await queue.endings()).get(number)?.()) as Ending<Report> | undefined
    if (ending?.outcome === 'done') return { id, node: ending.node, report: ending.report as Report }
    if (!ending) throw new SluiceError('TASK_FAILED', `the task ${id} has ended, but the file that says how is gone`)
    if (ending.outcome === 'cancelled') throw cancelled(id)
    throw failure ?? failureOf(id, ending)
  }

  /** Resolves when the task has ended: to the error with which it failed, if that was here. */
  private async seeThrough(queue: TaskQueue, number: number, request: Request, job: Omit<Job, 'retry'>) {
    const { self } = this
    const { store } = queue.table
    const { table, kind, onStep, signal = new AbortController().signal } = request
    const startedAt = self.clock.now()
    let failure: unknown
    let seenSteps: number | undefined
    for (let patience = new Period(startedAt, PATIENCE); ; ) {
      signal.throwIfAborted()
      const task = await queue.first()
      if (!task || task.key > number) return failure
      const isOwn = task.key === number
      if (!isOwn && (await isCancelled(store, { kind, key: number })))
        throw cancelled(taskId(table, { kind, key: number }))
      const runner = await liveRunner(store, task, self)
      if (runner && isOwn) request.onProgress?.(runner.progress)
      const isTaken = runner || (this.expectsDaemon && (await this.awaitsRetry(task, table, number)))
      if (isTaken) patience = new Period(self.clock.now(), PATIENCE)
      else if (!patience.lastsAt(self.clock.now())) this.expectsDaemon = false
      const steps = runner?.steps ?? runner?.progress
      if (!isTaken || steps !== seenSteps) onStep?.()
      seenSteps = steps

      if (runner || (this.expectsDaemon && !(await store.get(taskPath(task, 'declined'))))) {
        await sleep(self.clock, Math.min(POLL + Math.abs(self.clock.now() - startedAt) / 20, SLOWEST_POLL), signal)
      } else if (isOwn) {
        failure = (await this.runHere(task, { ...request, signal }, job)).error
      } else {
        // The same command, given again after it was killed, starts over: what it reads may have been mended since.
        const isRepeated =
          hasExited(task.submission.submittedBy) && isDeepStrictEqual(task.parameters, request.parameters)
        if (isRepeated) await endAsCancelled(task, self)
        else if (mayRun(task, job.settings)) await this.runHere(task, { table, signal, onStep }, job)
        else if (!(await decline(task, self))) {
          await sleep(self.clock, SLOWEST_POLL, signal)
          continue
        }
        await this.board.remove({ table, kind, number: task.key })
      }
    }
  }

  private runHere(
    task: SubmittedTask,
    { table, signal, onProgress, onStep }: Pick<Request, 'table' | 'onProgress' | 'onStep'> & { signal: AbortSignal },
    { work }: Pick<Job, 'work'>,
  ) {
    const log = this.self.log.child({ task: taskId(table, task) })
    return attemptTask(task, {
      ...this.self,
      log,
      work,
      signal,
      onProgress,
      onStep,
      retry: ONE_ATTEMPT,
      isAwaited: true,
    })
  }

  /** Whether a daemon has failed at the task and will soon try again. Rejects if that is not worth waiting for. */
  private async awaitsRetry(task: SubmittedTask, table: string, number: number): Promise<boolean> {
    const attempts = await loadAttempts(task, this.self, ONE_ATTEMPT)
    const { wait, hold } = attempts
    const last = attempts.attempts(TASK_FAULT).at(-1)
    if (!last || !(wait > 0)) return false
    if (last.number < MOST_ATTEMPTS && wait < LONGEST_BACKOFF) return true
    const id = taskId(table, task)
    const behind = task.key === number ? '' : `, and then runs ${taskId(table, { kind: task.kind, key: number })}`
    throw new SluiceError(
      'TASK_FAILED',
      `attempt ${last.number} at the task ${id} failed on ${last.node}: ${last.error}\n` +
        `The daemon tries again at ${hold?.retryAt}${behind}, unless the task is cancelled`,
      { remedy: commandLine`tasks cancel ${id} --yes` },
    )
  }
}
