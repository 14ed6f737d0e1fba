import type { Capacity } from '../../core/capacity/capacity.ts'
import { ConfigError, messageOf, SluiceError } from '../../core/errors.ts'
import type { Membership, Source, SourcePartition } from '../../core/source.ts'
import { Cluster, type ClusterOptions } from './cluster.ts'
import { retryDelay } from './failures.ts'
import { Fetchers } from './fetch/fetcher.ts'
import { KafkaReader } from './fetch/reader.ts'
import { Group, type GroupOptions } from './group/group.ts'
import { fetchGroupOffsets, type GroupOffset } from './group/offsets.ts'
import type { Assignment } from './group/sticky-assigner.ts'
import { epochBefore, intactUpTo, offsetAtTime, offsetRange, oldestOpenTime, type PartitionId } from './offsets.ts'
import { READ_UNCOMMITTED } from './protocol/fetch-request.ts'

// Sluice's Kafka consumer. kafkajs lends it connections, sign-in and the group's requests; all reading is its own.
//
//   protocol/   requests and replies on one connection
//   cluster.ts  the connections, and the topics and leaders as the most credible broker (brokers.ts) gives them
//   offsets.ts  questions to a partition's leader
//   group/      which partitions this member reads
//   fetch/      from a partition's position to whole batches: reader, feed, and the fetcher that many feeds share
//   batches/    from those batches to slices, without an object for each event

interface KafkaSourceOptions extends ClusterOptions, GroupOptions {
  /** Milliseconds between looks for new topics and partitions. */
  topicRefresh: number
  /** Default: a thread to itself. */
  capacity?: Capacity
}

/** A member of a consumer group. `partitions`, and reading from them, also work without `start`, outside the group. */
export class KafkaSource implements Source {
  readonly failure: Promise<never>
  private fail!: (error: unknown) => void
  private readonly cluster: Cluster
  private readonly fetchers: Fetchers
  private readonly group: Group
  /** The partitions of each subscribed topic. */
  private known = new Map<string, SourcePartition[]>()
  private assignment: Assignment | undefined
  private announced: SourcePartition[] | undefined
  private announce: (partitions: SourcePartition[]) => void = () => {}
  private stopping: Promise<void> | undefined

  constructor(private readonly options: KafkaSourceOptions) {
    this.failure = new Promise((_, reject) => {
      this.fail = reject
    })
    this.failure.catch(() => {})
    this.cluster = new Cluster(options, () => this.topicsRefreshed())
    this.fetchers = new Fetchers(this.cluster, options.capacity)
    this.group = new Group(this.cluster, options, (assignment) => {
      this.assignment = assignment
      this.announceChanges()
    })
  }

  get membership(): Membership | undefined {
    return this.group.membership
  }

  start(assigned: (partitions: SourcePartition[]) => void, formerId?: string): Promise<void> {
    return new Promise((resolve, reject) => {
      this.announce = (partitions) => {
        resolve()
        assigned(partitions)
      }
      Promise.race([this.run(formerId), this.failure]).then(resolve, reject)
    })
  }

  async partitions(): Promise<SourcePartition[]> {
    await this.cluster.refresh()
    this.cluster.requireTopics()
    return [...this.known.values()].flat()
  }

  async missingTopics() {
    const missing = this.options.topics.filter((topic) => !this.known.has(topic))
    return { missing, existing: missing.length > 0 ? await this.cluster.allTopicNames() : [] }
  }

  /** What any consumer group has committed. */
  groupOffsets(groupId: string): Promise<GroupOffset[]> {
    return fetchGroupOffsets(this.cluster, groupId)
  }

  stop(): Promise<void> {
    this.cluster.close()
    for (const reader of this.fetchers.memory.readers) reader.close()
    this.stopping ??= this.group.leave()
    return this.stopping
  }

  private async run(formerId?: string): Promise<void> {
    const { cluster } = this
    let membership: Promise<void> | undefined
    for (let failures = 0; !cluster.stopped.aborted; ) {
      try {
        await cluster.refresh()
        failures = 0
        membership ??= this.group.run(formerId).catch((error) => this.turnOut(error))
      } catch (error) {
        // Once it has been read, a cluster is waited for whatever it does.
        if (!(error instanceof SluiceError) || (error instanceof ConfigError && !membership)) return this.turnOut(error)
        failures++ // The cluster reports its own failures.
      }
      await cluster.pause(failures > 0 ? retryDelay(failures) : this.options.topicRefresh)
    }
    await membership
  }

  private turnOut(error: unknown): void {
    this.fail(error)
    if (!this.assignment) return
    this.assignment = new Map()
    this.announceChanges()
  }

  private topicsRefreshed(): void {
    const before = this.known
    this.known = new Map()
    for (const [topic, { id: topicId, leaders }] of this.cluster.topics) {
      const partitions = leaders.map((_, partition) => {
        const old = before.get(topic)?.[partition]
        return old?.topicId === topicId ? old : this.newPartition({ topic, partition, topicId })
      })
      this.known.set(topic, partitions)
    }
    this.announceChanges()
  }

  private newPartition(id: PartitionId): SourcePartition {
    const { cluster, fetchers } = this
    return {
      ...id,
      range: () => offsetRange(cluster, id),
      writtenEnd: async () => (await offsetRange(cluster, id, READ_UNCOMMITTED)).end,
      openSince: () => oldestOpenTime(cluster, id),
      offsetAt: (time) => offsetAtTime(cluster, id, time),
      read: (from, leaderEpoch) => new KafkaReader(id, from, leaderEpoch, cluster, fetchers),
      async divergence(next, leaderEpoch) {
        const intact = (await intactUpTo(cluster, id, next, leaderEpoch)) ?? next
        return intact < next ? intact : undefined
      },
      leaderEpochBefore: (next) => epochBefore(cluster, id, next),
      landed: (offset) => this.group.offsets.note({ ...id, offset }),
    }
  }

  private announceChanges(): void {
    const { assignment, announced } = this
    if (!assignment || this.cluster.stopped.aborted) return
    const partitions = [...assignment.keys()]
      .sort()
      .flatMap((topic) => assignment.get(topic)?.flatMap((index) => this.known.get(topic)?.[index] ?? []) ?? [])
    if (announced?.length === partitions.length && partitions.every((one, index) => one === announced[index])) return
    this.announced = partitions
    try {
      this.announce([...partitions])
    } catch (error) {
      // Thrown on, it would pass for a failure of whichever request led here.
      this.options.log.error({ error: messageOf(error) }, 'could not take up the assigned partitions')
    }
  }
}
