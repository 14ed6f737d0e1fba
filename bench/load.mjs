// Generates a workload's events once, sends them to several new topics, and prints their tally. Event n goes to
// partition n modulo the partitions. The argument is the job as JSON; see stage.mjs.
import { connectProducer } from '../dist/sources/kafka/producer.js'
import { connectBroker, produce } from './broker-socket.mjs'
import { RecordBatch } from './record-batch.mjs'
import { emptyTally, eventsOf, generate } from './workloads/generate.mjs'
import { findWorkload } from './workloads/index.mjs'

const { broker, source, format, badShare, events, schemaIds, topics } = JSON.parse(process.argv[2])

function flush(socket, { topic, batches }) {
  const filled = [...batches.entries()].filter(([, batch]) => batch.count > 0)
  const taken = filled.map(([partition, batch]) => [partition, batch.take()])
  return taken.length > 0 ? produce(socket, topic, taken) : undefined
}

const admin = await connectProducer([broker])
for (const { topic, partitions } of topics) await admin.createTopic(topic, partitions)
await admin.close()

const socket = connectBroker(broker)
const targets = topics.map((settings) => ({
  ...settings,
  batches: Array.from({ length: settings.partitions }, () => new RecordBatch(settings)),
}))
const tally = emptyTally()
let index = 0
let earlier
for (const chunk of generate({ ...findWorkload(source), format, badShare, events }, schemaIds, tally)) {
  const sent = []
  for (const event of eventsOf(chunk)) {
    for (const target of targets) {
      const batch = target.batches[index % target.partitions]
      if (batch.isFull) sent.push(flush(socket, target))
      batch.add(event)
    }
    index++
  }
  // The broker works on this chunk while the next is generated.
  await earlier
  earlier = Promise.all(sent)
}
await Promise.all([earlier, ...targets.map((target) => flush(socket, target))])
socket.close()
console.log(JSON.stringify(tally))
