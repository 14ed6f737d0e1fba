import type { DatasetConfig } from '../../config/load.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError, type Problem, when } from '../../core/errors.ts'
import type { CountedAttempt } from '../../core/policy.ts'
import type { OffsetRange, PartitionName, PositionLostError, SourcePartition } from '../../core/source.ts'
import type { Dataset } from '../../lake/lake.ts'
import { type AttemptRecord, type Hang, readAttempts } from '../../sink/attempts.ts'
import { findLoss, POSITION_LOST, positionLost, remedyOf, TRUNCATED, takeoverNeeded } from '../../sink/holds.ts'
import type { Store } from '../../store/store.ts'
import {
  addedLaterTest,
  awaitsTakeover,
  isInTopic,
  type Position,
  partitionKey,
  readPositions,
  startAt,
} from '../../table/positions.ts'
import { ATTEMPTS_FOLDER, DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../../table/side-paths.ts'
import type { Table } from '../../table/table.ts'
import { PARALLEL_PARTITIONS } from '../scope.ts'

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
    readonly dataset: Dataset,
    readonly table: Table,
    readonly attempts: Map<string, AttemptRecord>,
    /** Why Sluice must not write to the table, if so. */
    readonly refusal: NeedsAttentionError | undefined,
  ) {
    this.positions = readPositions(table)
    this.isAddedLater = addedLaterTest(this.positions.values())
    this.begunTopics = new Set(Array.from(this.positions.values(), ({ topic }) => topic))
  }

  static async of(dataset: Dataset, table: Table): Promise<Standing> {
    await table.refresh()
    const attempts = await readAttemptFiles(dataset.state)
    return new Standing(dataset, table, attempts, table.writeRefusal() ?? (await table.side.loss()))
  }

  /** What holds the whole dataset, whether or not a daemon has met it yet. */
  get hold(): HoldStatus | null {
    const { dataset, table } = this
    const stored = holdOf(dataset.name, this.attempts.get(DATASET_ATTEMPTS_PATH))
    const found = this.refusal ?? (awaitsTakeover(table) ? takeoverNeeded(dataset.name, table) : undefined)
    return found ? { ...parkedFor(dataset.name, found), attempts: stored?.attempts ?? [] } : stored
  }

  /** The same for one partition. */
  holdAt(partition: PartitionName, log?: LogStanding): HoldStatus | null {
    const { name } = this.dataset
    const record = this.attempts.get(partitionAttemptsPath(partition))
    // A daemon may write about a cut that has been accepted since, or wait at an event that the log has lost.
    const isOver =
      record?.hold?.fault === TRUNCATED
        ? !this.isTruncated(partition)
        : Number(record?.hold?.cut?.offset) >= (log?.written ?? Infinity) && record?.hold?.retryAt !== null
    const stored = isOver ? null : holdOf(name, record)
    if (!log?.loss) return stored
    // Without leader epochs, only a daemon that saw the log when it was short knows where it was cut.
    const { loss } = log.loss
    if (loss.kind === 'truncated' && !loss.isExact && this.isTruncated(partition)) return stored
    return { ...parkedFor(name, log.loss), attempts: stored?.code === POSITION_LOST ? stored.attempts : [] }
  }

  /** The hold, of the dataset or of the partition, that only a person can end. */
  parkingOf(partition: PartitionName, log: LogStanding): HoldStatus | undefined {
    return [this.hold, this.holdAt(partition, log)].find((hold): hold is HoldStatus => hold?.retryAt === null)
  }

  /** Whether reading cannot go on from the position, by what the log shows now or a daemon has seen. */
  isLost(partition: PartitionName, log: LogStanding | undefined): boolean {
    return !!log?.loss || this.isTruncated(partition)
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
      const loss = found && positionLost(this.dataset.name, source, found)
      return { ...range, written, next: isInTopic(position, source) ? position.next : range.start, loss }
    }
    const from = this.hasBegun(source.topic) ? 'earliest' : this.dataset.config.startFrom
    return { ...range, written, next: await offsetFor(from, source, range), loss: undefined }
  }
}

/** A number is a time. */
export async function offsetFor(
  place: DatasetConfig['startFrom'],
  source: SourcePartition,
  { start, end }: OffsetRange,
) {
  return place === 'earliest' ? start : place === 'latest' ? end : source.offsetAt(place)
}

/** Why work does not go on. */
export interface HoldStatus {
  code: string
  reason: string
  /** An ISO time, or null if it is parked until a person acts. */
  retryAt: string | null
  /** The failures of this kind, oldest first; at most the last 100. */
  attempts: CountedAttempt[]
  /** The command to type, once its cause is mended or accepted. */
  remedy: string | null
}

export function parkedFor(dataset: string, problem: Omit<Problem, 'code'> & { code: string }): HoldStatus {
  const { code, reason } = problem
  return { code, reason, retryAt: null, attempts: [], remedy: remedyOf(dataset, problem) ?? null }
}

/** A table's stored attempts, by path. A damaged file reads as the hold that it is to the daemon. */
export async function readAttemptFiles(state: Store): Promise<Map<string, AttemptRecord>> {
  const paths = (await state.list(ATTEMPTS_FOLDER)).map(({ path }) => path).filter((path) => path.endsWith('.json'))
  const records = await mapLimited(paths, PARALLEL_PARTITIONS, (path) => readAttempts(state, path).catch(asHold))
  return new Map(records.flatMap((record, index) => (record ? [[paths[index], record]] : [])))
}

const asHold = when(NeedsAttentionError, ({ message }): AttemptRecord => {
  return { hold: { fault: 'damaged', code: 'NEEDS_ATTENTION', error: message, retryAt: null }, faults: {} }
})

export function holdOf(dataset: string, record: AttemptRecord | undefined): HoldStatus | null {
  if (!record?.hold) return null
  const { code, error, remedy, retryAt, fault } = record.hold
  const attempts = record.faults[fault]?.attempts ?? []
  return {
    ...parkedFor(dataset, { code, reason: error, remedy }),
    attempts,
    ...(retryAt !== null && { retryAt, remedy: remedy ?? null }),
  }
}
