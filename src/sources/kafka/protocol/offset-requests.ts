import { setImmediate } from 'node:timers/promises'
import type { PartitionName } from '../../../core/source.ts'
import { NO_EPOCH } from '../batches/header.ts'
import { KafkaError } from '../failures.ts'
import { errorName } from './kafkajs-internals.ts'
import type { Link } from './link.ts'
import type { Request, WireReader, WireWriter } from './wire.ts'

const CONSUMER = -1

/** A partition, and the epoch of its leader as we know it. A broker that knows another refuses to answer. */
export interface LedPartition extends PartitionName {
  leaderEpoch: number
}

interface OffsetAnswer {
  /** Negative if there is none. */
  offset: number
  epoch: number
}

/** Leader epochs by topic and partition. */
type Asked = Map<string, Map<number, number>>

/** By `topic/partition`. */
type Answers = Map<string, OffsetAnswer & { error: number }>

/**
 * Asks one broker for offsets. Questions that come together share a request, so hundreds of partitions cost one.
 * kafkajs's own request would fail all partitions for the error of one.
 */
export class OffsetLister {
  /** A request names a partition once, so there is one for each question. */
  private readonly gathering = new Map<string, { asked: Asked; answers: Promise<Answers> }>()

  constructor(private readonly link: Link) {}

  async atTime(led: LedPartition, timestamp: number, isolation: number): Promise<number> {
    const request = (asked: Asked) => listOffsetsRequest(asked, timestamp, isolation)
    return (await this.ask(led, `time ${timestamp} ${isolation}`, request)).offset
  }

  /** The last epoch up to this one that the log has, and where it ends. Undefined if the broker cannot be asked. */
  async endOfEpoch(led: LedPartition, epoch: number): Promise<OffsetAnswer | undefined> {
    if (!(await this.link.offers('OffsetForLeaderEpoch'))) return undefined
    return this.ask(led, `epoch ${epoch}`, (asked) => epochEndRequest(asked, epoch))
  }

  private async ask(led: LedPartition, question: string, request: (asked: Asked) => Request<Answers>) {
    const { topic, partition, leaderEpoch } = led
    let shared = this.gathering.get(question)
    if (!shared) {
      const asked: Asked = new Map()
      const answers = setImmediate().then(() => {
        this.gathering.delete(question)
        return this.link.ask(request(asked))
      })
      shared = { asked, answers }
      this.gathering.set(question, shared)
    }
    shared.asked.set(topic, (shared.asked.get(topic) ?? new Map<number, number>()).set(partition, leaderEpoch))
    const answer = (await shared.answers).get(`${topic}/${partition}`)
    if (answer?.error === 0) return answer
    const reason = answer ? errorName(answer.error) : 'the reply lacks them'
    throw new KafkaError(`no offsets of ${topic}/${partition}: ${reason}`)
  }
}

function listOffsetsRequest(asked: Asked, timestamp: number, isolation: number): Request<Answers> {
  return {
    api: 'ListOffsets',
    write(writer, version) {
      writer.int32(CONSUMER).int8(isolation)
      writeAsked(writer, asked, (leaderEpoch) => (version >= 4 ? writer.int32(leaderEpoch) : writer).int64(timestamp))
    },
    read: (reader, version) =>
      readAnswers(reader, () => {
        const [partition, error] = [reader.int32(), reader.int16()]
        reader.skip(8) // timestamp
        return { partition, error, offset: reader.int64(), epoch: version >= 4 ? reader.int32() : NO_EPOCH }
      }),
  }
}

function epochEndRequest(asked: Asked, epoch: number): Request<Answers> {
  return {
    api: 'OffsetForLeaderEpoch',
    write(writer) {
      writer.int32(CONSUMER)
      writeAsked(writer, asked, (leaderEpoch) => writer.int32(leaderEpoch).int32(epoch))
    },
    read: (reader) =>
      readAnswers(reader, () => ({
        error: reader.int16(),
        partition: reader.int32(),
        epoch: reader.int32(),
        offset: reader.int64(),
      })),
  }
}

function writeAsked(writer: WireWriter, asked: Asked, writeQuestion: (leaderEpoch: number) => void): void {
  writer.structs([...asked], ([topic, partitions]) =>
    writer.string(topic).structs([...partitions], ([partition, leaderEpoch]) => {
      writer.int32(partition)
      writeQuestion(leaderEpoch)
    }),
  )
}

function readAnswers(reader: WireReader, read: () => OffsetAnswer & { partition: number; error: number }): Answers {
  reader.skip(4) // throttle time
  const answers: Answers = new Map()
  reader.structs(() => {
    const topic = reader.string()
    for (const answer of reader.structs(read)) answers.set(`${topic}/${answer.partition}`, answer)
  })
  return answers
}
