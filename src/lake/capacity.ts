import type { Config } from '../config/load.ts'
import { LEAST_MEMORY } from '../config/schema/config.ts'
import { type Capacity, Turns } from '../core/capacity/capacity.ts'
import { type Multiplexer, WeightedRoundRobin } from '../core/capacity/fair-queue.ts'
import { MemoryBudget } from '../core/capacity/memory.ts'
import { DecayScheduler, HistoryScheduler, type Scheduler } from '../core/capacity/schedulers.ts'
import { systemClock } from '../core/clock.ts'
import { ConfigError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { buildPlugin, withMethods } from './plugins.ts'

const HISTORY_WINDOW = 256 << 20

/** One thread's capacity, where `threads` of them share the config's memory evenly. */
export async function loadCapacity({ bufferMemory, fairness }: Config, log: Log, threads = 1): Promise<Capacity> {
  if (bufferMemory / threads < LEAST_MEMORY)
    throw new ConfigError(`bufferMemory: ${threads} workers need at least ${(threads * LEAST_MEMORY) >> 20}MiB`)
  const { levels } = fairness
  const context = { levels, log }
  const scheduler = await loadScheduler(fairness, context)
  const multiplexer = await loadMultiplexer(fairness, context)
  return { memory: new MemoryBudget(bufferMemory / threads), turns: new Turns({ levels, scheduler, multiplexer }) }
}

async function loadScheduler({ levels, scheduler }: Config['fairness'], context: { log: Log }): Promise<Scheduler> {
  const key = 'fairness.scheduler'
  switch (scheduler.type) {
    case 'decay':
      return new DecayScheduler({ ...scheduler, levels, clock: systemClock })
    case 'history':
      return new HistoryScheduler({ window: HISTORY_WINDOW, ...scheduler, levels })
    case 'plugin':
      return withMethods((await buildPlugin(scheduler, context, key)) as Scheduler, ['levelOf', 'charge'], key)
  }
}

async function loadMultiplexer({ multiplexer, ...levels }: Config['fairness'], context: { log: Log }) {
  const key = 'fairness.multiplexer'
  if (multiplexer.type === 'weighted') return new WeightedRoundRobin(levels)
  if (levels.weights) throw new ConfigError(`fairness.weights: a plugin in ${key} takes its own options instead`)
  return withMethods((await buildPlugin(multiplexer, context, key)) as Multiplexer, ['next'], key)
}
