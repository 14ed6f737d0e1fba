import { expect, it } from 'vitest'
import { loadCapacity } from '../../src/lake/capacity.ts'
import { readLevels } from '../../src/sink/levels.ts'
import { fakeBroker } from '../sources/kafka/fake-broker.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { eventually, recLake, sinkWithin } from './helpers.ts'

const TEN = [...'0123456789']

/** How many turns a backlog of two million events gets while the ten events of another topic wait for theirs. */
async function turnsAhead(fairness) {
  const lake = await recLake({ config: { fairness }, dataset: { batch: { maxAge: '50ms' } } })
  const capacity = await loadCapacity(lake.config(), lake.log)
  const broker = fakeBroker(capacity)
  const [busy, [quiet]] = [broker.createTopic('busy', 40), broker.createTopic('quiet')]
  for (const partition of busy) partition.append(lake.good(...Array(1000).fill('x')), { times: 50 })
  const waits = []
  let turns = 0
  const take = capacity.turns.take.bind(capacity.turns)
  capacity.turns.take = async (topic, obstacle) => {
    const before = turns
    await take(topic, obstacle)
    if (topic === 'quiet') waits.push(turns - before)
    else if (++turns === 5) quiet.append(lake.good(...TEN))
  }
  const ten = await sinkWithin(lake, capacity, [quiet])
  const millions = await sinkWithin(lake, capacity, busy)
  await eventually(() => expect(ten.rows).toBe(10))
  await eventually(() => expect(millions.rows).toBe(2_000_000))
  return waits[0]
}

it.each(['decay', { type: 'history', window: '128KiB' }])(
  "gives ten events their turn ahead of a backlog's partitions, by %j",
  async (scheduler) => expect(await turnsAhead({ scheduler })).toBeLessThanOrEqual(1),
)

it('lands one event, which silence follows, by its maxAge and not long before', async () => {
  const lake = await recLake({ dataset: { batch: { maxAge: '5s' } } })
  const clock = new FakeClock()
  const capacity = await loadCapacity(lake.config(), lake.log)
  lake.send([{ value: lake.good('a')[0], timestamp: clock.now() }])
  const landed = await sinkWithin(lake, capacity, lake.topic, { clock })
  await eventually(() => expect(capacity.memory.rows.used).toBeGreaterThan(0))
  await clock.advance(4700, 100)
  expect(landed.rows).toBe(0)
  await clock.advance(300)
  await eventually(() => expect(landed.rows).toBe(1))
})

it("asks the scheduler and multiplexer plugins, and shows a topic's level to other processes while it runs", async () => {
  const lake = await recLake({ dataset: { batch: { maxAge: '50ms' } } })
  const plugin = (name, methods, options = {}) => ({
    module: lake.file(name, `export default ({ options, levels, log }) => ({ ${methods} })`),
    options,
  })
  lake.json.fairness = {
    levels: 3,
    scheduler: plugin(
      'scheduler.mjs',
      "levelOf: (topic) => options[topic], charge: (topic, bytes) => log.info({ topic, bytes }, 'charged')",
      { events: 2 },
    ),
    multiplexer: plugin('multiplexer.mjs', "next() { log.info({ levels }, 'picked'); return 0 }"),
  }
  const events = lake.good(...TEN)
  lake.send(events)
  const daemon = lake.start()
  const levels = async () => [...(await readLevels(lake.at().state))]
  await eventually(async () => expect(await levels()).toEqual([['events', 2]]))
  await daemon.stop()
  expect(await levels()).toEqual([])
  await lake.at().state.put('levels/damaged.json', [Buffer.from('{"expi')])
  expect(await levels()).toEqual([])
  expect(await lake.ids()).toEqual(TEN)
  expect(lake.logged('charged').reduce((sum, { bytes }) => sum + bytes, 0)).toBe(Buffer.concat(events).length)
  expect(lake.logged('picked')[0]).toMatchObject({ levels: 3 })
})

it('gives work at the lowest level one turn in each round, behind the topics', async () => {
  const lake = await recLake()
  const { turns } = await loadCapacity(lake.config(), lake.log)
  const order = []
  const note = (name) => () => order.push(name)
  await Promise.all([
    ...[1, 2].map(() => turns.takeLowest().then(note('c'))),
    ...Array.from({ length: 20 }, () => turns.take('topic').then(note('.'))),
  ])
  expect(order.join('')).toBe('..............c......c')
})
