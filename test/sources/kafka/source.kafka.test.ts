import { expect, it } from 'vitest'
import {
  brokers,
  createTopic,
  describeWithKafka,
  produce,
  uniqueName,
  withAdmin,
  withProducer,
} from '../../support/kafka.ts'
import { eventually, numbered, openSource, readUntil, valuesOf } from '../../support/kafka-source.ts'
import { describeWithPython, runPython } from '../../support/python.ts'

const partitionsOf = (topic, options = {}) => openSource({ topics: [topic], ...options }).source.partitions()

describeWithKafka('reading', () => {
  describeWithPython('what librdkafka wrote', () => {
    it.each(['none', 'gzip', 'snappy', 'lz4', 'zstd'])('keeps every part of an event under %s', async (codec) => {
      const topic = await createTopic({ config: { 'retention.ms': -1 } })
      await runPython(
        `from confluent_kafka import Producer
p = Producer({'bootstrap.servers': input['broker'], 'compression.type': input['codec'], 'batch.num.messages': 700})
for n in range(9000):
    p.produce(input['topic'], None if n == 7 else f'value {n} ' * 30, None if n % 2 else f'k{n}', timestamp=9000 - n,
              headers=[('a', b'1'), ('a', None)] if n % 3 else None)
assert p.flush(30) == 0`,
        { broker: brokers[0], topic, codec },
      )
      const [partition] = await partitionsOf(topic)
      const events = await readUntil(partition.read(5), 9000)
      const show = (e) =>
        `${e.offset} ${e.timestamp} ${e.key} ${e.value} ${e.headers.map((h) => `${h.key}=${h.value}`)}`
      const expected = Array.from({ length: 9000 }, (_, n) => {
        const value = n === 7 ? null : `value ${n} `.repeat(30)
        return `${n} ${9000 - n} ${n % 2 ? null : `k${n}`} ${value} ${n % 3 ? 'a=1,a=null' : ''}`
      })
      expect(events.map(show)).toEqual(expected.slice(5))
    })
  })

  it.each(['gzip', 'snappy', 'lz4', 'zstd'])("reads what the broker's own %s wrote", async (codec) => {
    const topic = await createTopic({ config: { 'compression.type': codec } })
    const sent = numbered(1200).map(({ value }) => ({ value: value.repeat(40) }))
    await produce(topic, sent)
    const [partition] = await partitionsOf(topic)
    expect(valuesOf(await readUntil(partition.read(0), 1200))).toEqual(valuesOf(sent))
  })

  it('hides aborted and open transactions, and moves past a final marker', async () => {
    const topic = await createTopic()
    const transactional = (work) => withProducer(work, { transactionalId: uniqueName(), maxInFlightRequests: 1 })
    const [partition] = await partitionsOf(topic)
    await transactional((first) =>
      transactional(async (second) => {
        const send = (transaction, value) => transaction.send({ topic, messages: [{ key: Buffer.alloc(4), value }] })
        const [outer, inner] = [await first.transaction(), await second.transaction()]
        await send(outer, 'aborted last')
        await send(inner, 'aborted first')
        await produce(topic, [{ value: 'plain' }])
        await send(outer, 'aborted last again')
        expect(await partition.range()).toEqual({ start: 0, end: 0 })
        await inner.abort()
        await outer.abort()
        const kept = await first.transaction()
        await send(kept, 'committed')
        await kept.commit()
      }),
    )
    expect(valuesOf(await readUntil(partition.read(0), 8))).toEqual(['plain', 'committed'])
    expect(valuesOf(await readUntil(partition.read(3), 8))).toEqual(['committed'])
    expect(await partition.read(7).next()).toMatchObject({ count: 0, nextOffset: 8 })
  })

  it('reads a compacted log to its end', async () => {
    const config = { 'cleanup.policy': 'compact', 'segment.ms': 1, 'min.cleanable.dirty.ratio': 0 }
    const topic = await createTopic({ config })
    const later = (seconds) => `${Date.now() + seconds * 1000}`
    await produce(
      topic,
      ['a', 'b', 'b', 'b'].map((key) => ({ key, value: `old ${key}`, timestamp: later(-30) })),
    )
    await produce(topic, [{ key: 'b', value: 'new b', timestamp: later(-20) }])
    await produce(topic, [{ key: 'c', value: 'c', timestamp: later(-10) }])
    const [partition] = await partitionsOf(topic)
    await eventually(async () =>
      expect(valuesOf(await readUntil(partition.read(0), 6))).toEqual(['old a', 'new b', 'c']),
    )
    expect(valuesOf(await readUntil(partition.read(2), 6))).toEqual(['new b', 'c'])
  })

  it("gives the broker's time under LogAppendTime", async () => {
    const topic = await createTopic({ config: { 'message.timestamp.type': 'LogAppendTime' } })
    const before = Date.now()
    await produce(topic, [{ value: 'a', timestamp: '5' }])
    const [event] = await readUntil((await partitionsOf(topic))[0].read(0), 1)
    expect(event.timestamp).toBeGreaterThanOrEqual(before)
  })

  it('finds offsets by time', async () => {
    const topic = await createTopic({ config: { 'retention.ms': -1 } })
    await produce(
      topic,
      ['100', '200', '300'].map((timestamp) => ({ value: 'a', timestamp })),
    )
    const [partition] = await partitionsOf(topic)
    expect(await Promise.all([-1, 101, 300, 301].map(partition.offsetAt))).toEqual([0, 1, 2, 3])
  })

  it('reads batches larger than a whole fetch, beside a reader that has stalled and one that is idle', async () => {
    const topic = await createTopic({ partitions: 4, config: { 'max.message.bytes': 20 << 20 } })
    const large = (fill) => Buffer.alloc(9 << 20, fill)
    for (const partition of [0, 1, 2]) {
      for (const fill of [partition, partition + 10]) await produce(topic, [{ partition, value: large(fill) }])
    }
    const [stalled, first, second, idle] = (await partitionsOf(topic)).map((partition) => partition.read(0))
    const waiting = idle.next()
    const held = await stalled.next()
    const read = await Promise.all([readUntil(first, 2), readUntil(second, 2)])
    expect(read.flat().map(({ value }, n) => value.equals(large([1, 11, 2, 12][n])))).toEqual([true, true, true, true])
    expect(held.bytes.subarray(held.spans[2], held.spans[2] + held.spans[3]).equals(large(0))).toBe(true)
    idle.close()
    expect(await waiting).toBeNull()
  })

  it('keeps partitions apart while their readers share and reuse buffers', async () => {
    const topic = await createTopic({ partitions: 40 })
    const sent = (partition) =>
      numbered(partition % 2 ? 5 : 1500).map(({ value }) => ({ partition, value: `${partition} ${value}`.padEnd(900) }))
    await withProducer(async (producer) => {
      const all = Array.from({ length: 40 }, (_, partition) => sent(partition))
      for (let at = 0; at < 1500; at += 100)
        await producer.send({ topic, messages: all.flatMap((messages) => messages.slice(at, at + 100)) })
    })
    const partitions = await partitionsOf(topic)
    await Promise.all(
      [...partitions, partitions[0]].map(async ({ partition, read }) => {
        const expected = valuesOf(sent(partition))
        expect(valuesOf(await readUntil(read(0), expected.length))).toEqual(expected)
      }),
    )
  })

  it('delivers events that arrive after it has caught up', async () => {
    const topic = await createTopic()
    const reading = readUntil((await partitionsOf(topic))[0].read(0), 4)
    await produce(topic, numbered(2))
    await produce(topic, numbered(2, 2))
    expect(valuesOf(await reading)).toEqual(valuesOf(numbered(4)))
  })
})

