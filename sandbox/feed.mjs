import { FAULTS, OrderGenerator } from '../dist/cli/demo/orders.js'
import { sleep, systemClock } from '../dist/core/clock.js'
import { connectProducer } from '../dist/sources/kafka/producer.js'
import { startLocalKafka } from './kafka-cluster.mjs'
import { startRegistry } from './registry.mjs'

export const FEED = { topic: 'orders', partitions: 3, goodPerSecond: 100 }

/**
 * @typedef {object} FeedOptions
 * @property {number} [kafkaPort] Default: free ones.
 * @property {number} [registryPort]
 * @property {AbortSignal} signal
 * @property {(addresses: { brokers: string[]; registryUrl: string }) => void} ready
 *   Called once the first events are in the topic.
 */

/** Runs a broker and a registry, and sends good orders and one bad one each second, until the signal aborts. */
export async function runFeed({ kafkaPort, registryPort, signal, ready }) {
  const started = []
  try {
    const registry = await startRegistry({ port: registryPort })
    started.push(registry.stop)
    const kafka = await startLocalKafka({ port: kafkaPort })
    started.push(kafka.stop)
    const producer = await connectProducer(kafka.brokers)
    started.push(producer.close)
    await producer.createTopic(FEED.topic, FEED.partitions)
    const orders = new OrderGenerator(registry, { topic: FEED.topic })
    for (let second = 0; !signal.aborted; second++) {
      const now = Date.now()
      const good = Array.from({ length: FEED.goodPerSecond }, () => orders.good(now))
      await producer.send(FEED.topic, [...good, orders.bad(FAULTS[second % FAULTS.length], now)])
      if (second === 0) ready({ brokers: kafka.brokers, registryUrl: registry.url })
      await sleep(systemClock, now + 1000 - Date.now(), signal)
    }
  } finally {
    await Promise.allSettled(started.map((stop) => stop()))
  }
}
