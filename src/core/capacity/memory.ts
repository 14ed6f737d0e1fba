/** One part of the budget. */
export class Share {
  used = 0
  private fall: Promise<void> | undefined
  private resolveFall = () => {}

  constructor(readonly limit: number) {}

  add(bytes: number): void {
    this.used += bytes
    if (bytes < 0) this.wake()
  }

  /** Counts the bytes until the work is over. */
  during<T>(bytes: number, work: Promise<T>): Promise<T> {
    this.add(bytes)
    return work.finally(() => this.add(-bytes))
  }

  /** Whether anyone waits for some of it to be given back. */
  get isWanted(): boolean {
    return this.fall !== undefined
  }

  /** Resolves when some of it is next given back. */
  freed(): Promise<void> {
    this.fall ??= new Promise((resolve) => {
      this.resolveFall = resolve
    })
    return this.fall
  }

  wake(): void {
    if (this.fall) this.resolveFall()
    this.fall = undefined
  }
}

/** What one writer holds of the memory for rows. */
export interface Account {
  set(bytes: number): void
  /** Nothing if the holder may take in more; else a promise that resolves when that may have changed. */
  obstacle(): Promise<void> | undefined
  close(): void
}

interface Holder {
  bytes: number
  flush: (() => void) | undefined
  isFlushing: boolean
}

/** Above this much of the share, the largest holders are flushed. The rest is room to encode and upload them. */
const FLUSH_AT = 0.65
/** What a writer takes with no rows, in compiled code and its table's state. Many writers leave less for rows. */
const WRITER_BYTES = 128 << 10
const MOST_STANDING = 0.4
/** Above this much, only small holders go on, so that one whose store hangs cannot take everything. */
const CROWDED_AT = 0.85
/** Above this much none does. The rest is for the step that the last one takes. */
const FULL_AT = 0.94

/** The share for rows and letters, from their decoding until the store has them. Uploads count without a holder. */
class RowShare extends Share {
  private readonly holders = new Set<Holder>()
  /** What the holders have, but for those that have been asked to flush. */
  private staying = 0

  get holderCount(): number {
    return this.holders.size
  }

  /** @param flush asks the holder to write out all that it holds. It is not called again until that is done. */
  open(flush?: () => void): Account {
    const holder: Holder = { bytes: 0, flush, isFlushing: false }
    this.holders.add(holder)
    const set = (bytes: number) => {
      if (this.holders.has(holder)) this.update(holder, bytes)
    }
    return {
      set,
      obstacle: () => (this.admits(holder) ? undefined : this.freed()),
      close: () => {
        set(0)
        this.holders.delete(holder)
        this.wake()
      },
    }
  }

  private admits({ bytes }: Holder): boolean {
    const { used, limit } = this
    return (
      used < limit * CROWDED_AT ||
      (used < limit * FULL_AT && bytes <= (limit * (FULL_AT - CROWDED_AT)) / this.holders.size)
    )
  }

  private update(holder: Holder, bytes: number): void {
    if (!holder.isFlushing) this.staying -= holder.bytes
    if (bytes === 0) holder.isFlushing = false
    if (!holder.isFlushing) this.staying += bytes
    this.add(bytes - holder.bytes)
    holder.bytes = bytes
    const standing = Math.min(this.holders.size * WRITER_BYTES, this.limit * MOST_STANDING)
    while (this.staying + standing > this.limit * FLUSH_AT && this.flushLargest());
  }

  private flushLargest(): boolean {
    let largest: Holder | undefined
    for (const holder of this.holders) {
      if (holder.flush && !holder.isFlushing && holder.bytes > (largest?.bytes ?? 0)) largest = holder
    }
    if (!largest) return false
    largest.isFlushing = true
    this.staying -= largest.bytes
    largest.flush?.()
    return true
  }
}

/**
 * One thread's part of `bufferMemory`. Each stage has a share of its own and waits only for later stages, so that a
 * full one can always drain.
 */
export class MemoryBudget {
  /** Replies from brokers. */
  readonly fetched: Share
  /** Decompressed batches, and the indexes of their events. */
  readonly unpacked: Share
  readonly rows: RowShare

  constructor(readonly limit = 256 << 20) {
    this.fetched = new Share(limit / 4)
    this.unpacked = new Share(limit / 8)
    this.rows = new RowShare((limit * 5) / 8)
  }

  get isReadingBlocked(): boolean {
    return this.fetched.isWanted || this.unpacked.isWanted
  }

  get used(): number {
    return this.fetched.used + this.unpacked.used + this.rows.used
  }
}
