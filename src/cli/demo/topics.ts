import { writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { serialize } from 'node:v8'
import { messageOf } from '../../core/errors.ts'
import { connectProducer } from '../../sources/kafka/producer.ts'
import { type DemoEvents, PARTITIONS } from './events.ts'
import { findKafkaTools, KAFKA_VERSION, type LoneBroker, startLoneBroker } from './local-kafka.ts'
import { inPackage } from './processes.ts'

export const SLUICE = inPackage('dist/cli/main.js')
const EVENTS_PER_REQUEST = 2000

/** Where the demo's events go. */
export interface DemoTopics {
  /** The config's section, if the topics are in Kafka. */
  kafka?: { brokers: string[]; sessionTimeout: string }
  /** Node's arguments for a daemon that reads them. */
  daemon: string[]
  /** Creates a topic that is new. No daemon may be running. */
  send(events: DemoEvents): Promise<void>
  stop(): Promise<void>
}

/** @param withKafka false to do without Kafka even where it could run */
export async function openTopics(folder: string, withKafka: boolean): Promise<DemoTopics> {
  const broker = await startBroker(withKafka).catch((error) =>
    console.log(`Running without Kafka, on an in-process source: ${messageOf(error)}.`),
  )
  return broker ? kafkaTopics(broker) : memoryTopics(folder)
}

async function startBroker(withKafka: boolean): Promise<LoneBroker> {
  if (!withKafka) throw new Error('--no-kafka was given')
  const cacheDir = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'sluice')
  const tools = await findKafkaTools(cacheDir)
  if (!tools.found) throw new Error(tools.reason)
  console.log(`Starting Apache Kafka ${KAFKA_VERSION}. The first start downloads it to ${cacheDir}.`)
  return startLoneBroker(cacheDir)
}

function kafkaTopics({ brokers, stop }: LoneBroker): DemoTopics {
  async function send(byTopic: DemoEvents) {
    const producer = await connectProducer(brokers)
    try {
      for (const [topic, events] of Object.entries(byTopic)) {
        await producer.createTopic(topic, PARTITIONS)
        for (let at = 0; at < events.length; at += EVENTS_PER_REQUEST)
          await producer.send(topic, events.slice(at, at + EVENTS_PER_REQUEST))
      }
    } finally {
      await producer.close()
    }
  }
  // The second daemon has to wait until the group gives up on the killed one.
  return { kafka: { brokers, sessionTimeout: '3s' }, daemon: [SLUICE, 'run'], send, stop }
}

function memoryTopics(folder: string): DemoTopics {
  const file = join(folder, 'events.bin')
  const all: DemoEvents = {}
  function send(byTopic: DemoEvents) {
    for (const [topic, events] of Object.entries(byTopic)) all[topic] = (all[topic] ?? []).concat(events)
    return writeFile(file, serialize(all))
  }
  return { daemon: [fileURLToPath(new URL('memory-daemon.js', import.meta.url)), file], send, stop: async () => {} }
}
