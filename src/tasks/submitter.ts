import { isDeepStrictEqual } from 'node:util'
import { sleep } from '../core/clock.ts'
import { commandLine } from '../core/command-line.ts'
import { type ErrorCode, NeedsAttentionError, SluiceError } from '../core/errors.ts'
import { hasExited, isoNow } from '../core/node.ts'
import type { Lake, LakeTable } from '../lake/lake.ts'
import { attemptTask, backoffOf, loadAttempts, TASK_FAILURE } from './attempt.ts'
import { TaskBoard } from './board.ts'
import { liveRunner } from './heartbeat.ts'
import { isOurs, type Job, type Kind, openJob } from './kind.ts'
import { Period } from './pacing.ts'
import { cancelSubmitted, decline, mayRun, type SubmittedTask, TaskQueue } from './queue.ts'
import { type Ending, endAsCancelled, isCancelled, taskId, taskPath } from './task.ts'

interface Request {
  kind: Kind
  /** Plain JSON. */
  parameters: unknown
  /** Cancels the task. */
  signal?: AbortSignal
  /**
   * The task serves whoever needs it, and not one command. It starts here at once, and `signal` leaves it to others. If
   * the newest task is the same, and waits, was cancelled or cannot succeed, that one stands for it.
   */
  isShared?: boolean
  onProgress?(done: number): void
  /** Called while the task gets further or is about to start, and not while it stands still. */
  onStep?(): void
}

const POLL = 100
const SLOWEST_POLL = 1000
/** How long daemons get to start a task. */
const PATIENCE = 8000
/** A daemon's retries are waited for only so far. */
const MOST_ATTEMPTS = 3
const LONGEST_BACKOFF = 30_000

export class TaskCancelled extends SluiceError {
  constructor(id: string) {
    super('TASK_FAILED', `the task ${id} was cancelled; what it had committed stays`)
  }
}

function failureOf(id: string, { node, error, remedy, needsAttention, ...ending }: Ending): SluiceError {
  const reason = `the task ${id} failed on ${node}: ${error}`
  const code = ending.code as ErrorCode | undefined
  return needsAttention
    ? new NeedsAttentionError(reason, { code, remedy })
    : new SluiceError(code ?? 'TASK_FAILED', reason, { remedy })
}

async function twinOf(queue: TaskQueue, parameters: unknown): Promise<number | undefined> {
  const pending = (await queue.pending()).at(-1)
  const [ended] = pending === undefined ? await queue.endings() : []
  const newest = pending ?? ended?.[0]
  if (newest === undefined || !isDeepStrictEqual((await queue.submissionOf(newest)).parameters, parameters))
    return undefined
  const ending = await ended?.[1]()
  return pending || ending?.outcome === 'cancelled' || ending?.needsAttention ? newest : undefined
}

/** A table that exists. One that only a name's pattern has found must also be Sluice's. */
export const isForCommands = ({ target, table }: Job) =>
  target.dataset.config.name.includes('{') ? isOurs(table) : table.version >= 0

/** Submits tasks and sees them through: it waits for a daemon, and runs them itself if none takes them. */
export class Submitter {
  private readonly board: TaskBoard
  private expectsDaemon: boolean | undefined

  constructor(private readonly self: Lake) {
    this.board = new TaskBoard(self.store)
  }

