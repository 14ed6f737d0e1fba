/** Says when, and how often, failed work is tried again. */
export interface BackoffPolicy {
  /** The milliseconds to wait after this many failures in a row (1 or more), or null if attempts are exhausted. */
  delay(failures: number): number | null
}

/** `attempts` counts the first try. `jitter`, from 0 to 1, is the largest share of a wait that chance takes off. */
export function exponentialBackoff({
  initial = 1000,
  factor = 2,
  max = 60_000,
  attempts = Infinity,
  jitter = 0,
  random = Math.random,
} = {}): BackoffPolicy {
  return {
    delay(failures) {
      if (failures >= attempts) return null
      return Math.round(Math.min(max, initial * factor ** (failures - 1)) * (1 - jitter * random()))
    },
  }
}

export function periodicBackoff({ interval = 1000, attempts = Infinity } = {}): BackoffPolicy {
  return { delay: (failures) => (failures >= attempts ? null : interval) }
}

/** The first try is the only one. */
export const noBackoff: BackoffPolicy = { delay: () => null }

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
