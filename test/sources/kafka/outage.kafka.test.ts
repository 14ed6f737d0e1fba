import { cp, mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { startLocalKafka } from '../../../sandbox/kafka-cluster.mjs'
import { resumePoint } from '../../../src/sink/holds.ts'
import { createTopic, describeWithKafka, produce, withAdmin } from '../../support/kafka.ts'
import { eventually, numbered, openSource, readUntil, valuesOf } from '../../support/kafka-source.ts'

const SLOW = 240_000
// After a crash, a broker cannot register again until its old session has run out.
const properties = { 'broker.session.timeout.ms': 3000, 'broker.heartbeat.interval.ms': 300 }

describeWithKafka('broker outages', () => {
  it(
    'reads on after a crash, and notices a log that lost its tail and grew again',
    async () => {
      const dataDir = await mkdtemp(join(tmpdir(), 'sluice-outage-'))
      const kafka = await startLocalKafka({ dataDir, properties })
      onTestFinished(async () => {
        await kafka.kill()
        await rm(dataDir, { recursive: true })
      })
      const { brokers } = kafka
      const [topic, cut] = [await createTopic({ brokers }), await createTopic({ brokers })]
      const cutLog = join(dataDir, 'node-1', 'data', `${cut}-0`)
      await produce(topic, numbered(3), brokers)
      await produce(cut, numbered(2), brokers)
      await cp(cutLog, join(dataDir, 'earlier'), { recursive: true })
      await produce(cut, numbered(2, 2), brokers)

      const member = await openSource({ brokers, topics: [topic, cut] }).start()
      const read = (name) => member.assigned.find((partition) => partition.topic === name).read(0)
      const [reader, cutReader] = [read(topic), read(cut)]
      await readUntil(reader, 3)
      await readUntil(cutReader, 4)

      await kafka.kill()
      await expect(member.assigned[0].range()).rejects.toThrow(brokers[0])
      const late = openSource({ brokers, topics: [topic] })
      const starting = late.start()
      await rm(cutLog, { recursive: true })
      await cp(join(dataDir, 'earlier'), cutLog, { recursive: true })
      await kafka.restart()
      await produce(cut, numbered(5, 100), brokers)
      await produce(topic, numbered(3, 3), brokers)

      expect(valuesOf(await readUntil(reader, 6))).toEqual(valuesOf(numbered(3, 3)))
      // Which kind of loss it is depends on whether the reader saw the log before it grew.
      expect(resumePoint((await cutReader.next().catch((error) => error)).loss)).toBe(2)
      expect((await starting).names()).toEqual([`${topic}/0`])
      expect(late.lines[0]).toMatch(/cannot reach Kafka.*ECONNREFUSED/)
      expect(late.lines.length).toBeLessThan(6)
    },
    SLOW,
  )

  it(
    'follows a partition whose leader hands over, and one whose leader dies',
    async () => {
      const kafka = await startLocalKafka({ size: 2, properties })
      onTestFinished(kafka.stop)
      const brokers = [kafka.brokers[0]]
      const moved = await createTopic({ brokers, replicas: [[1]] })
      const orphaned = await createTopic({ brokers, replicas: [[2, 1]] })
      const partitions = await openSource({
        brokers,
        topics: [moved, orphaned],
        topicRefresh: 600_000,
      }).source.partitions()
      const readAcross = async (topic, leader, change) => {
        await produce(topic, numbered(3), brokers)
        const reader = partitions.find((partition) => partition.topic === topic).read(0)
        const before = await readUntil(reader, 3)
        await change()
        await eventually(async () => {
          const { topics } = await withAdmin((admin) => admin.fetchTopicMetadata({ topics: [topic] }), brokers)
          expect(topics[0].partitions[0].leader).toBe(leader)
        })
        await produce(topic, numbered(3, 3), brokers)
        expect(valuesOf([...before, ...(await readUntil(reader, 6))])).toEqual(valuesOf(numbered(6)))
      }
      const topics = [{ topic: moved, partitionAssignment: [{ partition: 0, replicas: [2] }] }]
      await readAcross(moved, 2, () => withAdmin((admin) => admin.alterPartitionReassignments({ topics }), brokers))
      await readAcross(orphaned, 1, () => kafka.nodes[1].kill())
    },
    SLOW,
  )
})
