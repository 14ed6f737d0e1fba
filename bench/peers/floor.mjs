// Receives a topic's record batches, checks their CRCs, compresses them with Snappy and writes them, without looking at
// any record. The argument is the job as JSON; see ../peers.mjs.
import { fsyncSync, mkdirSync, openSync, writevSync } from 'node:fs'
import { join } from 'node:path'
import { compressSync } from 'snappy'
import { checkBatches, surveyBatches, viewOf } from '../../dist/sources/kafka/batches/header.js'
import { fetchKey, fetchRequest } from '../../dist/sources/kafka/protocol/fetch-request.js'
import { metadataRequest } from '../../dist/sources/kafka/protocol/metadata-request.js'
import { ask, connectBroker } from '../broker-socket.mjs'

const LIMITS = { maxWait: 50, minBytes: 1, maxBytes: 16 << 20 }
/** Four of these and their headers fit one pooled buffer of 4 MiB. */
const PARTITION_BYTES = 1_000_000

const { broker, topic, events, output } = JSON.parse(process.argv[2])
mkdirSync(output, { recursive: true })
const file = openSync(join(output, 'batches'), 'w')

/** Each block of the file is a length and that many compressed bytes. */
function store(batches) {
  const view = viewOf(batches)
  for (let start = 0; start < batches.length; ) {
    const end = checkBatches(batches, view, start)
    if (end === start) throw new Error('a batch fails its checksum')
    const block = compressSync(batches.subarray(start, end))
    const length = Buffer.allocUnsafe(4)
    length.writeUInt32BE(block.length)
    writevSync(file, [length, block])
    start = end
  }
}

const socket = connectBroker(broker)
const [{ id: topicId, leaders }] = (await ask(socket, metadataRequest([topic]))).reply.topics
const fetches = leaders.map(({ epoch: leaderEpoch }, partition) => {
  return { topic, topicId, partition, leaderEpoch, offset: 0, lastEpoch: -1, maxBytes: PARTITION_BYTES }
})
while (fetches.reduce((sum, { offset }) => sum + offset, 0) < events) {
  const { reply, frame } = await ask(socket, fetchRequest(fetches, LIMITS))
  for (const fetch of fetches) {
    const { error, records } = reply.partitions.get(fetchKey(fetch))
    const { size, nextOffset, damage } = surveyBatches(records, fetch.offset)
    if (error || damage) throw new Error(damage ?? `the fetch failed with error ${error}`)
    store(records.subarray(0, size))
    fetch.offset = nextOffset
  }
  frame.release()
}
socket.close()
for (const descriptor of [file, openSync(output)]) fsyncSync(descriptor)
