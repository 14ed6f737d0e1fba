import { aborted } from '../core/concurrency.ts'
import { CAUSE_CODES } from '../core/errors.ts'
import type { RetryPlan } from '../core/retry.ts'
import type { SourcePartition } from '../core/source.ts'
import { DatasetSink } from './dataset-sink.ts'
import type { SinkOptions } from './options.ts'

/** A command must end, so this stands in for retries without a limit. */
const ATTEMPTS = 5

export interface FiniteRun {
  /** Each is read to its end before the next begins. */
  rounds: Iterable<SourcePartition[]>
  until: NonNullable<SinkOptions['until']>
  /** The tries that the failure policy gives an event, if it sets a number. */
  policyAttempts: number | undefined
  /** Asks for a clean stop: what is open is committed first. */
  signal: AbortSignal
}

/** Runs a sink for a command, and returns what was parked. It ends early if that is the whole dataset. */
export async function runToEnd(options: SinkOptions, { rounds, until, policyAttempts, signal }: FiniteRun) {
  let caughtUp = () => {}
  const retry = (topic?: string) => bounded(options.retry(topic), policyAttempts)
  const sink = new DatasetSink({ ...options, retry, until }, () => caughtUp())
  const stopped = aborted(signal)
  const parked: DatasetSink['holds'] = []
  try {
    for (const partitions of rounds) {
      if (signal.aborted) break
      const done = new Promise<void>((resolve) => {
        caughtUp = resolve
      })
      sink.assign(partitions)
      await Promise.race([done, sink.done, stopped])
      parked.push(...sink.holds.filter(({ hold }) => hold.retryAt === null))
      if (parked.some(({ source }) => !source)) break
    }
  } finally {
    await sink.close()
  }
  return parked
}

function bounded(plan: RetryPlan, policyAttempts = 0): RetryPlan {
  return {
    delay(failure) {
      const most = CAUSE_CODES.some((code) => code === failure.code) ? Math.max(policyAttempts, ATTEMPTS) : ATTEMPTS
      // Being fenced means that another process has got further with its own work.
      const isSpent = failure.attempts >= most && failure.code !== 'FENCED'
      const isEndless = () => plan.delay({ ...failure, attempts: Number.MAX_SAFE_INTEGER }) !== null
      return isSpent && isEndless() ? null : plan.delay(failure)
    },
  }
}