describeWithKafka('a lost position', () => {
  it('is reported when offsets were deleted, or lie past the end', async () => {
    const topic = await createTopic()
    await produce(topic, numbered(10))
    await withAdmin(async (admin) => {
      await admin.fetchTopicOffsets(topic) // kafkajs deletes records only from a topic that it has looked up.
      await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: '6' }] })
    })
    const [partition] = await partitionsOf(topic)
    const range = { start: 6, end: 10 }
    await expect(partition.read(2).next()).rejects.toMatchObject({ loss: { kind: 'expired', expected: 2, range } })
    await expect(partition.read(11).next()).rejects.toMatchObject({ loss: { kind: 'truncated', expected: 11, range } })
    expect(await readUntil(partition.read(6), 10)).toHaveLength(4)
  })

  it.each([200, 600_000])(
    'is reported when the topic is recreated (topics refreshed each %i ms)',
    async (topicRefresh) => {
      const topic = await createTopic()
      await produce(topic, numbered(2))
      const member = await openSource({ topics: [topic], topicRefresh }).start()
      const [old] = member.assigned
      const reader = old.read(0)
      await readUntil(reader, 2)
      await withAdmin((admin) => admin.deleteTopics({ topics: [topic] }))
      await createTopic({ topic })
      await produce(topic, numbered(5, 100))
      await expect(reader.next()).rejects.toMatchObject({ loss: { kind: 'recreated', expected: 2 } })
      await expect(old.range()).rejects.toThrow('recreated')
      await eventually(() => expect(member.assigned).toHaveLength(1))
      expect(member.assigned[0].topicId).not.toBe(old.topicId)
      expect(valuesOf(await readUntil(member.assigned[0].read(0), 5))).toEqual(valuesOf(numbered(5, 100)))
    },
  )
})
