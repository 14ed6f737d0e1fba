import { expect, it, onTestFinished } from 'vitest'
import { NO_TOPIC_ID } from '../../../src/core/source.ts'
import {
  brokers,
  createTopic,
  describeWithKafka,
  produce,
  uniqueName,
  withAdmin,
  withProducer,
} from '../../support/kafka.ts'
import { startKafkaProxy } from '../../support/kafka-proxy.ts'
import { eventually, numbered, openSource, readUntil, valuesOf } from '../../support/kafka-source.ts'
import { commandLake, ids } from './command.ts'

const REDPANDA = { Fetch: 11, Metadata: 8, ListOffsets: 4 }
const EVENT_HUBS = { Fetch: 6, Metadata: 5, ListOffsets: 2, OffsetForLeaderEpoch: -1 }
/** Those of Kafka 1.0. */
const OLD_GROUPS = {
  FindCoordinator: 1,
  JoinGroup: 2,
  SyncGroup: 1,
  Heartbeat: 1,
  LeaveGroup: 1,
  DescribeGroups: 1,
  OffsetCommit: 3,
  OffsetFetch: 3,
}

async function proxyOffering(newest) {
  const proxy = await startKafkaProxy(brokers[0], newest)
  onTestFinished(proxy.stop)
  return proxy
}

describeWithKafka('request versions', () => {
  it.each([0, 1, 2, 3, 4, 5, 6, 7])(
    'reads committed events and offsets, %i versions above the oldest',
    async (step) => {
      const newest = {
        Fetch: 6 + step,
        Metadata: 5 + step,
        ListOffsets: Math.min(2 + step, 6),
        OffsetForLeaderEpoch: Math.min(3 + step, 4),
      }
      const proxy = await proxyOffering(newest)
      const topic = await createTopic({ partitions: 2, config: { 'retention.ms': -1 } })
      await produce(
        topic,
        [100, 200, 300].map((time) => ({ value: `at ${time}`, timestamp: `${time}` })),
      )
      const [partition] = await openSource({ brokers: proxy.brokers, topics: [topic] }).source.partitions()
      await withProducer(
        async (producer) => {
          const transaction = await producer.transaction()
          await transaction.send({ topic, messages: [{ partition: 0, value: 'aborted', timestamp: '400' }] })
          expect(await partition.openSince()).toBe(400)
          await transaction.abort()
        },
        { transactionalId: uniqueName(), maxInFlightRequests: 1 },
      )
      expect(valuesOf(await readUntil(partition.read(1, 0), 5))).toEqual(['at 200', 'at 300'])
      expect(await partition.range()).toEqual({ start: 0, end: 5 })
      expect(await partition.offsetAt(150)).toBe(1)
      expect(await partition.openSince()).toBeUndefined()
      expect([await partition.divergence(5, 0), await partition.divergence(6, 0)]).toEqual([undefined, 5])
      expect(partition.topicId === NO_TOPIC_ID).toBe(newest.Metadata < 10)
      const used = proxy.requests.filter(({ api }) => api in newest).map(({ api, version }) => [api, version])
      expect(Object.fromEntries(used)).toEqual(newest)
    },
  )

  it.each([
    ['Redpanda', REDPANDA],
    ['Event Hubs', { ...EVENT_HUBS, ...OLD_GROUPS }],
  ])(
    'lands a topic with the versions of %s, and goes on as the cluster gains and loses topic ids',
    async (_, newest) => {
      const proxy = await proxyOffering(newest)
      const topic = await createTopic()
      const lake = await commandLake([topic], { brokers: proxy.brokers, clientId: 'lake-7', topicRefresh: '300ms' })
      const offer = (versions) => {
        proxy.newest = versions
        proxy.relay.dropConnections()
      }
      const daemon = lake.daemon()
      for (const [round, versions] of [newest, {}, newest].entries()) {
        offer(versions)
        await produce(topic, lake.events(ids(round * 3, round * 3 + 3)))
        await eventually(async () => expect(await lake.ids()).toEqual(ids(0, round * 3 + 3)))
      }
      await daemon.stop()
      await lake.expectExit(0, 'check')
      for (const [round, versions] of [{}, newest].entries()) {
        offer(versions)
        await produce(topic, lake.events(ids(9 + round, 10 + round)))
        for (const words of ['run --until-caught-up', 'status', 'audit --kafka']) {
          await lake.expectExit(0, words)
        }
      }
      expect(await lake.ids()).toEqual(ids(0, 11))
      expect(proxy.refused).toEqual([])
      expect(new Set(proxy.requests.map(({ clientId }) => clientId))).toEqual(new Set(['lake-7']))
      const [{ partitions }] = await withAdmin((admin) =>
        admin.fetchOffsets({ groupId: lake.json.kafka.groupId, topics: [topic] }),
      )
      expect(partitions[0].offset).toBe('11')
    },
    180_000,
  )

  it('does not take a recreated topic for the old one where Fetch goes by name', async () => {
    const proxy = await proxyOffering({ Fetch: 12 })
    const topic = await createTopic()
    await produce(topic, numbered(2))
    const [old] = await openSource({ brokers: proxy.brokers, topics: [topic] }).source.partitions()
    await withAdmin((admin) => admin.deleteTopics({ topics: [topic] }))
    await createTopic({ topic })
    await produce(topic, numbered(5, 100))
    await expect(old.read(2, 0).next()).rejects.toMatchObject({ loss: { kind: 'recreated', expected: 2 } })
  })

  it.each([
    ['status', { Fetch: 5 }, 'versions 4 to 5 of the Fetch request'],
    ['run', { Metadata: 4 }, 'versions 0 to 4 of the Metadata request'],
  ])('has %s refuse a broker that is too old', async (command, newest, offer) => {
    const proxy = await proxyOffering(newest)
    const lake = await commandLake([await createTopic()], { brokers: proxy.brokers })
    const { status, output } = await lake.sluice(command)
    expect(output).toContain(offer)
    expect(output).toContain('Kafka 1.0 or newer is needed')
    expect(status).not.toBe(0)
  })
})
