import type { Clock } from '../clock.ts'
import { ConfigError } from '../errors.ts'
import { type LevelOptions, levelsByShare, type Scheduler } from './scheduler.ts'

export interface DecayOptions extends LevelOptions {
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
