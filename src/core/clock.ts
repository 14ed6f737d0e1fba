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

/** Calls back after each `ms`. Returns a function that ends that. */
export function every(clock: Clock, ms: number, callback: () => void): () => void {
  let cancel = clock.after(ms, function tick() {
    cancel = clock.after(ms, tick)
    callback()
  })
  return () => cancel()
}

export const HOUR = 3_600_000
export const DAY = 24 * HOUR

/** The clocks of a deployment's machines are taken to differ by less than this. */
const CLOCK_SKEW = 60_000

/** Whether a time that should have passed lies so far ahead that the clock which gave it was wrong. */
export const isAhead = (time: number, now: number) => time > now + CLOCK_SKEW

const UNITS = [
  ['d', DAY],
  ['h', 3_600_000],
  ['min', 60_000],
] as const

/** A duration in the largest unit of which it has two, as in `10 min`. */
export function roughly(ms: number): string {
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? ['s', 1000]
  return `${Math.floor(ms / size)} ${unit}`
}
