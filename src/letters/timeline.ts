import { DAY } from '../core/clock.ts'
import type { CauseCode } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import { type CauseDigest, MINUTE } from './digest.ts'

/** Letters over time, by their events' timestamps. */
export interface LetterTimeline {
  /** The length of a bucket in milliseconds, at least a minute. Buckets start at its multiples. */
  interval: number
  /** Oldest first. Those without letters are left out. */
  buckets: { start: number; counts: Partial<Record<CauseCode, number>> }[]
  /** Letters that lie so far before the first bucket, or after the last, that they would squeeze the rest together. */
  earlier: number
  later: number
  /** Letters whose event has no timestamp. */
  untimed: number
}

type Counts = Map<CauseCode, number>
/** A bucket, by its first minute since 1970. */
type Entry = [minute: number, counts: Counts]

const MOST_BUCKETS = 120
/** Which letters are strays is known only at the end, so narrow buckets are kept until there are this many. */
const MOST_KEPT = 50_000
/** Each width is a multiple of the one before: 1, 5 and 15 minutes, 1, 3 and 12 hours, a day, and then twice as long. */
const FACTORS = [5, 3, 4, 3, 4, 2]
const YEAR_MINUTES = (366 * DAY) / MINUTE
/** Of each end, this share of the letters may be strays: those further from the rest than `REACH` times its span. */
const STRAY_SHARE = 0.02
const REACH = 4
const LEAST_REACH_MINUTES = 120
/** Among fewer, there is no telling the strays from the rest. */
const LEAST_LETTERS = 4

/** Counts letters by time, in bounded memory. */
export class Timeline {
  private buckets = new Buckets()
  private untimed = 0

  add({ cause, count, timed, minutes }: CauseDigest): void {
    this.untimed += count - timed
    for (const [minute, letters] of minutes) this.buckets.count(minute, cause.code, letters)
    while (this.buckets.byMinute.size > MOST_KEPT) this.buckets = this.buckets.widened()
  }

  result(): LetterTimeline {
    const all = this.buckets.sorted()
    const kept = withoutStrays(busiestEra(all))
    const [first, last] = [kept[0]?.[0] ?? 0, kept.at(-1)?.[0] ?? 0]
    let buckets = new Buckets(this.buckets.widenings, new Map(kept))
    while (last - first > (MOST_BUCKETS - 1) * buckets.minutes) buckets = buckets.widened()
    // A wider bucket holds all letters of its time, so that its count is that of a filter for it.
    const shown = new Buckets(buckets.widenings)
    const [from, to] = [shown.startOf(first), shown.startOf(last) + shown.minutes]
    shown.countAll(all.filter(([minute]) => minute >= from && minute < to))
    return {
      interval: shown.minutes * MINUTE,
      buckets: shown
        .sorted()
        .map(([minute, counts]) => ({ start: minute * MINUTE, counts: Object.fromEntries(counts) })),
      earlier: lettersIn(all.filter(([minute]) => minute < from)),
      later: lettersIn(all.filter(([minute]) => minute >= to)),
      untimed: this.untimed,
    }
  }
}

class Buckets {
  readonly minutes: number = 1

  constructor(
    readonly widenings = 0,
    readonly byMinute = new Map<number, Counts>(),
  ) {
    for (let step = 0; step < widenings; step++) this.minutes *= FACTORS[step] ?? 2
  }

  startOf(minute: number): number {
    return Math.floor(minute / this.minutes) * this.minutes
  }

  count(minute: number, code: CauseCode, letters: number): void {
    const start = this.startOf(minute)
    const counts: Counts = this.byMinute.get(start) ?? new Map()
    this.byMinute.set(start, counts.set(code, (counts.get(code) ?? 0) + letters))
  }

  countAll(entries: Iterable<Entry>): this {
    for (const [minute, counts] of entries) for (const [code, letters] of counts) this.count(minute, code, letters)
    return this
  }

  widened(): Buckets {
    return new Buckets(this.widenings + 1).countAll(this.byMinute)
  }

  sorted(): Entry[] {
    return [...this.byMinute].sort(([a], [b]) => a - b)
  }
}

const lettersIn = (entries: Entry[]) => sumOf(entries, ([, counts]) => sumOf(counts.values(), Number))

/**
 * A year without letters parts two eras. A broken clock may stamp most letters, but mostly with one time, so the
 * busiest era is that with the most buckets. Of equals, it is the nearest to now.
 */
function busiestEra(entries: Entry[]): Entry[] {
  const eras: Entry[][] = []
  entries.forEach((entry, index) => {
    if (index === 0 || entry[0] - entries[index - 1][0] > YEAR_MINUTES) eras.push([])
    eras[eras.length - 1].push(entry)
  })
  const now = Date.now() / MINUTE
  const distance = ([[minute]]: Entry[]) => Math.abs(minute - now)
  return eras.sort((a, b) => b.length - a.length || distance(a) - distance(b))[0] ?? []
}

function withoutStrays(entries: Entry[]): Entry[] {
  const letters = lettersIn(entries)
  if (letters < LEAST_LETTERS) return entries
  const pastStrays = (ordered: Entry[]) => {
    let left = Math.max(1, STRAY_SHARE * letters)
    for (const entry of ordered) {
      left -= lettersIn([entry])
      if (left < 0) return entry[0]
    }
    return ordered[0][0]
  }
  const [first, last] = [pastStrays(entries), pastStrays(entries.toReversed())]
  // All in one bucket: leaving out the others would show less, and no more clearly.
  if (first === last) return entries
  const reach = Math.max(REACH * (last - first), LEAST_REACH_MINUTES)
  return entries.filter(([minute]) => minute >= first - reach && minute <= last + reach)
}
