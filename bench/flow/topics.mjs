import pLimit from 'p-limit'
import { connectProducer } from '../../dist/sources/kafka/producer.js'
import { connectBroker, produce } from '../broker-socket.mjs'
import { RecordBatch } from '../record-batch.mjs'
import { emptyTally, eventsOf, generate } from '../workloads/generate.mjs'
import { findWorkload } from '../workloads/index.mjs'

const CREATED_AT_ONCE = 50
const SENT_AT_ONCE = 4

export async function createTopics({ broker }, topics, partitions) {
  const admin = await connectProducer([broker])
  await pLimit(CREATED_AT_ONCE)
    .map(topics, (topic) => admin.createTopic(topic, partitions))
    .finally(() => admin.close())
}

/** The first `events` of a workload, whose schema is registered for these topics. */
export function sampleEvents({ registry }, topics, name, events) {
  const workload = { ...findWorkload(name), events }
  const [id] = topics.map((topic) => registry.register(`${topic}-value`, workload.versions[0].type))
  return [...generate(workload, [id], emptyTally())].flatMap((chunk) => [...eventsOf(chunk)])
}

/** Packs events into record batches, each with its count of `events` and the `size` of their values. */
export function packBatches(events, settings) {
  const batch = new RecordBatch({ codec: 'none', ...settings })
  const batches = []
  let size = 0
  for (const [index, event] of events.entries()) {
    batch.add(event)
    size += event.value.length
    if (!batch.isFull && index < events.length - 1) continue
    batches.push({ events: batch.count, size, bytes: batch.take() })
    size = 0
  }
  return batches
}

/**
 * Sends the batches round and round, until the topics' values add up to `bytes`: making as many new events would take
 * longer than landing them. Returns the number of events.
 */
export async function fillTopics({ broker }, topics, partitions, batches, bytes) {
  const socket = connectBroker(broker)
  const requests = []
  let [next, size, events] = [0, 0, 0]
  while (size < bytes) {
    for (const topic of topics) {
      const chosen = Array.from({ length: partitions }, () => batches[next++ % batches.length])
      for (const batch of chosen) [size, events] = [size + batch.size, events + batch.events]
      requests.push([topic, chosen.map((batch, partition) => [partition, batch.bytes])])
    }
  }
  await pLimit(SENT_AT_ONCE)
    .map(requests, (request) => produce(socket, ...request))
    .finally(() => socket.close())
  return events
}
