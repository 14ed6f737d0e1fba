import { randomBytes } from 'node:crypto'
import { expect, it } from 'vitest'
import { sluice } from '../operations/helpers.ts'
import { createTopic, describeWithKafka, produce } from '../support/kafka.ts'
import { eventually, REC } from './helpers.ts'
import { kafkaLake } from './kafka-lake.ts'

const PARTITIONS = 32

describeWithKafka('a plugin that hangs over a backlog', () => {
  const hanging = {
    parser: 'export default () => ({ parse: () => new Promise(() => {}) })',
    failurePolicy: 'export default () => ({ handle: () => new Promise(() => {}), sync() {}, close() {} })',
  }

  it.each(Object.keys(hanging))('holds up no other dataset if it is a %s, and is named', async (key) => {
    const lake = await kafkaLake({ partitions: PARTITIONS, dataset: { batch: { maxAge: '200ms' } } })
    const others = await createTopic()
    lake.json.bufferMemory = '16MiB'
    lake.json.datasets[0][key] = lake.file('hangs.mjs', hanging[key])
    lake.json.datasets.push({ name: 'others', topics: [others], batch: { maxAge: '200ms' } })
    const backlog = Array.from({ length: 400 }, () => Buffer.concat([Buffer.from('{'), randomBytes(1000)]))
    for (let partition = 0; partition < PARTITIONS; partition++) await lake.produce(backlog, partition)
    const daemon = lake.run()
    await daemon.logged('hangs.mjs')

    const write = lake.writer(REC, `${others}-value`)
    const events = Array.from({ length: 3000 }, (_, n) => ({ value: write({ id: `${n}`, msg: 'x'.repeat(1000) }) }))
    await produce(others, events)
    await eventually(async () => expect(await lake.ids('others')).toHaveLength(events.length))
    const { status, out } = await sluice(lake, 'status --max-lag 5s')
    expect([status, out]).toEqual([
      3,
      expect.stringMatching(/^events: stalled.*hangs\.mjs has not answered.*^others: ok/ms),
    ])
  })
})
