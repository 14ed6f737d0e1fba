import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import { byPartition, isFileTopic, type PartitionName, type SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { openSnapshot } from '../../lake/dataset-snapshot.ts'
import { isChosen, PARALLEL_PARTITIONS, type PartitionFilter, type Target } from '../../lake/target.ts'
import { letterStore } from '../../letters/location.ts'
import { noTotals } from '../../letters/manifest.ts'
import { LettersMovedError } from '../../letters/read.ts'
import { liveCount, readLetterTotals } from '../../letters/totals.ts'
import { readLevels } from '../../sink/levels.ts'
import { ageOf, stallLimit } from '../../sink/stall.ts'
import { assertInStep } from '../../table/in-step.ts'
import { epochName, movedAt, partitionKey, readEpochs } from '../../table/positions.ts'
import { Table } from '../../table/table.ts'
import { parkedFor } from './holds.ts'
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
import { Standing } from './standing.ts'

export type { Completeness, PartitionStatus, State }

/** Its state is the worst of its own and its partitions'. Its hold is one that holds all of them. */
export interface DatasetStatus extends Completeness, Health {
  dataset: string
  /** -1 until the table exists. */
  version: number
  /** Those of ingested files included. */
  letters: number
  partitions: PartitionStatus[]
  /** Topics of the config that Kafka does not have. */
  missingTopics: string[]
}

export interface StatusOptions extends PartitionFilter {
  /** Its partitions, or why it does not answer. */
  kafka?: { sources: SourcePartition[] } | { problem: Problem }
  signal?: AbortSignal
}

/** Something that is wrong with a dataset as a whole, and the state that it puts it in. */
interface Finding {
  state: State
  problem: Problem
}

/** Whatever is wrong with the dataset is in the result, so that it hides no other. */
export async function datasetStatus(target: Target, options: StatusOptions = {}): Promise<DatasetStatus> {
  try {
    return await look(target, options)
  } catch (error) {
    options.signal?.throwIfAborted()
    const { state, problem } = findingOf(error)
    const hold = state === 'parked' ? parkedFor(target.name, problem) : null
    const nothing = { ...UNKNOWN, version: -1, letters: 0, lastCommitAt: null, partitions: [], missingTopics: [] }
    return { dataset: target.name, state, ...nothing, hold, problem: hold ? null : problem }
  }
}

async function look(target: Target, options: StatusOptions): Promise<DatasetStatus> {
  const { kafka, signal } = options
  const table = await Table.inspect(target.store, target)
  // The offsets of a table that cannot be read mean nothing.
  table.assertReadable()
  const standing = await Standing.of(target, table)
  const now = target.clock.now()
  const idleFor = Array.from(standing.positions.values(), (position) => ageOf(movedAt(table, position), now))
  const sinceCommit = idleFor.reduce<number>((least, age = Infinity) => Math.min(least, age), Infinity)
  const findings: Finding[] = []
  const note = (error: unknown) => void findings.push(findingOf(error))
  const [letters, levels, undelivered] = await Promise.all([
    liveLetters(target, table).catch(note),
    readLevels(target.store),
    target.records && checkRecordTables(target).catch(note),
  ])
  if (undelivered && sinceCommit > stallLimit(target.maxAge)) findings.push(UNDELIVERED)

  const known = kafka && 'sources' in kafka ? kafka.sources : undefined
  const sources = new Map(known?.map((source) => [partitionKey(source), source]))
  const held = [...standing.attempts.values()].filter(
    (record): record is typeof record & PartitionName => !!record.topic,
  )
  const names = [...standing.positions.values(), ...held, ...sources.values()]
    .filter(({ topic }) => target.reads(topic) && !isFileTopic(topic))
    .filter((name) => isChosen(options, name))
  const distinct = [...new Map(names.map((name) => [partitionKey(name), name])).values()].sort(byPartition)
  const partitions = await mapLimited(distinct, PARALLEL_PARTITIONS, async (name) => ({
    ...(await partitionStatus(standing, name, sources.get(partitionKey(name)), signal)),
    letters: letters?.get(partitionKey(name)) ?? 0,
    level: levels.get(name.topic) ?? 0,
  }))

  const missingTopics = target.topics.filter((name) => known?.every(({ topic }) => topic !== name))
  const waits = [
    standing.hangAt(),
    kafka && 'problem' in kafka ? kafka.problem : missingProblem(target, known, missingTopics),
  ]
  findings.push(...waits.flatMap((problem) => (problem ? { state: 'waiting' as const, problem } : [])))
  for (const { state, problem } of partitions) if (problem) findings.push({ state, problem })
  const { hold } = standing
  const state = worst([stateOf(hold, null), ...[...findings, ...partitions].map(({ state }) => state)])
  return {
    dataset: target.name,
    state,
    version: table.version,
    ...overall(partitions.filter((each) => sources.has(partitionKey(each)))),
    lastCommitAt: new Date(now - sinceCommit).toJSON(),
    letters: sumOf(letters?.values() ?? [], (count) => count),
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
async function checkRecordTables(target: Target): Promise<boolean> {
  const { home, tables, undelivered } = await openSnapshot(target)
  for (const table of tables.slice(1)) {
    table.assertWritable()
    await assertInStep(table, home)
  }
  return undelivered.length > 0
}

function missingProblem(target: Target, sources: PartitionName[] | undefined, missing: string[]): Problem | undefined {
  if (missing.length > 0) {
    const reason = missing.length > 1 ? `the topics ${missing.join(', ')} do not` : `the topic ${missing[0]} does not`
    return { code: 'TOPIC_MISSING', reason: `${reason} exist` }
  }
  if (!sources || !target.hasPattern || sources.some(({ topic }) => target.reads(topic))) return undefined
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

/** By `partitionKey`. The marks and the manifest count them, so no letter is read. */
async function liveLetters(target: Target, table: Table): Promise<Map<string, number>> {
  const partitions = readEpochs(table)
  try {
    const totals = await readLetterTotals(table, letterStore(table, target.letterStore).store)
    const counts = new Map<string, number>()
    for (const [key, epochs] of partitions) {
      const count = sumOf(epochs, (epoch) => liveCount(epoch, totals.get(epochName(epoch)) ?? noTotals()))
      counts.set(key, count)
    }
    return counts
  } catch (error) {
    if (error instanceof LettersMovedError) return liveLetters(target, table)
    throw error
  }
}
