import { NO_TOPIC_ID } from '../../../core/source.ts'
import { NO_EPOCH } from '../batches/header.ts'
import { formatAddress } from './link.ts'
import type { Request, WireReader } from './wire.ts'

export interface Broker {
  id: number
  address: string
  rack: string
}

export interface Leader {
  /** Undefined while the partition has no leader. */
  address: string | undefined
  /** Rises with each change of leader. `NO_EPOCH` if the broker does not say. */
  epoch: number
  /** How many brokers could lead the partition. */
  replicas: number
}

export interface TopicMetadata {
  name: string
  id: string
  error: number
  internal: boolean
  /** By partition number. */
  leaders: Leader[]
}

export interface Metadata {
  brokers: Broker[]
  topics: TopicMetadata[]
}

/** Null asks for every topic. It never creates one. */
export function metadataRequest(topics: readonly string[] | null): Request<Metadata> {
  return {
    api: 'Metadata',
    write(writer, version) {
      writer.structs(topics, (name) => (version >= 10 ? writer.uuid(NO_TOPIC_ID) : writer).string(name))
      writer.int8(0) // create missing topics
      if (version >= 8 && version <= 10) writer.int8(0) // list the operations allowed on the cluster
      if (version >= 8) writer.int8(0) // and on the topics
    },
    read(reader, version) {
      reader.skip(4) // throttle time
      const brokers = reader.structs(() => ({
        id: reader.int32(),
        address: formatAddress({ host: reader.string(), port: reader.int32() }),
        rack: reader.string(),
      }))
      reader.string() // cluster id
      reader.skip(4) // controller id
      const addresses = new Map(brokers.map(({ id, address }) => [id, address]))
      return { brokers, topics: reader.structs(() => readTopic(reader, version, addresses)) }
    },
  }
}

function readTopic(reader: WireReader, version: number, addresses: Map<number, string>): TopicMetadata {
  const [error, name] = [reader.int16(), reader.string()]
  const id = version >= 10 ? reader.uuid() : NO_TOPIC_ID
  const internal = reader.int8() !== 0
  const partitions = reader.structs(() => {
    reader.skip(2) // An error here means no leader, which the leader's id shows too.
    const [index, address] = [reader.int32(), addresses.get(reader.int32())]
    const epoch = version >= 7 ? reader.int32() : NO_EPOCH
    const replicas = reader.skipInt32s()
    reader.skipInt32s() // those in sync
    reader.skipInt32s() // those offline
    return { index, address, epoch, replicas }
  })
  if (version >= 8) reader.skip(4) // allowed operations
  return { name, id, error, internal, leaders: partitions.sort((a, b) => a.index - b.index) }
}
