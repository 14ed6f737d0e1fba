/** Time is injected so that simulations can drive it. */
export interface Clock {
  now(): number
  /** Calls back once, after `ms`. Returns a function that cancels the call. */
  after(ms: number, callback: () => void): () => void
}

/** The most milliseconds, either side of 1970, that a `Date` holds. */
export const LAST_DATE = 8.64e15
const LONGEST_TIMER = 2 ** 31 - 1

export const systemClock: Clock = {
  now: Date.now,
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(ms, 0), LONGEST_TIMER))
    return () => clearTimeout(timer)
  },
}

/** Resolves after `ms`, or as soon as the signal aborts. It never rejects. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve()
    const cancel = clock.after(ms, wake)
    signal?.addEventListener('abort', wake)
    function wake() {
      cancel()
      signal?.removeEventListener('abort', wake)
      resolve()
    }
  })
}

export const DAY = 86_400_000
