import { ConfigError } from '../errors.ts'
import { checkLevels, type FairnessContext } from './scheduler.ts'

/** Names the level that is served next. */
export interface Multiplexer {
  next(): number
}

export type MultiplexerBuilder = (context: FairnessContext) => Multiplexer | Promise<Multiplexer>

/** Names each level as often in a row as its weight says, so that none starves. By default each has half the last's. */
export class WeightedRoundRobin implements Multiplexer {
  readonly #weights: readonly number[]
  #level = 0
  #served = 0

  constructor({ levels, weights }: { levels: number; weights?: readonly number[] }) {
    checkLevels(levels)
    this.#weights = weights ?? Array.from({ length: levels }, (_, level) => 2 ** (levels - 1 - level))
    if (this.#weights.length !== levels || !this.#weights.every((weight) => Number.isInteger(weight) && weight > 0)) {
      throw new ConfigError(`fairness.weights: must be ${levels} whole numbers above zero, one for each level`)
    }
  }

  next(): number {
    const level = this.#level
    if (++this.#served === this.#weights[level]) {
      this.#level = (level + 1) % this.#weights.length
      this.#served = 0
    }
    return level
  }
}
