import { ConfigError } from '../errors.ts'
import { sumOf } from '../sum.ts'
import { checkLevels, type FairnessContext, type Scheduler } from './schedulers.ts'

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

export interface FairQueueOptions {
  levels: number
  scheduler: Scheduler
  multiplexer: Multiplexer
}

/**
 * Holds turns on several levels, each first in, first out. A turn stands for a partition and never for its data, and
 * waits only once, so a change of level cannot reorder offsets.
 */
export class FairQueue<Turn> {
  readonly #levels: Set<Turn>[]
  readonly #scheduler: Scheduler
  readonly #multiplexer: Multiplexer

  constructor({ levels, scheduler, multiplexer }: FairQueueOptions) {
    checkLevels(levels)
    this.#levels = Array.from({ length: levels }, () => new Set())
    this.#scheduler = scheduler
    this.#multiplexer = multiplexer
  }

  get size(): number {
    return sumOf(this.#levels, (level) => level.size)
  }

  levelOf(caller: string): number {
    return this.#checked(this.#scheduler.levelOf(caller), 'scheduler')
  }

  /** Call it once a turn's cost is known. */
  charge(caller: string, cost: number): void {
    this.#scheduler.charge(caller, cost)
  }

  /** A turn that already waits keeps its place. */
  put(caller: string, turn: Turn): void {
    this.putAt(this.levelOf(caller), turn)
  }

  putAt(level: number, turn: Turn): void {
    if (!this.#levels.some((each) => each.has(turn))) this.#levels[level].add(turn)
  }

  /** Puts the waiting turns that match at the end of a level. */
  moveTo(level: number, matches: (turn: Turn) => boolean): void {
    for (const turn of this.#levels.flatMap((each) => [...each].filter(matches))) {
      this.remove(turn)
      this.putAt(level, turn)
    }
  }

  /** Takes all turns out. */
  clear(): Turn[] {
    const turns = this.#levels.flatMap((level) => [...level])
    for (const level of this.#levels) level.clear()
    return turns
  }

  /** The oldest turn of the multiplexer's level or, if that is empty, of the best level that has one. */
  take(): Turn | undefined {
    const best = this.#levels.find((level) => level.size > 0)
    if (!best) return undefined
    const named = this.#levels[this.#checked(this.#multiplexer.next(), 'multiplexer')]
    const level = named.size > 0 ? named : best
    const [turn] = level
    level.delete(turn)
    return turn
  }

  /** Returns whether the turn was waiting. */
  remove(turn: Turn): boolean {
    return this.#levels.some((level) => level.delete(turn))
  }

  #checked(level: number, part: string): number {
    if (Number.isInteger(level) && level in this.#levels) return level
    throw new RangeError(`fairness.${part} gave the level ${level}; levels run from 0 to ${this.#levels.length - 1}`)
  }
}
