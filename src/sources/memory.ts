import { randomUUID } from 'node:crypto'
import { type SliceEvent, sliceOf } from '../core/slice.ts'
import { type PartitionReader, PositionLostError, type Source, type SourcePartition } from '../core/source.ts'

export type Message = Partial<Omit<SliceEvent, 'offset'>> & { offset?: number }

/** A partition's log in memory, for demos and tests. */
export class MemoryPartition implements SourcePartition {
  /** The most events that a slice holds. */
  sliceSize = 500
  private events: SliceEvent[] = []
  private start = 0
  private end = 0
  /** Where each leader epoch ends, but for the current one, whose number is this list's length. */
  private epochEnds: number[] = []
  private waiting: (() => void)[] = []

  constructor(
    readonly topic: string,
    readonly partition: number,
    readonly topicId: string,
  ) {}

  /** A message may name its offset, to leave a hole as compaction does. */
  append(messages: Iterable<Message>): void {
    for (const { offset = this.end, timestamp = Date.now(), key = null, value = null, headers = [] } of messages) {
      this.events.push({ offset: BigInt(offset), timestamp, key, value, headers })
      this.end = offset + 1
    }
    this.wake()
  }

  /** Keeps only this range, as retention does at the start and an unclean election at the end. */
  keep(start: number, end = this.end): void {
    this.events = this.events.filter(({ offset }) => offset >= start && offset < end)
    if (end < this.end) this.epochEnds = [...this.epochEnds, end].map((each) => Math.min(each, end))
    this.start = start
    this.end = end
    this.wake()
  }

  async range() {
    return { start: this.start, end: this.end }
  }

  async offsetAt(time: number): Promise<number> {
    return Number(this.events.find(({ timestamp }) => timestamp !== null && timestamp >= time)?.offset ?? this.end)
  }

  async divergence(next: number, leaderEpoch: number): Promise<number | undefined> {
    return this.epochEnds[leaderEpoch] < next ? this.epochEnds[leaderEpoch] : undefined
  }

  async leaderEpochBefore(next: number): Promise<number> {
    return this.epochEnds.findLastIndex((end) => end < next) + 1
  }

  read(from: number, lastEpoch = Number.NaN): PartitionReader {
    let expected = from
    let leaderEpoch = lastEpoch
    let isClosed = false
    return {
      next: async () => {
        while (!isClosed && expected === this.end) await new Promise<void>((resolve) => this.waiting.push(resolve))
        if (isClosed) return null
        if (expected < this.start || expected > this.end) {
          const kind = expected < this.start ? 'expired' : 'truncated'
          throw new PositionLostError(this.topic, this.partition, { kind, expected, range: await this.range() })
        }
        const at = this.epochEnds[leaderEpoch]
        if (at < expected) throw new PositionLostError(this.topic, this.partition, { kind: 'diverged', expected, at })
        leaderEpoch = this.epochEnds.findLastIndex((end) => end <= expected) + 1
        const end = this.epochEnds[leaderEpoch] ?? this.end
        const first = this.indexOf(expected)
        const events = this.events.slice(first, first + this.sliceSize).filter(({ offset }) => offset < end)
        expected = Math.min(Number(this.events[first + events.length]?.offset ?? end), end)
        return { ...sliceOf(this.topic, this.partition, events, expected), leaderEpoch }
      },
      close: () => {
        isClosed = true
        this.wake()
      },
    }
  }

  private indexOf(offset: number): number {
    // Holes only ever put an event before the place that its offset would give it.
    let index = Math.min(offset - this.start, this.events.length)
    while (index > 0 && this.events[index - 1].offset >= offset) index--
    return index
  }

  private wake(): void {
    for (const resolve of this.waiting.splice(0)) resolve()
  }
}

/** Topics in memory, all of whose partitions go to whoever starts the source. It may be started again. */
export class MemorySource implements Source {
  private readonly topics = new Map<string, MemoryPartition[]>()
  private assigned: ((partitions: SourcePartition[]) => void) | undefined

  /** Replaces a topic of the same name. */
  createTopic(topic: string, count = 1, topicId: string = randomUUID()): MemoryPartition[] {
    const partitions = Array.from({ length: count }, (_, partition) => new MemoryPartition(topic, partition, topicId))
    this.topics.set(topic, partitions)
    this.assigned?.([...this.topics.values()].flat())
    return partitions
  }

  async start(assigned: (partitions: SourcePartition[]) => void): Promise<void> {
    this.assigned = assigned
    assigned(await this.partitions())
  }

  async partitions(): Promise<MemoryPartition[]> {
    return [...this.topics.values()].flat()
  }

  async stop(): Promise<void> {
    this.assigned = undefined
  }
}
