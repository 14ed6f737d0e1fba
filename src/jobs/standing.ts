import { NeedsAttentionError } from '../core/errors.ts'
import type { OffsetRange, PartitionName, SourcePartition } from '../core/source.ts'
import { type AttemptRecord, DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../retry/attempt-log.ts'
import { POSITION_LOST, TRUNCATED, takeoverRemedy } from '../sink/holds.ts'
import { awaitsTakeover, type Position, partitionKey, readPositions } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { lostPosition } from './epochs.ts'
import { type HoldStatus, holdOf, parkedFor, readAttemptFiles } from './holds.ts'
import type { Target } from './target.ts'

/** A partition's log, beside the table's position in it. */
export interface LogStanding extends OffsetRange {
  /** The end, open transactions included. */
  written: number
  /** The offset that would be read next. */
  next: number
  /** Why it cannot be, and the command that accepts that. */
  loss: string | undefined
}

/** Where a table stands, as of one look. Kafka is asked afterwards, so that a commit in between looks like no loss. */
export class Standing {
  /** By `partitionKey`. */
  readonly positions: Map<string, Position>
  private readonly begunTopics: Set<string>

  private constructor(
    readonly target: Target,
    readonly table: Table,
    readonly attempts: Map<string, AttemptRecord>,
  ) {
    this.positions = readPositions(table)
    this.begunTopics = new Set(Array.from(this.positions.values(), ({ topic }) => topic))
  }

  static async of(target: Target, table: Table): Promise<Standing> {
    await table.refresh()
    return new Standing(target, table, await readAttemptFiles(target.store))
  }

  /** What holds the whole dataset, whether or not a daemon has met it yet. */
  get hold(): HoldStatus | null {
    const stored = holdOf(this.target.name, this.attempts.get(DATASET_ATTEMPTS_PATH))
    if (stored) return stored
    try {
      this.table.assertWritable()
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
      return parkedFor(this.target.name, 'NEEDS_ATTENTION', error.message)
    }
    return awaitsTakeover(this.table)
      ? parkedFor(this.target.name, 'NEEDS_ATTENTION', takeoverRemedy(this.target.name, this.table))
      : null
  }

  /** The same for one partition. */
  holdAt(partition: PartitionName, log?: LogStanding): HoldStatus | null {
    const stored = holdOf(this.target.name, this.attempts.get(partitionAttemptsPath(partition)))
    return log?.loss && stored?.code !== POSITION_LOST ? parkedFor(this.target.name, POSITION_LOST, log.loss) : stored
  }

  /** Whether a daemon saw the log end before the position. It may have grown back since. */
  isTruncated(partition: PartitionName): boolean {
    const hold = this.attempts.get(partitionAttemptsPath(partition))?.hold
    return hold?.fault === TRUNCATED && hold.cut?.epoch === this.positions.get(partitionKey(partition))?.epoch
  }

  /** Whether `startFrom` no longer applies to the topic. */
  hasBegun(topic: string): boolean {
    return this.begunTopics.has(topic)
  }

  async logOf(source: SourcePartition): Promise<LogStanding> {
    const range = await source.range()
    const written = (await source.writtenEnd?.()) ?? range.end
    const position = this.positions.get(partitionKey(source))
    if (position) {
      const loss = lostPosition(this.target.name, position, source, { start: range.start, end: written })
      return { ...range, written, next: position.topicId === source.topicId ? position.next : range.start, loss }
    }
    const from = this.hasBegun(source.topic) ? 'earliest' : this.target.startFrom
    return { ...range, written, next: await offsetFor(from, source, range), loss: undefined }
  }
}

/** A number is a time. */
export async function offsetFor(place: Target['startFrom'], source: SourcePartition, { start, end }: OffsetRange) {
  return place === 'earliest' ? start : place === 'latest' ? end : source.offsetAt(place)
}