  /** Rejects unless the task ends as done. `node` is who ran it. Gives nothing if there is no such table. */
  async run<Report>(target: LakeTable, request: Request) {
    const { board, self } = this
    const { signal } = request
    const kind = request.kind.name
    const { name: table, dataset } = target
    const job = await openJob(request.kind, target)
    if (!isForCommands(job)) return undefined
    const queue = new TaskQueue(job.table, kind)
    signal?.throwIfAborted()
    job.table.assertWritable()
    this.expectsDaemon ??= !request.isShared && (await board.hasServer())
    const parameters = JSON.parse(JSON.stringify(request.parameters))
    const submission = { submittedBy: self.node, submittedAt: isoNow(self), parameters, settings: job.settings }
    const ticket = { dataset: dataset.config.name, table, home: dataset.name, kind }
    const postedAt = submission.submittedAt
    const twin = request.isShared ? await twinOf(queue, parameters) : undefined
    const number = twin ?? (await queue.submit(submission, (number) => board.post({ ...ticket, number, postedAt })))
    const id = taskId(table, { kind, key: number })
    const failure = await this.seeThrough(queue, number, { ...request, parameters }, job).catch(async (error) => {
      if (!signal?.aborted || request.isShared) throw error
      if (!(await cancelSubmitted(queue, number, self))) return undefined
      await board.remove({ table, kind, number })
      throw signal.reason
    })
    await board.remove({ table, kind, number })
    const ending = (await (await queue.endings()).get(number)?.()) as Ending<Report> | undefined
    if (ending?.outcome === 'done') return { id, node: ending.node, report: ending.report as Report }
    if (!ending) throw new SluiceError('TASK_FAILED', `the task ${id} has ended, but the file that says how is gone`)
    if (ending.outcome === 'cancelled') throw new TaskCancelled(id)
    throw failure ?? failureOf(id, ending)
  }

  /** Resolves when the task has ended: to the error with which it failed, if that was here. */
  private async seeThrough(queue: TaskQueue, number: number, request: Request, job: Job) {
    const { self } = this
    const store = queue.table.state
    const table = job.target.name
    const { kind } = queue
    const { onProgress, onStep, signal = new AbortController().signal } = request
    const here = { signal, onStep, isAwaited: true }
    const startedAt = self.clock.now()
    let failure: unknown
    let seenSteps: number | undefined
    for (let patience = new Period(startedAt, PATIENCE); ; ) {
      signal.throwIfAborted()
      const task = await queue.first()
      if (!task || task.key > number) return failure
      const isOwn = task.key === number
      if (!isOwn && (await isCancelled(store, { kind, key: number })))
        throw new TaskCancelled(taskId(table, { kind, key: number }))
      const runner = await liveRunner(store, task, self)
      if (runner && isOwn) onProgress?.(runner.progress)
      const isTaken = runner || (this.expectsDaemon && (await this.awaitsRetry(task, table, number)))
      if (isTaken) patience = new Period(self.clock.now(), PATIENCE)
      else if (!patience.lastsAt(self.clock.now())) this.expectsDaemon = false
      const steps = runner?.steps ?? runner?.progress
      if (!isTaken || steps !== seenSteps) onStep?.()
      seenSteps = steps

      if (runner || (this.expectsDaemon && !(await store.get(taskPath(task, 'declined'))))) {
        await sleep(self.clock, Math.min(POLL + Math.abs(self.clock.now() - startedAt) / 20, SLOWEST_POLL), signal)
      } else if (isOwn) {
        failure = (await attemptTask(task, job, { ...here, onProgress })).error
      } else {
        // The same command, given again after it was killed, starts over: what it reads may have been mended since.
        const isRepeated =
          hasExited(task.submission.submittedBy) && isDeepStrictEqual(task.parameters, request.parameters)
        if (isRepeated) await endAsCancelled(task, self)
        else if (mayRun(task, job.settings)) await attemptTask(task, job, here)
        else if (!(await decline(task, self))) {
          await sleep(self.clock, SLOWEST_POLL, signal)
          continue
        }
        await this.board.remove({ table, kind, number: task.key })
      }
    }
  }

  /** Whether a daemon has failed at the task and will soon try again. Rejects if that is not worth waiting for. */
  private async awaitsRetry(task: SubmittedTask, table: string, number: number): Promise<boolean> {
    const attempts = await loadAttempts(task, this.self)
    const wait = backoffOf(attempts)
    const last = attempts.attempts(TASK_FAILURE).at(-1)
    if (!last || !(wait > 0)) return false
    if (last.number < MOST_ATTEMPTS && wait < LONGEST_BACKOFF) return true
    const id = taskId(table, task)
    const behind = task.key === number ? '' : `, and then runs ${taskId(table, { kind: task.kind, key: number })}`
    throw new SluiceError(
      'TASK_FAILED',
      `attempt ${last.number} at the task ${id} failed on ${last.node}: ${last.error}\n` +
        `The daemon tries again at ${attempts.hold?.retryAt}${behind}, unless the task is cancelled`,
      { remedy: commandLine`tasks cancel ${id} --yes` },
    )
  }
}
