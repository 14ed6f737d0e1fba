import { cp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { startLocalKafka } from '../../../sandbox/kafka-cluster.mjs'
import { createTopic, describeWithKafka, produce } from '../../support/kafka.ts'
import { startKafkaProxy } from '../../support/kafka-proxy.ts'
import { numbered, openSource, readUntil, valuesOf } from '../../support/kafka-source.ts'
import { commandLake, ids, remedyIn } from './command.ts'

// After a crash, a broker cannot register again until its old session has run out.
const properties = { 'broker.session.timeout.ms': 3000, 'broker.heartbeat.interval.ms': 300 }
/** Kafka's own versions, and those that cannot carry the last epoch, or any. */
const OFFERS = [{}, { Fetch: 11, Metadata: 8, ListOffsets: 4 }, { Fetch: 6, Metadata: 5, ListOffsets: 2 }]

describeWithKafka('a log that loses offsets 5 to 9 and grows again', () => {
  it('parks the table until a person accepts the loss, and stops running readers of any version', async () => {
    const kafka = await startLocalKafka({ properties })
    onTestFinished(kafka.stop)
    const { brokers } = kafka
    const [topic, level, whole] = await Promise.all([1, 2, 3].map(() => createTopic({ brokers })))
    const lake = await commandLake([topic], { brokers })
    const logs = [topic, level].map((name) => [join(kafka.nodes[0].dataDir, `${name}-0`), join(lake.folder, name)])
    for (const name of [topic, level]) await produce(name, lake.events(ids(0, 5)), brokers)
    for (const [log, copy] of logs) await cp(log, copy, { recursive: true })
    for (const name of [topic, level]) await produce(name, lake.events(ids(5, 10)), brokers)
    await produce(whole, numbered(10), brokers)
    await lake.expectExit(0, 'run --until-caught-up')

    const members = await Promise.all(
      OFFERS.map(async (newest) => {
        const proxy = await startKafkaProxy(brokers[0], newest)
        onTestFinished(proxy.stop)
        const all = await openSource({ brokers: proxy.brokers, topics: [topic, level, whole] }).source.partitions()
        const partitions = [topic, level, whole].map((name) => all.find((each) => each.topic === name))
        const readers = partitions.map((partition) => partition.read(0))
        for (const reader of readers) await readUntil(reader, 10)
        return { proxy, partitions, readers }
      }),
    )
    const { leaderEpoch } = await members[0].partitions[0].read(9).next()
    const gates = members.map(({ proxy }) => proxy.relay)
    for (const gate of gates) gate.cut()
    await kafka.kill()
    for (const [log, copy] of logs) {
      await rm(log, { recursive: true })
      await cp(copy, log, { recursive: true })
    }
    await kafka.restart()
    await produce(topic, lake.events(ids(5, 12, 'new ')), brokers)
    await produce(level, lake.events(ids(5, 10, 'new ')), brokers)
    await produce(whole, numbered(2, 10), brokers)
    for (const gate of gates) gate.isCut = false

    const diverged = { code: 'POSITION_LOST', loss: { kind: 'diverged', expected: 10, at: 5 } }
    for (const { partitions, readers } of members) {
      for (const index of [0, 1]) {
        await expect(readers[index].next()).rejects.toMatchObject(diverged)
        await expect(partitions[index].read(10, leaderEpoch).next()).rejects.toMatchObject(diverged)
        expect(await partitions[index].divergence(10, leaderEpoch)).toBe(5)
        expect(await partitions[index].divergence(5, leaderEpoch)).toBeUndefined()
      }
      expect(valuesOf(await readUntil(readers[2], 12))).toEqual(valuesOf(numbered(2, 10)))
      expect(await readUntil(partitions[0].read(5, leaderEpoch), 12)).toHaveLength(7)
      const across = partitions[2].read(0)
      const [before, after] = [await across.next().then((slice) => ({ ...slice })), await across.next()]
      expect([before.nextOffset, before.leaderEpoch, after.nextOffset]).toEqual([10, leaderEpoch, 12])
      expect(after.leaderEpoch).toBeGreaterThan(leaderEpoch)
      const epochs = await Promise.all([1, 10, 11, 12, 13].map((next) => partitions[2].leaderEpochBefore(next)))
      expect(epochs).toEqual([leaderEpoch, leaderEpoch, after.leaderEpoch, after.leaderEpoch, undefined])
    }
    // As after a restore of the whole cluster: what was read is of an epoch that the leader has not reached.
    expect(await members[0].partitions[2].divergence(20, 99)).toBe(10)

    await lake.expectExit(3, 'status')
    await lake.expectExit(3, 'run --until-caught-up')
    expect(await lake.ids()).toEqual(ids(0, 10))
    const parked = await lake.sluice('status')
    expect(parked).toMatchObject({ status: 3, output: expect.stringContaining('cut at offset 5') })
    expect(await lake.paste(remedyIn(parked.output))).toMatchObject({ status: 0 })
    await lake.expectExit(0, 'run --until-caught-up')
    expect(await lake.ids()).toEqual([...ids(0, 10), ...ids(5, 12, 'new ')])
    await lake.expectExit(0, 'status')
  }, 240_000)
})
