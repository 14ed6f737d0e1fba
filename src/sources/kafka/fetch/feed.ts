import { viewOf } from '../../../core/bytes.ts'
import { NeedsAttentionError, SluiceError } from '../../../core/errors.ts'
import { isSameTopic, PositionLostError } from '../../../core/source.ts'
import { HEADER_SIZE, offsetAfter, type Survey, surveyBatches } from '../batches/header.ts'
import { BatchDamage, type BatchFailure, tooLarge, unreadableBatch } from '../batches/unpack.ts'
import type { Batches } from '../batches/walk.ts'
import type { Cluster } from '../cluster.ts'
import { foreseen, retryDelay } from '../failures.ts'
import { isSameLeader, type PartitionId } from '../offsets.ts'
import type { FetchedPartition } from '../protocol/fetch-request.ts'
import { errorName } from '../protocol/kafkajs-internals.ts'
import { type Lease, leaseFrom } from '../protocol/lease.ts'
import type { Leader } from '../protocol/metadata-request.ts'
import { Continuity, type Place } from './continuity.ts'
import type { FetchClient, Fetchers, FetchKind, FetchReply } from './fetcher.ts'

const OFFSET_OUT_OF_RANGE = 1
const CORRUPT_MESSAGE = 2
const TOPIC_AUTHORIZATION_FAILED = 29
const UNSUPPORTED_COMPRESSION_TYPE = 76
/** A leader change costs a few failed fetches, which are not logged. */
const QUIET_FAILURES = 5
/** Records that fill less of their reply than this are copied out, so that a slow reader does not hold all of it. */
const SMALLEST_SHARE = 1 / 10
/** A producer's full batches differ a little in size. */
const BATCH_SLACK = 1.02

export interface Delivery extends Batches {
  /** Where these were fetched from. */
  place: Place
  codecs: number
  lease: Lease
}

interface FeedListener {
  /** Nothing more is fetched until `request` is called again. */
  deliver(delivery: Delivery): void
  /** The feed has ended. */
  fail(error: unknown): void
}

/** Fetches one partition's batches in order, following its leader through any outage. */
export class Feed implements FetchClient {
  servedAt = 0
  private kind: FetchKind = 'probe'
  private batchSize = 1
  private failures = 0
  private ended = false
  /** As of the last fetch. */
  private leader: Leader | undefined
  private readonly continuity: Continuity
  private readonly replica: ReadReplica
  private readonly activity: string
  private readonly topicActivity: string

  constructor(
    private readonly id: PartitionId,
    place: Place,
    private readonly cluster: Cluster,
    private readonly fetchers: Fetchers,
    private readonly listener: FeedListener,
  ) {
    this.continuity = new Continuity(id, place, cluster)
    this.replica = new ReadReplica(cluster.rack)
    this.activity = `read ${id.topic}/${id.partition}`
    this.topicActivity = `read topic ${id.topic}`
  }

  request(): void {
    if (this.ended) return
    const { replica, id } = this
    const { place } = this.continuity
    const topic = this.cluster.topics.get(id.topic)
    const leader = topic?.leaders[id.partition]
    if (topic && !isSameTopic(topic.id, id.topicId)) {
      this.fail(new PositionLostError(id.topic, id.partition, { kind: 'recreated', expected: place.offset }))
    } else if (topic && leader?.address) {
      this.leader = leader
      if (replica.expire(leader)) this.kind = 'probe'
      // The broker sends only part of the batch that passes the limit, which is then fetched again; so ask for whole batches.
      const maxBytes = Math.max(Math.floor(this.fetchers.memory.partitionBytes / this.batchSize), 1) * this.batchSize
      const fetch = { ...id, ...place, topicId: topic.id, leaderEpoch: leader.epoch, maxBytes }
      const route = { address: replica.address ?? leader.address, kind: this.kind, rack: replica.rack }
      this.fetchers.for(route).queue(this, fetch)
    } else {
      this.retry(topic ? 'the partition has no leader' : 'the topic does not exist')
    }
  }

