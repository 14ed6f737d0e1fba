import type { Config } from '../../config/load.ts'
import { roughly } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import { byPartition, isFileTopic, type PartitionName, type SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { CurrentPair } from '../../lake/current-pair.ts'
import { type Dataset, type Lake, openLake } from '../../lake/lake.ts'
import { checkRecordTables } from '../../lake/snapshot.ts'
import { noTotals } from '../../letters/ledger.ts'
import { fencedIfMoved, liveCount, readLetterTotals } from '../../letters/letter-index.ts'
import { readLevels } from '../../sink/levels.ts'
import { ageOf, type Backlog, lagOf, stallLimit, stallOf } from '../../sink/stall.ts'
import { scanEvents } from '../../sources/scan.ts'
import { withReloads } from '../../table/adjustments.ts'
import { epochName, movedAt, type Position, partitionKey, readEpochs } from '../../table/positions.ts'
import { MERGE_ATTEMPTS_PATH } from '../../table/side-paths.ts'
import type { Table } from '../../table/table.ts'
import {
  checkTopic,
  isChosen,
  PARALLEL_PARTITIONS,
  type PartitionFilter,
  type Scope,
  topicsOf,
  withBroker,
} from '../scope.ts'
import { type CurrentStatus, currentStatus } from './current-status.ts'
import { type LogStanding, parkedFor, Standing } from './standing.ts'
import { type Health, type State, stateOf, worst } from './state.ts'

export type { Health, State }

const DATASETS_AT_ONCE = 8

export interface StatusOptions extends Scope, PartitionFilter {
  /** False leaves Kafka out, as a config without that section does. */
  kafka?: boolean
  /** Milliseconds. A dataset whose oldest event yet to land is older, or of unknown age, is `lagging`. */
  maxLag?: number
  signal?: AbortSignal
}

export interface StatusReport {
  /** True only if every dataset is `ok`, and none is `lagging`. */
  ok: boolean
  /** The datasets that are beyond `maxLag`. */
  lagging: string[]
  /** Why Kafka could not be asked. The report then holds what the store knows. */
  kafkaError?: string
  datasets: DatasetStatus[]
}

/** How far each partition has come, and why it does not go on. It needs no running daemon, and writes nothing. */
export async function status(config: Config, options: StatusOptions = {}): Promise<StatusReport> {
  checkTopic(config, options)
  const asksKafka = options.kafka ?? (config.kafka || options.broker)
  if (!asksKafka && options.maxLag !== undefined)
    throw new ConfigError('--max-lag: the lag cannot be known without Kafka')
  const lake = await openLake(config, { log: options.log })
  if (!asksKafka) return report(lake, options, {})
  return withBroker(lake, options, async (broker) => {
    const kafka: KafkaAnswer = await broker.partitions().then(
      (sources) => ({ sources }),
      (error) => ({ problem: problemOf(error) }),
    )
    return { ...(await report(lake, options, kafka)), kafkaError: kafka.problem?.reason }
  })
}

/** Its partitions, or why it does not answer; neither if it was not asked. */
interface KafkaAnswer {
  sources?: SourcePartition[]
  problem?: Problem
}

async function report(lake: Lake, options: StatusOptions, kafka: KafkaAnswer): Promise<StatusReport> {
  const { partition, maxLag } = options
  const { sources } = kafka
  const chosen = await lake.datasets(options.dataset, topicsOf(sources))
  const datasets = await mapLimited(chosen, DATASETS_AT_ONCE, (dataset) => datasetStatus(dataset, options, kafka))
  const isRead = ({ topic }: SourcePartition) => chosen.some((dataset) => dataset.reads(topic))
  if (partition !== undefined && sources?.every((source) => !isChosen(options, source) || !isRead(source)))
    throw new ConfigError(`--partition: no partition ${partition} is read`)
  function isLagging({ lagSeconds, partitions, missingTopics, state, current }: DatasetStatus, at: number) {
    if (maxLag === undefined) return false
    if (chosen[at].current && (current?.lagSeconds ?? Infinity) * 1000 > maxLag) return true
    if (lagSeconds === null) return (state !== 'ok' && state !== 'stale') || partitions.some(({ lag }) => lag)
    return lagSeconds * 1000 > maxLag || missingTopics.length > 0
  }
  const lagging = datasets.filter(isLagging).map(({ dataset }) => dataset)
  return {
    ok: !kafka.problem && lagging.length === 0 && datasets.every(({ state }) => state === 'ok'),
    lagging,
    datasets,
  }
}

/** Its state is the worst of its own, its partitions' and its current table's. Its hold is one that holds all of them. */
export interface DatasetStatus extends Completeness, Health {
  dataset: string
  /** -1 until the table exists. */
  version: number
  /** Set if the table could not be read. Its version, letters and last commit then say nothing. */
  isUnread?: true
  /** Those of ingested files included. */
  letters: number
  /** How many events were skipped, tombstones among them. Absent if none was. */
  skipped?: number
  /** Set if a letter file is lost that the count needs. `letters` then says nothing. */
  isUncounted?: true
  partitions: PartitionStatus[]
  /** Topics of the config that Kafka does not have. */
  missingTopics: string[]
  /** Absent without `current`, or if that table could not be looked at. */
  current?: CurrentStatus
}

/** Something that is wrong with a dataset as a whole, and the state that it puts it in. */
interface Finding {
  state: State
  problem: Problem
}

/** Whatever is wrong with the dataset is in the result, so that it hides no other. */
async function datasetStatus(dataset: Dataset, options: StatusOptions, kafka: KafkaAnswer): Promise<DatasetStatus> {
  try {
    return await look(dataset, options, kafka)
  } catch (error) {
    options.signal?.throwIfAborted()
    const { state, problem } = findingOf(error)
    const hold = state === 'parked' ? parkedFor(dataset.name, problem) : null
    const nothing = { ...UNKNOWN, version: -1, letters: 0, lastCommitAt: null, partitions: [], missingTopics: [] }
    return { dataset: dataset.name, state, ...nothing, isUnread: true, hold, problem: hold ? null : problem }
  }
}

async function look(dataset: Dataset, options: StatusOptions, kafka: KafkaAnswer): Promise<DatasetStatus> {
  const table = await dataset.inspect()
  // The offsets of a table that cannot be read mean nothing.
  table.assertReadable()
  const standing = await Standing.of(dataset, table)
  const now = dataset.lake.clock.now()
  const idleFor = Array.from(standing.positions.values(), (position) => ageOf(movedAt(table, position), now))
  const sinceCommit = idleFor.reduce<number>((least, age = Infinity) => Math.min(least, age), Infinity)
  const findings: Finding[] = []
  const note = (error: unknown) => void findings.push(findingOf(error))
  if (table.recovery.checkpointDamage) note(table.recovery.checkpointDamage)
  const [counts, levels, undelivered] = await Promise.all([
    countsOf(dataset, table).catch(note),
    readLevels(dataset.state),
    dataset.isByRecord ? checkRecordTables(dataset).catch(note) : [],
  ])
  const letters = counts?.letters
  if (undelivered?.length && sinceCommit > stallLimit(dataset.config.batch.maxAge)) findings.push(UNDELIVERED)

  const known = kafka.sources
  const sources = new Map(known?.map((source) => [partitionKey(source), source]))
  const held = [...standing.attempts.values()].filter(
    (record): record is typeof record & PartitionName => !!record.topic,
  )
  const names = [...standing.positions.values(), ...held, ...sources.values()]
    .filter(({ topic }) => dataset.reads(topic) && !isFileTopic(topic))
    .filter((name) => isChosen(options, name))
  const distinct = [...new Map(names.map((name) => [partitionKey(name), name])).values()].sort(byPartition)
  const topics = new Set(topicsOf(known))
  const sourceOf = (name: PartitionName) =>
    sources.get(partitionKey(name)) ?? (topics.has(name.topic) ? null : undefined)
  const partitions = await mapLimited(distinct, PARALLEL_PARTITIONS, async (name) => ({
    ...(await partitionStatus(standing, name, sourceOf(name), kafka.problem, options.signal)),
    letters: letters?.get(partitionKey(name)) ?? 0,
    level: levels.get(name.topic) ?? 0,
  }))

  const missingTopics = dataset.topics.filter((name) => known?.every(({ topic }) => topic !== name))
  const waits = [standing.hangAt(), kafka.problem ?? missingProblem(dataset, known, missingTopics)]
  findings.push(...waits.flatMap((problem) => (problem ? { state: 'waiting' as const, problem } : [])))
  for (const { state, problem } of partitions) if (problem) findings.push({ state, problem })
  const { hold } = standing
  const { version } = table
  const letterCount = sumOf(letters?.values() ?? [], (count) => count)
  const current =
    dataset.current &&
    (await CurrentPair.open(dataset.current, table)
      .then((pair) => currentStatus(pair, standing.attempts.get(MERGE_ATTEMPTS_PATH), letterCount))
      .catch(note))
  const parts = [...findings, ...partitions, ...(current ? [current] : [])]
  const state = worst([stateOf(hold, null), ...parts.map(({ state }) => state)])
  return {
    dataset: dataset.name,
    state,
    version,
    ...overall(partitions.filter((each) => sources.has(partitionKey(each)))),
    lastCommitAt: new Date(now - sinceCommit).toJSON(),
    letters: letterCount,
    ...(counts?.skipped && { skipped: counts.skipped }),
    ...(!letters && { isUncounted: true }),
    hold,
    problem: findings[0]?.problem ?? null,
    partitions,
    missingTopics,
    ...(current && { current }),
  }
}

const findingOf = (error: unknown): Finding => ({
  state: error instanceof NeedsAttentionError || error instanceof ConfigError ? 'parked' : 'waiting',
  problem: problemOf(error),
})

const UNDELIVERED: Finding = {
  state: 'stalled',
  problem: { code: 'STALLED', reason: "committed rows have not reached their records' tables: start a daemon" },
}

function missingProblem(
  dataset: Dataset,
  sources: PartitionName[] | undefined,
  missing: string[],
): Problem | undefined {
  if (missing.length > 0) {
    const reason = missing.length > 1 ? `the topics ${missing.join(', ')} do not` : `the topic ${missing[0]} does not`
    return { code: 'TOPIC_MISSING', reason: `${reason} exist` }
  }
  if (!sources || !dataset.hasPattern || sources.some(({ topic }) => dataset.reads(topic))) return undefined
  return { code: 'TOPIC_MISSING', reason: 'no topic matches its topicPattern' }
}

function overall(parts: Completeness[]): Completeness {
  const isKnown = (key: keyof Completeness) => parts.length > 0 && parts.every((part) => part[key] !== null)
  return {
    lag: isKnown('lag') ? sumOf(parts, ({ lag }) => lag ?? 0) : null,
    lagSeconds: isKnown('lagSeconds') ? parts.reduce((most, part) => Math.max(most, part.lagSeconds ?? 0), 0) : null,
    completeThrough: isKnown('completeThrough') ? parts.map((part) => part.completeThrough).sort()[0] : null,
    isEstimate: parts.some(({ isEstimate }) => isEstimate),
  }
}

/** The live letters by `partitionKey`, and all skipped events. The marks and the letter list count them, so no letter is read. */
async function countsOf(dataset: Dataset, table: Table): Promise<{ letters: Map<string, number>; skipped: number }> {
  const partitions = readEpochs(table)
  const totals = await readLetterTotals(table, await dataset.letters(table)).catch(fencedIfMoved)
  if (totals === 'fenced') return countsOf(dataset, table)
  const totalsOf = (epoch: Position) => totals.get(epochName(epoch)) ?? noTotals()
  const countOf = (epoch: Position) => liveCount(withReloads(table, epoch), totalsOf(epoch))
  return {
    letters: new Map(Array.from(partitions, ([key, epochs]) => [key, sumOf(epochs, countOf)])),
    skipped: sumOf(
      [...partitions.values()].flat(),
      (epoch) => withReloads(table, epoch).tallies.skipped + totalsOf(epoch).skipped,
    ),
  }
}

/** What takes Kafka to know is null without it. */
export interface Completeness {
  /** How many offsets have yet to be read. */
  lag: number | null
  /** The age of the oldest event that has yet to land; 0 if there is none. */
  lagSeconds: number | null
  /** An ISO time: every event in the log up to it has landed. */
  completeThrough: string | null
  /** True if a long backlog or an open transaction may hold older events than those that were looked at. */
  isEstimate: boolean
}

export interface PartitionStatus extends PartitionName, Completeness, Health {
  epoch: number
  /** The next offset to read; null until the table has one. */
  offset: string | null
  end: string | null
  /** Those that are still there. */
  letters: number
  /** The topic's level in the fair queue of the daemons that read it. 0 is the best. */
  level: number
  /** Why Kafka did not tell about it. */
  error?: string
}

const UNKNOWN: Completeness = { lag: null, lagSeconds: null, completeThrough: null, isEstimate: false }

/**
 * @param source is undefined if Kafka is not asked, does not answer, or lacks the topic; null if it lacks only the partition
 * @param outage why Kafka does not answer
 */
async function partitionStatus(
  standing: Standing,
  name: PartitionName,
  source: SourcePartition | null | undefined,
  outage: Problem | undefined,
  signal?: AbortSignal,
): Promise<Omit<PartitionStatus, 'letters' | 'level'>> {
  const { dataset, table } = standing
  const now = dataset.lake.clock.now()
  const position = standing.positions.get(partitionKey(name))
  const lastCommit = position && movedAt(table, position)
  const hang = standing.hangAt(name) ?? null
  const stored = {
    topic: name.topic,
    partition: name.partition,
    epoch: position?.epoch ?? 0,
    offset: position ? String(position.next) : null,
    lastCommitAt: ageOf(lastCommit, now) === undefined ? null : new Date(lastCommit as number).toISOString(),
  }
  const unasked = (problem: Problem | null) => {
    // What held a partition of an earlier topic, or of another cluster's, holds nothing now.
    const hold = source === null ? null : standing.holdAt(name)
    return { ...stored, ...UNKNOWN, end: null, state: stateOf(hold, problem), hold, problem }
  }
  if (!source) return unasked(hang ?? outage ?? null)
  try {
    const log = await standing.logOf(source)
    const watermark = await watermarkOf(source, log, now, signal)
    const waited = lagOf(watermark, lastCommit, now)
    const behind = stallOf(watermark, lastCommit, now, dataset.config.batch.maxAge)
    const hold = standing.holdAt(name, log)
    const isExplained = hold ?? standing.hold ?? standing.hangAt()
    const stall = behind && !isExplained ? stallProblem(behind, dataset.name, waited, ageOf(lastCommit, now)) : null
    return {
      ...stored,
      end: String(log.end),
      lag: Math.max(log.end - log.next, 0),
      lagSeconds: log.loss || waited === Infinity ? null : waited / 1000,
      completeThrough: new Date(watermark.time).toJSON(),
      isEstimate: watermark.isEstimate,
      state: worst([stateOf(hold, hang), behind ? 'stalled' : 'ok']),
      hold,
      problem: hang ?? stall,
    }
  } catch (error) {
    signal?.throwIfAborted()
    const problem = problemOf(error)
    return { ...unasked(problem), error: problem.reason }
  }
}

function stallProblem(
  behind: 'events' | 'transaction',
  dataset: string,
  waited: number,
  sinceCommit?: number,
): Problem {
  if (behind === 'transaction') {
    const reason = `a producer's transaction has been open for ${roughly(waited)}, and nothing behind it can be read`
    return { code: 'STALLED', reason: `${reason}: abort it with Kafka's kafka-transactions.sh` }
  }
  const commit =
    sinceCommit === undefined ? 'no commit has moved it' : `its last commit was ${roughly(sinceCommit)} ago`
  return {
    code: 'STALLED',
    reason: `events wait, and ${commit}: is a daemon running? If so, its log says what it waits for`,
    remedy: commandLine`check --dataset ${dataset}`,
  }
}

/** A backlog can be too long to read for a glance. */
const EVENTS_LOOKED_AT = 10_000

interface Watermark extends Backlog {
  /** Every event of the log up to this time has landed. NaN if that is not known. */
  time: number
  /** True if events that were not looked at may be older: those of a long backlog, or of an open transaction. */
  isEstimate: boolean
}

/** @param now a time from before the log's end was asked for */
async function watermarkOf(
  source: SourcePartition,
  log: LogStanding,
  now: number,
  signal?: AbortSignal,
): Promise<Watermark> {
  if (log.loss) return { time: Number.NaN, isEstimate: false }
  let oldest = Infinity
  let seen = 0
  await scanEvents(source, { from: log.next, to: log.end, signal }, (_, timestamp) => {
    oldest = Math.min(oldest, timestamp)
    return ++seen <= EVENTS_LOOKED_AT
  })
  const isOpen = log.written > log.end
  const backlog = { oldest: seen > 0 ? oldest : undefined, openSince: isOpen ? await source.openSince?.() : undefined }
  if (seen > 0 || !isOpen)
    return { ...backlog, time: Math.min(oldest - 1, now), isEstimate: isOpen || seen > EVENTS_LOOKED_AT }

  // The events of an open transaction cannot be read, so the last one before them stands in.
  let last = Number.NaN
  const from = Math.max(log.end - EVENTS_LOOKED_AT, log.start)
  await scanEvents(source, { from, to: log.end, signal }, (_, timestamp) => {
    last = timestamp
  })
  return { ...backlog, time: Math.min(last, now), isEstimate: true }
}
