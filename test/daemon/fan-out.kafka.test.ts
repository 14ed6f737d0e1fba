import { randomBytes } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import { expect, it, onTestFinished } from 'vitest'
import { sluice } from '../operations/helpers.ts'
import { BAD, retryThen } from '../sink/helpers.ts'
import { kafkaLake } from '../sink/kafka-lake.ts'
import { brokers, describeWithKafka, withAdmin, withProducer } from '../support/kafka.ts'
import { startKafkaProxy } from '../support/kafka-proxy.ts'
import { eventually } from '../support/kafka-source.ts'

async function fannedOut(partitions, settings) {
  const lake = await kafkaLake({ partitions })
  const entry = ([name, own]) => ({ name, topics: [lake.name], batch: { maxAge: '100ms' }, ...own })
  lake.json.datasets = Object.entries(settings).map(entry)
  const read = async (table) => (await lake.positions(table)).reduce((sum, { next }) => sum + next, 0)
  return Object.assign(lake, { read })
}

/** Sends what `next` gives at a steady pace, until that is nothing. */
const trickle = (topic, next) =>
  withProducer(
    async (producer) => {
      for (let messages = next(); messages; messages = next()) {
        await producer.send({ topic, messages })
        await setTimeout(10)
      }
    },
    { idempotent: true, maxInFlightRequests: 1 },
  )

describeWithKafka('one topic in several datasets', () => {
  it('lands each event once in each, under two daemons that are killed, beside one that is parked', async () => {
    const strict = { failurePolicy: retryThen(1, undefined) }
    const lake = await fannedOut(2, { all: {}, clean: { failurePolicy: 'discard' }, strict })
    const ids = []
    let [sent, isFeeding] = [0, true]
    function message() {
      const [id, partition, isBad] = [`${sent}`, sent % 2, Math.floor(sent / 2) % 10 === 5]
      sent++
      if (!isBad) ids.push(id)
      return { partition, value: isBad ? BAD : lake.good(id)[0] }
    }
    const feeding = trickle(lake.name, () => isFeeding && Array.from({ length: 20 }, message))
    const daemons = [lake.run(), lake.run()]
    try {
      for (const at of [0, 1]) {
        await daemons[at].logged('committed')
        daemons[at].kill('SIGKILL')
        daemons[at] = lake.run()
      }
    } finally {
      isFeeding = false
      await feeding
    }
    await eventually(async () =>
      expect(await Promise.all(['all', 'clean', 'strict'].map(lake.read))).toEqual([sent, sent, 10]),
    )
    for (const table of ['all', 'clean']) expect((await lake.ids(table)).sort()).toEqual(ids.sort())
    const { json } = await sluice(lake, 'audit --kafka --json')
    expect(json.datasets.map(({ ok, letters }) => [ok, letters])).toEqual([
      [true, sent / 10],
      [true, 0],
      [true, 0],
    ])
    const { groupId } = lake.json.kafka
    await eventually(async () => {
      const [{ partitions }] = await withAdmin((admin) => admin.fetchOffsets({ groupId, topics: [lake.name] }))
      expect(partitions.map(({ offset }) => offset)).toEqual(['5', '5'])
    })
  })

  it('fetches once for datasets that are in step, also after one has caught up with the others', async () => {
    const lake = await fannedOut(1, { a: {}, b: {}, late: { startFrom: 'latest' } })
    const proxy = await startKafkaProxy(brokers[0])
    onTestFinished(proxy.stop)
    lake.json.kafka.brokers = proxy.brokers
    const SIZE = 20_000
    const event = () => lake.write({ id: randomBytes(SIZE / 2).toString('hex'), msg: null })
    let [sent, last] = [0, Infinity]
    const feeding = trickle(lake.name, () => sent < last && ++sent && [{ value: event() }])
    const daemon = lake.run()
    await daemon.logged('committed')
    const settled = sent + 20
    await eventually(async () =>
      expect(Math.min(await lake.read('a'), await lake.read('late'))).toBeGreaterThan(settled),
    )
    const before = { sent, bytes: proxy.fetchedBytes }
    last = sent + 150
    await feeding
    await eventually(async () =>
      expect(await Promise.all(['a', 'b', 'late'].map(lake.read))).toEqual([sent, sent, sent]),
    )
    expect((proxy.fetchedBytes - before.bytes) / ((sent - before.sent) * SIZE)).toBeLessThan(2)
  })
})
