import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import kafkajs from 'kafkajs'
import { expect, it } from 'vitest'
import { brokers, createTopic, describeWithKafka, produce, withAdmin, withProducer } from '../../support/kafka.ts'
import { commandLake, ids, remedyIn } from './command.ts'

const MIB = 1 << 20

/** Reads a topic's events in a process of its own, and prints by how many MiB that grew. */
const READER = `
import { KafkaSource } from './dist/sources/kafka/source.js'
const { brokers, topic, events } = JSON.parse(process.argv[1])
const log = { debug() {}, info() {}, warn() {} }
const source = new KafkaSource({ brokers, topics: [topic], log })
const partitions = await source.partitions()
const before = process.memoryUsage().rss
async function take(reader) {
  const { count } = await reader.next()
  await new Promise((resolve) => setTimeout(resolve, 10))
  return count
}
await Promise.all(partitions.map(async (partition) => {
  const reader = partition.read(0)
  for (let read = 0; read < events; ) read += await take(reader)
  reader.close()
}))
console.log((process.resourceUsage().maxRSS * 1024 - before) / 2 ** 20)
await source.stop()`

describeWithKafka('very large events', () => {
  it('parks at one of 300 MiB that is small when compressed, with a command that goes past it', async () => {
    const topic = await createTopic()
    const lake = await commandLake([topic], { brokers })
    await produce(topic, lake.events(ids(0, 2)))
    const messages = [{ partition: 0, value: Buffer.alloc(300 * MIB) }]
    await withProducer((producer) => producer.send({ topic, messages, compression: kafkajs.CompressionTypes.GZIP }))
    await produce(topic, lake.events(ids(3, 5)))

    await lake.expectExit(3, 'run --until-caught-up')
    const parked = await lake.sluice('status')
    expect(parked).toMatchObject({ status: 3, output: expect.stringContaining('more than the limit of 256 MiB') })
    const remedy = remedyIn(parked.output)
    expect(await lake.paste(remedy)).toMatchObject({ status: 0, output: expect.stringContaining('Add --yes') })
    expect(await lake.paste(`${remedy} --yes`)).toMatchObject({ status: 0 })
    await lake.expectExit(0, 'run --until-caught-up')
    expect(await lake.ids()).toEqual([...ids(0, 2), ...ids(3, 5)])
  }, 120_000)

  it.each(['uncompressed', 'gzip', 'snappy', 'lz4', 'zstd'])(
    'holds one at a time of eight of 60 MiB, %s',
    async (codec) => {
      const topic = await createTopic({
        partitions: 4,
        config: { 'max.message.bytes': 64 * MIB, 'compression.type': codec },
      })
      const value = Buffer.alloc(60 * MIB, 'abc')
      for (let n = 0; n < 8; n++) await produce(topic, [{ partition: n % 4, value }])
      const job = JSON.stringify({ brokers, topic, events: 2 })
      const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', READER, job])
      await withAdmin((admin) => admin.deleteTopics({ topics: [topic] }))
      // The shares for fetched and unpacked bytes, and one batch.
      expect(Number(stdout)).toBeLessThan(64 + 32 + 60)
    },
    120_000,
  )
})
