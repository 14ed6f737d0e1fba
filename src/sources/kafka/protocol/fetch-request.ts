import { NO_TOPIC_ID, type PartitionName } from '../../../core/source.ts'
import type { AbortedTransaction } from '../batches/batch-cursor.ts'
import { KafkaError } from '../failures.ts'
import { errorName } from './kafkajs-internals.ts'
import type { Request, WireReader, WireWriter } from './wire.ts'

export const READ_UNCOMMITTED = 0
export const READ_COMMITTED = 1
const DIVERGING_EPOCH_TAG = 0
/** From this version on, the broker compares `lastEpoch` with its log. */
const CHECKS_EPOCH = 12
/** From this one on, topics are named by id, so a recreated topic cannot answer for the old one. */
const BY_ID = 13

export interface PartitionFetch extends PartitionName {
  topicId: string
  offset: number
  maxBytes: number
  leaderEpoch: number
  /** The leader epoch of the last batch received, or `NO_EPOCH`. */
  lastEpoch: number
}

export interface FetchOptions {
  maxWait: number
  minBytes: number
  maxBytes: number
  /** Default: `READ_COMMITTED`. */
  isolation?: number
  rack?: string
}

/** The last leader epoch that the log shares with what was received, and where it ends. */
export interface SharedEpoch {
  epoch: number
  offset: number
}

export interface FetchedPartition {
  error: number
  lastStableOffset: number
  aborted: AbortedTransaction[]
  /** The id of the broker that the leader would rather have us read from, or -1. */
  preferredReplica: number
  /** They share the frame's memory. */
  records: Buffer
  /** Whether these are only the first bytes of records that made the reply too large to take. */
  isTooLarge: boolean
  /** Set if the log has lost some of what was received. */
  diverging?: SharedEpoch
}

export interface Fetched {
  /** The milliseconds for which the broker's quota asks us to hold off. */
  throttle: number
  checkedEpoch: boolean
  checkedTopicId: boolean
  /** By `fetchKey`. */
  partitions: Map<string, FetchedPartition>
}

export const fetchKey = ({ topic, partition }: PartitionName) => `${topic}/${partition}`

/** The broker keeps our order. */
export function fetchRequest(fetches: readonly PartitionFetch[], options: FetchOptions): Request<Fetched> {
  const runs: PartitionFetch[][] = []
  for (const fetch of fetches) {
    const run = runs.at(-1)
    if (run?.[0].topic === fetch.topic && run[0].topicId === fetch.topicId) run.push(fetch)
    else runs.push([fetch])
  }
  const names = new Map(runs.map(([{ topicId, topic }]) => [topicId, topic]))
  return {
    api: 'Fetch',
    newest: names.has(NO_TOPIC_ID) ? BY_ID - 1 : undefined,
    write: (writer, version) => writeFetch(writer, version, runs, options),
    read: (reader, version) => readFetch(reader, version, names),
  }
}

function writeFetch(writer: WireWriter, version: number, runs: PartitionFetch[][], options: FetchOptions): void {
  const { maxWait, minBytes, maxBytes, isolation = READ_COMMITTED, rack = '' } = options
  const [consumer, noSession, noSessionEpoch, noLogStart] = [-1, 0, -1, -1]
  writer.int32(consumer).int32(maxWait).int32(minBytes).int32(maxBytes).int8(isolation)
  if (version >= 7) writer.int32(noSession).int32(noSessionEpoch)
  writer.structs(runs, (run) => {
    if (version >= BY_ID) writer.uuid(run[0].topicId)
    else writer.string(run[0].topic)
    writer.structs(run, (fetch) => {
      writer.int32(fetch.partition)
      if (version >= 9) writer.int32(fetch.leaderEpoch)
      writer.int64(fetch.offset)
      if (version >= CHECKS_EPOCH) writer.int32(fetch.lastEpoch)
      writer.int64(noLogStart).int32(fetch.maxBytes)
    })
  })
  if (version >= 7) writer.structs([], () => {}) // forgotten topics
  if (version >= 11) writer.string(rack)
}

function readFetch(reader: WireReader, version: number, names: Map<string, string>): Fetched {
  const throttle = reader.int32()
  if (version >= 7) {
    const error = reader.int16()
    if (error !== 0) throw new KafkaError(`the fetch failed with ${errorName(error)}`)
    reader.skip(4) // session id
  }
  const partitions = new Map<string, FetchedPartition>()
  reader.structs(() => {
    const topic = version >= BY_ID ? (names.get(reader.uuid()) ?? '') : reader.string()
    reader.structs(
      () => {
        const key = fetchKey({ topic, partition: reader.int32() })
        const fetched = readPartition(reader, version)
        partitions.set(key, fetched)
        return fetched
      },
      (fetched, tag, field) => {
        if (tag !== DIVERGING_EPOCH_TAG) return
        const diverging = { epoch: field.int32(), offset: field.int64() }
        if (diverging.epoch >= 0) fetched.diverging = diverging
      },
    )
  })
  return {
    // Earlier versions hold the reply back instead.
    throttle: version >= 8 ? throttle : 0,
    checkedEpoch: version >= CHECKS_EPOCH,
    checkedTopicId: version >= BY_ID,
    partitions,
  }
}

function readPartition(reader: WireReader, version: number): FetchedPartition {
  const error = reader.int16()
  reader.skip(8) // high watermark
  const lastStableOffset = reader.int64()
  reader.skip(8) // log start
  const aborted = reader.structs(() => ({ producerId: reader.bigInt64(), firstOffset: reader.int64() }))
  const preferredReplica = version >= 11 ? reader.int32() : -1
  const records = reader.bytesOrRest()
  return { error, lastStableOffset, aborted, preferredReplica, records, isTooLarge: reader.ranOut }
}
