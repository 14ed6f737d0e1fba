// Questions about a partition's log, which only its present leader may answer.

import { viewOf } from '../../core/bytes.ts'
import { isSameTopic, type OffsetRange, type SourcePartition } from '../../core/source.ts'
import { firstTimestamp, HEADER_SIZE, isOldFormat, NO_EPOCH } from './batches/header.ts'
import type { Cluster } from './cluster.ts'
import { KafkaError } from './failures.ts'
import { fetchKey, fetchRequest, READ_COMMITTED, READ_UNCOMMITTED, type SharedEpoch } from './protocol/fetch-request.ts'
import { errorName } from './protocol/kafkajs-internals.ts'
import type { Leader, TopicMetadata } from './protocol/metadata-request.ts'
import type { LedPartition } from './protocol/offset-requests.ts'

const LATEST = -1
const EARLIEST = -2
const MOST_LEADERS_ASKED = 3

export type PartitionId = Pick<SourcePartition, 'topic' | 'partition' | 'topicId'>

export async function offsetRange(
  cluster: Cluster,
  id: PartitionId,
  isolation: number = READ_COMMITTED,
): Promise<OffsetRange> {
  const [start, end] = await listOffsets(cluster, id, [EARLIEST, LATEST], isolation)
  return { start, end }
}

export async function offsetAtTime(cluster: Cluster, id: PartitionId, time: number): Promise<number> {
  // The end comes first, so that an event written between the two answers is not passed over.
  const [end, found] = await listOffsets(cluster, id, [LATEST, Math.max(Math.ceil(time), 0)], READ_COMMITTED)
  return found < 0 ? end : found
}

/**
 * How far the log still is the one that was read up to `next`, last under `epoch`: `next` unless it was cut.
 * Undefined if the broker cannot tell.
 */
export function intactUpTo(cluster: Cluster, id: PartitionId, next: number, epoch: number) {
  return askLeader(cluster, id, async (address, led, { replicas }): Promise<number | undefined> => {
    const lister = cluster.offsetLister(address)
    const shared = await lister.endOfEpoch(led, epoch)
    if (!shared) return undefined
    if (shared.offset >= 0) return sharedUpTo(shared, next, epoch)
    // The log has no epochs, as in the old message formats, unless the leader has never heard of this one.
    if (led.leaderEpoch === NO_EPOCH || led.leaderEpoch >= epoch) return undefined
    if (replicas > 1 && cluster.brokers.witnesses < 2) {
      const behind = `broker ${address} leads it in epoch ${led.leaderEpoch}, but it has been read in epoch ${epoch}`
      throw new KafkaError(`${id.topic}/${id.partition}: ${behind}; that broker may be cut off from its cluster`)
    }
    // The cluster has gone back in time, as to a backup. What its present leader wrote is new.
    const earlier = led.leaderEpoch > 0 ? await lister.endOfEpoch(led, led.leaderEpoch - 1) : undefined
    return Math.max(Math.min(earlier?.offset ?? 0, next - 1), 0)
  })
}

/** The first leader epoch that reaches as far as `next`. Undefined if none does, or if the broker cannot tell. */
export function epochBefore(cluster: Cluster, id: PartitionId, next: number) {
  return askLeader(cluster, id, async (address, led) => {
    let found: number | undefined
    // Old versions of Metadata do not name the leader's epoch.
    for (let low = 0, high = led.leaderEpoch === NO_EPOCH ? 2 ** 30 - 1 : led.leaderEpoch; low <= high; ) {
      const middle = (low + high) >> 1
      const shared = await cluster.offsetLister(address).endOfEpoch(led, middle)
      if (!shared) return undefined
      if (shared.offset < 0) high = middle - 1
      else if (shared.offset < next) low = middle + 1
      else [found, high] = [shared.epoch, shared.epoch - 1]
    }
    return found
  })
}

/** A log that lacks the epoch of the last offset read lacks that offset too, however far its earlier epoch goes. */
export const sharedUpTo = (shared: SharedEpoch, next: number, epoch: number) =>
  Math.min(shared.offset, shared.epoch < epoch ? next - 1 : next)

/** The time of the first record of the oldest open transaction, if one is open. */
export function oldestOpenTime(cluster: Cluster, id: PartitionId): Promise<number | undefined> {
  return askLeader(cluster, id, async (address, led) => {
    const lister = cluster.offsetLister(address)
    const written = await lister.atTime(led, LATEST, READ_UNCOMMITTED)
    const offset = await lister.atTime(led, LATEST, READ_COMMITTED)
    if (offset >= written) return undefined
    const fetch = { ...id, ...led, offset, maxBytes: 1, lastEpoch: NO_EPOCH }
    const request = fetchRequest([fetch], { maxWait: 0, minBytes: 0, maxBytes: 1, isolation: READ_UNCOMMITTED })
    const { reply, frame } = await cluster.link(address, 'peeks').send(request)
    try {
      const fetched = reply.partitions.get(fetchKey(id))
      if (fetched?.error) throw new KafkaError(`cannot read ${fetchKey(id)}: ${errorName(fetched.error)}`)
      if (!fetched || fetched.records.length < HEADER_SIZE) return undefined
      const view = viewOf(fetched.records)
      const time = isOldFormat(view, 0) ? -1 : firstTimestamp(view, 0)
      return time < 0 ? undefined : time
    } finally {
      frame.release()
    }
  })
}

function listOffsets(cluster: Cluster, id: PartitionId, times: number[], isolation: number) {
  return askLeader(cluster, id, async (address, led) => {
    const offsets: number[] = []
    for (const time of times) offsets.push(await cluster.offsetLister(address).atTime(led, time, isolation))
    return offsets
  })
}

/** An answer counts only if the brokers, asked afterwards, say that it came from the leader of this very topic. */
async function askLeader<T>(
  cluster: Cluster,
  id: PartitionId,
  ask: (address: string, led: LedPartition, leader: Leader) => Promise<T>,
): Promise<T> {
  const { topic, partition } = id
  const askIfLed = async (leader: Leader | undefined) => {
    if (!leader?.address) throw new KafkaError(`${topic}/${partition} has no leader`)
    return ask(leader.address, { topic, partition, leaderEpoch: leader.epoch }, leader)
  }
  for (let tries = 0; tries < MOST_LEADERS_ASKED; tries++) {
    const asked = cluster.topics.get(topic)?.leaders[partition]
    const answer = askIfLed(asked)
    await Promise.allSettled([answer])
    const leader = (await confirmTopic(cluster, id)).leaders[partition]
    if (!isSameLeader(asked, leader)) continue
    const value = await answer
    const { doubt } = cluster.brokers
    if (doubt && leader.replicas > 1) throw new KafkaError(`no offsets of ${topic}/${partition}: ${doubt}`)
    return value
  }
  throw new KafkaError(`the leader of ${topic}/${partition} keeps changing`)
}

/** Looks the topic up anew, and throws if it is no longer this one. */
export async function confirmTopic(cluster: Cluster, { topic, topicId }: PartitionId): Promise<TopicMetadata> {
  await cluster.refresh()
  const current = cluster.topics.get(topic)
  if (current && isSameTopic(current.id, topicId)) return current
  throw new KafkaError(`topic ${topic} was ${current ? 'recreated' : 'deleted'}`)
}

export const isSameLeader = (a: Leader | undefined, b: Leader | undefined) =>
  a?.address === b?.address && a?.epoch === b?.epoch
