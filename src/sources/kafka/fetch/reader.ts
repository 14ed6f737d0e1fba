import { type Slice, sliceOf } from '../../../core/slice.ts'
import type { PartitionReader } from '../../../core/source.ts'
import { NO_EPOCH } from '../batches/header.ts'
import type { SliceTables } from '../batches/record-cursor.ts'
import { loadCodecs } from '../batches/unpack.ts'
import { BatchWalk } from '../batches/walk.ts'
import type { Cluster } from '../cluster.ts'
import type { PartitionId } from '../offsets.ts'
import { type Delivery, Feed } from './feed.ts'
import type { Fetchers } from './fetcher.ts'
import type { MemoryUser, ReadMemory } from './read-memory.ts'

/** Hands out the slices of one delivery while the next is fetched, and never holds more than those two. */
export class KafkaReader implements PartitionReader, MemoryUser {
  private readonly memory: ReadMemory
  private feed: Feed
  private current: { walk: BatchWalk; tables: SliceTables; delivery: Delivery } | undefined
  private ahead: Delivery | undefined
  private failure: unknown
  /** 'ready' and 'lent' last from the end of `ready` and of `next` until the next call. */
  private state: 'waiting' | 'ready' | 'lent' | 'closed' = 'waiting'
  private stateSince = 0
  /** Whether the feed must be started, which a reader that has shed does only when it is asked for more. */
  private isFeedDue = false
  private wake = () => {}

  constructor(
    private readonly id: PartitionId,
    /** Where the last slice ended. */
    private position: number,
    /** That of the offset before `position`. */
    private leaderEpoch: number | undefined,
    cluster: Cluster,
    fetchers: Fetchers,
  ) {
    this.memory = fetchers.memory
    this.feed = new Feed(id, { offset: position, lastEpoch: leaderEpoch ?? NO_EPOCH }, cluster, fetchers, {
      deliver: (delivery) => {
        this.ahead = delivery
        this.wake()
      },
      fail: (error) => {
        this.failure = error
        this.wake()
      },
    })
    this.memory.readers.add(this)
    if (cluster.stopped.aborted) this.close()
    this.feed.request()
  }

  async ready(): Promise<void> {
    this.enter('waiting')
    if (this.current?.walk.isDone) this.dropCurrent()
    if (this.current) {
      this.current.walk.letGo()
      this.memory.setUnpacked(this, this.current.walk.heldBytes)
    }
    if (this.isFeedDue) this.feed.request()
    this.isFeedDue = false
    while (!this.canGoOn()) {
      await new Promise<void>((resolve) => {
        this.wake = resolve
        if (this.current || this.ahead) void this.memory.unpackedFreed().then(resolve)
      })
    }
    this.enter('ready')
  }

  async next(): Promise<Slice | null> {
    const mayWait = this.state !== 'ready'
    try {
      for (;;) {
        if (mayWait) await this.ready()
        if (this.state === 'closed') return null
        if (this.canGoOn() && !this.current && this.ahead) await loadCodecs(this.ahead.codecs)
        const slice = this.canGoOn() ? this.walk() : null
        this.enter('lent')
        if (slice || !mayWait) return slice ?? this.emptySlice()
      }
    } catch (error) {
      this.close()
      throw error
    }
  }

  shed(idleSince: number): void {
    if (this.state === 'waiting' || this.stateSince > idleSince) return
    const isInUse = this.state === 'lent' && this.current
    const handedOut = { offset: this.position, lastEpoch: this.leaderEpoch ?? NO_EPOCH }
    const place = isInUse ? this.ahead?.place : (this.current ?? this.ahead) && handedOut
    if (!place) return
    if (!isInUse) this.dropCurrent()
    this.dropAhead()
    this.feed = this.feed.rewound(place)
    this.isFeedDue = true
    this.failure = undefined
  }

  close(): void {
    this.feed.end()
    this.memory.readers.delete(this)
    this.dropAhead()
    this.dropCurrent(this.state !== 'lent')
    this.state = 'closed'
    this.wake()
  }

  private enter(state: typeof this.state): void {
    if (this.state === 'closed') return
    this.state = state
    this.stateSince = performance.now()
  }

  private canGoOn(): boolean {
    const delivery = this.current?.delivery ?? this.ahead
    return delivery ? this.memory.mayUnpack(this, delivery.bytes.length) : this.state === 'closed' || !!this.failure
  }

  private walk(): Slice | null {
    if (!this.current && this.ahead) {
      const [delivery, tables] = [this.ahead, this.memory.takeTables()]
      this.current = { walk: new BatchWalk(delivery, tables), tables, delivery }
      this.ahead = undefined
      this.feed.request()
    }
    if (!this.current && this.failure && this.state !== 'closed') throw this.failure
    if (!this.current) return null
    const { walk } = this.current
    const slice = walk.next()
    if (slice) {
      this.position = slice.nextOffset
      this.leaderEpoch = slice.leaderEpoch
      this.memory.setUnpacked(this, walk.heldBytes)
    } else this.dropCurrent()
    return slice
  }

  private emptySlice(): Slice {
    return { ...sliceOf(this.id.topic, this.id.partition, [], this.position), leaderEpoch: this.leaderEpoch }
  }

  private dropAhead(): void {
    this.ahead?.lease.release()
    this.ahead = undefined
  }

  /** @param isReusable false if the last slice may still be in use, whose memory is then left to the collector */
  private dropCurrent(isReusable = true): void {
    if (!this.current) return
    this.current.delivery.lease.release(isReusable)
    if (isReusable) this.memory.keepTables(this.current.tables)
    this.current = undefined
    this.memory.setUnpacked(this, 0)
  }
}
