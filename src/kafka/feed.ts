import { NeedsAttentionError, SluiceError } from '../core/errors.ts'
import { type PositionLoss, PositionLostError } from '../core/source.ts'
import { isSameTopic, NO_TOPIC_ID } from '../core/topic-id.ts'
import { BatchDamage, type BatchFault, tooLarge, unreadableBatch } from './batch-faults.ts'
import { HEADER_SIZE, NO_EPOCH, offsetAfter, type Survey, surveyBatches, viewOf } from './batch-header.ts'
import type { Batches } from './batch-walk.ts'
import type { Lease } from './buffer-pool.ts'
import type { Cluster } from './cluster.ts'
import { checkContinuity, type Place, type Warning } from './continuity.ts'
import { foreseen } from './failures.ts'
import type { FetchedPartition } from './fetch-request.ts'
import type { FetchClient, Fetchers, FetchKind, FetchReply } from './fetcher.ts'
import { errorName } from './kafkajs-internals.ts'
import type { Leader } from './metadata-request.ts'
import { confirmTopic, type PartitionId } from './offsets.ts'
import { ReadReplica } from './read-replica.ts'
import { retryDelay } from './troubles.ts'

const OFFSET_OUT_OF_RANGE = 1
const CORRUPT_MESSAGE = 2
const TOPIC_AUTHORIZATION_FAILED = 29
const UNSUPPORTED_COMPRESSION_TYPE = 76
/** A leader change costs a few failed fetches, which are no news. */
const QUIET_FAILURES = 5
/** Records that fill less of their reply than this are copied out, so that a slow reader does not hold all of it. */
const SMALLEST_SHARE = 1 / 10
/** A producer's full batches differ a little in size. */
const BATCH_SLACK = 1.02
/** After a longer pause, a name may belong to another topic. While fetches follow each other, they see a deletion. */
const NAME_HOLDS = 1000

export interface Delivery extends Batches {
  /** Where these were fetched from. */
  place: Place
  codecs: number
  lease: Lease
}

export interface FeedListener {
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
  /** Whether the leader has found the place intact since the last failure. */
  private isVouchedFor = false
  private acceptedAt = -Infinity
  private readonly replica: ReadReplica
  private readonly activity: string
  private readonly topicActivity: string

  constructor(
    private readonly id: PartitionId,
    private place: Place,
    private readonly cluster: Cluster,
    private readonly fetchers: Fetchers,
    private readonly listener: FeedListener,
  ) {
    this.replica = new ReadReplica(cluster.rack)
    this.activity = `read ${id.topic}/${id.partition}`
    this.topicActivity = `read topic ${id.topic}`
  }

  get topic(): string {
    return this.id.topic
  }

