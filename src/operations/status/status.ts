import type { Config } from '../../config/load.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import { byPartition, isFileTopic, type PartitionName, type SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { type Dataset, type Lake, openLake } from '../../lake/lake.ts'
import { openSnapshot } from '../../lake/snapshot.ts'
import { noTotals } from '../../letters/ledger.ts'
import { fencedIfMoved, liveCount, readLetterTotals } from '../../letters/letter-index.ts'
import { readLevels } from '../../sink/levels.ts'
import { ageOf, stallLimit } from '../../sink/stall.ts'
import { assertSound } from '../../table/in-step.ts'
import { epochName, movedAt, type Position, partitionKey, readEpochs } from '../../table/positions.ts'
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
import {
  type Completeness,
  type Health,
  type PartitionStatus,
  partitionStatus,
  type State,
  stateOf,
  UNKNOWN,
  worst,
} from './partition-status.ts'
import { parkedFor, Standing } from './standing.ts'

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
  const isLagging = ({ lagSeconds, partitions, missingTopics, state }: DatasetStatus) =>
    maxLag !== undefined &&
    (lagSeconds === null
      ? state !== 'ok' || partitions.some(({ lag }) => lag)
      : lagSeconds * 1000 > maxLag || missingTopics.length > 0)
  const lagging = datasets.filter(isLagging).map(({ dataset }) => dataset)
  return {
    ok: !kafka.problem && lagging.length === 0 && datasets.every(({ state }) => state === 'ok'),
    lagging,
    datasets,
  }
}

/** Its state is the worst of its own and its partitions'. Its hold is one that holds all of them. */
export interface DatasetStatus extends Completeness, Health {
  dataset: string
  /** -1 until the table exists. */
  version: number
  /** Set if the table could not be read. Its version, letters and last commit then say nothing. */
  isUnread?: true
  /** Those of ingested files included. */
  letters: number
  /** Set if a letter file is lost that the count needs. `letters` then says nothing. */
  isUncounted?: true
  partitions: PartitionStatus[]
  /** Topics of the config that Kafka does not have. */
  missingTopics: string[]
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
  const [letters, levels, undelivered] = await Promise.all([
    liveLetters(dataset, table).catch(note),
    readLevels(dataset.state),
    dataset.isByRecord && checkRecordTables(dataset).catch(note),
  ])
  if (undelivered && sinceCommit > stallLimit(dataset.config.batch.maxAge)) findings.push(UNDELIVERED)

  const known = kafka.sources
  const sources = new Map(known?.map((source) => [partitionKey(source), source]))
  const held = [...standing.attempts.values()].filter(
    (record): record is typeof record & PartitionName => !!record.topic,
  )
  const names = [...standing.positions.values(), ...held, ...sources.values()]
    .filter(({ topic }) => dataset.reads(topic) && !isFileTopic(topic))
    .filter((name) => isChosen(options, name))
  const distinct = [...new Map(names.map((name) => [partitionKey(name), name])).values()].sort(byPartition)
  const partitions = await mapLimited(distinct, PARALLEL_PARTITIONS, async (name) => ({
    ...(await partitionStatus(standing, name, sources.get(partitionKey(name)), kafka.problem, options.signal)),
    letters: letters?.get(partitionKey(name)) ?? 0,
    level: levels.get(name.topic) ?? 0,
  }))

  const missingTopics = dataset.topics.filter((name) => known?.every(({ topic }) => topic !== name))
  const waits = [standing.hangAt(), kafka.problem ?? missingProblem(dataset, known, missingTopics)]
  findings.push(...waits.flatMap((problem) => (problem ? { state: 'waiting' as const, problem } : [])))
  for (const { state, problem } of partitions) if (problem) findings.push({ state, problem })
  const { hold } = standing
  const state = worst([stateOf(hold, null), ...[...findings, ...partitions].map(({ state }) => state)])
  return {
    dataset: dataset.name,
    state,
    version: table.version,
    ...overall(partitions.filter((each) => sources.has(partitionKey(each)))),
    lastCommitAt: new Date(now - sinceCommit).toJSON(),
    letters: sumOf(letters?.values() ?? [], (count) => count),
    ...(!letters && { isUncounted: true }),
    hold,
    problem: findings[0]?.problem ?? null,
    partitions,
    missingTopics,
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

/** Throws if a record's table takes no rows. Says whether one is still owed some. */
async function checkRecordTables(dataset: Dataset): Promise<boolean> {
  const { home, tables, undelivered } = await openSnapshot(dataset)
  for (const table of tables.slice(1)) await assertSound(table, home)
  return undelivered.length > 0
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

/** By `partitionKey`. The marks and the letter list count them, so no letter is read. */
async function liveLetters(dataset: Dataset, table: Table): Promise<Map<string, number>> {
  const partitions = readEpochs(table)
  const totals = await readLetterTotals(table, await dataset.letters(table)).catch(fencedIfMoved)
  if (totals === 'fenced') return liveLetters(dataset, table)
  const countOf = (epoch: Position) => liveCount(epoch, totals.get(epochName(epoch)) ?? noTotals())
  return new Map(Array.from(partitions, ([key, epochs]) => [key, sumOf(epochs, countOf)]))
}
