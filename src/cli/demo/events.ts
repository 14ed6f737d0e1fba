import { FAULTS, OrderGenerator, type Registry } from './orders.ts'
import { STOCK_TOPIC, type StockChange, stockEvent } from './stock.ts'

export const ORDERS_TOPIC = 'orders'
export const PARTITIONS = 3
const GOOD_PER_FAULT = 2500
const WITH_CARRIER = 1000

/** Old enough that a schema which the registry lacks is believed to be missing. */
const FIRST_TIME = Date.UTC(2025, 0, 1)

export interface DemoEvent {
  key: Buffer
  value: Buffer | null
  timestamp: number
  partition: number
}

/** By topic. */
export type DemoEvents = Record<string, DemoEvent[]>

/** Makes the demo's events, each a millisecond after the one before. */
export class DemoProducers {
  private readonly orders: OrderGenerator
  private time = FIRST_TIME

  constructor(registry: Registry) {
    this.orders = new OrderGenerator(registry, { topic: ORDERS_TOPIC })
  }

  /** Good ones, with one bad event of each kind among them. */
  firstOrders(): DemoEvents {
    const events = FAULTS.flatMap((fault) => [
      ...Array.from({ length: GOOD_PER_FAULT }, () => this.orders.good(this.time++)),
      this.orders.bad(fault, this.time++),
    ])
    return { [ORDERS_TOPIC]: inTurn(events) }
  }

  ordersWithCarrier(): DemoEvents {
    return { [ORDERS_TOPIC]: inTurn(this.orders.withCarrier(Array.from({ length: WITH_CARRIER }, () => this.time++))) }
  }

  /** A key stays in one partition. */
  stock(changes: StockChange[]): DemoEvents {
    const partitionOf = ({ sku }: StockChange) => Number(sku.at(-1)) % PARTITIONS
    const events = changes.map((each) => ({
      ...stockEvent(each),
      timestamp: this.time++,
      partition: partitionOf(each),
    }))
    return { [STOCK_TOPIC]: events }
  }
}

const inTurn = (events: Omit<DemoEvent, 'partition'>[]) =>
  events.map((event, index) => ({ ...event, partition: index % PARTITIONS }))
