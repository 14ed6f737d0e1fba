import { execFile } from 'node:child_process'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { expect, it, onTestFinished, vi } from 'vitest'
import { startLocalKafka } from '../../sandbox/kafka-cluster.mjs'
import { BAD } from '../sink/helpers.ts'
import { kafkaLake } from '../sink/kafka-lake.ts'
import { createTopic, describeWithKafka, withAdmin, withProducer } from '../support/kafka.ts'

const properties = {
  // After a crash, a broker cannot register again until its old session has run out.
  'broker.session.timeout.ms': 4000,
  'broker.heartbeat.interval.ms': 300,
  'offsets.topic.replication.factor': 3,
  'min.insync.replicas': 2,
}
const REPLICAS = [
  [1, 2, 3],
  [2, 3, 1],
  [3, 1, 2],
  [2, 1, 3],
  [3, 2, 1],
]
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 200 })
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0)

describeWithKafka('on three brokers', () => {
  it("a leader's death, a rolling restart, new partitions and changing members end in a clean audit", async () => {
    const kafka = await startLocalKafka({ size: 3, properties })
    onTestFinished(kafka.stop)
    const { brokers, nodes } = kafka
    const admin = (work) => withAdmin(work, brokers)
    const lake = await kafkaLake({ dataset: { batch: { maxAge: '500ms' } } })
    Object.assign(lake.json.kafka, { brokers, sessionTimeout: '6s' })
    const topic = await createTopic({ topic: lake.name, brokers, replicas: REPLICAS.slice(0, 3) })

    let partitions = 3
    let isFeeding = true
    const acknowledged = []
    async function feed() {
      for (let round = 0; isFeeding; round++) {
        const ids = Array.from({ length: 20 }, (_, n) => `${round}-${n}`)
        const messages = [...lake.good(...ids), BAD].map((value, n) => ({ value, partition: n % partitions }))
        // A send that fails may still have been written, so the topic itself is the judge of what must land.
        await withProducer((producer) => producer.send({ topic, messages, timeout: 5000 }), {
          brokers,
          retry: { retries: 0 },
        }).then(
          () => acknowledged.push(...ids),
          () => {},
        )
        await setTimeout(150)
      }
    }
    const feeding = feed()
    onTestFinished(() => {
      isFeeding = false
    })

    async function everyPartitionMoves() {
      const nexts = async () => new Map((await lake.positions()).map(({ partition, next }) => [partition, next]))
      // The second move is of events that came after the call.
      for (let move = 0; move < 2; move++) {
        const before = await nexts()
        await eventually(async () => {
          const moved = [...(await nexts())].filter(([partition, next]) => next > (before.get(partition) ?? 0))
          expect(moved).toHaveLength(partitions)
        })
      }
    }
    const layout = async () =>
      (await admin((each) => each.fetchTopicMetadata({ topics: [topic] }))).topics[0].partitions
    const inSync = () =>
      eventually(async () => expect((await layout()).map(({ isr }) => isr.length)).toEqual(Array(partitions).fill(3)))

    const first = lake.run()
    await everyPartitionMoves()
    const leaders = (await layout()).map(({ leader }) => leader)
    // Not the only controller, without which no other leader would be elected.
    const victim = nodes.findLast(({ id }) => id > 1 && leaders.includes(id))
    await victim.kill()
    await everyPartitionMoves()
    lake.json.workers = 2
    const second = lake.run()
    await Promise.all([victim.start(), second.logged('committed')])
    await inSync()

    const added = { topic, count: REPLICAS.length, assignments: REPLICAS.slice(3) }
    await admin((each) => each.createPartitions({ topicPartitions: [added] }))
    partitions = REPLICAS.length
    await inSync()
    lake.json.workers = 1
    let third: typeof first
    const memberChanges = [() => first.kill('SIGKILL'), () => (third = lake.run()), () => second.kill('SIGTERM')]
    for (const [index, node] of nodes.entries()) {
      memberChanges[index]()
      await node.stop()
      await node.start()
      await inSync()
    }
    await everyPartitionMoves()
    isFeeding = false
    await feeding

    const events = sum((await admin((each) => each.fetchTopicOffsets(topic))).map(({ high }) => Number(high)))
    await eventually(async () => expect(sum((await lake.positions()).map(({ next }) => next))).toBe(events))
    third.kill('SIGTERM')
    expect([await second.status, await third.status]).toEqual([0, 0])
    const audit = ['dist/cli/main.js', 'audit', '--kafka', '--json', '-c', lake.file('sluice.json', lake.json)]
    const [report] = JSON.parse((await promisify(execFile)(process.execPath, audit)).stdout).datasets
    expect([report.ok, report.rows + report.letters]).toEqual([true, events])
    const landed = new Set(await lake.ids())
    expect(acknowledged.filter((id) => !landed.has(id))).toEqual([])
    expect(first.log + second.log + third.log).not.toContain('is parked')
  }, 600_000)
})