  end(): void {
    this.ended = true
    this.fetchers.memory.behind.delete(this)
  }

  /** Ends this feed, and returns one that goes on from an earlier place once it is asked to. */
  rewound(place: Place): Feed {
    this.end()
    return new Feed(this.id, place, this.cluster, this.fetchers, this.listener)
  }

  fail(error: unknown): void {
    if (this.ended) return
    this.end()
    this.listener.fail(error)
  }

  fetchFailed(): void {
    if (this.replica.address) this.replica.distrust()
    this.retry()
  }

  fetched(reply: FetchReply): void {
    if (this.ended) return
    const { error, diverging, preferredReplica } = reply.partition
    if (error === 0 && !diverging) {
      if (preferredReplica >= 0 && reply.partition.records.length === 0) this.redirect(reply.partition)
      else this.screen(reply)
    } else if (this.replica.address) {
      // A follower may lag, or keep less than the leader, so its complaints prove nothing.
      this.fetchFailed()
    } else if (diverging || error === OFFSET_OUT_OF_RANGE) {
      this.attempt(async () => {
        await this.continuity.examine(diverging && { diverging, from: this.leader })
        this.retry(errorName(OFFSET_OUT_OF_RANGE))
      })
    } else if (error === CORRUPT_MESSAGE) {
      this.unreadable(new BatchDamage('the broker found it corrupt'))
    } else if (error === UNSUPPORTED_COMPRESSION_TYPE) {
      const reason = 'it is compressed with zstd, which the broker sends only from version 10 of Fetch on'
      this.fail(new NeedsAttentionError(`cannot ${this.activity}: ${reason}; upgrade the broker or its proxy`))
    } else if (error === TOPIC_AUTHORIZATION_FAILED) {
      // One message for all of the topic's partitions.
      this.cluster.troubles.report(this.topicActivity, errorName(error))
      this.retry()
    } else {
      this.retry(errorName(error))
    }
  }

  private redirect({ preferredReplica, lastStableOffset }: FetchedPartition): void {
    const { leader, replica } = this
    const address = this.cluster.brokers.listed.find(({ id }) => id === preferredReplica)?.address
    if (address && leader && !replica.address) {
      replica.choose(address, leader, lastStableOffset)
      this.kind = 'probe'
      this.request()
    } else {
      replica.distrust()
      this.retry(`the broker refers to replica ${preferredReplica}, which cannot serve it`)
    }
  }

  private screen(reply: FetchReply): void {
    const survey = surveyBatches(reply.partition.records, this.continuity.place.offset, reply.meetAt)
    const check = this.continuity.screen(reply, survey)
    if (check) {
      const frame = reply.frame.retain()
      this.attempt(() => check.then(() => this.accept(reply, survey)).finally(() => frame.release()))
    } else {
      this.accept(reply, survey)
    }
  }

  private accept({ partition, frame, crowdedOut, meetAt }: FetchReply, survey: Survey): void {
    if (this.ended) return
    const { records, aborted, lastStableOffset } = partition
    const { size, largestBatch, codecs, nextOffset, damage } = survey
    const { place } = this.continuity
    this.continuity.accept(survey)
    this.failures = 0
    this.cluster.troubles.clear(this.activity)
    this.cluster.troubles.clear(this.topicActivity)
    this.replica.served(nextOffset, size === 0 && !crowdedOut)
    // A feed that has met another stays with it.
    if (nextOffset !== meetAt)
      this.kind = (size > 0 || crowdedOut) && nextOffset < lastStableOffset ? 'backlog' : 'tail'
    const { memory } = this.fetchers
    if (this.kind === 'backlog') memory.behind.add(this)
    else memory.behind.delete(this)
    if (size === 0) {
      if (damage) this.unreadable(new BatchDamage(damage))
      else if (crowdedOut || records.length === 0) this.request()
      else this.refusePart(partition)
      return
    }
    this.batchSize = Math.ceil(largestBatch * BATCH_SLACK)
    this.servedAt = performance.now()
    const shares = size >= frame.bytes.length * SMALLEST_SHARE
    const lease = shares ? frame.retain() : memory.count(leaseFrom(this.cluster.pool, size))
    if (!shares) records.copy(lease.bytes, 0, 0, size)
    const bytes = shares ? records.subarray(0, size) : lease.bytes
    const { topic, partition: index } = this.id
    this.listener.deliver({ topic, partition: index, bytes, aborted, from: place.offset, place, codecs, lease })
    if (damage) this.unreadable(new BatchDamage(damage))
  }

