import { mapLimited } from '../core/concurrency.ts'
import { messageOf } from '../core/errors.ts'
import { byPartition, isFileTopic, type PartitionName, type SourcePartition } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import { letterStore } from '../dead-letters/location.ts'
import { noTotals } from '../dead-letters/manifest.ts'
import { LettersMovedError } from '../dead-letters/read.ts'
import { liveCount, readLetterTotals } from '../dead-letters/totals.ts'
import { readLevels } from '../sink/levels.ts'
import { epochName, partitionKey, readEpochs } from '../table/positions.ts'
import { Table } from '../table/table.ts'
import type { HoldStatus } from './holds.ts'
import { Standing } from './standing.ts'
import { isChosen, PARALLEL_PARTITIONS, type PartitionFilter, type Target } from './target.ts'
import { watermarkOf } from './watermark.ts'

export type State = 'ok' | 'waiting' | 'parked'

/** What takes Kafka to know is null without it. */
export interface Completeness {
  /** How many offsets have yet to be read. */
  lag: number | null
  /** An ISO time: every event in the log up to it has landed. */
  completeThrough: string | null
  /** True if a long backlog or an open transaction may hold older events than those that were looked at. */
  isEstimate: boolean
}

export interface PartitionStatus extends PartitionName, Completeness {
  state: State
  epoch: number
  /** The next offset to read; null until the table has one. */
  offset: string | null
  end: string | null
  /** Those that are still there. */
  letters: number
  /** The topic's level in the fair queue of the daemons that read it. 0 is the best. */
  level: number
  hold: HoldStatus | null
  /** Why Kafka did not tell about it. */
  error?: string
}

export interface DatasetStatus extends Completeness {
  dataset: string
  /** The worst of its own and its partitions'. */
  state: State
  /** -1 until the table exists. */
  version: number
  /** Those of ingested files included. */
  letters: number
  /** What holds all of its partitions. */
  hold: HoldStatus | null
  partitions: PartitionStatus[]
  /** Topics of the config that Kafka does not have. */
  missingTopics: string[]
}

export interface StatusOptions extends PartitionFilter {
  kafka?: { sources: SourcePartition[] }
  signal?: AbortSignal
}

const UNKNOWN = { end: null, lag: null, completeThrough: null, isEstimate: false }

export async function datasetStatus(target: Target, options: StatusOptions = {}): Promise<DatasetStatus> {
  const { kafka, signal } = options
  const table = await Table.open(target.store, target)
  const standing = await Standing.of(target, table)
  const [letters, levels] = await Promise.all([liveLetters(target, table), readLevels(target.store)])
  const sources = new Map(kafka?.sources.map((source) => [partitionKey(source), source]))

  async function inKafka(name: PartitionName) {
    const source = sources.get(partitionKey(name))
    if (!source) return { ...UNKNOWN, hold: standing.holdAt(name) }
    try {
      const now = target.clock.now()
      const log = await standing.logOf(source)
      const { time, isEstimate } = await watermarkOf(source, log, now, signal)
      const lag = Math.max(log.end - log.next, 0)
      const completeThrough = new Date(time).toJSON() as string | null
      return { end: String(log.end), lag, completeThrough, isEstimate, hold: standing.holdAt(name, log) }
    } catch (error) {
      signal?.throwIfAborted()
      return { ...UNKNOWN, hold: standing.holdAt(name), error: messageOf(error) }
    }
  }

  const held = [...standing.attempts.values()].filter(
    (record): record is typeof record & PartitionName => !!record.topic,
  )
  const names = [...standing.positions.values(), ...held, ...sources.values()]
    .filter(({ topic }) => target.reads(topic) && !isFileTopic(topic))
    .filter((name) => isChosen(options, name))
  const distinct = [...new Map(names.map((name) => [partitionKey(name), name])).values()].sort(byPartition)
  const partitions = await mapLimited(distinct, PARALLEL_PARTITIONS, async (name): Promise<PartitionStatus> => {
    const { topic, partition } = name
    const position = standing.positions.get(partitionKey(name))
    const known = await inKafka(name)
    return {
      ...{ topic, partition, state: stateOf([known.hold]), epoch: position?.epoch ?? 0 },
      offset: position ? String(position.next) : null,
      letters: letters.get(partitionKey(name)) ?? 0,
      level: levels.get(topic) ?? 0,
      ...known,
    }
  })
  const { hold } = standing
  return {
    dataset: target.name,
    state: stateOf([hold, ...partitions.map((each) => each.hold)]),
    version: table.version,
    ...overall(partitions.filter((each) => sources.has(partitionKey(each)))),
    letters: sumOf(letters.values(), (count) => count),
    hold,
    partitions,
    missingTopics: kafka ? missingTopics(target, kafka.sources) : [],
  }
}

const missingTopics = ({ topics }: Target, sources: PartitionName[]) =>
  topics.filter((name) => !sources.some(({ topic }) => topic === name))

function stateOf(holds: (HoldStatus | null)[]): State {
  return holds.some((hold) => hold?.retryAt === null) ? 'parked' : holds.some(Boolean) ? 'waiting' : 'ok'
}

function overall(parts: Completeness[]): Completeness {
  const isKnown = (key: keyof Completeness) => parts.length > 0 && parts.every((part) => part[key] !== null)
  return {
    lag: isKnown('lag') ? sumOf(parts, ({ lag }) => lag ?? 0) : null,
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
