import { NeedsAttentionError } from '../../core/errors.ts'
import type { OffsetRange, PartitionName, PositionLostError, SourcePartition } from '../../core/source.ts'
import type { Target } from '../../lake/target.ts'
import type { Hang } from '../../sink/attempts.ts'
import { type AttemptRecord, DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../../sink/attempts.ts'
import { findLoss, POSITION_LOST, positionLost, TRUNCATED, takeoverNeeded } from '../../sink/holds.ts'
import {
  addedLaterTest,
  awaitsTakeover,
  isInTopic,
  type Position,
  partitionKey,
  readPositions,
  startAt,
} from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { type HoldStatus, holdOf, parkedFor, readAttemptFiles } from './holds.ts'

/** A partition's log, beside the table's position in it. */
export interface LogStanding extends OffsetRange {
  /** The end, open transactions included. */
  written: number
  /** The offset that would be read next. */
  next: number
  /** Why it cannot be, with the command that accepts that. */
  loss: PositionLostError | undefined
}

/** Where a table stands, as of one look. Kafka is asked afterwards, so that a commit in between looks like no loss. */
export class Standing {
  /** By `partitionKey`. */
  readonly positions: Map<string, Position>
  private readonly begunTopics: Set<string>
  private readonly isAddedLater: (partition: PartitionName) => boolean

  private constructor(
    readonly target: Target,
    readonly table: Table,
    readonly attempts: Map<string, AttemptRecord>,
  ) {
    this.positions = readPositions(table)
    this.isAddedLater = addedLaterTest(this.positions.values())
    this.begunTopics = new Set(Array.from(this.positions.values(), ({ topic }) => topic))
  }

  static async of(target: Target, table: Table): Promise<Standing> {
    await table.refresh()
    return new Standing(target, table, await readAttemptFiles(target.store))
  }

  /** What holds the whole dataset, whether or not a daemon has met it yet. */
  get hold(): HoldStatus | null {
    const { target, table } = this
    const stored = holdOf(target.name, this.attempts.get(DATASET_ATTEMPTS_PATH))
    const found = refusalOf(table) ?? (awaitsTakeover(table) ? takeoverNeeded(target.name, table) : undefined)
    return found ? { ...parkedFor(target.name, found), attempts: stored?.attempts ?? [] } : stored
  }

  /** The same for one partition. */
  holdAt(partition: PartitionName, log?: LogStanding): HoldStatus | null {
    const { name } = this.target
    const stored = holdOf(name, this.attempts.get(partitionAttemptsPath(partition)))
    // Only a daemon that saw the log when it was short knows where it was cut.
    if (!log?.loss || (log.loss.loss.kind === 'truncated' && this.isTruncated(partition))) return stored
    return { ...parkedFor(name, log.loss), attempts: stored?.code === POSITION_LOST ? stored.attempts : [] }
  }

  /** What a daemon has long been waiting for, for one partition or for the dataset. */
  hangAt(partition?: PartitionName): Hang | undefined {
    return this.attempts.get(partition ? partitionAttemptsPath(partition) : DATASET_ATTEMPTS_PATH)?.hang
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
    const position = this.positions.get(partitionKey(source)) ?? (this.isAddedLater(source) && startAt(source, 0))
    if (position) {
      const found = await findLoss(position, source, { start: range.start, end: written })
      const loss = found && positionLost(this.target.name, source, found)
      return { ...range, written, next: isInTopic(position, source) ? position.next : range.start, loss }
    }
    const from = this.hasBegun(source.topic) ? 'earliest' : this.target.startFrom
    return { ...range, written, next: await offsetFor(from, source, range), loss: undefined }
  }
}

/** Why Sluice must not write to the table, if so. */
export function refusalOf(table: Table): NeedsAttentionError | undefined {
  try {
    table.assertWritable()
    return undefined
  } catch (error) {
    if (error instanceof NeedsAttentionError) return error
    throw error
  }
}

/** A number is a time. */
export async function offsetFor(place: Target['startFrom'], source: SourcePartition, { start, end }: OffsetRange) {
  return place === 'earliest' ? start : place === 'latest' ? end : source.offsetAt(place)
}
