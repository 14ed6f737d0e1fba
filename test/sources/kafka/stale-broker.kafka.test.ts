import { afterAll, beforeAll, expect, it, vi } from 'vitest'
import { startLocalKafka } from '../../../sandbox/kafka-cluster.mjs'
import { startRelay } from '../../../sandbox/relay.mjs'
import { LOOPBACK, reservePorts } from '../../../src/cli/demo/processes.ts'
import { BufferPool } from '../../../src/core/buffer-pool.ts'
import { Link } from '../../../src/sources/kafka/protocol/link.ts'
import { metadataRequest } from '../../../src/sources/kafka/protocol/metadata-request.ts'
import { createTopic, describeWithKafka, produce, withAdmin } from '../../support/kafka.ts'
import { eventually, numbered, openSource, readUntil, valuesOf } from '../../support/kafka-source.ts'
import { commandLake, ids } from './command.ts'

const SLOW = 240_000

describeWithKafka('two brokers', () => {
  let kafka: Awaited<ReturnType<typeof startLocalKafka>>
  /** The second broker's only way to the controller. */
  let lifeline: Awaited<ReturnType<typeof startRelay>>
  let [first, second] = [[], []]

  beforeAll(async () => {
    const [port, controllerPort] = await reservePorts([0, 0])
    lifeline = await startRelay(controllerPort)
    kafka = await startLocalKafka({
      size: 2,
      port,
      controllerPort,
      properties: {
        'broker.session.timeout.ms': 6000,
        'broker.heartbeat.interval.ms': 300,
        'replica.selector.class': 'org.apache.kafka.common.replica.RackAwareReplicaSelector',
      },
      nodeProperties: [
        {
          'broker.rack': 'east',
          'advertised.listeners': `PLAINTEXT://${LOOPBACK}:${port},CONTROLLER://${LOOPBACK}:${lifeline.port}`,
        },
        { 'broker.rack': 'west', 'controller.quorum.voters': `1@${LOOPBACK}:${lifeline.port}` },
      ],
    })
    ;[first, second] = kafka.brokers.map((address) => [address])
    // The group's coordinator must outlast the second broker.
    await createTopic({ brokers: first, topic: '__consumer_offsets', replicas: [[1]] })
  })
  afterAll(async () => {
    await kafka?.stop()
    lifeline.stop()
  })

  /** What one broker says, whatever the other does. */
  async function leaderBy([address], topic) {
    const link = new Link(address, { pool: new BufferPool(), log: { debug() {} }, security: {}, clientId: 'test' })
    const { topics } = await link.ask(metadataRequest([topic])).finally(() => link.close())
    return topics[0].leaders[0].address
  }

  /** The brokers that have sent records, in turn. */
  function watchSenders() {
    const senders = []
    const { send } = Link.prototype
    const spy = vi.spyOn(Link.prototype, 'send').mockImplementation(async function (request, gate) {
      const answer = await send.call(this, request, gate)
      const partitions = request.api === 'Fetch' ? [...answer.reply.partitions.values()] : []
      if (partitions.some(({ records }) => records.length > 0)) senders.push(this.address)
      return answer
    })
    return { senders, stop: () => spy.mockRestore() }
  }

  it('reads from the replica in its rack, and without a rack from the leader', async ({ onTestFinished }) => {
    const topic = await createTopic({ brokers: first, replicas: [[1, 2]] })
    await produce(topic, numbered(5), first)
    const { senders, stop } = watchSenders()
    onTestFinished(stop)
    for (const [rack, [sender]] of [
      ['west', second],
      [undefined, first],
    ]) {
      const [partition] = await openSource({ brokers: first, topics: [topic], rack }).source.partitions()
      expect(valuesOf(await readUntil(partition.read(0), 5))).toEqual(valuesOf(numbered(5)))
      expect(new Set(senders.splice(0))).toEqual(new Set([sender]))
      await expect(partition.read(9).next()).rejects.toMatchObject({ loss: { kind: 'truncated', range: { end: 5 } } })
    }
  })

  it(
    'believes the one that still has its controller',
    async () => {
      const [topic, recreated, deleted] = await Promise.all(
        [1, 2, 3].map(() => createTopic({ brokers: first, replicas: [[2, 1]] })),
      )
      const followed = await createTopic({ brokers: first, replicas: [[1, 2]] })
      const brokers = [...second, ...first]
      const lake = await commandLake([topic], { brokers: second })
      await produce(topic, lake.events(ids(0, 5)), first)
      await produce(followed, numbered(5), first)
      const daemon = lake.daemon()
      await eventually(async () => expect(await lake.ids()).toEqual(ids(0, 5)))
      const [near] = await openSource({ brokers, topics: [followed], rack: 'west' }).source.partitions()
      const nearReader = near.read(0)
      await readUntil(nearReader, 5)

      lifeline.cut()
      await eventually(async () => expect(await leaderBy(first, topic)).toBe(first[0]))
      await produce(topic, lake.events(ids(5, 10)), first)
      await produce(followed, numbered(5, 5), first)
      await withAdmin((admin) => admin.deleteTopics({ topics: [recreated, deleted] }), first)
      await createTopic({ brokers: first, topic: recreated })
      const added = await createTopic({ brokers: first })
      await eventually(async () => expect(await lake.ids()).toEqual(ids(0, 10)))
      expect(await leaderBy(second, topic)).toBe(second[0])
      await daemon.stop()
      expect(daemon.log).not.toContain('POSITION_LOST')
      expect(valuesOf(await readUntil(nearReader, 10))).toEqual(valuesOf(numbered(5, 5)))

      const names = async (seeds, topics) =>
        (await openSource({ brokers: seeds, topics }).source.partitions()).map(({ topic, topicId }) => [topic, topicId])
      for (const topics of [[recreated], [deleted], [added]]) {
        expect(await names(second, topics)).toEqual(await names(first, topics))
        expect(await names(second, topics)).toHaveLength(topics[0] === deleted ? 0 : 1)
      }

      // Each of these starts from the broker that is cut off.
      await produce(topic, lake.events(ids(10, 13)), first)
      const { stdout } = await lake.sluice('status --json')
      expect(stdout).toMatch(/"lag": ?"?3\b/)
      expect(stdout).not.toContain('POSITION_LOST')
      expect((await lake.sluice('wait --timeout 2s')).status).not.toBe(0)
      await lake.expectExit(0, 'run --until-caught-up')
      expect(await lake.ids()).toEqual(ids(0, 13))

      // With nobody to contradict it, it is still not believed.
      await kafka.nodes[0].kill()
      const [stale] = await openSource({ brokers: second, topics: [topic] }).source.partitions()
      await expect(stale.range()).rejects.toMatchObject({
        code: 'SOURCE_FAILED',
        message: expect.stringContaining('may be cut off'),
      })
      const alone = await lake.sluice('status')
      expect(alone.output).not.toContain('offsets set')
      expect(alone.status).not.toBe(0)
    },
    SLOW,
  )
})
