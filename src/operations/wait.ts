import type { Config } from '../config/load.ts'
import { sleep, systemClock } from '../core/clock.ts'
import { commandLine } from '../core/command-line.ts'
import { aborted, mapLimited } from '../core/concurrency.ts'
import {
  ConfigError,
  type ErrorCode,
  messageOf,
  NeedsAttentionError,
  problemOf,
  SluiceError,
  StoreError,
  when,
} from '../core/errors.ts'
import { isSameTopic, type PartitionName, type SourcePartition } from '../core/source.ts'
import { CurrentPair } from '../lake/current-pair.ts'
import { type CurrentTable, type Dataset, type Lake, openLake } from '../lake/lake.ts'
import { checkRecordTables } from '../lake/snapshot.ts'
import { readLetterRuns } from '../letters/read.ts'
import { readAttempts } from '../sink/attempts.ts'
import { POSITION_LOST } from '../sink/holds.ts'
import { endOfTime, firstEvent } from '../sources/scan.ts'
import { partitionKey } from '../table/positions.ts'
import { MERGE_ATTEMPTS_PATH } from '../table/side-paths.ts'
import type { Table } from '../table/table.ts'
import {
  type Broker,
  chooseDatasets,
  isChosen,
  PARALLEL_PARTITIONS,
  type PartitionFilter,
  type Scope,
  topicsOf,
  withBroker,
} from './scope.ts'
import { mergeHold, placeholderProblem, staleProblem } from './status/current-status.ts'
import { type HoldStatus, type LogStanding, parkedFor, Standing } from './status/standing.ts'

const NAMED = 5
const OUTAGE_POLL = 1000
const OUTAGES: ErrorCode[] = ['SOURCE_FAILED', 'STORE_FAILED']

export interface WaitOptions extends Scope, PartitionFilter {
  /** Milliseconds since 1970. Events of exactly this time count. A time to come is first waited for. */
  through: number
  /** Milliseconds after which it rejects. Default: none. */
  timeout?: number
  /** Rejects with `NeedsAttentionError` if one of those events is a dead letter, or a topic of the config is missing. */
  strict?: boolean
  signal?: AbortSignal
  onProgress?(pending: PendingPartition[]): void
}

export interface WaitReport {
  through: string
  datasets: string[]
  partitions: number
  /** Topics of the config that Kafka does not have, and that were therefore not waited for. */
  missingTopics: string[]
  /** The current tables that were waited for. */
  current?: { table: string }[]
}

/**
 * Resolves when every event up to a time has landed and is merged, whichever process does that. Rejects with
 * `NeedsAttentionError` if a partition or a merge that it waits for is parked, or a current table is then stale.
 */
export async function waitThrough(config: Config, options: WaitOptions): Promise<WaitReport> {
  const { timeout } = options
  const through = new Date(options.through).toJSON()
  if (!through) throw new ConfigError('--through: must be a time')
  const ending = new AbortController()
  const signal = AbortSignal.any([ending.signal, options.signal ?? []].flat())
  const state = { awaits: 'Kafka and the store to answer' }
  const giveUp = () =>
    ending.abort(
      new SluiceError('TIMED_OUT', `not complete through ${through} in time; still waiting for ${state.awaits}`),
    )
  const cancel = timeout === undefined ? undefined : systemClock.after(timeout, giveUp)
  try {
    const lake = await openLake(config, { log: options.log })
    return await withBroker(lake, options, (broker) =>
      Promise.race([
        follow(lake, { ...options, signal }, broker, state).then((done) => ({ through, ...done })),
        aborted(signal).then(() => Promise.reject(signal.reason)),
      ]),
    )
  } finally {
    cancel?.()
    ending.abort()
  }
}

/** @param state is kept up to date with what it is waiting for */
async function follow(lake: Lake, options: WaitOptions, broker: Broker, state: { awaits: string }) {
  const { through, signal } = options
  const { clock } = lake
  const pause = (ms: number) => sleep(clock, ms, signal).then(() => signal?.throwIfAborted())
  async function choose() {
    const missing = options.strict ? await missingTopics(lake.config, options, broker) : []
    if (missing.length > 0) throw new NeedsAttentionError(`Kafka lacks topics of the config: ${missing.join(', ')}`)
    return chooseDatasets(lake, options, broker)
  }
  // A mistake fails now. An outage of Kafka that comes later is waited out, and any of the store or the catalog.
  await choose().catch(when(StoreError, () => {}))
  state.awaits = 'that time to come'
  while (clock.now() <= through) await pause(through + 1 - clock.now())

  async function throughOutages<T>(work: () => Promise<T>): Promise<T> {
    for (; ; await pause(OUTAGE_POLL)) {
      try {
        return await work()
      } catch (error) {
        if (!OUTAGES.includes(problemOf(error).code) || error instanceof NeedsAttentionError || signal?.aborted)
          throw error
        state.awaits = `an outage to end: ${messageOf(error)}`
        options.log?.warn({ reason: messageOf(error) }, 'cannot tell how far the tables are')
      }
    }
  }

  const chosen = await throughOutages(choose)
  const awaited = chosen.map(({ sources }) => sources.filter((source) => isChosen(options, source)))
  const arrivals = chosen.map(({ dataset }, at) => new Arrival(dataset, awaited[at], Math.floor(through) + 1, signal))
  async function look(): Promise<PendingPartition[]> {
    const current = new Map((await broker.partitions()).map((source) => [partitionKey(source), source]))
    const pending = []
    for (const arrival of arrivals) pending.push(await arrival.pending(current))
    return pending.flat()
  }
  for (; ; await pause(WAIT_POLL)) {
    const pending = await throughOutages(look)
    if (pending.length === 0) break
    options.onProgress?.(pending)
    state.awaits = describePending(pending)
  }
  state.awaits = "rows to reach their records' tables"
  for (const arrival of arrivals) await throughOutages(() => arrival.delivered())

  const filter = { topic: options.topic, partition: options.partition }
  const current: WaitReport['current'] = []
  let stale: NeedsAttentionError | undefined
  for (const arrival of arrivals) {
    const { name, current: target } = arrival.dataset
    // Letters are counted first, so that the rows of one that is replayed meanwhile are waited for.
    const letters = options.strict || target ? await throughOutages(() => arrival.countLetters(filter)) : 0
    if (options.strict && letters > 0) throw lettersError(name, letters)
    if (!target) continue
    state.awaits = `the merge into ${target.name}`
    const pair = await throughOutages(() => arrival.merged(target))
    const problem = staleProblem(name, letters, pair.log) ?? placeholderProblem(pair.current)
    stale ??= problem && new NeedsAttentionError(`${target.name} is merged, but ${problem.reason}`, problem)
    current.push({ table: target.name })
  }
  if (stale) throw stale
  return {
    ...(current.length > 0 && { current }),
    datasets: chosen.map(({ dataset }) => dataset.name),
    partitions: new Set(awaited.flat().map(partitionKey)).size,
    missingTopics: await throughOutages(() => missingTopics(lake.config, options, broker)),
  }
}

