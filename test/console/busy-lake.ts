import { vi } from 'vitest'
import { systemClock } from '../../src/core/clock.ts'
import { createLake } from '../support/lake.ts'

const MINUTE = 60_000
const STATUSES = ['PLACED', 'PAID', 'SHIPPED']

function orderSchema({ hasTier }) {
  const record = (name, fields) => ({ type: 'record', name, fields })
  const tier = hasTier ? [{ name: 'tier', type: 'string', default: 'basic' }] : []
  return record('Order', [
    { name: 'id', type: 'string', doc: 'As printed on the <receipt>' },
    { name: 'status', type: 'string' },
    { name: 'customer', type: record('Customer', [{ name: 'name', type: 'string' }, ...tier]) },
    { name: 'items', type: { type: 'array', items: record('Item', [{ name: 'sku', type: 'string' }]) } },
  ])
}

/**
 * Half an hour of orders, with a commit for each minute. The events of the minutes 10 to 14 come late, by one to five
 * minutes, and all others by 20 s. At the minute 20, customers gain a field, and at 28 the dataset a current table.
 */
export async function busyLake(create = createLake) {
  const orders = {
    name: 'orders',
    key: 'string',
    partitionBy: [{ type: 'identity', source: 'status', name: 'state' }],
  }
  const lake = await create({ dataset: { ...orders, maintenance: false } })
  const writers = [false, true].map((hasTier) => lake.writer(orderSchema({ hasTier })))
  const start = Math.floor(Date.now() / MINUTE - 30) * MINUTE
  const now = vi.spyOn(systemClock, 'now')
  try {
    for (let minute = 0; minute < 30; minute++) {
      const time = start + minute * MINUTE
      now.mockReturnValue(time)
      if (minute === 28) lake.json.datasets[0].current = { name: 'orders_now', changes: 'upsert' }
      const timestamp = time - (minute >= 10 && minute < 15 ? (minute - 9) * MINUTE : 20_000)
      const events = Array.from({ length: 30 + ((minute * minute) % 17) }, (_, n) => {
        const order = { id: `o${n}`, status: STATUSES[n % 3], customer: { name: 'Ada', tier: 'gold' }, items: [] }
        return { key: Buffer.from(order.id), value: writers[Number(minute >= 20)](order), timestamp: timestamp + n }
      })
      lake.send(events)
      await lake.catchUp()
    }
  } finally {
    now.mockRestore()
  }
  return lake
}
