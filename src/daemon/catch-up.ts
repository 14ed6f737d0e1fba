import { nearest } from '../config/problems.ts'
import { systemClock as clock, sleep } from '../core/clock.ts'
import { aborted, forEachLimited } from '../core/concurrency.ts'
import { explain, messageOf, NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { exponentialBackoff } from '../core/retry.ts'
import { type OffsetRange, type Source, type SourcePartition, withOverrides } from '../core/source.ts'
import { type Hold, readAttempts } from '../sink/attempts.ts'
import type { DatasetSink } from '../sink/dataset-sink.ts'
import { remedyOf } from '../sink/holds.ts'
import { isInTopic, partitionKey, readPositions } from '../table/positions.ts'
import { DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../table/side-paths.ts'
import type { MergeService } from './merge-service.ts'
import type { Shares, Sinks } from './sinks.ts'

const OTHER_MEMBERS_POLL = 500
/** A stored hold may be from an earlier run, and its member about to find the cause mended. */
const HOLD_PATIENCE = 10_000
const PARALLEL_REQUESTS = 1024

/** Reading up to the log ends seen at start, or up to a time, or up to whichever comes first. */
export class CatchUp {
  private readonly goals = new Map<string, { source: SourcePartition; range: OffsetRange }>()
  private missingTopics: string[] = []
  private parkedSince = Infinity
  private awaited: { place: string; since: number } | undefined
  private nudge = new AbortController()
  /** While the time to stop at is yet to come, there is no offset to stop at. */
  private early: { time: number; source: Source; bounded: WeakMap<SourcePartition, SourcePartition> } | undefined

  constructor(
    private readonly log: Log,
    private readonly signal: AbortSignal,
    private readonly goal: { untilCaughtUp?: boolean; until?: number },
  ) {}

  /** A partition that has appeared since the start has nothing to catch up with. */
  readonly until = (partition: SourcePartition) =>
    this.early ? Infinity : (this.goals.get(partitionKey(partition))?.range.end ?? 0)

  /** The partitions as the sinks are to get them. */
  bound(shares: Shares): Shares {
    const { early } = this
    if (!early) return shares
    const { bounded, time } = early
    for (const each of [...shares.values()].flat()) if (!bounded.has(each)) bounded.set(each, endingAt(each, time))
    return new Map(
      Array.from(shares, ([table, own]) => [table, own.map((each) => bounded.get(each) as SourcePartition)]),
    )
  }

  /** Call when a sink has reached its end, or the partitions have changed. */
  readonly recheck = () => this.nudge.abort()

  async findEnds(source: Source): Promise<void> {
    const { until: time, untilCaughtUp } = this.goal
    if (time === undefined || untilCaughtUp || time <= clock.now()) await this.learnEnds(source)
    else this.early = { time, source, bounded: new WeakMap() }
  }

  private async learnEnds(source: Source): Promise<void> {
    const { until: time } = this.goal
    for (let failures = 1; !this.signal.aborted; failures++) {
      // A source that is out of reach says so itself.
      let level: 'debug' | 'warn' = 'debug'
      try {
        const partitions = await source.partitions()
        level = 'warn'
        this.missingTopics = await describeMissingTopics(source)
        return await forEachLimited(partitions, PARALLEL_REQUESTS, async (source) => {
          const range = await source.range()
          const end = time === undefined ? range.end : await source.offsetAt(time)
          this.goals.set(partitionKey(source), { source, range: { ...range, end } })
        })
      } catch (error) {
        if (!this.signal.aborted)
          this.log[level]({ reason: messageOf(error), waiting: true }, "cannot learn the topics' ends yet")
        await sleep(clock, exponentialBackoff({ initial: 250, max: 10_000 }).delay(failures) as number, this.signal)
      }
    }
  }

  /** Resolves once the tables have reached the ends, and are merged, whichever member wrote them. Rejects if something is parked or a topic is missing. */
  async reached(sinks: Sinks, assigned: () => Shares, merges?: MergeService): Promise<void> {
    if (this.early) {
      const { time, source } = this.early
      while (clock.now() < time && !this.signal.aborted) await sleep(clock, time - clock.now(), this.signal)
      await this.learnEnds(source)
      this.early = undefined
      sinks.assign(assigned())
    }
    while (!this.signal.aborted) {
      this.nudge = new AbortController()
      const { signal } = this.nudge
      const mine = assigned()
      const elsewhere =
        [...sinks.byTable.values()].every((sink) => sink.isAtEnd) && (await this.parkedElsewhere(sinks, mine))
      if (elsewhere && mine === assigned()) {
        const parked = [...sinks.byTable].flatMap(([table, { holds }]) =>
          holds.filter(({ hold }) => hold.retryAt === null).map(({ source, hold }) => describe(table, source, hold)),
        )
        const problems = [...new Set([...parked, ...elsewhere]), ...sinks.contested.values(), ...this.missingTopics]
        const read = sinks.byTableName(Array.from(this.goals.values(), ({ source }) => source))
        for (const { target, hold } of (await merges?.finish(sinks.datasetsIn(read), this.signal)) ?? [])
          problems.push(`the merge into ${target.name} is parked: ${explainHold(target.dataset.name, hold)}`)
        if (problems.length > 0) throw new NeedsAttentionError(problems.join('\n'))
        return
      }
      await sleep(clock, OTHER_MEMBERS_POLL, signal)
    }
  }

  /** What is parked among the partitions of other members; null while one of them is still on its way. */
  private async parkedElsewhere(sinks: Sinks, mine: Shares): Promise<string[] | null> {
    const ours = new Set([...mine.values()].flat().map(partitionKey))
    const awaited = [...this.goals].flatMap(([key, { source, range }]) =>
      !ours.has(key) && range.end > range.start ? source : [],
    )
    const parked: string[] = []
    for (const [dataset, sources] of sinks.byTableName(awaited)) {
      const found = await this.parkedIn(sinks.sinkOf(dataset), sources).catch((error) => {
        const { code, reason, remedy, stack } = problemOf(error)
        if (error instanceof NeedsAttentionError) return [describe(dataset, undefined, { code, error: reason, remedy })]
        this.log.warn({ dataset, code, reason, stack, waiting: true }, 'cannot tell how far other members have come')
        return null
      })
      if (!found) {
        this.parkedSince = Infinity
        return null
      }
      parked.push(...found)
    }
    if (parked.length === 0) return parked
    this.parkedSince = Math.min(this.parkedSince, clock.now())
    return clock.now() - this.parkedSince < HOLD_PATIENCE ? null : parked
  }

  /** The same for one table. */
  private async parkedIn(sink: DatasetSink, sources: SourcePartition[]): Promise<string[] | null> {
    const { name, state } = sink.options
    const positions = readPositions(await sink.currentTable())
    const parked: string[] = []
    for (const source of sources) {
      const position = positions.get(partitionKey(source))
      if (position && isInTopic(position, source) && position.next >= this.until(source)) continue
      const own = (await readAttempts(state, partitionAttemptsPath(source)))?.hold
      const hold = own?.retryAt === null ? own : (await readAttempts(state, DATASET_ATTEMPTS_PATH))?.hold
      if (hold?.retryAt !== null) {
        this.noteWait(name, source, position?.next, hold)
        return null
      }
      parked.push(describe(name, hold === own ? source : undefined, hold))
    }
    return parked
  }

  /** Says so when another member's partition stands still. */
  private noteWait(dataset: string, source: SourcePartition, next: number | undefined, hold?: Hold): void {
    const place = `${dataset} ${partitionKey(source)}/${next}`
    if (this.awaited?.place !== place) this.awaited = { place, since: clock.now() }
    if (clock.now() - this.awaited.since < HOLD_PATIENCE) return
    const { topic, partition } = source
    const fields = { dataset, topic, partition, offset: next?.toString(), code: hold?.code, reason: hold?.error }
    this.log.warn({ ...fields, waiting: true }, 'waiting for another member to land its partition')
  }
}

async function describeMissingTopics(source: Source): Promise<string[]> {
  const { missing = [], existing = [] } = (await source.missingTopics?.()) ?? {}
  return missing.map((topic) => {
    const near = nearest(topic, existing)
    return `the topic ${topic} does not exist${near ? `; did you mean "${near}"?` : ''}`
  })
}

type Held = Pick<Hold, 'code' | 'error' | 'remedy'>

const explainHold = (table: string, hold: Held) =>
  explain({ code: hold.code, reason: hold.error, remedy: remedyOf(table, hold) })

const describe = (table: string, source: SourcePartition | undefined, hold: Held) =>
  `${source ? `partition ${source.topic}/${source.partition} of ` : ''}dataset ${table} is parked: ${explainHold(table, hold)}`

/** The partition as if nothing were written from its first event of this time on. */
function endingAt(partition: SourcePartition, time: number): SourcePartition {
  return withOverrides(partition, {
    read(from, leaderEpoch) {
      const reader = partition.read(from, leaderEpoch)
      let hasEnded = false
      const closing = new AbortController()
      const closed = aborted(closing.signal).then(() => null)
      return {
        ready: reader.ready && (async () => void (await (hasEnded ? closed : reader.ready?.()))),
        async next() {
          const slice = await (hasEnded ? closed : reader.next())
          const count = slice?.timestamps.subarray(0, slice.count).findIndex((each) => each >= time) ?? -1
          if (!slice || count < 0) return slice
          hasEnded = true
          return { ...slice, count, nextOffset: slice.offsets[count] }
        },
        close() {
          closing.abort()
          reader.close()
        },
      }
    },
  })
}