async function missingTopics({ datasets }: Config, { dataset, topic }: WaitOptions, broker: Broker): Promise<string[]> {
  const existing = topicsOf(await broker.partitions())
  const names = datasets
    .filter(({ name }) => name === (dataset ?? name))
    .flatMap(({ topics }) => topics.map(({ name }) => name))
  return [...new Set(names)].filter((name) => name === (topic ?? name) && !existing.includes(name))
}

export function describePending(pending: PendingPartition[]): string {
  const named = pending
    .slice(0, NAMED)
    .map(
      (each) =>
        `${each.topic}/${each.partition} (at ${each.offset} of ${each.goal}${each.dataset === each.topic ? '' : ` in ${each.dataset}`})`,
    )
  return `${named.join(', ')}${pending.length > NAMED ? ` and ${pending.length - NAMED} more` : ''}`
}

const WAIT_POLL = 500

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
class Arrival {
  private readonly goals = new Map<string, Goal>()
  private table: Table | undefined

  constructor(
    readonly dataset: Dataset,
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
      const goal = standing.isLost(source, log) ? Infinity : await this.offsetToReach(source, log)
      if (goal === undefined) return []
      const hold = standing.parkingOf(source, log)
      if (hold) throw parked(`${dataset.name}: ${topic}/${partition}`, hold)
      return { dataset: dataset.name, topic, partition, offset: String(log.next), goal: String(goal) }
    })
    return looks.flat()
  }

  /** The rows of a `{record}` dataset reach their tables after the commit that moves its offsets. */
  async delivered(): Promise<void> {
    const { dataset, signal } = this
    if (!dataset.isByRecord) return
    const undelivered = async () => new Set((await checkRecordTables(dataset)).map(({ path }) => path))
    for (let awaited = [...(await undelivered())]; awaited.length > 0; ) {
      await sleep(dataset.lake.clock, WAIT_POLL, signal)
      signal?.throwIfAborted()
      const still = await undelivered()
      awaited = awaited.filter((path) => still.has(path))
    }
  }

  /** Resolves once the current table has the rows that the log has now. Throws `NeedsAttentionError` if its merges are parked. */
  async merged(target: CurrentTable): Promise<CurrentPair> {
    const { dataset, signal } = this
    const pair = await CurrentPair.open(target, this.table)
    for (const goal = pair.log.version; pair.refusal || (await pair.unmergedSince(goal)) !== undefined; ) {
      const hold = mergeHold(pair, await readAttempts(dataset.state, MERGE_ATTEMPTS_PATH))
      if (hold?.retryAt === null) throw parked(`the merge into ${target.name}`, hold)
      await sleep(dataset.lake.clock, WAIT_POLL, signal)
      signal?.throwIfAborted()
      await pair.refresh()
    }
    return pair
  }

  /** The events from before the time that are dead letters. One without a time may be from then. */
  async countLetters(filter: PartitionFilter): Promise<number> {
    const { dataset, time, signal } = this
    const table = await dataset.open()
    const awaited = new Set(this.sources.map(partitionKey))
    let count = 0
    for await (const run of readLetterRuns(table, await dataset.letters(table), filter, { signal })) {
      if (awaited.has(partitionKey(run))) count += run.letters.filter(({ timestamp }) => (timestamp ?? 0) < time).length
    }
    return count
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
      if (goal.awaited < log.next)
        goal.awaited = (await firstEvent(source, { from: log.next, to: first, signal: this.signal }))?.offset ?? -1
      if (goal.awaited >= log.next) return first
      const end = await endOfTime(source, this.time, { from: log.next, to: written, signal: this.signal })
      goal.end = end > first ? end : log.next
    }
    const end = Math.min(goal.end ?? written, written)
    goal.isReached = log.next >= end
    return goal.isReached ? undefined : end
  }
}

function lettersError(dataset: string, count: number): NeedsAttentionError {
  const letters = count === 1 ? 'is a dead letter' : 'are dead letters'
  return new NeedsAttentionError(`${dataset}: ${count} of the events up to that time ${letters}`, {
    remedy: commandLine`dlq replay --dataset ${dataset}`,
  })
}

const parked = (what: string, { code, reason, remedy }: HoldStatus) =>
  new NeedsAttentionError(`${what} is parked: ${reason}`, {
    code: code === POSITION_LOST ? code : undefined,
    remedy: remedy ?? undefined,
  })
