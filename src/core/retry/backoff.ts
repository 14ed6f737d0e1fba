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
