import { isAhead } from '../core/clock.ts'

/** Kafka's own limit on a transaction, by default. One that stays open for longer hangs. */
export const LONGEST_TRANSACTION = 900_000

/** How long events may wait without a commit before their partition counts as stalled. */
export const stallLimit = (maxAge: number) => Math.max(3 * maxAge, 10_000)

/** What waits in a partition, in milliseconds since 1970. */
export interface Backlog {
  /** The timestamp of the oldest event that has yet to land; NaN if it has none, and undefined without such an event. */
  oldest?: number
  /** That of the first event of the oldest open transaction, behind which nothing can be read. */
  openSince?: number
}

/** The time since then. A time that is missing or lies ahead tells nothing. */
export const ageOf = (time: number | undefined, now: number) =>
  time === undefined || Number.isNaN(time) || isAhead(time, now) ? undefined : Math.max(now - time, 0)

/** For how long the oldest event has waited. Where its timestamp does not tell, it may have come at the last commit. */
export function lagOf({ oldest, openSince }: Backlog, lastCommit: number | undefined, now: number): number {
  const waited = oldest === undefined ? 0 : (ageOf(oldest, now) ?? ageOf(lastCommit, now) ?? Infinity)
  return Math.max(waited, ageOf(openSince, now) ?? 0)
}

/** What a partition is stalled behind, if it is stalled. */
export function stallOf({ oldest, openSince }: Backlog, lastCommit: number | undefined, now: number, maxAge: number) {
  const limit = stallLimit(maxAge)
  if ((ageOf(lastCommit, now) ?? Infinity) <= limit) return undefined
  if (lagOf({ oldest }, lastCommit, now) > limit) return 'events'
  return lagOf({ openSince }, lastCommit, now) > LONGEST_TRANSACTION + limit ? 'transaction' : undefined
}
