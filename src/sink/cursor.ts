import { NO_TOPIC_ID, type SourcePartition } from '../core/source.ts'
import type { EpochName } from '../table/adjustments.ts'
import { isInTopic, leaderEpochOf, noTallies, type Position, TALLIES } from '../table/positions.ts'
import type { AttemptLog } from './attempts.ts'

/** How far one partition has come: in the table, and in the open batch. */
export class Cursor {
  readonly epoch: number
  /** The first offset that is in neither. NaN until a partition that the table has never read has begun. */
  next: number
  /** Kafka's leader epoch for the offset before `next`. */
  leaderEpoch: number | undefined
  /** That of the slice which is being fed to the writer. */
  sliceEpoch: number | undefined
  private start: number
  private hasMoved = false

  constructor(
    readonly source: SourcePartition,
    readonly attempts: AttemptLog,
    public committed: Position | undefined,
  ) {
    this.epoch = committed?.epoch ?? 0
    this.start = committed?.start ?? Number.NaN
    this.next = committed?.next ?? Number.NaN
    this.leaderEpoch = committed && leaderEpochOf(committed)
  }

  get epochName(): EpochName {
    return { topic: this.source.topic, partition: this.source.partition, epoch: this.epoch }
  }

  /** Whether neither the table nor the batch holds anything of this partition. */
  get isUnread(): boolean {
    return !this.committed && !this.hasMoved
  }

  beginAt(offset: number): void {
    this.start = offset
    this.next = offset
  }

  moveTo(next: number): void {
    if (next > this.next) this.leaderEpoch = this.sliceEpoch
    this.next = next
    this.hasMoved = true
  }

  /** Tells the source how far the table has come. */
  announce(): void {
    const { committed, source } = this
    if (committed && isInTopic(committed, source)) source.landed?.(committed.next)
  }

  /** The position of a commit that takes the partition to a place which the cursor has been at. */
  positionAt({ next, leaderEpoch }: Pick<Cursor, 'next' | 'leaderEpoch'>, added = noTallies()): Position {
    const { topic, partition, topicId } = this.committed ?? this.source
    const tallies = { ...(this.committed?.tallies ?? noTallies()) }
    for (const tally of TALLIES) tallies[tally] += added[tally]
    const position = {
      ...this.committed,
      topic,
      partition,
      topicId,
      epoch: this.epoch,
      start: this.start,
      next,
      tallies,
    }
    if (topicId === NO_TOPIC_ID && this.source.topicId !== NO_TOPIC_ID) position.gainedTopicId ??= this.source.topicId
    return leaderEpoch === undefined ? position : { ...position, leaderEpoch, leaderEpochAt: next }
  }
}
