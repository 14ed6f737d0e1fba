import type { BufferPool } from '../../../core/buffer-pool.ts'
import type { MemoryBudget, Share } from '../../../core/capacity/memory.ts'
import { collectGarbage } from '../../../core/garbage.ts'
import { SliceTables } from '../batches/record-cursor.ts'
import { capacityFor, LARGEST_POOLED, Lease } from '../protocol/lease.ts'

const SMALLEST_PART = 128 << 10
/** Backlogs leave the rest of a share to quiet partitions. */
const BACKLOG_ROOM = 0.75
/** A delivery up to this size is a quiet partition's. */
const SMALL_DELIVERY = 64 << 10
const IDLE_TABLES = 4
const IDLE_REPLIES = 3
/** How long a reader may sit on memory that others wait for. */
const PATIENCE = 1000
/** How much of large buffers may be left for V8 to collect in its own time. */
const MOST_GARBAGE = 32 << 20

export interface MemoryUser {
  /** Gives back what can be fetched again, if nobody has asked for a slice since that time. */
  shed(idleSince: number): void
  close(): void
}

/** Keeps the readers of one source within the shares for fetched and unpacked bytes. */
export class ReadMemory {
  readonly readers = new Set<MemoryUser>()
  /** The feeds that are behind. */
  readonly behind = new Set<object>()
  /** The buffer for a backlog's reply: a power of two, as the pool's are. */
  readonly replyBytes: number
  private readonly unpackedBy = new Map<MemoryUser, number>()
  private readonly idleTables: SliceTables[] = []
  /** How many replies that are larger than was asked for are held, or on their way in. */
  private oversized = 0
  private garbage = 0
  private collections = 0
  private waiters = 0
  private shedding: NodeJS.Timeout | undefined

  constructor(
    private readonly budget: MemoryBudget,
    pool: BufferPool,
  ) {
    const { fetched } = budget
    this.replyBytes = Math.min(LARGEST_POOLED, 2 ** Math.floor(Math.log2(fetched.limit / 8)))
    pool.room = () => Math.min(fetched.limit - fetched.used, IDLE_REPLIES * this.replyBytes)
  }

  /** What one partition may take of a reply, unless one batch is larger. A reader holds two such parts at most. */
  get partitionBytes(): number {
    const part = this.budget.fetched.limit / 4 / Math.max(this.behind.size, 1)
    return Math.min(Math.max(part, SMALLEST_PART), this.replyBytes * 0.49)
  }

  /** Waits until there is room for a backlog's reply, and keeps it until the returned function is called. */
  async reserveReply(): Promise<() => void> {
    const { fetched } = this.budget
    while (fetched.used + this.replyBytes > fetched.limit * BACKLOG_ROOM) await this.waitFor(fetched)
    fetched.add(this.replyBytes)
    return () => fetched.add(-this.replyBytes)
  }

  /** Waits until there is room for a small reply. It mostly is empty, and may be long in coming, so none is kept. */
  async admitSmallReply(): Promise<void> {
    const { fetched } = this.budget
    while (fetched.used >= fetched.limit) await this.waitFor(fetched)
  }

  /**
   * A reply's first batch is sent whole, whatever was asked for. Waits until there is room for such a reply, or until no
   * other is held, so that the share is passed by one at most. Keeps the room until the returned function is called.
   */
  async reserveOversized(size: number): Promise<() => void> {
    const { fetched } = this.budget
    const bytes = capacityFor(size)
    while (this.oversized > 0 && fetched.used + bytes > fetched.limit) await this.waitFor(fetched)
    return this.hold(bytes, true)
  }

  /** Takes a lease over, and counts it until it is released. */
  count(lease: Lease): Lease {
    const giveBack = this.hold(lease.capacity, lease.bytes.length > this.replyBytes)
    return new Lease(lease.bytes, (isReusable) => {
      this.whenFreed(lease.capacity, giveBack)
      lease.release(isReusable)
    })
  }

  /**
   * A batch's size is known only once it is decompressed, so the share can be passed by one batch. Then only the
   * reader that holds the most goes on.
   */
  mayUnpack(reader: MemoryUser, deliveryBytes: number): boolean {
    if (this.collections > 0) return false
    const { used, limit } = this.budget.unpacked
    const own = this.unpackedBy.get(reader)
    if (own === undefined) return used < limit * (deliveryBytes > SMALL_DELIVERY ? BACKLOG_ROOM : 1)
    return used < limit || [...this.unpackedBy.values()].every((bytes) => bytes <= own)
  }

  setUnpacked(reader: MemoryUser, bytes: number): void {
    const change = bytes - (this.unpackedBy.get(reader) ?? 0)
    this.whenFreed(-change, () => this.budget.unpacked.add(change))
    if (bytes > 0) this.unpackedBy.set(reader, bytes)
    else this.unpackedBy.delete(reader)
  }

  unpackedFreed(): Promise<void> {
    return this.waitFor(this.budget.unpacked)
  }

  takeTables(): SliceTables {
    return this.idleTables.pop() ?? new SliceTables()
  }

  keepTables(tables: SliceTables): void {
    this.idleTables.push(tables)
    this.idleTables.length = Math.min(this.idleTables.length, IDLE_TABLES)
  }

  /** Large buffers count until they are really gone, so that the next does not come on top of them. */
  private whenFreed(bytes: number, giveBack: () => void): void {
    if (bytes > LARGEST_POOLED) this.garbage += bytes
    if (this.garbage < MOST_GARBAGE) {
      giveBack()
      return
    }
    this.garbage = 0
    this.collections++
    void collectGarbage().then(() => {
      this.collections--
      giveBack()
      this.budget.unpacked.wake()
    })
  }

  private hold(bytes: number, isOversized: boolean): () => void {
    const { fetched } = this.budget
    if (isOversized) this.oversized++
    fetched.add(bytes)
    return () => {
      if (isOversized) this.oversized--
      fetched.add(-bytes)
    }
  }

  /** While anyone waits, readers that stand still are made to let go: their dataset's trouble must not stop the others. */
  private async waitFor(share: Share): Promise<void> {
    this.waiters++
    this.shedding ??= setTimeout(() => this.shed(), PATIENCE).unref()
    await share.freed()
    this.waiters--
  }

  private shed(): void {
    this.shedding = this.waiters > 0 ? this.shedding?.refresh() : undefined
    if (this.shedding) for (const reader of this.readers) reader.shed(performance.now() - PATIENCE)
  }
}
