import { readFileSync } from 'node:fs'
import avsc from 'avsc'
import { varint } from '../../core/slice.ts'
import { sumOf } from '../../core/sum.ts'
import { inPackage } from './processes.ts'

export const ORDER_SCHEMA = JSON.parse(readFileSync(inPackage('schemas/order.avsc'), 'utf8'))

const ORDER_WITH_CARRIER_SCHEMA = {
  ...ORDER_SCHEMA,
  fields: [...ORDER_SCHEMA.fields, { name: 'carrier', type: ['null', 'string'], default: null }],
}

const PAGE_VIEW_SCHEMA = {
  type: 'record',
  name: 'PageView',
  namespace: 'com.example.web',
  fields: [{ name: 'url', type: 'string' }],
}

/** The ways in which an event is spoiled on purpose. */
export const FAULTS = [
  'truncated',
  'trailingBytes',
  'invalidUtf8',
  'absurdCount',
  'empty',
  'json',
  'wrongMagicByte',
  'unknownSchemaId',
  'otherRecord',
] as const
type Fault = (typeof FAULTS)[number]

export const UNKNOWN_SCHEMA_ID = 999_999

const CUSTOMERS = [
  ['Ada Okafor', 'NG'],
  ['Björn Lindqvist', 'SE'],
  ['Chloé Martin', 'FR'],
  ['Diego Álvarez', 'MX'],
  ['Emma Walsh', 'IE'],
  ['佐藤 花子', 'JP'],
]
const CARRIERS = ['post', 'courier', 'pickup']
const STATUSES = ['PLACED', 'PAID', 'PAID', 'SHIPPED', 'SHIPPED', 'CANCELLED']

const orderType = avsc.Type.forSchema(ORDER_SCHEMA)
const pageViewType = avsc.Type.forSchema(PAGE_VIEW_SCHEMA as avsc.Schema)

export interface Registry {
  /** Returns the schema's id. */
  register(subject: string, schema: object): number
}

interface FeedEvent {
  /** The order's id, which no other event of the generator has. */
  key: Buffer
  value: Buffer
  timestamp: number
}

/** Makes orders in the registry's framing. The same seed and times give the same bytes. */
export class OrderGenerator {
  readonly schemaId: number
  private readonly subject: string
  private readonly pageViewId: number
  private state: number
  private count = 0

  constructor(
    private readonly registry: Registry,
    { topic = 'orders', seed = 1 } = {},
  ) {
    this.subject = `${topic}-value`
    this.schemaId = registry.register(this.subject, ORDER_SCHEMA)
    this.pageViewId = registry.register('page-views-value', PAGE_VIEW_SCHEMA)
    this.state = seed
  }

  good(timestamp: number): FeedEvent {
    const order = this.order(timestamp)
    return { key: Buffer.from(order.id), value: this.encode(order), timestamp }
  }

  bad(fault: Fault, timestamp: number): FeedEvent {
    const order = this.order(timestamp)
    return { key: Buffer.from(order.id), value: this.spoil(order, fault), timestamp }
  }

  /** Registers a second version of the schema, which has one more field, and makes orders in it. */
  withCarrier(timestamps: number[]): FeedEvent[] {
    const schemaId = this.registry.register(this.subject, ORDER_WITH_CARRIER_SCHEMA)
    const type = avsc.Type.forSchema(ORDER_WITH_CARRIER_SCHEMA)
    return timestamps.map((timestamp) => {
      const order = { ...this.order(timestamp), carrier: CARRIERS[this.below(CARRIERS.length)] }
      return { key: Buffer.from(order.id), value: framed(schemaId, type.toBuffer(order)), timestamp }
    })
  }

  private spoil(order: Order, fault: Fault): Buffer {
    const value = this.encode(order)
    const nameAt = value.indexOf(order.customer.name)
    switch (fault) {
      case 'truncated':
        return value.subarray(0, nameAt + 3)
      case 'trailingBytes':
        return Buffer.concat([value, Buffer.from('\r\n')])
      case 'invalidUtf8':
        return value.fill(0xff, nameAt, nameAt + 1)
      case 'absurdCount': {
        // The count of items is one byte, and so is the length of the first sku after it.
        const countAt = value.indexOf(order.items[0].sku) - 2
        return Buffer.concat([value.subarray(0, countAt), varint(2 ** 31), value.subarray(countAt + 1)])
      }
      case 'empty':
        return Buffer.alloc(0)
      case 'json':
        return Buffer.from(JSON.stringify(order, (_, each) => (each?.type === 'Buffer' ? amountOf(each.data) : each)))
      case 'wrongMagicByte':
        return value.fill(7, 0, 1)
      case 'unknownSchemaId':
        return framed(UNKNOWN_SCHEMA_ID, orderType.toBuffer(order))
      case 'otherRecord':
        return framed(this.pageViewId, pageViewType.toBuffer({ url: `/orders/${order.id}` }))
    }
  }

  private encode(order: Order): Buffer {
    return framed(this.schemaId, orderType.toBuffer(order))
  }

  private order(timestamp: number) {
    const customerId = this.below(5000)
    const [name, country] = CUSTOMERS[customerId % CUSTOMERS.length]
    const lines = Array.from({ length: 1 + this.below(3) }, () => ({
      product: this.below(200),
      quantity: 1 + this.below(4),
    }))
    const centsOf = (product: number) => 199 + product * 50
    return {
      id: `order-${`${++this.count}`.padStart(8, '0')}`,
      placed_at: timestamp,
      status: STATUSES[this.below(STATUSES.length)],
      customer: { id: customerId, name, country, email: customerId % 4 ? `customer${customerId}@example.com` : null },
      items: lines.map(({ product, quantity }) => ({
        sku: `SKU-${1000 + product}`,
        quantity,
        price: decimal(centsOf(product)),
      })),
      total: decimal(sumOf(lines, ({ product, quantity }) => centsOf(product) * quantity)),
      gift: this.below(10) === 0,
      coupon: this.below(5) === 0 ? 'WELCOME10' : null,
      attributes: this.below(2) ? { channel: 'web' } : { channel: 'app', version: `4.${this.below(6)}` },
    }
  }

  /** A linear congruential generator, of which only the high bits are used. */
  private below(limit: number): number {
    this.state = (Math.imul(this.state, 1_664_525) + 1_013_904_223) >>> 0
    return Math.floor((this.state / 2 ** 32) * limit)
  }
}

type Order = ReturnType<OrderGenerator['order']>

function framed(schemaId: number, body: Buffer): Buffer {
  const prefix = Buffer.alloc(5)
  prefix.writeInt32BE(schemaId, 1)
  return Buffer.concat([prefix, body])
}

const amountOf = (bytes: number[]) => Buffer.from(bytes).readInt32BE() / 100

function decimal(cents: number): Buffer {
  const bytes = Buffer.alloc(4)
  bytes.writeInt32BE(cents)
  return bytes
}
