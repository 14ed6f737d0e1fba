import { mapLimited } from '../core/concurrency.ts'
import { byPartition, type PartitionName, type SourcePartition } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import { epochName, partitionKey, readEpochs } from '../table/positions.ts'
import { auditEpoch, type Comparison, compareEpoch, type EpochAudit } from './audit-epoch.ts'
import { Census, type EpochCensus } from './census.ts'
import { isRestored } from './dataset-snapshot.ts'
import { type Deletion, type Deletions, findDeletions } from './deletions.ts'
import { gapsOf, lostPosition, overlapsOf } from './epochs.ts'
import type { Offsets } from './offset-set.ts'
import { type OffsetSpan, PARALLEL_PARTITIONS, type Target } from './target.ts'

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
}

export interface DatasetAudit {
  dataset: string
  /** Where its home table is. */
  url: string
  ok: boolean
  /** Of the home table; -1 if it does not exist yet. */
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
  /** Files that cannot be read, and tables that were restored. */
  problems: string[]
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

export async function auditCensus(target: Target, census: Census, options: AuditOptions): Promise<DatasetAudit> {
  const { home, tables } = census.snapshot
  const all = [...census.epochs.values()]
  // Each row that a deletion took shows as a shortfall, unless a planted one makes up for it; Kafka then shows it.
  const isShort = all.some(({ rowsShort }) => rowsShort > 0)
  const deletions: Deletions = isShort ? await findDeletions(census) : { commits: [], offsets: new Map() }
  const deletedOf = ({ position }: EpochCensus) => deletions.offsets.get(epochName(position))
  const rest = sumOf(all, (epoch) => Math.max(epoch.rowsShort - (deletedOf(epoch)?.size ?? 0), 0))
  const restIsDeleted = rest <= sumOf(deletions.commits, ({ isNamed, rows }) => (isNamed ? 0 : rows))
  const sources = new Map(options.sources?.map((source) => [partitionKey(source), source]))

  const read = readEpochs(home)
  const untouched = options.sources?.filter((source) => target.reads(source.topic) && !read.has(partitionKey(source)))
  const unread = await mapLimited(untouched ?? [], PARALLEL_PARTITIONS, (source) => source.range())

  const partitions = await mapLimited(read, PARALLEL_PARTITIONS, async ([key, positions]) => {
    const { topic, partition } = positions[0]
    const source = sources.get(key)
    const range = await source?.range()
    const epochs: EpochAudit[] = []
    for (const [index, position] of positions.entries()) {
      const epoch = census.epochs.get(epochName(position)) as EpochCensus
      let kafka: Comparison | undefined
      if (range && source?.topicId === position.topicId) {
        // After a truncation, what a later epoch has read again are other events.
        const later = positions.slice(index + 1).filter(({ topicId }) => topicId === position.topicId)
        const to = Math.min(position.next, range.end, ...later.map(({ start }) => start))
        const from = Math.max(position.start, range.start)
        kafka = await compareEpoch(epoch, deletedOf(epoch), source, { from, to, signal: options.signal })
      }
      epochs.push(auditEpoch(epoch, deletedOf(epoch), restIsDeleted, kafka))
    }
    const current = positions[positions.length - 1]
    const written = range && { ...range, end: (await source?.writtenEnd?.()) ?? range.end }
    const problem = source && written && lostPosition(target.name, current, source, written)
    const pending = range && !problem ? Math.max(range.end - current.next, 0) : undefined
    const ok = !problem && epochs.every(({ ok }) => ok)
    return { topic, partition, ok, epochs, gaps: gapsOf(positions), overlaps: overlapsOf(positions), pending, problem }
  })

  const inherited = Math.min(census.inheritedRows, census.foreignRows)
  const count = census.foreignRows - inherited
  const strangers = count > 0 ? [...census.strangers.values()] : []
  const problems = [
    ...census.faults,
    ...tables.filter(isRestored).map(({ store }) => `another engine ran RESTORE on ${store.url}`),
  ]
  return {
    dataset: target.name,
    url: target.store.url,
    ok: count === 0 && problems.length === 0 && partitions.every(({ ok }) => ok),
    version: home.version,
    rows: sumOf(all, ({ rows }) => rows),
    letters: sumOf(all, ({ letters }) => letters),
    partitions: partitions.sort(byPartition),
    unread: options.sources && sumOf(unread, ({ start, end }) => end - start),
    inherited,
    foreign: {
      count,
      positions: strangers.map(({ offsets, last: _, ...source }) => ({ ...source, ...offsets.named })),
    },
    deletions: deletions.commits,
    problems,
  }
}