  request(): void {
    if (this.ended) return
    const { replica, id } = this
    const topic = this.cluster.topics.get(id.topic)
    const leader = topic?.leaders[id.partition]
    if (topic && !isSameTopic(topic.id, id.topicId)) {
      this.lose({ kind: 'recreated', expected: this.place.offset })
    } else if (topic && leader?.address) {
      this.leader = leader
      if (replica.expire(leader)) this.kind = 'probe'
      // The broker cuts the last batch at the limit, and that part is fetched again; so ask for whole batches.
      const maxBytes = Math.max(Math.floor(this.fetchers.memory.partitionBytes / this.batchSize), 1) * this.batchSize
      const { offset, lastEpoch } = this.place
      const fetch = {
        topic: id.topic,
        partition: id.partition,
        topicId: topic.id,
        offset,
        lastEpoch,
        maxBytes,
        leaderEpoch: leader.epoch,
      }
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
        await this.examine(diverging && { diverging, from: this.leader })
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
    if (address && leader && !replica.address) replica.choose(address, leader, lastStableOffset)
    else replica.distrust()
    this.kind = 'probe'
    this.request()
  }

  /** Makes the checks that an older version of Fetch leaves out, before the reply is believed. */
  private screen(reply: FetchReply): void {
    const { offset, lastEpoch } = this.place
    const survey = surveyBatches(reply.partition.records, offset)
    // Each epoch has one leader, so a batch of the same epoch follows what was read.
    const follows = survey.size > 0 ? survey.firstEpoch === lastEpoch : this.isVouchedFor
    const doubtsLog = !reply.checkedEpoch && lastEpoch !== NO_EPOCH && !follows
    const doubtsTopic =
      !reply.checkedTopicId && this.id.topicId !== NO_TOPIC_ID && reply.sentAt - this.acceptedAt > NAME_HOLDS
    if (!doubtsLog && !doubtsTopic) {
      this.accept(reply, survey)
      return
    }
    const frame = reply.frame.retain()
    this.attempt(async () => {
      try {
        await (doubtsLog ? this.examine() : confirmTopic(this.cluster, this.id))
        if (!this.ended) this.accept(reply, survey)
      } finally {
        frame.release()
      }
    })
  }

  private accept({ partition, frame, crowdedOut }: FetchReply, survey: Survey): void {
    const { records, aborted, lastStableOffset } = partition
    const { size, largestBatch, codecs, nextOffset, lastEpoch, fault } = survey
    const { place } = this
    this.failures = 0
    this.acceptedAt = performance.now()
    this.cluster.troubles.clear(this.activity)
    this.cluster.troubles.clear(this.topicActivity)
    this.replica.served(nextOffset, size === 0 && !crowdedOut)
    this.kind = (size > 0 || crowdedOut) && nextOffset < lastStableOffset ? 'backlog' : 'tail'
    const { memory } = this.fetchers
    if (this.kind === 'backlog') memory.behind.add(this)
    else memory.behind.delete(this)
    if (size === 0) {
      if (fault) this.unreadable(new BatchDamage(fault))
      else if (crowdedOut || records.length === 0) this.request()
      else if (partition.isTooLarge && records.length >= HEADER_SIZE)
        this.unreadable(tooLarge(), offsetAfter(viewOf(records), 0))
      // The first batch of a reply is sent whole, whatever its size.
      else this.unreadable(new BatchDamage('its length runs past the end of the log'))
      return
    }
    this.place = { offset: nextOffset, lastEpoch }
    this.batchSize = Math.ceil(largestBatch * BATCH_SLACK)
    this.servedAt = this.acceptedAt
    const shares = size >= frame.bytes.length * SMALLEST_SHARE
    const lease = shares ? frame.retain() : memory.count(this.cluster.pool.lease(size))
    if (!shares) records.copy(lease.bytes, 0, 0, size)
    const bytes = shares ? records.subarray(0, size) : lease.bytes
    const { topic, partition: index } = this.id
    this.listener.deliver({ topic, partition: index, bytes, aborted, from: place.offset, place, codecs, lease })
    if (fault) this.unreadable(new BatchDamage(fault))
  }

  /** Ends the feed if its place is lost. */
  private async examine(warning?: Warning): Promise<void> {
    const { loss, knowsEpoch } = await checkContinuity(this.cluster, this.id, this.place, warning)
    if (loss) this.lose(loss)
    // A log without epochs refuses every fetch that names one.
    if (!knowsEpoch) this.place = { ...this.place, lastEpoch: NO_EPOCH }
    this.isVouchedFor = true
  }

  /** Without a reason, the failure is not this partition's and has been reported. */
  private retry(reason?: unknown): void {
    if (this.ended) return
    if (++this.failures > QUIET_FAILURES && reason) this.cluster.troubles.report(this.activity, reason)
    this.kind = 'probe'
    this.isVouchedFor = false
    this.attempt(async () => {
      await this.cluster.pause(retryDelay(this.failures))
      if (this.ended) return
      await this.cluster.refresh().catch(foreseen) // The cluster reports its own failures.
      this.request()
    })
  }

  private attempt(work: () => Promise<void>): void {
    work().catch((error) => (error instanceof SluiceError ? this.retry(error) : this.fail(error)))
  }

  private lose(loss: PositionLoss): void {
    this.fail(new PositionLostError(this.id.topic, this.id.partition, loss))
  }

  private unreadable(fault: BatchFault, after?: number): void {
    this.fail(unreadableBatch(this.id, this.place.offset, fault, after))
  }
}
