import { expect, it, vi } from 'vitest'
import { soleCapacity } from '../../src/core/capacity/capacity.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { fakeBroker } from '../sources/kafka/fake-broker.ts'
import { FaultyStore } from '../support/faulty-store.ts'
import { peakOf } from '../support/peak.ts'
import { eventually, recLake, sinkWithin } from './helpers.ts'

const BUDGET = 16 << 20
/** The copy of a row group that is being encoded may pass the rows' share, by 40% of it at most. */
const WITH_ROW_GROUP = 1.4

/** Events of about a kilobyte each, which neither a dictionary nor the codec shrinks. */
const noise = (lake, count) =>
  Array.from({ length: count }, (_, n) =>
    lake.write({
      id: `${n}`,
      msg: Buffer.from(Float64Array.from({ length: 94 }, (_, k) => Math.sin(n * 94 + k)).buffer).toString('base64'),
    }),
  )

function backlog(lake, broker, topic, megabytes, count = 8) {
  const partitions = broker.createTopic(topic, count)
  const events = noise(lake, 125 * count)
  for (const [at, each] of partitions.entries())
    each.append(events.slice(at * 125, (at + 1) * 125), { times: (megabytes * 8) / count })
  return partitions
}

/** A store that holds back what matches until it is opened. */
function gatedStore(matches) {
  const gate = { open() {}, held: 0, store: undefined }
  const opened = new Promise<undefined>((resolve) => {
    gate.open = () => resolve(undefined)
  })
  gate.store = new FaultyStore(new MemoryStore(), (operation) =>
    matches(operation) && ++gate.held ? opened : undefined,
  )
  return gate
}

async function setUp(dataset = {}) {
  const lake = await recLake({ dataset: { compression: 'none', batch: { maxAge: '300ms' }, ...dataset } })
  const capacity = soleCapacity(BUDGET)
  return { lake, capacity, broker: fakeBroker(capacity), peak: peakOf(capacity.memory.rows) }
}

it('lands a backlog of ten times bufferMemory within it, and gives the memory back', async () => {
  const { lake, capacity, broker, peak } = await setUp()
  const landed = await sinkWithin(lake, capacity, backlog(lake, broker, 'events', 170))
  await eventually(() => expect(landed.rows).toBe(170_000))
  expect(broker.sentBytes).toBeGreaterThan(10 * BUDGET)
  expect(peak.bytes).toBeGreaterThan(BUDGET / 8)
  expect(peak.bytes).toBeLessThanOrEqual(capacity.memory.rows.limit * WITH_ROW_GROUP)
  await eventually(() => expect(capacity.memory.used).toBe(0))
})

it('commits each time that memory runs short, without waiting for maxAge', async () => {
  const { lake, capacity, broker } = await setUp({ batch: { maxAge: '1h' } })
  const partitions = broker.createTopic('events')
  const landed = await sinkWithin(lake, capacity, partitions)
  const crowd = capacity.memory.rows.open()
  crowd.set(capacity.memory.rows.limit * 0.65)
  for (const rows of [1, 2, 3]) {
    partitions[0].append(lake.good(`${rows}`))
    await eventually(() => expect(landed.rows).toBe(rows))
  }
})

it('stops fetching for a store that hangs, while another dataset flows', async () => {
  const { lake, capacity, broker, peak } = await setUp()
  const gate = gatedStore(({ name }) => name === 'upload')
  const stuck = await sinkWithin(lake, capacity, backlog(lake, broker, 'stuck', 60), { store: gate.store })
  await eventually(() => expect(gate.held).toBeGreaterThan(0))
  const moving = await sinkWithin(lake, capacity, backlog(lake, broker, 'moving', 10))
  await eventually(() => expect(moving.rows).toBe(10_000))
  expect(broker.sentBytes).toBeLessThan(10.5e6 + 1.5 * BUDGET)
  expect(stuck.rows).toBe(0)
  gate.open()
  await eventually(() => expect(stuck.rows).toBe(60_000))
  expect(peak.bytes).toBeLessThanOrEqual(capacity.memory.rows.limit * WITH_ROW_GROUP)
})

it('decodes and uploads the next batch while a commit is under way', async () => {
  const { lake, capacity, broker } = await setUp({ batch: { maxEvents: 500, maxAge: '1h' } })
  const gate = gatedStore(({ name }) => name === 'putIfAbsent')
  let decoded = 0
  const charge = capacity.turns.charge.bind(capacity.turns)
  capacity.turns.charge = (topic, bytes) => {
    decoded += bytes
    charge(topic, bytes)
  }
  const landed = await sinkWithin(lake, capacity, backlog(lake, broker, 'events', 2), { store: gate.store })
  await eventually(() => expect([gate.held, decoded > 750_000]).toEqual([1, true]))
  const stored = async () => (await gate.store.list('')).filter(({ path }) => path.endsWith('.parquet'))
  await eventually(async () => expect(await stored()).toHaveLength(2))
  gate.open()
  await eventually(() => expect(landed.rows).toBe(2000))
})

it('commits steadily, within the budget, when each of 10,000 events is for another table partition', async () => {
  const { lake, capacity, peak } = await setUp({ partitionBy: [{ type: 'identity', source: 'id', name: 'part' }] })
  lake.send(lake.good(...Array.from({ length: 10_000 }, (_, n) => `${n}`)))
  const landed = await sinkWithin(lake, capacity, lake.topic)
  await vi.waitFor(() => expect(landed.rows).toBe(10_000), { timeout: 55_000 })
  expect(landed.files).toBe(10_000)
  expect(landed.commits).toBeGreaterThan(2)
  expect(peak.bytes).toBeLessThanOrEqual(capacity.memory.rows.limit)
})

it('keeps the letters of many datasets within the budget', async () => {
  const { lake, capacity, broker, peak } = await setUp({ batch: { maxAge: '2s' } })
  const all = []
  for (const topic of 'abcd') {
    const [partition] = broker.createTopic(topic)
    partition.append(Array(10).fill('{'.repeat(10_000)), { times: 60 })
    all.push(await sinkWithin(lake, capacity, [partition]))
  }
  await eventually(() => expect(all.map(({ letters }) => letters)).toEqual([600, 600, 600, 600]))
  expect(peak.bytes).toBeGreaterThan(BUDGET / 8)
  expect(peak.bytes).toBeLessThanOrEqual(capacity.memory.rows.limit)
})

it('flushes the largest holder first, and only as many as it must', async () => {
  const MIB = 1 << 20
  const { rows } = soleCapacity(160 * MIB).memory
  const flushed = []
  const [small, large, middle] = ['small', 'large', 'middle'].map((name) => rows.open(() => flushed.push(name)))
  small.set(10 * MIB)
  large.set(35 * MIB)
  middle.set(19 * MIB)
  expect(flushed).toEqual([])
  middle.set(30 * MIB)
  expect(flushed).toEqual(['large'])
  middle.set(54 * MIB)
  const obstacle = middle.obstacle()
  expect(obstacle).toBeDefined()
  large.set(0)
  await obstacle
  expect([flushed, middle.obstacle()]).toEqual([['large'], undefined])
})
