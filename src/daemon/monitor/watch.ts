import type { DatasetConfig } from '../../config/load.ts'
import { homeTableName, readsTopic } from '../../config/routing.ts'
import type { Capacity } from '../../core/capacity/capacity.ts'
import { systemClock as clock } from '../../core/clock.ts'
import { mapLimited, within } from '../../core/concurrency.ts'
import type { Source, SourcePartition } from '../../core/source.ts'
import { readAttempts } from '../../sink/attempts.ts'
import type { DatasetSink } from '../../sink/dataset-sink.ts'
import { ageOf, lagOf, stallLimit, stallOf } from '../../sink/stall.ts'
import { firstEvent } from '../../sources/scan.ts'
import { movedAt, partitionKey, readPositions } from '../../table/positions.ts'
import { DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../../table/side-paths.ts'
import type { Shares, Sinks } from '../sinks.ts'
import { WatchedPartition } from './progress.ts'
import type { Elsewhere, HoldState, MemberState, TableState, UnreadPartition } from './state.ts'

/** Short of the second that Kubernetes gives a probe. A later answer serves the next look. */
const BROKER_WAIT = 500

/** Gathers one member's state. It costs nothing while nobody looks. */
export class MemberWatch {
  private watched: Shares<WatchedPartition> = new Map()

  private readonly elsewhere: ElsewhereWatch | undefined

  /** @param followed the datasets whose other partitions it also looks at */
  constructor(
    private readonly source: Source,
    private readonly capacity: Capacity,
    followed?: DatasetConfig[],
  ) {
    this.elsewhere = followed && new ElsewhereWatch(source, followed)
  }

  /** The member's partitions as the sinks are to get them. */
  partitions(assigned: Shares): Shares {
    const known = new Map([...this.watched.values()].flat().map((each) => [each.inner, each]))
    const watch = (partition: SourcePartition) => known.get(partition) ?? new WatchedPartition(partition, clock)
    this.watched = new Map(Array.from(assigned, ([table, partitions]) => [table, partitions.map(watch)]))
    return this.watched
  }

  async look(sinks: Sinks): Promise<MemberState> {
    const own = [...this.watched.values()].flat()
    const answers = Promise.all([...own.map((each) => each.learnEnd()), this.elsewhere?.look(sinks, own)])
    await within(BROKER_WAIT, answers, () => undefined)
    const { fetched, unpacked, rows } = this.capacity.memory
    return {
      isInGroup: 'membership' in this.source ? this.source.membership !== undefined : true,
      tables: Array.from(this.watched, ([name, partitions]) => this.tableState(name, sinks.sinkOf(name), partitions)),
      elsewhere: this.elsewhere?.state,
      memory: Object.entries({ fetched, unpacked, rows }).map(([stage, { used, limit }]) => ({ stage, used, limit })),
    }
  }

  private tableState(name: string, sink: DatasetSink, partitions: WatchedPartition[]): TableState {
    const holds = new Map<string | undefined, HoldState>()
    for (const [source, { hold, hang }] of sink.allAttempts) {
      const code = (hold ?? hang)?.code
      if (code) holds.set(source && partitionKey(source), { code, isParked: hold?.retryAt === null })
    }
    return {
      name,
      hold: holds.get(undefined),
      partitions: partitions.map((each) => ({
        ...{ topic: each.topic, partition: each.partition, lag: each.lag },
        level: this.capacity.turns.levelOf(each.topic),
        hold: holds.get(partitionKey(each)),
        isStalled: each.isStalled(sink.options.batch.maxAge),
      })),
    }
  }
}

const LOOK_INTERVAL = 5000
const READS_AT_ONCE = 16

/** By `partitionKey`: the table's offset, and when a commit last moved it. */
type Progress = Map<string, { next: number; movedAt: number | undefined }>

/** Follows the partitions that this member does not read, since it may be that no member does. */
class ElsewhereWatch {
  /** As of the last look that got its answers. */
  state: Elsewhere = { unread: [], missingTopics: [], contestedTopics: [] }
  private latest: { at: number; running?: Promise<void> } = { at: -Infinity }
  private readonly progress = new Map<DatasetSink, Progress>()

  constructor(
    private readonly source: Source,
    private readonly datasets: DatasetConfig[],
  ) {}

  /** Never rejects: a broker or a store that does not answer shows in the member's own state. */
  async look(sinks: Sinks, own: SourcePartition[]): Promise<void> {
    const at = clock.now()
    if (!this.latest.running && Math.abs(at - this.latest.at) >= LOOK_INTERVAL) {
      const running = this.survey(sinks, new Set(own.map(partitionKey)))
        .catch(() => {})
        .then(() => {
          this.latest = { at }
        })
      this.latest = { at, running }
    }
    await this.latest.running
  }

  private async survey(sinks: Sinks, own: Set<string>): Promise<void> {
    const all = await this.source.partitions()
    const others = sinks.byTableName(all.filter((source) => !own.has(partitionKey(source))))
    const unread = await mapLimited(others, READS_AT_ONCE, ([table, sources]) =>
      this.unreadOf(sinks.sinkOf(table), sources).catch(() => []),
    )
    const topics = new Set(all.map(({ topic }) => topic))
    this.state = {
      unread: unread.flat(),
      missingTopics: this.datasets.flatMap((dataset) => missingTopicsOf(dataset, topics)),
      contestedTopics: [...topics].filter((topic) => sinks.contested.has(topic)),
    }
  }

  private async unreadOf(sink: DatasetSink, sources: SourcePartition[]): Promise<UnreadPartition[]> {
    const { name, state, batch } = sink.options
    const stalledAmong = async (progress: Progress) =>
      (await Promise.all(sources.map((source) => stalled(name, source, progress, batch.maxAge)))).flat()
    // The store costs money, so it is asked only if what is known of the table gives cause.
    const known = this.progress.get(sink)
    if (known && (await stalledAmong(known)).length === 0) return []
    const table = await sink.currentTable()
    const progress: Progress = new Map()
    for (const [key, each] of readPositions(table))
      progress.set(key, { next: each.next, movedAt: movedAt(table, each) })
    this.progress.set(sink, progress)

    // The member that holds such a partition reports it itself.
    async function isHeld(path: string) {
      const attempts = await readAttempts(state, path)
      return !!(attempts?.hold ?? attempts?.hang)
    }
    const suspects = await stalledAmong(progress)
    if (suspects.length === 0 || (await isHeld(DATASET_ATTEMPTS_PATH))) return []
    const held = await mapLimited(suspects, READS_AT_ONCE, (each) => isHeld(partitionAttemptsPath(each)))
    return suspects.filter((_, index) => !held[index])
  }
}

async function stalled(dataset: string, source: SourcePartition, progress: Progress, maxAge: number) {
  const { topic, partition } = source
  const { next, movedAt } = progress.get(partitionKey(source)) ?? {}
  const now = clock.now()
  if ((ageOf(movedAt, now) ?? Infinity) <= stallLimit(maxAge)) return []
  const { start, end } = await source.range()
  const oldest = (await firstEvent(source, { from: next ?? start, to: end }))?.timestamp
  if (!stallOf({ oldest }, movedAt, now, maxAge)) return []
  const lag = { offsets: end - (next ?? start), seconds: lagOf({ oldest }, movedAt, now) / 1000 }
  return [{ dataset, topic, partition, lag }]
}

function missingTopicsOf(dataset: DatasetConfig, existing: Set<string>): Elsewhere['missingTopics'] {
  const missing = dataset.topics.filter(({ name }) => !existing.has(name))
  if (missing.length > 0)
    return missing.map(({ name }) => ({ dataset: homeTableName(dataset.name, name), topic: name }))
  return [...existing].some((topic) => readsTopic(dataset, topic)) ? [] : [{ dataset: dataset.name }]
}
