import { sleep } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { isSameTopic, type PartitionName, type SourcePartition } from '../../core/source.ts'
import type { Dataset } from '../../lake/lake.ts'
import { openSnapshot } from '../../lake/snapshot.ts'
import { readLetterRuns } from '../../letters/read.ts'
import { POSITION_LOST } from '../../sink/holds.ts'
import { endOfTime, scanEvents } from '../../sources/scan.ts'
import { partitionKey } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { PARALLEL_PARTITIONS, type PartitionFilter } from '../scope.ts'
import { type HoldStatus, type LogStanding, parkedFor, Standing } from '../status/standing.ts'

export const WAIT_POLL = 500

export interface PendingPartition extends PartitionName {
  dataset: string
  /** The next offset to land, and one that it must at least reach. */
  offset: string
  goal: string
}

/** What one partition must reach. Events that are written after the first look do not count, whatever their time. */
interface Goal {
  topicId: string
  written: number
  /** The offset of an event that was seen to be due. */
  awaited: number
  /** Known once the rest of the log has been searched for events that are out of order. */
  end?: number
  isReached?: boolean
}

/** Follows one table until it holds every event from before a time that has passed. */
export class Arrival {
  private readonly goals = new Map<string, Goal>()
  private table: Table | undefined

  constructor(
    private readonly dataset: Dataset,
    private readonly sources: SourcePartition[],
    private readonly time: number,
    private readonly signal?: AbortSignal,
  ) {}

  /**
   * The partitions that are not there yet. Throws `NeedsAttentionError` if one of them is parked.
   * @param current Kafka's partitions by `partitionKey`, which differ from the first ones if a topic was recreated
   */
  async pending(current: Map<string, SourcePartition>): Promise<PendingPartition[]> {
    const { dataset } = this
    const sources = this.sources.map((source) => current.get(partitionKey(source)) ?? source)
    this.table ??= await dataset.inspect()
    const standing = await Standing.of(dataset, this.table)
    // Its offsets may count rows as landed that it no longer has.
    const { refusal } = standing
    if (refusal) throw parked(dataset.name, parkedFor(dataset.name, refusal))
    const open = sources.filter((source) => !this.goals.get(partitionKey(source))?.isReached)
    const looks = await mapLimited(open, PARALLEL_PARTITIONS, async (source) => {
      const { topic, partition } = source
      const log = await standing.logOf(source)
      const goal = log.loss || standing.isTruncated(source) ? Infinity : await this.offsetToReach(source, log)
      if (goal === undefined) return []
      const hold = [standing.hold, standing.holdAt(source, log)].find((hold) => hold?.retryAt === null)
      if (hold) throw parked(`${dataset.name}: ${topic}/${partition}`, hold)
      return { dataset: dataset.name, topic, partition, offset: String(log.next), goal: String(goal) }
    })
    return looks.flat()
  }

  /** The rows of a `{record}` dataset reach their tables after the commit that moves its offsets. */
  async delivered(): Promise<void> {
    const { dataset, signal } = this
    if (!dataset.isByRecord) return
    async function undelivered() {
      const { tables, undelivered } = await openSnapshot(dataset)
      for (const table of tables) table.assertWritable()
      return new Set(undelivered.map(({ path }) => path))
    }
    for (let awaited = [...(await undelivered())]; awaited.length > 0; ) {
      await sleep(dataset.lake.clock, WAIT_POLL, signal)
      signal?.throwIfAborted()
      const still = await undelivered()
      awaited = awaited.filter((path) => still.has(path))
    }
  }

  /** Throws `NeedsAttentionError` if an event from before the time is a dead letter. One without a time may be. */
  async assertNoLetters(filter: PartitionFilter): Promise<void> {
    const { dataset, time, signal } = this
    const table = await dataset.open()
    const awaited = new Set(this.sources.map(partitionKey))
    let count = 0
    for await (const run of readLetterRuns(table, await dataset.letters(table), filter, { signal })) {
      if (awaited.has(partitionKey(run))) count += run.letters.filter(({ timestamp }) => (timestamp ?? 0) < time).length
    }
    if (count === 0) return
    const letters = count === 1 ? 'is a dead letter' : 'are dead letters'
    throw new NeedsAttentionError(`${dataset.name}: ${count} of the events up to that time ${letters}`, {
      remedy: commandLine`dlq replay --dataset ${dataset.name}`,
    })
  }

  /** Undefined once the partition is there. */
  private async offsetToReach(source: SourcePartition, log: LogStanding): Promise<number | undefined> {
    let goal = this.goals.get(partitionKey(source))
    if (!goal || !isSameTopic(goal.topicId, source.topicId))
      goal = { topicId: source.topicId, written: log.written, awaited: -1 }
    this.goals.set(partitionKey(source), goal)
    // A log that was cut short will never again hold what it did.
    const written = Math.min(goal.written, log.written)
    if (goal.end === undefined && log.next < written) {
      // A transaction that is still open may hold events of that time.
      if (log.end < written) return written
      const first = Math.min(await source.offsetAt(this.time), written)
      // Only what the daemon has not read by then has to be searched, which spares reading a backlog twice.
      if (goal.awaited < log.next) goal.awaited = await this.firstEvent(source, log.next, first)
      if (goal.awaited >= log.next) return first
      const end = await endOfTime(source, this.time, { from: log.next, to: written, signal: this.signal })
      goal.end = end > first ? end : log.next
    }
    const end = Math.min(goal.end ?? written, written)
    goal.isReached = log.next >= end
    return goal.isReached ? undefined : end
  }

  /** The first offset that holds an event, or -1. Nobody has to wait for markers, or what is aborted or compacted away. */
  private async firstEvent(source: SourcePartition, from: number, to: number): Promise<number> {
    let found = -1
    await scanEvents(source, { from, to, signal: this.signal }, (offset) => {
      found = offset
      return false
    })
    return found
  }
}

const parked = (what: string, { code, reason, remedy }: HoldStatus) =>
  new NeedsAttentionError(`${what} is parked: ${reason}`, {
    code: code === POSITION_LOST ? code : undefined,
    remedy: remedy ?? undefined,
  })
