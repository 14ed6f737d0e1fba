import { within } from '../core/concurrency.ts'

/** Figures, and how far they can be trusted. Times are in milliseconds. */
export interface Reading<Value> {
  value: Value
  /** When the reading began. */
  takenAt: number
  /** The age by which a newer one should have come. */
  lasts: number
}

const [LEAST_REST, MOST_REST] = [2000, 60_000]
/** Opening large tables takes time from a daemon's own work, so an answer lasts this many times as long as it took. */
const REST_FACTOR = 10
/** How long a page waits for a new reading before it gets the last one. */
const PATIENCE = 2000
/** A reading that takes this long has probably hung, and another may begin. */
const LONGEST = 120_000

/** @param earlier the value of the last reading */
type Read<Value> = (signal: AbortSignal, earlier: Value | undefined) => Promise<Value>

/** However many pages are open, there is one reading at a time. */
export function sharedReadings<Value>(read: Read<Value>): () => Promise<Reading<Value>> {
  let last: Reading<Value> | undefined
  let current: { reading: Promise<Reading<Value>>; until: number } | undefined

  function begin() {
    const [takenAt, start] = [Date.now(), performance.now()]
    const reading = read(AbortSignal.timeout(LONGEST), last?.value).then((value) => {
      const took = performance.now() - start
      const rest = Math.min(Math.max(REST_FACTOR * took, LEAST_REST), MOST_REST)
      begun.until = performance.now() + rest
      const taken = { value, takenAt, lasts: Math.round(2 * took + rest) }
      if (current === begun) last = taken
      return taken
    })
    const begun = { reading, until: start + LONGEST }
    reading.catch(() => {
      begun.until = 0
    })
    return begun
  }

  return () => {
    if (!current || performance.now() >= current.until) current = begin()
    const known = last
    return known ? within(PATIENCE, current.reading, () => known) : current.reading
  }
}

const MOST_KEYS = 32

/** Shared readings for each key, which is plain data. Only those of the keys last asked for are kept. */
export function readingsByKey<Key, Value>(readOf: (key: Key) => Read<Value>) {
  const kept = new Map<string, () => Promise<Reading<Value>>>()
  return (key: Key) => {
    const text = JSON.stringify(key)
    const readings = kept.get(text) ?? sharedReadings(readOf(key))
    kept.delete(text)
    kept.set(text, readings)
    if (kept.size > MOST_KEYS) kept.delete(kept.keys().next().value as string)
    return readings()
  }
}
