import { setMaxListeners } from 'node:events'
import type { Config } from '../../config/load.ts'
import { systemClock as clock, sleep } from '../../core/clock.ts'
import { SluiceError } from '../../core/errors.ts'
import { exponentialBackoff } from '../../core/retry.ts'
import type { MemberOptions } from '../member.ts'
import type { Endpoints } from '../monitor/endpoints.ts'
import { runWorker } from './worker.ts'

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
