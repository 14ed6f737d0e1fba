import { ConfigError } from '../errors.ts'
import type { Log } from '../log.ts'

/** Gives a caller a level from its share of recent work. */
export interface Scheduler {
  /** From 0, the best, to one below the number of levels. */
  levelOf(caller: string): number
  /** Counts work that has been done for the caller. */
  charge(caller: string, cost: number): void
}

/** What the builder of a scheduler or multiplexer plugin gets. */
export interface FairnessContext {
  options: Record<string, unknown>
  levels: number
  log: Log
}

export type SchedulerBuilder = (context: FairnessContext) => Scheduler | Promise<Scheduler>

export interface LevelOptions {
  levels: number
  /** The share at which each level after the best begins. Default: 1/2 for the worst, and half that for each before. */
  thresholds?: readonly number[]
}

const MOST_LEVELS = 16

export function checkLevels(levels: number): void {
  if (Number.isInteger(levels) && levels >= 1 && levels <= MOST_LEVELS) return
  throw new ConfigError(`fairness.levels: must be a whole number from 1 to ${MOST_LEVELS}`)
}

/** Returns the function from a share to its level: the number of thresholds that it reaches. */
export function levelsByShare({ levels, thresholds: given }: LevelOptions): (share: number) => number {
  checkLevels(levels)
  const thresholds = given ?? Array.from({ length: levels - 1 }, (_, index) => 2 ** (index + 1 - levels))
  const rising = thresholds.every((share, index) => share > (thresholds[index - 1] ?? 0) && share <= 1)
  if (thresholds.length !== levels - 1 || !rising) {
    throw new ConfigError(
      `fairness.scheduler: ${levels} levels need ${levels - 1} rising thresholds, above 0 and up to 1`,
    )
  }
  return (share) => thresholds.findLastIndex((threshold) => share >= threshold) + 1
}
