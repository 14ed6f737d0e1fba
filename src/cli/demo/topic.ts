import { writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { serialize } from 'node:v8'
import { messageOf } from '../../core/errors.ts'
import { connectProducer } from '../../sources/kafka/producer.ts'
import { findKafkaTools, KAFKA_VERSION, type LoneBroker, startLoneBroker } from './local-kafka.ts'
import { FAULTS, type FeedEvent, OrderGenerator, type Registry } from './orders.ts'
import { inPackage } from './processes.ts'

export const SLUICE = inPackage('dist/cli/main.js')
const EVENTS_PER_REQUEST = 2000
export const TOPIC = 'orders'
export const PARTITIONS = 3
const GOOD_PER_FAULT = 2500

/** Old enough that a schema which the registry lacks is believed to be missing. */
const FIRST_TIME = Date.UTC(2025, 0, 1)

export type DemoEvent = FeedEvent & { partition: number }

/** Good orders, with one bad event of each kind among them. */
export function demoEvents(registry: Registry): DemoEvent[] {
  const orders = new OrderGenerator(registry, { topic: TOPIC })
  let time = FIRST_TIME
  return FAULTS.flatMap((fault) => [
    ...Array.from({ length: GOOD_PER_FAULT }, () => orders.good(time++)),
    orders.bad(fault, time++),
  ]).map((event, index) => ({ ...event, partition: index % PARTITIONS }))
}

/** A topic that holds the demo's events. */
export interface DemoTopic {
  /** The config's section, if the topic is in Kafka. */
  kafka?: { brokers: string[]; sessionTimeout: string }
  /** Node's arguments for a daemon that reads it. */
  daemon: string[]
  stop(): Promise<void>
}

/** @param withKafka false to do without Kafka even where it could run */
export async function openTopic(events: DemoEvent[], folder: string, withKafka: boolean): Promise<DemoTopic> {
  const broker = await startBroker(withKafka).catch((error) =>
    console.log(`Running without Kafka, on an in-process source: ${messageOf(error)}.`),
  )
  return broker ? kafkaTopic(broker, events) : memoryTopic(events, folder)
}

async function startBroker(withKafka: boolean): Promise<LoneBroker> {
  if (!withKafka) throw new Error('--no-kafka was given')
  const cacheDir = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'sluice')
  const tools = await findKafkaTools(cacheDir)
  if (!tools.found) throw new Error(tools.reason)
  console.log(`Starting Apache Kafka ${KAFKA_VERSION}. The first start downloads it to ${cacheDir}.`)
  return startLoneBroker(cacheDir)
}

async function kafkaTopic({ brokers, stop }: LoneBroker, events: DemoEvent[]): Promise<DemoTopic> {
  try {
    const producer = await connectProducer(brokers)
    try {
      await producer.createTopic(TOPIC, PARTITIONS)
      for (let at = 0; at < events.length; at += EVENTS_PER_REQUEST)
        await producer.send(TOPIC, events.slice(at, at + EVENTS_PER_REQUEST))
    } finally {
      await producer.close()
    }
  } catch (error) {
    await stop()
    throw error
  }
  // The second daemon has to wait until the group gives up on the killed one.
  return { kafka: { brokers, sessionTimeout: '3s' }, daemon: [SLUICE, 'run'], stop }
}

async function memoryTopic(events: DemoEvent[], folder: string): Promise<DemoTopic> {
  const file = join(folder, 'events.bin')
  await writeFile(file, serialize(events))
  return { daemon: [fileURLToPath(new URL('memory-daemon.js', import.meta.url)), file], stop: async () => {} }
}
