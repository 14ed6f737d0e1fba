import { systemClock } from '../clock.ts'
import { FairQueue, type FairQueueOptions, WeightedRoundRobin } from './fair-queue.ts'
import { MemoryBudget } from './memory.ts'
import { DecayScheduler } from './schedulers.ts'

// A turn is permission to do a few milliseconds of work on the thread. Each caller, such as a topic, is charged for its work. A
// scheduler turns its share of recent work into a level, and a multiplexer serves the better levels more often. So a topic
// with a backlog sinks, and a quiet one is served at once.

/** What all work on one thread shares: its memory and its time. */
export interface Capacity {
  memory: MemoryBudget
  turns: Turns
}

/** For work that has a thread to itself. */
export function soleCapacity(bytes?: number): Capacity {
  const levels = 1
  const scheduler = new DecayScheduler({ levels, clock: systemClock })
  return {
    memory: new MemoryBudget(bytes),
    turns: new Turns({ levels, scheduler, multiplexer: new WeightedRoundRobin({ levels }) }),
  }
}

/** Says why work could not start now: with a promise that resolves when that may have changed. */
type Obstacle = () => Promise<unknown> | undefined

interface Turn {
  /** None for the lowest level. */
  caller: string | undefined
  obstacle: Obstacle | undefined
  start(): void
  fail(error: unknown): void
}

/**
 * Shares one thread among its callers. One turn starts in each round of the event loop, so timers and heartbeats get
 * in between. A turn lasts until its work first waits, so a slow store holds up nobody else.
 */
export class Turns {
  private readonly queue: FairQueue<Turn>
  private isScheduled = false

  constructor(private readonly options: FairQueueOptions) {
    this.queue = new FairQueue(options)
  }

  /** Resolves when the caller may do a few milliseconds of work, which it then charges. */
  take(caller: string, obstacle?: Obstacle): Promise<void> {
    return new Promise((start, fail) => this.put({ caller, obstacle, start, fail }))
  }

  /** The same for work that gives way to all topics, and is not charged. */
  takeLowest(): Promise<void> {
    return new Promise((start, fail) => this.put({ caller: undefined, obstacle: undefined, start, fail }))
  }

  /** Puts work that goes out together, as the partitions of one fetch do, in the order in which it would get turns. */
  order<Item>(items: Item[], callerOf: (item: Item) => string): Item[] {
    const queue = new FairQueue<Item>(this.options)
    try {
      for (const item of items) queue.put(callerOf(item), item)
      return items.map(() => queue.take() as Item)
    } catch {
      // A plugin that fails here also fails the turns, whose owners report it.
      return items
    }
  }

  charge(caller: string, bytes: number): void {
    const { queue } = this
    const before = queue.levelOf(caller)
    queue.charge(caller, bytes)
    const level = queue.levelOf(caller)
    // A backlog's partitions all queue up before the first of them is charged, and must not keep those places.
    if (level > before) queue.moveTo(level, (turn) => turn.caller === caller)
  }

  /** From 0, the best. */
  levelOf(caller: string): number {
    return this.queue.levelOf(caller)
  }

  private put(turn: Turn): void {
    try {
      this.queue.putAt(turn.caller === undefined ? this.options.levels - 1 : this.levelOf(turn.caller), turn)
      this.schedule()
    } catch (error) {
      turn.fail(error)
    }
  }

  private schedule(): void {
    if (this.isScheduled || this.queue.size === 0) return
    this.isScheduled = true
    setImmediate(() => {
      this.isScheduled = false
      try {
        this.startNext()
      } catch (error) {
        for (const turn of this.queue.clear()) turn.fail(error)
      }
      this.schedule()
    })
  }

  private startNext(): void {
    for (let turn = this.queue.take(); turn; turn = this.queue.take()) {
      const waiting = turn
      const wait = turn.obstacle?.()
      if (!wait) return void turn.start()
      wait.then(() => this.put(waiting), turn.fail)
    }
  }
}
