import { FAULTS, type FeedEvent, OrderGenerator } from './orders.ts'
import type { LocalRegistry } from './registry-server.ts'

export const TOPIC = 'orders'
export const PARTITIONS = 3
const GOOD_PER_FAULT = 2500

/** Old enough that a schema which the registry lacks is believed to be missing. */
const FIRST_TIME = Date.UTC(2025, 0, 1)

export type DemoEvent = FeedEvent & { partition: number }

/** Good orders, with one bad event of each kind among them. */
export function demoEvents(registry: Pick<LocalRegistry, 'register'>): DemoEvent[] {
  const orders = new OrderGenerator(registry, { topic: TOPIC })
  let time = FIRST_TIME
  return FAULTS.flatMap((fault) => [
    ...Array.from({ length: GOOD_PER_FAULT }, () => orders.good(time++)),
    orders.bad(fault, time++),
  ]).map((event, index) => ({ ...event, partition: index % PARTITIONS }))
}
