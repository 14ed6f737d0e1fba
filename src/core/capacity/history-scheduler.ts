import { ConfigError } from '../errors.ts'
import { type LevelOptions, levelsByShare, type Scheduler } from './scheduler.ts'

export interface HistoryOptions extends LevelOptions {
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
