import { setImmediate, setTimeout } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { BufferPool } from '../../../src/core/buffer-pool.ts'
import { Fetchers } from '../../../src/sources/kafka/fetch/fetcher.ts'
import { KafkaReader } from '../../../src/sources/kafka/fetch/reader.ts'
import { leaseFrom } from '../../../src/sources/kafka/protocol/lease.ts'
import { decodeReply, encodeRequest, WireReader, WireWriter } from '../../../src/sources/kafka/protocol/wire.ts'
import { batch } from './batches.ts'

const VERSION = 13

/** The real fetch loop over a broker in memory, which fills its replies by Kafka's rules. */
export function fakeBroker(capacity) {
  const stopping = new AbortController()
  const pool = new BufferPool()
  const logs = new Map()
  const cluster = {
    pool,
    topics: new Map(),
    stopped: stopping.signal,
    troubles: { report: (_, error) => broker.troubles.push(error), clear() {} },
    pause: (ms) => setTimeout(Math.max(ms, 0)),
    refresh: async () => {},
    lookedAt: Infinity,
    link: (address) => ({ address, send }),
  }
  const fetchers = new Fetchers(cluster, capacity)
  onTestFinished(() => {
    stopping.abort()
    for (const reader of fetchers.memory.readers) reader.close()
  })

  async function send(fetch, gate) {
    await setImmediate()
    const request = new WireReader(encodeRequest(fetch, VERSION))
    request.skip(13)
    let room = request.int32()
    request.skip(9)
    let isFirst = true
    const topics = request.structs(() => {
      const topicId = request.uuid()
      const partitions = request.structs(() => {
        const [partition, , offset] = [request.int32(), request.int32(), request.int64()]
        request.skip(12)
        const log = logs.get(`${topicId}/${partition}`)
        const records = log.read(offset, Math.min(request.int32(), room), isFirst)
        room -= records.length
        isFirst &&= records.length === 0
        broker.sentBytes += records.length
        return { partition, end: log.end, records }
      })
      return { topicId, partitions }
    })
    const reply = new WireWriter().int32(0).noTags().int32(0).int8(0).int8(0).int32(0)
    reply.structs(topics, ({ topicId, partitions }) =>
      reply.uuid(topicId).structs(partitions, ({ partition, end, records }) => {
        reply.int32(partition).int8(0).int8(0).int64(end).int64(end).int64(0).structs(null).int32(-1).string(records)
      }),
    )
    const bytes = reply.noTags().finish().subarray(0, broker.largestReply)
    await gate(bytes.length)
    const frame = leaseFrom(pool, bytes.length)
    bytes.copy(frame.bytes)
    return { reply: decodeReply(fetch, VERSION, frame.bytes), frame }
  }

  const broker = {
    sentBytes: 0,
    /** Of a larger one, only the start is received. */
    largestReply: Infinity,
    troubles: [],
    /** Partitions for a sink, each with `append(values, { times, codec })`, which adds one batch that many times. */
    createTopic(topic, count = 1, address = 'fake') {
      const topicId = Buffer.from(topic.padEnd(16)).toString('base64url')
      cluster.topics.set(topic, { id: topicId, leaders: Array(count).fill({ address, epoch: 0 }) })
      return Array.from({ length: count }, (_, partition) => {
        const [id, log] = [{ topic, partition, topicId }, new FakeLog()]
        logs.set(`${topicId}/${partition}`, log)
        return {
          ...id,
          append: (values, options?) => log.append(values, options),
          range: async () => ({ start: 0, end: log.end }),
          read: (from, leaderEpoch?) => new KafkaReader(id, from, leaderEpoch, cluster, fetchers),
        }
      })
    },
  }
  return broker
}

class FakeLog {
  end = 0
  private readonly batches = []

  append(values, { times = 1, codec = 0 } = {}) {
    const bytes = batch(
      0,
      values.map((value) => ({ value })),
      { codec },
    )
    for (let left = times; left > 0; left--) {
      this.batches.push({ base: this.end, end: this.end + values.length, bytes })
      this.end += values.length
    }
  }

  read(offset, limit, sendsFirstWhole) {
    const parts = []
    let size = 0
    for (const { base, end, bytes } of this.batches) {
      if (end <= offset) continue
      if (size + bytes.length > limit && (size > 0 || !sendsFirstWhole)) break
      parts.push(Buffer.from(bytes))
      parts.at(-1).writeBigInt64BE(BigInt(base))
      size += bytes.length
    }
    return Buffer.concat(parts)
  }
}
