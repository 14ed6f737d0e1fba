import { setTimeout } from 'node:timers/promises'
import kafkajs from 'kafkajs'
import { below } from '../bench/workloads/values.mjs'
import { PARTITIONS, TOPICS } from './topics.mjs'

const ROUND_MS = 500
const ABORTED_SHARE = 0.2

export function kafkaClient(brokers) {
  const retry = { initialRetryTime: 100, maxRetryTime: 500, retries: 3 }
  const timeouts = { connectionTimeout: 5000, requestTimeout: 15_000 }
  return new kafkajs.Kafka({ brokers, retry, logLevel: kafkajs.logLevel.NOTHING, ...timeouts })
}

/** Writes rounds of events until `stop`, and keeps a record of what Kafka has confirmed. */
export class Producers {
  /** By name, each with its count of events and its outcome: `committed`, `aborted`, or `unknown` if the commit got no answer. */
  transactions = {}
  /** By `topic/partition`: the offset behind the last event that was confirmed, and committed if in a transaction. */
  ends = {}
  #giveUpAt = Infinity
  #running

  /** @param randoms one for each of the three */
  constructor({ kafka, events }, rate, randoms) {
    Object.assign(this, { client: kafkaClient(kafka.brokers), events })
    const topicsWhere = (wanted) => Object.keys(TOPICS).filter((topic) => !!TOPICS[topic].isUnclean === wanted)
    const perRound = Math.ceil((rate * ROUND_MS) / 1000 / Object.keys(TOPICS).length)
    const plans = [
      { name: 'a', isTransactional: true, topics: topicsWhere(false), count: Math.ceil(perRound / 2) },
      { name: 'b', isTransactional: true, topics: topicsWhere(false), count: Math.ceil(perRound / 2) },
      { name: 'c', isTransactional: false, topics: topicsWhere(true), count: perRound },
    ]
    this.#running = Promise.all(plans.map((plan, at) => this.#produce({ ...plan, random: randoms[at], rounds: 0 })))
  }

  /** Each ends with a round that succeeds, which settles any transaction that it had left open. */
  async stop(patience) {
    this.#giveUpAt = Date.now() + patience
    await this.#running
  }

  async #produce(plan) {
    const settings = plan.isTransactional && { transactionalId: plan.name, idempotent: true, maxInFlightRequests: 1 }
    for (let isSettled = false; !isSettled; ) {
      const createPartitioner = kafkajs.Partitioners.DefaultPartitioner
      const producer = this.client.producer({
        ...settings,
        retry: { retries: 3, maxRetryTime: 500 },
        createPartitioner,
      })
      try {
        await producer.connect()
        do await Promise.all([this.#round(producer, plan), setTimeout(ROUND_MS)])
        while (this.#giveUpAt === Infinity)
        isSettled = true
      } catch (error) {
        if (Date.now() > this.#giveUpAt) throw error
        await setTimeout(ROUND_MS)
      } finally {
        await producer.disconnect()
      }
    }
  }

  async #round(producer, plan) {
    const { isTransactional, topics, count, random } = plan
    const id = `${plan.name}.${plan.rounds++}`
    const sender = isTransactional ? await producer.transaction() : producer
    const entry = { events: 0, outcome: 'aborted' }
    if (isTransactional) this.transactions[id] = entry
    const ends = {}
    for (const topic of topics) {
      const messages = Array.from({ length: count }, () => {
        const { user = below(random, PARTITIONS), ...event } = this.events.make(topic, `${id}/${entry.events++}`)
        return { ...event, partition: user % PARTITIONS }
      })
      const compression = below(random, 2) ? kafkajs.CompressionTypes.GZIP : kafkajs.CompressionTypes.None
      for (const { partition, baseOffset } of await sender.send({ topic, messages, compression }))
        ends[`${topic}/${partition}`] =
          Number(baseOffset) + messages.filter((each) => each.partition === partition).length
      // kafkajs drops a partition's retry if its new leader has already answered for another.
      if (messages.some(({ partition }) => !(`${topic}/${partition}` in ends))) throw new Error('events were not sent')
    }
    if (isTransactional) {
      await setTimeout(ROUND_MS / 2)
      if (random() < ABORTED_SHARE) return sender.abort()
      entry.outcome = 'unknown'
      await sender.commit()
      entry.outcome = 'committed'
    }
    Object.assign(this.ends, ends)
  }
}
