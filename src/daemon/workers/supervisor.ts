import { setMaxListeners } from 'node:events'
import { Worker } from 'node:worker_threads'
import type { Config } from '../../config/load.ts'
import { systemClock as clock, sleep } from '../../core/clock.ts'
import { ConfigError, messageOf, NeedsAttentionError, type Problem, SluiceError } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { exponentialBackoff } from '../../core/retry.ts'
import type { CommitReport } from '../../sink/options.ts'
import type { MemberOptions, Scope } from '../member.ts'
import type { Endpoints } from '../monitor/endpoints.ts'
import type { MemberState, Observer } from '../monitor/state.ts'

const backoff = exponentialBackoff({ initial: 100, max: 30_000 })
/** After a life this long, a death is the first of its row. */
const STEADY_LIFE = 60_000
/** A run that has an end is waited for, so it must not try for ever. */
const DEATHS_IN_A_BOUNDED_RUN = 5

/** Runs `config.workers` members, each on a thread, and replaces those that die. */
export async function runWorkers(config: Config, options: MemberOptions, monitor?: Endpoints): Promise<void> {
  const { dataset, untilCaughtUp, until } = options
  const scope = { dataset, untilCaughtUp, until }
  const ending = new AbortController()
  const { signal } = ending
  const end = () => ending.abort()
  setMaxListeners(0, signal)
  if (options.signal.aborted) return
  options.signal.addEventListener('abort', end, { signal })

  async function keepRunning(worker: number): Promise<void> {
    const log = options.log.child({ worker })
    const observer = monitor?.observer(worker)
    let formerId: string | undefined
    for (let deaths = 0; !signal.aborted; ) {
      const startedAt = clock.now()
      const outcome = await runWorker(
        { config, scope, worker, formerId, isObserved: !!observer },
        log,
        signal,
        observer,
      )
      if (!outcome.died) return outcome.failure && Promise.reject(outcome.failure)
      const { reason, stack } = outcome
      monitor?.died(worker)
      formerId = outcome.memberId
      deaths = clock.now() - startedAt < STEADY_LIFE ? deaths + 1 : 1
      if (options.signal.aborted || (deaths === DEATHS_IN_A_BOUNDED_RUN && (untilCaughtUp || until !== undefined)))
        throw new SluiceError(
          'INTERNAL',
          `worker ${worker} died: ${reason}; what it had not committed is read again at the next start`,
        )
      const restartIn = backoff.delay(deaths) as number
      log.error({ reason, stack, deaths, restartIn }, 'the worker died, and will be restarted')
      await sleep(clock, restartIn, signal)
    }
  }

  const failures: unknown[] = []
  // A member that has caught up has seen every partition at its end, whoever wrote it. So the first to end ends all.
  const lives = Array.from({ length: config.workers }, (_, index) => keepRunning(index + 1))
  await Promise.all(lives.map((life) => life.catch((error) => failures.push(error)).finally(end)))
  if (failures.length > 0) throw failures[0]
}

/** One ping for each session timeout. They are counted, not timed, so that a pause of the whole process is one miss. */
const MISSED_PINGS = 4
const SHORTEST_PING_INTERVAL = 2500
const LONGEST_PING_INTERVAL = 3_600_000

/** A member ends by itself, perhaps with a failure that another would have too. A death is the thread's own. */
type Outcome = { died: false; failure?: Error } | { died: true; reason: string; stack?: string; memberId?: string }

/** One life of a worker thread. Resolves once the thread is gone. */
function runWorker(data: WorkerData, log: Log, signal: AbortSignal, observer?: Observer): Promise<Outcome> {
  const thread = new Worker(new URL('./thread.js', import.meta.url), { workerData: data })
  const tell = (type: ToWorker['type']) => thread.postMessage({ type })
  const stop = () => tell('stop')
  let outcome: Outcome | undefined
  let memberId = data.formerId
  /** Those who wait for the thread's state. One question serves them all. */
  const askers: ((state: MemberState | undefined) => void)[] = []
  let unanswered = 0

  function end(first: Outcome) {
    outcome ??= first
    // A plugin's timer or socket would keep the thread alive.
    void thread.terminate()
  }

  const look = () => new Promise<MemberState | undefined>((resolve) => askers.push(resolve) === 1 && tell('look'))

  function answer(state?: MemberState) {
    for (const resolve of askers.splice(0)) resolve(state)
  }

  const sessionTimeout = data.config.kafka?.sessionTimeout ?? 0
  const interval = Math.min(Math.max(sessionTimeout, SHORTEST_PING_INTERVAL), LONGEST_PING_INTERVAL)
  const watchdog = setInterval(() => {
    if (unanswered++ < MISSED_PINGS) tell('ping')
    else end({ died: true, reason: `it has not answered for ${(MISSED_PINGS * interval) / 1000} s`, memberId })
  }, interval)

  thread.on('message', (message: FromWorker) => {
    unanswered = 0
    switch (message.type) {
      case 'log':
        return relay(message.line, log)
      case 'started':
        return observer?.started(look)
      case 'committed':
        return observer?.committed(message.table, message.commit)
      case 'rolledBack':
        return observer?.rolledBack(message.table, message.code)
      case 'merged':
        return observer?.merged(message.dataset, message.ms)
      case 'joined':
        memberId = message.memberId
        return
      case 'state':
        return answer(message.state)
      case 'ended':
        return end({ died: false, failure: message.failure && revive(message.failure) })
    }
  })
  thread.on('error', (error) => end({ died: true, reason: messageOf(error), stack: error?.stack, memberId }))
  signal.addEventListener('abort', stop)

  return new Promise((resolve) => {
    thread.on('exit', (status) => {
      clearInterval(watchdog)
      signal.removeEventListener('abort', stop)
      answer()
      resolve(outcome ?? { died: true, reason: `it exited with status ${status}`, memberId })
    })
  })
}

function relay(line: string, log: Log): void {
  const { level, msg, ...fields } = JSON.parse(line)
  log[level >= 50 ? 'error' : level >= 40 ? 'warn' : level >= 30 ? 'info' : 'debug'](fields, msg)
}

/** An error's class, which decides the exit status, does not cross threads. */
function revive({ name, code, reason, remedy, stack }: Problem & { name: string }): Error {
  if (name === ConfigError.name) return new ConfigError(reason, { remedy })
  if (name === NeedsAttentionError.name) return new NeedsAttentionError(reason, { code, remedy })
  return stack ? Object.assign(new Error(reason), { stack }) : new SluiceError(code, reason, { remedy })
}

export interface WorkerData {
  config: Config
  scope: Scope
  /** From 1. */
  worker: number
  isObserved: boolean
  /** The group's id for the worker that this one replaces. */
  formerId: string | undefined
}

export type ToWorker = { type: 'stop' | 'ping' | 'look' }

export type FromWorker =
  | { type: 'log'; line: string }
  | { type: 'pong' | 'started' }
  | { type: 'joined'; memberId: string | undefined }
  | { type: 'state'; state: MemberState | undefined }
  | { type: 'committed'; table: string; commit: CommitReport }
  | { type: 'rolledBack'; table: string; code: string }
  | { type: 'merged'; dataset: string; ms: number }
  | { type: 'ended'; failure?: Problem & { name: string } }
