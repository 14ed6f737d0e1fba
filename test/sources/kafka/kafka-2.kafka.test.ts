import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, it } from 'vitest'
import { NO_TOPIC_ID } from '../../../src/core/source.ts'
import { createTopic, describeWithKafka, produce, withAdmin } from '../../support/kafka.ts'
import { startKafka2 } from '../../support/kafka-2.ts'
import { eventually, numbered, openSource, readUntil, valuesOf } from '../../support/kafka-source.ts'
import { commandLake, ids } from './command.ts'

/** The Kafka versions that name each message format. */
const FORMATS = ['0.9.0', '0.10.2', '2.7']

describeWithKafka('Apache Kafka 2.8', () => {
  let kafka: Awaited<ReturnType<typeof startKafka2>>
  let brokers: string[]
  beforeAll(async () => {
    // Under the protocol of 2.7, topics have no ids.
    kafka = await startKafka2({ 'inter.broker.protocol.version': '2.7', 'log.cleaner.backoff.ms': 200 })
    brokers = kafka.brokers
  })
  afterAll(() => kafka?.stop())

  const topicOf = (format, config = {}) =>
    createTopic({ brokers, config: { 'message.format.version': FORMATS[format], 'retention.ms': -1, ...config } })
  const partitionOf = async (topic) => (await openSource({ brokers, topics: [topic] }).source.partitions())[0]
  const firstBatch = (topic) => readFile(join(kafka.node.dataDir, `${topic}-0`, `${'0'.repeat(20)}.log`))

  const cases = [0, 1].flatMap((format) =>
    ['uncompressed', 'gzip', 'snappy', 'lz4'].map((name, codec) => ({ format, name, codec })),
  )
  it.each(cases)('keeps every part of an event in message format $format, $name', async ({ format, name, codec }) => {
    const topic = await topicOf(format, { 'compression.type': name })
    const sent = Array.from({ length: 1200 }, (_, n) => ({
      key: n % 2 ? null : `k${n}`,
      value: n === 7 ? null : `value ${n} `.repeat(30),
      timestamp: `${9000 - n}`,
    }))
    await produce(topic, sent, brokers)
    const stored = await firstBatch(topic)
    expect([stored[16], stored[17] & 7]).toEqual([format, codec])
    const events = await readUntil((await partitionOf(topic)).read(5), 1200)
    const expected = sent.map(
      ({ key, value, timestamp }, n) => `${n} ${format === 0 ? null : timestamp} ${key} ${value}`,
    )
    expect(events.map((event) => `${event.offset} ${event.timestamp} ${event.key} ${event.value}`)).toEqual(
      expected.slice(5),
    )
  })

  it("gives the wrapper's time under LogAppendTime", async () => {
    const topic = await topicOf(1, { 'compression.type': 'gzip', 'message.timestamp.type': 'LogAppendTime' })
    const before = Date.now()
    await produce(topic, [{ value: 'a', timestamp: '5' }], brokers)
    const [event] = await readUntil((await partitionOf(topic)).read(0), 1)
    expect(event.timestamp).toBeGreaterThanOrEqual(before)
  })

  it('keeps the offsets of what compaction has left of a wrapper', async () => {
    const topic = await topicOf(1, {
      'compression.type': 'snappy',
      'cleanup.policy': 'compact',
      'segment.ms': 1,
      'min.cleanable.dirty.ratio': 0,
    })
    const send = (keys, seconds) =>
      produce(
        topic,
        [...keys].map((key) => ({ key, value: key, timestamp: `${Date.now() - seconds * 1000}` })),
        brokers,
      )
    await send('xabxcx', 30)
    await send('x', 20)
    await send('y', 10)
    const partition = await partitionOf(topic)
    await eventually(async () => {
      const reader = partition.read(0)
      const events = await readUntil(reader, 8).finally(() => reader.close())
      expect(events.map(({ offset, value }) => `${offset}${value}`)).toEqual(['1a', '2b', '4c', '6x', '7y'])
    })
  })

  it('reads on from a leader epoch that the log has forgotten with its format', async () => {
    const topic = await topicOf(2)
    await produce(topic, numbered(2), brokers)
    await setFormat(topic, 1)
    await produce(topic, numbered(2, 2), brokers)
    const partition = await partitionOf(topic)
    expect(await partition.divergence(2, 0)).toBeUndefined()
    expect(valuesOf(await readUntil(partition.read(2, 0), 4))).toEqual(valuesOf(numbered(2, 2)))
  })

  function setFormat(topic, format) {
    const configEntries = [{ name: 'message.format.version', value: FORMATS[format] }]
    return withAdmin(async (admin) => {
      await admin.alterConfigs({ resources: [{ type: 2, name: topic, configEntries }] })
      // The broker applies changes in order, and a new topic's come later.
      await topicOf(format)
    }, brokers)
  }

  it('lands a topic of mixed formats, and goes on when an upgrade gives it an id', async () => {
    const topic = await topicOf(1, { 'compression.type': 'lz4' })
    const lake = await commandLake([topic], { brokers })
    await produce(topic, lake.events(ids(0, 5)), brokers)
    await setFormat(topic, 2)
    await produce(topic, lake.events(ids(5, 10)), brokers)
    expect((await partitionOf(topic)).topicId).toBe(NO_TOPIC_ID)
    await lake.expectExit(0, 'run --until-caught-up')

    await kafka.node.stop()
    kafka.node.properties['inter.broker.protocol.version'] = '2.8'
    await kafka.node.start()
    await produce(topic, lake.events(ids(10, 15)), brokers)
    expect((await partitionOf(topic)).topicId).not.toBe(NO_TOPIC_ID)
    for (const words of ['run --until-caught-up', 'status', 'audit --kafka']) {
      await lake.expectExit(0, words)
    }
    expect(await lake.ids()).toEqual(ids(0, 15))
  }, 180_000)
})
