import type { Clock } from '../clock.ts'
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

interface LevelOptions {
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

interface DecayOptions extends LevelOptions {
  clock: Pick<Clock, 'now'>
  /** Milliseconds between halvings. */
  period?: number
}

/** Halves every caller's cost each period. Halvings that are due are made on use, so nothing runs while idle. */
export class DecayScheduler implements Scheduler {
  readonly #costs = new Map<string, number>()
  readonly #levelAt: (share: number) => number
  readonly #clock: DecayOptions['clock']
  readonly #period: number
  #total = 0
  #periodStart: number

  constructor({ clock, period = 5000, ...levels }: DecayOptions) {
    if (!(period > 0)) throw new ConfigError('fairness.scheduler: the period must be above zero')
    this.#levelAt = levelsByShare(levels)
    this.#clock = clock
    this.#period = period
    this.#periodStart = clock.now()
  }

  /** The callers whose cost has not yet decayed to nothing. */
  get costs(): ReadonlyMap<string, number> {
    this.#decay()
    return this.#costs
  }

  levelOf(caller: string): number {
    const cost = this.costs.get(caller)
    return cost ? this.#levelAt(cost / this.#total) : 0
  }

  charge(caller: string, cost: number): void {
    if (!(cost > 0)) return
    this.#decay()
    this.#costs.set(caller, (this.#costs.get(caller) ?? 0) + cost)
    this.#total += cost
  }

  #decay(): void {
    const periods = Math.floor((this.#clock.now() - this.#periodStart) / this.#period)
    // This also follows a clock that was set back, which would otherwise stop the decay until it caught up.
    this.#periodStart += periods * this.#period
    if (periods <= 0) return
    this.#total = 0
    for (const [caller, cost] of this.#costs) {
      const left = Math.floor(cost / 2 ** periods)
      if (left > 0) this.#costs.set(caller, left)
      else this.#costs.delete(caller)
      this.#total += left
    }
  }
}

interface HistoryOptions extends LevelOptions {
  /** How much of the latest work is remembered, in the unit of the costs. */
  window: number
}

interface Charge {
  caller: string
  cost: number
  newer?: Charge
}

/** Ranks callers by their share of a fixed amount of the latest work. Time plays no part. Costs are whole numbers. */
export class HistoryScheduler implements Scheduler {
  readonly #costs = new Map<string, number>()
  readonly #levelAt: (share: number) => number
  readonly #window: number
  #total = 0
  #oldest: Charge | undefined
  #newest: Charge | undefined

  constructor({ window, ...levels }: HistoryOptions) {
    if (!(window > 0)) throw new ConfigError('fairness.scheduler: the window must be above zero')
    this.#levelAt = levelsByShare(levels)
    this.#window = window
  }

  levelOf(caller: string): number {
    return this.#levelAt((this.#costs.get(caller) ?? 0) / this.#window)
  }

  charge(caller: string, cost: number): void {
    if (!(cost > 0)) return
    this.#remember(caller, cost)
    this.#count(caller, cost)
    while (this.#oldest && this.#total > this.#window) {
      const forgotten = Math.min(this.#oldest.cost, this.#total - this.#window)
      this.#count(this.#oldest.caller, -forgotten)
      this.#oldest.cost -= forgotten
      if (this.#oldest.cost === 0) this.#oldest = this.#oldest.newer
    }
  }

  #remember(caller: string, cost: number): void {
    if (this.#newest?.caller === caller) {
      this.#newest.cost += cost
      return
    }
    const charge = { caller, cost }
    if (this.#newest) this.#newest.newer = charge
    this.#newest = charge
    this.#oldest ??= charge
  }

  #count(caller: string, change: number): void {
    const cost = (this.#costs.get(caller) ?? 0) + change
    if (cost > 0) this.#costs.set(caller, cost)
    else this.#costs.delete(caller)
    this.#total += change
  }
}
