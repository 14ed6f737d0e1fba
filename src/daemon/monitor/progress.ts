import type { Clock } from '../../core/clock.ts'
import type { Slice } from '../../core/slice.ts'
import type { OffsetRange, PartitionReader, SourcePartition } from '../../core/source.ts'
import { ageOf, LONGEST_TRANSACTION, stallOf } from '../../sink/stall.ts'

/** However often the monitor looks, the broker is asked no more often than this. */
const PROBE_INTERVAL = 1000
const FINEST_STEP = 1000
const MOST_STEPS = 128

/** A partition that notes how far it has been read and has landed, and so knows its lag. */
export class WatchedPartition implements SourcePartition {
  readonly topic: string
  readonly partition: number
  readonly topicId: string
  readonly writtenEnd: SourcePartition['writtenEnd']
  readonly divergence: SourcePartition['divergence']
  readonly leaderEpochBefore: SourcePartition['leaderEpochBefore']
  /** The table's offset, once a sink has told it. */
  private next: number | undefined
  private log: OffsetRange | undefined
  private probe: { at: number; running?: Promise<void> } = { at: -Infinity }
  /** The events below `end` were known to exist at this time, and have not all landed. */
  private behind: { end: number; since: number } | undefined
  /** Where the timestamps of the events that were read, and have not landed, rise by `step`. */
  private steps: { offset: number; time: number }[] = []
  private step = FINEST_STEP
  private readTo = 0
  private movedAt: number | undefined
  /** Since when the broker has been asked for the log's end in vain. */
  private unansweredSince: number | undefined
  private transactionSince: number | undefined

  constructor(
    readonly inner: SourcePartition,
    private readonly clock: Clock,
  ) {
    this.topic = inner.topic
    this.partition = inner.partition
    this.topicId = inner.topicId
    this.writtenEnd = inner.writtenEnd?.bind(inner)
    this.divergence = inner.divergence?.bind(inner)
    this.leaderEpochBefore = inner.leaderEpochBefore?.bind(inner)
  }

  range = () => this.inner.range()

  offsetAt = (time: number) => this.inner.offsetAt(time)

  read(from: number, leaderEpoch?: number): PartitionReader {
    const reader = this.inner.read(from, leaderEpoch)
    this.next ??= from
    return {
      ready: reader.ready?.bind(reader),
      close: () => reader.close(),
      next: async () => {
        const slice = await reader.next()
        if (slice) this.note(slice)
        return slice
      },
    }
  }

  landed(next: number): void {
    const isRewound = next < (this.next ?? 0)
    if (this.next !== undefined && next !== this.next) this.movedAt = this.clock.now()
    this.next = next
    if (this.behind && next >= this.behind.end) this.behind = undefined
    if (next >= this.readTo || isRewound) {
      this.steps = []
      this.step = FINEST_STEP
      this.readTo = next
    }
    this.steps.splice(
      0,
      this.steps.findLastIndex(({ offset }) => offset <= next),
    )
    this.inner.landed?.(next)
  }

  /** Whether events have waited too long without a commit, as far as the broker lets that be known. */
  isStalled(maxAge: number): boolean {
    const oldest = this.behind?.since ?? this.unansweredSince
    return !!stallOf({ oldest, openSince: this.transactionSince }, this.movedAt, this.clock.now(), maxAge)
  }

  /** In seconds, it is the age of the first event that waits: by its timestamp, or if unread, since it was seen. */
  get lag(): { offsets: number; seconds: number } | undefined {
    if (!this.log || this.next === undefined) return undefined
    const now = this.clock.now()
    const since = Math.min(this.steps[0]?.time ?? now, this.behind?.since ?? now, this.transactionSince ?? now, now)
    return { offsets: Math.max(this.log.end, this.readTo, this.next) - this.next, seconds: (now - since) / 1000 }
  }

  /** Asks where the log ends, which reading would not show of a partition that is held. Never rejects. */
  async learnEnd(): Promise<void> {
    const at = this.clock.now()
    if (!this.probe.running && Math.abs(at - this.probe.at) >= PROBE_INTERVAL) {
      this.unansweredSince ??= at
      this.probe = { at, running: this.askBroker(at) }
    }
    await this.probe.running
  }

  private async askBroker(at: number): Promise<void> {
    const log = await this.range().catch(() => undefined)
    this.log = log
    if (log) this.unansweredSince = undefined
    if (log && log.end > (this.next ?? log.start)) this.behind ??= { end: log.end, since: at }
    // A transaction that hangs keeps the partition still, so one that moves need not be asked about.
    const isStill = log && (ageOf(this.movedAt, at) ?? Infinity) > LONGEST_TRANSACTION
    this.transactionSince = isStill ? await this.inner.openSince?.().catch(() => undefined) : undefined
    this.probe = { at }
  }

  private note({ count, offsets, timestamps, nextOffset }: Slice): void {
    if (nextOffset <= this.readTo) return
    this.behind ??= { end: nextOffset, since: this.clock.now() }
    let threshold = (this.steps.at(-1)?.time ?? -Infinity) + this.step
    for (let index = 0; index < count; index++) {
      if (!(timestamps[index] >= threshold && offsets[index] >= this.readTo)) continue
      if (this.steps.length === MOST_STEPS) {
        this.steps = this.steps.filter((_, place) => place % 2 === 0)
        this.step *= 2
      }
      this.steps.push({ offset: offsets[index], time: timestamps[index] })
      threshold = timestamps[index] + this.step
    }
    this.readTo = nextOffset
  }
}
