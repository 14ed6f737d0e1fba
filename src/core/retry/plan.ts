import { type BackoffPolicy, exponentialBackoff } from './backoff.ts'

export interface Failure {
  code: string
  message: string
  /** The tries so far, this one included. */
  attempts: number
}

/** Says whether a failure may be tried again. */
export type RetryRule = (failure: Failure) => boolean

/** What the process, a dataset, a topic or a task says about retries. */
export interface RetryLevel {
  backoff?: BackoffPolicy
  rules?: RetryRule[]
}

export interface RetryPlan {
  /** The milliseconds to wait before the next try, or null if there is to be none. */
  delay(failure: Failure): number | null
}

/** Levels come least specific first. The most specific backoff wins, and the rules of all levels must agree. */
export function retryPlan(levels: readonly RetryLevel[]): RetryPlan {
  const backoff = levels.findLast((level) => level.backoff)?.backoff ?? exponentialBackoff()
  const rules = levels.flatMap((level) => level.rules ?? [])
  return { delay: (failure) => (rules.every((rule) => rule(failure)) ? backoff.delay(failure.attempts) : null) }
}