  /** The first batch of a reply is sent whole, whatever its size, so a part of one means that it cannot be had. */
  private refusePart({ records, isTooLarge }: FetchedPartition): void {
    if (isTooLarge && records.length >= HEADER_SIZE) this.unreadable(tooLarge(), offsetAfter(viewOf(records), 0))
    else this.unreadable(new BatchDamage('its length runs past the end of the log'))
  }

  /** Without a reason, the failure is not this partition's and has been reported. */
  private retry(reason?: unknown): void {
    if (this.ended) return
    if (++this.failures > QUIET_FAILURES && reason) this.cluster.troubles.report(this.activity, reason)
    this.kind = 'probe'
    this.continuity.interrupt()
    this.attempt(async () => {
      await this.cluster.pause(retryDelay(this.failures))
      if (this.ended) return
      await this.cluster.refresh().catch(foreseen) // The cluster reports its own failures.
      this.request()
    })
  }

  /** An outage is waited out. A loss, or a bug, ends the feed. */
  private attempt(work: () => Promise<void>): void {
    work().catch((error) => {
      if (error instanceof SluiceError && !(error instanceof NeedsAttentionError)) this.retry(error)
      else this.fail(error)
    })
  }

  private unreadable(failure: BatchFailure, after?: number): void {
    this.fail(unreadableBatch(this.id, this.continuity.place.offset, failure, after))
  }
}

/** How long a follower is read before the leader is asked again. One that has fallen behind reports no error. */
const TERM = 5000
/** How long the leader is read after a follower has let us down. */
const DISTRUST = 30_000

/** Follows the leader's choice of a replica in the reader's rack, for as long as that serves. */
class ReadReplica {
  private chosen: { address: string; leader: Leader; until: number; leaderEnd: number } | undefined
  private isStarved = false
  private distrustedUntil = 0

  constructor(private readonly ownRack: string | undefined) {}

  /** The rack to name in a fetch. Without one, the leader serves it itself. */
  get rack(): string | undefined {
    return this.ownRack && performance.now() >= this.distrustedUntil ? this.ownRack : undefined
  }

  /** The follower to fetch from, if any. */
  get address(): string | undefined {
    return this.chosen?.address
  }

  /** @param leaderEnd where the leader's log ended when it chose the follower */
  choose(address: string, leader: Leader, leaderEnd: number): void {
    this.chosen = { address, leader, until: performance.now() + TERM, leaderEnd }
    this.isStarved = false
  }

  /** Notes a reply that brought nothing, or that did. */
  served(nextOffset: number, isEmpty: boolean): void {
    if (this.chosen) this.isStarved = isEmpty && nextOffset < this.chosen.leaderEnd
  }

  /** Ends the follower's term if it is due, and says whether it did. */
  expire(leader: Leader): boolean {
    const { chosen } = this
    if (!chosen || (performance.now() < chosen.until && isSameLeader(leader, chosen.leader))) return false
    if (this.isStarved) this.distrust()
    this.chosen = undefined
    return true
  }

  distrust(): void {
    this.chosen = undefined
    this.distrustedUntil = performance.now() + DISTRUST
  }
}
