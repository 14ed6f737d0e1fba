import { setTimeout } from 'node:timers/promises'
import kafkajs, { type Admin } from 'kafkajs'
import { stopClientsIdleSpin } from './protocol/kafkajs-internals.ts'

const LEADER_TIMEOUT = 30_000

interface OutgoingEvent {
  key: Buffer | null
  value: Buffer | null
  timestamp?: number
  /** Default: chosen by the key. */
  partition?: number
}

/** A plain producer, for feeding a local broker. */
export async function connectProducer(brokers: string[]) {
  stopClientsIdleSpin()
  const kafka = new kafkajs.Kafka({
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 10_000,
    retry: { initialRetryTime: 100, maxRetryTime: 1000, retries: 10 },
  })
  const producer = kafka.producer({
    allowAutoTopicCreation: false,
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  })
  await producer.connect()
  return {
    /** Does nothing if the topic exists. */
    async createTopic(topic: string, partitions: number) {
      const admin = kafka.admin()
      try {
        await admin.connect()
        await admin.createTopics({ topics: [{ topic, numPartitions: partitions }], waitForLeaders: false })
        await waitForLeaders(admin, topic)
      } finally {
        await admin.disconnect()
      }
    },
    async send(topic: string, events: readonly OutgoingEvent[]) {
      await producer.send({
        topic,
        messages: events.map((event) => ({ ...event, timestamp: event.timestamp?.toString() })),
      })
    },
    close: () => producer.disconnect(),
  }
}

/** A new topic's metadata names its leaders before they serve it, and kafkajs does not retry their refusal. */
async function waitForLeaders(admin: Admin, topic: string): Promise<void> {
  for (const deadline = Date.now() + LEADER_TIMEOUT; ; await setTimeout(50)) {
    try {
      await admin.fetchTopicOffsets(topic)
      return
    } catch (error) {
      if (Date.now() > deadline) throw error
    }
  }
}
