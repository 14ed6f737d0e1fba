import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { byPartition, type PartitionName, type SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import type { DatasetSnapshot } from '../../lake/dataset-snapshot.ts'
import { type OffsetSpan, PARALLEL_PARTITIONS, type Target } from '../../lake/target.ts'
import { assertInStep } from '../../table/in-step.ts'
import { epochName, isInTopic, partitionKey } from '../../table/positions.ts'
import { byTopicId, type Epoch, gapsOf, lowestCut, overlapsOf } from '../offsets/epochs.ts'
import { type LogStanding, Standing } from '../status/standing.ts'
import { auditEpoch, type Comparison, compareEpoch, type EpochAudit } from './audit-epoch.ts'
import { Census, type EpochCensus } from './census.ts'
import { type Deletion, type Deletions, findDeletions } from './deletions.ts'
import { type Doubles, describeDoubles } from './doubles.ts'
import type { Offsets } from './offset-set.ts'

export interface PartitionAudit extends PartitionName {
  ok: boolean
  epochs: EpochAudit[]
  /** Accepted by `offsets set`. */
  gaps: OffsetSpan[]
  /** Read in more than one epoch: after a rewind, or a log that was cut short. */
  overlaps: OffsetSpan[]
  /** With Kafka: how many offsets the table has yet to read. */
  pending?: number
  /** With Kafka: why it cannot read them. */
  problem?: string
  /** The command that accepts or mends that. */
  remedy?: string
}

export interface DatasetAudit {
  dataset: string
  /** Where its home table is. */
  url: string
  ok: boolean
  /** Of the home table; -1 if it does not exist yet, or cannot be read. */
  version: number
  rows: number
  letters: number
  partitions: PartitionAudit[]
  /** With Kafka: how many offsets lie in partitions that the table has never read. */
  unread?: number
  /** Rows that the table had before Sluice took it over. */
  inherited: number
  /** Further rows that no epoch accounts for, with those of them that name a position. */
  foreign: { count: number; positions: (PartitionName & Offsets & { epoch: number })[] }
  deletions: Deletion[]
  doubles: Doubles
  /** Files and tables that cannot be read, and tables that Sluice must not write to. */
  problems: string[]
  /** The commands that mend those, where there are any. */
  remedies: string[]
}

export interface AuditOptions {
  /** The topics to compare with. */
  sources?: SourcePartition[]
  signal?: AbortSignal
  onProgress?(files: number, total: number): void
}

/** Checks the rows and letters of one commit against what its marks say was read. */
export async function auditDataset(target: Target, options: AuditOptions = {}): Promise<DatasetAudit> {
  return auditCensus(target, await Census.take(target, options.onProgress), options)
}

/** The report on a dataset that cannot be read. */
export function failedAudit(target: Target, { reason, remedy }: NeedsAttentionError): DatasetAudit {
  return {
    ...{ dataset: target.name, url: target.store.url, ok: false, version: -1, rows: 0, letters: 0, partitions: [] },
    ...{ inherited: 0, foreign: { count: 0, positions: [] }, deletions: [], doubles: { rows: [], letters: 0 } },
    ...{ problems: [reason], remedies: remedy ? [remedy] : [] },
  }
}

export async function auditCensus(target: Target, census: Census, options: AuditOptions): Promise<DatasetAudit> {
  const { home } = census.snapshot
  const { version } = home
  const all = [...census.epochs.values()]
  // Each row that a deletion took shows as a shortfall, unless a planted one makes up for it; Kafka then shows it.
  const isShort = all.some(({ rowsShort }) => rowsShort > 0)
  const deletions: Deletions = isShort ? await findDeletions(census) : { commits: [], offsets: new Map() }
  const deletedOf = ({ position }: EpochCensus) => deletions.offsets.get(epochName(position))
  const rest = sumOf(all, (epoch) => Math.max(epoch.rowsShort - (deletedOf(epoch)?.size ?? 0), 0))
  const restIsDeleted = rest <= sumOf(deletions.commits, ({ isNamed, rows }) => (isNamed ? 0 : rows))

  const refusals = await findRefusals(census.snapshot)

  // This moves the home table on, past the census: a commit meanwhile then looks like no loss.
  const standing = options.sources && (await Standing.of(target, home))
  const sources = new Map(options.sources?.map((source) => [partitionKey(source), source]))

  const partitions = await mapLimited(
    census.history,
    PARALLEL_PARTITIONS,
    async ([key, positions]): Promise<PartitionAudit> => {
      const { topic, partition } = positions[0]
      const source = sources.get(key)
      const log = source && (await standing?.logOf(source))
      const epochs: EpochAudit[] = []
      for (const position of positions) {
        const epoch = census.of(position)
        let kafka: Comparison | undefined
        const span = source && log && comparable(position, positions, source, log)
        if (span) kafka = await compareEpoch(epoch, deletedOf(epoch), source, { ...span, signal: options.signal })
        epochs.push(auditEpoch(epoch, deletedOf(epoch), restIsDeleted, kafka))
      }
      const lost = source && (log?.loss || standing?.isTruncated(source)) ? standing?.holdAt(source, log) : undefined
      return {
        ...{ topic, partition, ok: !lost && epochs.every(({ ok }) => ok), epochs },
        ...{ gaps: gapsOf(positions), overlaps: overlapsOf(positions) },
        pending: log && !lost ? Math.max(log.end - positions[positions.length - 1].next, 0) : undefined,
        problem: lost?.reason,
        remedy: lost?.remedy ?? undefined,
      }
    },
  )
  const untouched = [...sources.values()].filter(
    (source) => target.reads(source.topic) && !census.history.has(partitionKey(source)),
  )
  const unread = standing
    ? await mapLimited(untouched, PARALLEL_PARTITIONS, (source) => auditUnread(standing, source))
    : []
  // A table that does not exist yet is never called clean.
  if (version >= 0) partitions.push(...unread.filter(({ ok }) => !ok))

  const inherited = Math.min(census.inheritedRows, census.foreignRows)
  const count = census.foreignRows - inherited
  const strangers = count > 0 ? [...census.strangers.values()] : []
  const problems = [...census.faults, ...refusals.map(({ reason }) => reason)]
  return {
    dataset: target.name,
    url: target.store.url,
    ok: count === 0 && problems.length === 0 && partitions.every(({ ok }) => ok),
    version,
    rows: sumOf(all, ({ rows }) => rows),
    letters: sumOf(all, ({ letters }) => letters),
    partitions: partitions.sort(byPartition),
    unread: options.sources && sumOf(unread, ({ pending = 0 }) => pending),
    inherited,
    foreign: {
      count,
      positions: strangers.map(({ offsets, last: _, ...source }) => ({ ...source, ...offsets.named })),
    },
    deletions: deletions.commits,
    doubles: describeDoubles(census),
    problems,
    remedies: [...new Set(refusals.flatMap(({ remedy }) => remedy ?? []))],
  }
}

/** Why Sluice must leave one of the tables alone. Their marks may then agree with their rows, and both be wrong. */
async function findRefusals({ home, tables }: DatasetSnapshot): Promise<NeedsAttentionError[]> {
  const refusals: NeedsAttentionError[] = []
  for (const table of tables) {
    try {
      table.assertWritable()
      if (table !== home) await assertInStep(table, home)
    } catch (error) {
      if (!(error instanceof NeedsAttentionError)) throw error
      refusals.push(error)
    }
  }
  return refusals
}

/** The offsets at which the log still holds the events that the epoch read. Nothing if it is another topic's. */
function comparable(epoch: Epoch, all: Epoch[], source: SourcePartition, log: LogStanding) {
  const own = byTopicId(all).find((epochs) => epochs.includes(epoch)) as Epoch[]
  if (!own.every((each) => isInTopic(each, source))) return undefined
  const later = own.slice(own.indexOf(epoch) + 1)
  const cut = log.loss?.loss.kind === 'diverged' ? log.loss.loss.at : Infinity
  // Not every cut has a mark, so what a later epoch has read again may be other events too.
  const to = Math.min(epoch.next, log.end, cut, lowestCut(later), ...later.map(({ start }) => start))
  return { from: Math.max(epoch.start, log.start), to }
}

/** A daemon gives each partition a start, whoever reads it. One without a start may be waiting for nobody. */
async function auditUnread(standing: Standing, source: SourcePartition): Promise<PartitionAudit> {
  const { topic, partition } = source
  const { start, next, end } = await standing.logOf(source)
  const audit = { topic, partition, epochs: [], gaps: [], overlaps: [], pending: Math.max(end - next, 0) }
  const hasExpired = start > 0 && standing.hasBegun(topic)
  if (standing.positions.has(partitionKey(source)) || (!hasExpired && audit.pending === 0))
    return { ...audit, ok: true }
  const problem = `${topic}/${partition}: the table has never read this partition`
  if (!hasExpired) return { ...audit, ok: false, problem, remedy: commandLine`run --until-caught-up` }
  return {
    ...audit,
    ok: false,
    problem: `${problem}, and offsets 0-${start - 1} have been deleted from it`,
    remedy: commandLine`offsets set --dataset ${standing.target.name} --topic ${topic} --partition ${partition} --to earliest --if-lost --yes`,
  }
}
