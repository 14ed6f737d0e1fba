import { ConfigError, NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { TaskNode } from '../core/node.ts'
import { noBackoff, type RetryPlan, retryPlan } from '../core/retry.ts'
import { AttemptLog } from '../sink/attempts.ts'
import { Heart } from './heartbeat.ts'
import type { Job, Kind } from './kind.ts'
import { endAsCancelled, endedAs, endTask, isCancelled, isOpen, type Task, taskId, taskPath } from './task.ts'

interface AttemptOptions {
  /** A person waits: an earlier runner's backoff is not waited out, and a failure ends the task and is not logged. */
  isAwaited?: boolean
  /** Stops the work, and leaves the task to others. */
  signal: AbortSignal
  onProgress?(done: number): void
  onStep?(): void
}

type Runner = AttemptOptions & TaskNode & Job

interface Attempted {
  /** The milliseconds until the next attempt, if the task needs one. */
  retryIn?: number
  /** Why this attempt failed. */
  error?: unknown
}

export const TASK_FAILURE = 'task'

const ONE_ATTEMPT = retryPlan([{ backoff: noBackoff }])

const cannotHelp = (error: unknown) => error instanceof NeedsAttentionError || error instanceof ConfigError

/** The milliseconds until the next attempt is due. */
export const backoffOf = ({ state }: AttemptLog) => (state.kind === 'backoff' ? state.wait : 0)

/** The attempts keep each failure's own code. To retry rules, all of them are a task's. */
export async function loadAttempts(task: Task, { node, clock, log }: TaskNode, retry = ONE_ATTEMPT) {
  const plan: RetryPlan = { delay: (failure) => retry.delay({ ...failure, code: 'TASK_FAILED' }) }
  const attempts = new AttemptLog({ node, clock, log, store: task.table.state }, taskPath(task, 'attempts'), plan)
  await attempts.load()
  return attempts
}

/** Runs a task once, unless it was cancelled or its backoff lasts. Rejects if stopped, or if the store is out of reach. */
export async function attemptTask(task: Task, job: Job, options: AttemptOptions): Promise<Attempted> {
  const { node, clock, log } = job.target.lake
  const runner = { ...job, ...options, node, clock, log: log.child({ task: taskId(job.target.name, task) }) }
  if (await isCancelled(task.table.state, task)) {
    await endAsCancelled(task, runner)
    return {}
  }
  const retry = runner.isAwaited ? ONE_ATTEMPT : await job.target.dataset.taskRetry()
  const attempts = await loadAttempts(task, runner, retry)
  if (backoffOf(attempts) > 0 && !runner.isAwaited) return { retryIn: backoffOf(attempts) }
  let error: unknown
  if (attempts.hold?.retryAt !== null) {
    const startedAt = runner.clock.now()
    try {
      await perform(task, runner)
      return {}
    } catch (thrown) {
      runner.signal.throwIfAborted()
      error = thrown
    }
    // A cancel, or a rival's last commit, makes the work throw. That is no failure.
    if (await wasOvertaken(task, runner).catch(() => false)) return {}
    const problem = problemOf(error)
    const attempt = { series: TASK_FAILURE, code: problem.code, error, startedAt }
    const { retryAt, error: reason } = await attempts.fail(attempt)
    if (!runner.isAwaited) runner.log[retryAt ? 'warn' : 'error']({ ...problem, reason, retryAt }, 'the task failed')
    if (retryAt !== null) return { retryIn: backoffOf(attempts), error }
  }
  // It ends, so that it holds up no other. A recurring task starts afresh at its next target.
  if (typeof task.key === 'number') {
    const { hold } = attempts
    const needsAttention = cannotHelp(error) || hold?.code === 'NEEDS_ATTENTION' || undefined
    const failure = { code: hold?.code, error: hold?.error, remedy: hold?.remedy, needsAttention }
    await endTask(task, { ...endedAs('failed', runner), ...failure }).catch((cause) => Promise.reject(error ?? cause))
  }
  return { error }
}

async function perform(task: Task, runner: Runner): Promise<void> {
  const { table, key, marks } = task
  const { kind, target } = runner
  const isSubmitted = typeof key === 'number'
  const stop = new AbortController()
  const onStop = () => stop.abort(runner.signal.reason)
  runner.signal.throwIfAborted()
  runner.signal.addEventListener('abort', onStop)
  const heart = new Heart(table.state, task, runner, async () => {
    if (await isCancelled(table.state, task)) stop.abort()
  })
  const done = (report: unknown) => ({ ...endedAs('done', runner), report })
  const onStep = () => {
    heart.steps++
    runner.onStep?.()
  }
  try {
    // Most recurring runs find nothing to do, and then write nothing at all.
    if (isSubmitted) await heart.beat()
    const { report, isIdle, problems } = await kind.work({
      target,
      table,
      key,
      parameters: isSubmitted
        ? checkedParameters(kind, task)
        : kind.defaults?.(target.dataset.config, target.isCurrent()),
      marks,
      signal: stop.signal,
      record: (report) => task.record(done(report)),
      onStep,
      onProgress(count) {
        onStep()
        heart.progress = count
        runner.onProgress?.(count)
      },
    })
    if (!runner.isAwaited) for (const problem of problems ?? []) runner.log.warn(problem, 'the task left a part undone')
    if (isIdle && !isSubmitted) return
    await table.refresh()
    if (isOpen(task)) await endTask(task, done(report))
    if (task.marks.last.every(({ key, next }) => table.mark(key) === next)) runner.log.info({ report }, 'task done')
  } finally {
    runner.signal.removeEventListener('abort', onStop)
    await heart.stop()
  }
}

async function wasOvertaken(task: Task, runner: Runner): Promise<boolean> {
  await task.table.refresh()
  if (isOpen(task) && (await isCancelled(task.table.state, task))) await endAsCancelled(task, runner)
  return !isOpen(task)
}

function checkedParameters(kind: Kind, task: Task): unknown {
  const { data, error } = kind.parameters.safeParse(task.parameters)
  if (!error) return data
  const [{ path, message }] = error.issues
  throw new NeedsAttentionError(`the task's file is damaged at ${['parameters', ...path].join('.')}: ${message}`)
}
