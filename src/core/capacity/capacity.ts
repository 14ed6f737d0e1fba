import { systemClock } from '../clock.ts'
import { DecayScheduler } from './decay-scheduler.ts'
import { MemoryBudget } from './memory.ts'
import { WeightedRoundRobin } from './multiplexer.ts'
import { Turns } from './turns.ts'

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
