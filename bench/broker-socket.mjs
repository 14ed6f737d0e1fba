import { BufferPool } from '../dist/core/buffer-pool.js'
import { openFrameSocket } from '../dist/sources/kafka/protocol/frame-socket.js'
import { errorName } from '../dist/sources/kafka/protocol/kafkajs-internals.js'
import { parseAddress } from '../dist/sources/kafka/protocol/link.js'
import { WireReader, WireWriter } from '../dist/sources/kafka/protocol/wire.js'

const PRODUCE = { key: 0, version: 9 }
const HEADER_BYTES = 14

/** A bare connection to a local broker. Requests may overlap, and each reply is a lease to release. */
export function connectBroker(broker) {
  const waiting = []
  const socket = openFrameSocket(parseAddress(broker), undefined, new BufferPool(), (reply) =>
    waiting.shift().resolve(reply),
  )
  const fail = (error) => {
    for (const { reject } of waiting.splice(0)) reject(error)
  }
  socket.on('error', fail).on('close', () => fail(new Error('the broker closed the connection')))
  return {
    send(api, body) {
      // The correlation id stays 0 and the client id empty, as a broker answers in order.
      const header = Buffer.alloc(HEADER_BYTES)
      header.writeInt32BE(HEADER_BYTES - 4 + body.length)
      header.writeInt16BE(api.key, 4)
      header.writeInt16BE(api.version, 6)
      socket.write(Buffer.concat([header, body]))
      return new Promise((resolve, reject) => waiting.push({ resolve, reject }))
    },
    close: () => socket.destroy(),
  }
}

/** One request carries a batch for each partition, given as `[partition, bytes]`. */
export async function produce(socket, topic, batches) {
  const [noTransaction, acks, timeout] = [null, 1, 60_000]
  const writer = new WireWriter().noTags().structs(noTransaction).int8(0).int8(acks).int32(timeout)
  writer.structs([topic], () =>
    writer.string(topic).structs(batches, ([partition, batch]) => writer.int32(partition).string(batch)),
  )
  const reply = await socket.send(PRODUCE, writer.noTags().finish())
  const reader = WireReader.ofReply(reply.bytes)
  reader.structs(() => {
    reader.string()
    reader.structs(() => {
      const [partition, error] = [reader.int32(), reader.int16()]
      if (error) throw new Error(`${topic}/${partition} refused a batch with ${errorName(error)}`)
      reader.skip(24) // base offset, append time, log start
      reader.structs(() => {}) // errors of single records
      reader.bytes() // error message
    })
  })
}
