import type { Config } from '../../config/load.ts'
import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError, when } from '../../core/errors.ts'
import { byPartition, type PartitionName, type SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { type Dataset, type Lake, openLake } from '../../lake/lake.ts'
import { isRestored } from '../../lake/snapshot.ts'
import { dropLetters } from '../../letters/purge.ts'
import { commitAll, retryFenced } from '../../table/commit.ts'
import { type Epoch, lowestCut, ofSameTopic } from '../../table/epochs.ts'
import { giveUpMark, goneError } from '../../table/fed-tables.ts'
import { tolerating } from '../../table/given-up.ts'
import { assertSound } from '../../table/in-step.ts'
import { acceptedKey, INHERITED_ROWS_MARK, RELOAD_MARK } from '../../table/marks.ts'
import { droppedRowsMark, epochName, isInTopic, partitionKey } from '../../table/positions.ts'
import { finishMerges } from '../../tasks/keep-current.ts'
import { type Jumps, jumpsOf } from '../offsets/jumps.ts'
import { type Applying, PARALLEL_PARTITIONS, type Scope, withBroker } from '../scope.ts'
import { staleProblem } from '../status/current-status.ts'
import { type LogStanding, Standing } from '../status/standing.ts'
import { Census } from './census.ts'
import type { CurrentAudit } from './current.ts'
import { type Deletion, type Deletions, erasuresOf, findDeletions, noDeletions } from './deletions.ts'
import { type Doubles, describeDoubles } from './doubles.ts'
import { auditEpoch, compareEpoch, type EpochAudit, type EpochCensus } from './epoch.ts'
import { costOfGivingUp, giveUpFiles } from './lost-files.ts'
import type { Offsets } from './offset-list.ts'

// The audit compares two accounts of one commit. The marks say how many events each epoch read, and how many of them
// became letters, or were discarded, skipped or later removed (table/adjustments.ts); the rest must be rows. The census
// (census.ts) reads the position of every row and letter from the files themselves. Where the two differ (epoch.ts), the
// table's history may show that another engine deleted rows (deletions.ts). Epochs that share offsets may hold an event
// twice (doubles.ts). With Kafka, the topic is a third account, which tells a lost event from an offset that never held one.

const LETTERS_AT_ONCE = 10_000

export interface AuditOptions extends Scope, Applying {
  /** Also compares with the topics themselves. */
  kafka?: boolean
  /** With `apply`: first accepts the deletions of other engines, and keeps the events that it can name from landing again. */
  acceptDeletions?: boolean
  /** With `apply`: first takes lost files out, and accepts all absent rows, which may land again. It reads every file in full. */
  acceptMissing?: boolean
  /** With `apply`: first erases the letters whose event is also a row, or a later letter. */
  purgeDoubledLetters?: boolean
  signal?: AbortSignal
  onProgress?(progress: { dataset: string; files: number; total: number }): void
}

export interface AuditReport {
  /** Whether every dataset is `ok`, and no current table is stale. */
  ok: boolean
  datasets: DatasetAudit[]
}

export interface PartitionAudit extends PartitionName, Jumps {
  ok: boolean
  epochs: EpochAudit[]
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
  /** If the dataset has a current table. */
  current?: CurrentAudit
  /** Files and tables that cannot be read, tables that Sluice must not write to, and topics that Kafka lacks. */
  problems: string[]
  /** The commands that mend those, where there are any. */
  remedies: string[]
  /** What a remedy gives up. */
  caution?: string
}

/** Shows that each offset is exactly one row, letter, discard, skip or accepted gap. Safe beside a running daemon. */
export async function audit(config: Config, options: AuditOptions = {}): Promise<AuditReport> {
  const lake = await openLake(config, { log: options.log })
  if (!options.kafka) return auditAll(lake, options)
  return withBroker(lake, options, async (broker) => auditAll(lake, options, await broker.partitions()))
}

async function auditAll(lake: Lake, options: AuditOptions, sources?: SourcePartition[]): Promise<AuditReport> {
  const datasets: DatasetAudit[] = []
  for (const dataset of await lake.datasets(options.dataset)) {
    const failed = when(NeedsAttentionError, (error) => failedAudit(dataset, error))
    datasets.push(await mendAndAudit(dataset, options, sources).catch(failed))
  }
  return { ok: datasets.every(({ ok, current }) => ok && !current?.stale), datasets }
}

async function mendAndAudit(
  dataset: Dataset,
  options: AuditOptions,
  sources?: SourcePartition[],
): Promise<DatasetAudit> {
  const { apply, signal } = options
  const onProgress = (files: number, total: number) => options.onProgress?.({ dataset: dataset.name, files, total })
  const take = (readsAll = false) => Census.take(dataset, { onProgress, readsAll })
  if (apply && (options.acceptDeletions || options.acceptMissing)) {
    const home = await dataset.open()
    const mend = (attempt: () => Promise<'fenced' | boolean>) =>
      retryFenced(home, async () => {
        const outcome = await attempt()
        if (outcome === 'fenced') await home.refresh()
        return outcome
      })
    const hasLostFiles = options.acceptMissing && (await mend(async () => giveUpFiles(await take(true))))
    const accepted = await mend(async () => acceptDeletions(await take(), options))
    if (hasLostFiles || accepted) await dataset.unpark()
    // Until then the proof would need the keys of those files. It reports a merge that has failed.
    if (hasLostFiles) await finishMerges([dataset], signal)
  }
  if (apply && options.purgeDoubledLetters) await purgeDoubledLetters(await take(), signal)
  const census = await take(options.acceptMissing && !apply)
  const audit = await auditCensus(census, await deletionsIn(census), sources, signal)
  const current = dataset.current && (await (await import('./current.ts')).auditCurrent(dataset.current, signal))
  if (!current) return audit
  const stale = staleProblem(dataset.name, audit.letters, census.snapshot.home)
  return { ...audit, ok: audit.ok && current.ok, current: { ...current, ...(stale && { stale }) } }
}

/** The report on a dataset that cannot be read. */
function failedAudit(dataset: Dataset, { reason, remedy }: NeedsAttentionError): DatasetAudit {
  return {
    ...{ dataset: dataset.name, url: dataset.store.url, ok: false, version: -1, rows: 0, letters: 0, partitions: [] },
    ...{ inherited: 0, foreign: { count: 0, positions: [] }, deletions: [], doubles: { rows: [], letters: 0 } },
    ...{ problems: [reason], remedies: remedy ? [remedy] : [] },
  }
}

/** The history is read only if rows are short. A deletion that an inserted row makes up for shows only against Kafka. */
const deletionsIn = async (census: Census) =>
  [...census.epochs.values()].some(({ rowsShort }) => rowsShort > 0) ? findDeletions(census) : noDeletions()

/** Checks the rows and letters of one commit against what its marks say was read, and against `topics` if given. */
async function auditCensus(
  census: Census,
  deletions: Deletions,
  topics?: SourcePartition[],
  signal?: AbortSignal,
): Promise<DatasetAudit> {
  const { dataset } = census
  const { home, tables } = census.snapshot
  const { version } = home
  const all = [...census.epochs.values()]
  const deletedOf = ({ position }: EpochCensus) => deletions.offsets.get(epochName(position))
  const rest = sumOf(all, (epoch) => Math.max(epoch.rowsShort - (deletedOf(epoch)?.size ?? 0), 0))
  const restIsDeleted = rest <= sumOf(deletions.commits, ({ isNamed, rows }) => (isNamed ? 0 : rows))

  // The marks of a table that Sluice must leave alone may agree with its rows, and both be wrong.
  const refusals = census.snapshot.gone.map((table) => goneError(table, dataset.name))
  for (const table of tables)
    await assertSound(table, home).catch(when(NeedsAttentionError, (why) => refusals.push(why)))

  // This refreshes the home table, so that a commit made since the census is not taken for a lost position.
  const standing = topics && (await Standing.of(dataset, home))
  const sources = new Map(topics?.map((source) => [partitionKey(source), source]))

  const partitions = await mapLimited(
    census.partitions,
    PARALLEL_PARTITIONS,
    async ([key, positions]): Promise<PartitionAudit> => {
      const { topic, partition } = positions[0]
      const source = sources.get(key)
      const log = source && (await standing?.logOf(source))
      const epochs: EpochAudit[] = []
      for (const [index, position] of positions.entries()) {
        const epoch = census.of(position)
        const span = source && log && comparable(position, positions, source, log)
        const kafka = span && (await compareEpoch(epoch, deletedOf(epoch), source, { ...span, signal }))
        const later = positions.slice(index + 1).map((each) => census.of(each))
        epochs.push(auditEpoch(epoch, later, deletedOf(epoch), restIsDeleted, kafka))
      }
      const lost = source && standing?.isLost(source, log) ? standing.holdAt(source, log) : undefined
      return {
        ...{ topic, partition, ok: !lost && epochs.every(({ ok }) => ok), epochs },
        ...jumpsOf(positions),
        pending: log && !lost ? Math.max(log.end - positions[positions.length - 1].next, 0) : undefined,
        problem: lost?.reason,
        remedy: lost?.remedy ?? undefined,
      }
    },
  )
  const untouched = [...sources.values()].filter(
    (source) => dataset.reads(source.topic) && !census.partitions.has(partitionKey(source)),
  )
  const unread = standing
    ? await mapLimited(untouched, PARALLEL_PARTITIONS, (source) => auditUnread(standing, source))
    : []
  // A table that does not exist yet is never called clean.
  if (version >= 0) partitions.push(...unread.filter(({ ok }) => !ok))

  const inherited = Math.min(home.mark(INHERITED_ROWS_MARK) ?? 0, census.foreignRows)
  const count = census.foreignRows - inherited
  const strangers = count > 0 ? [...census.strangers.values()] : []
  const missingTopics = dataset.topics.filter((name) => topics?.every(({ topic }) => topic !== name))
  const problems = [
    ...census.failures,
    ...refusals.map(({ reason }) => reason),
    ...missingTopics.map((topic) => `the topic ${topic} does not exist`),
  ]
  return {
    dataset: dataset.name,
    url: dataset.store.url,
    ok: count === 0 && problems.length === 0 && partitions.every(({ ok }) => ok),
    version,
    ...(census.lost.size > 0 && { caution: costOfGivingUp(dataset) }),
    rows: sumOf(all, ({ rows, furtherRows }) => rows + furtherRows),
    letters: sumOf(all, ({ letters }) => letters),
    partitions: partitions.sort(byPartition),
    unread: topics && sumOf(unread, ({ pending = 0 }) => pending),
    inherited,
    foreign: {
      count,
      positions: strangers.map(({ offsets, ...source }) => ({ ...source, ...offsets.named })),
    },
    deletions: deletions.commits,
    doubles: describeDoubles(all, census.snapshot.added),
    problems,
    remedies: [...new Set([...census.remedies, ...refusals.flatMap(({ remedy }) => remedy ?? [])])],
  }
}

/** The offsets at which the log still holds the events that the epoch read. Nothing if it is another topic's. */
function comparable(epoch: Epoch, all: Epoch[], source: SourcePartition, log: LogStanding) {
  const own = ofSameTopic(all, epoch.epoch)
  if (!own.every((each) => isInTopic(each, source))) return undefined
  const later = own.slice(own.indexOf(epoch) + 1)
  const cut = log.loss?.loss.kind === 'diverged' ? log.loss.loss.at : Infinity
  // Not every cut has a mark, so what a later epoch has read again may be other events too.
  const to = Math.min(epoch.next, log.end, cut, lowestCut(later), ...later.map(({ start }) => start))
  return { from: Math.max(epoch.start, log.start), to }
}

/** Any daemon gives every partition a start. So if one has events and no start, no daemon may be running for it. */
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
    remedy: commandLine`offsets set --dataset ${standing.dataset.name} --topic ${topic} --partition ${partition} --to earliest --if-lost --yes`,
  }
}

/** Counts the rows that the audit finds deleted as dropped, and the missing ones if asked. False if there are none. */
async function acceptDeletions(census: Census, options: AuditOptions): Promise<'fenced' | boolean> {
  const deletions = await deletionsIn(census)
  const audit = await auditCensus(census, deletions)
  const { home, tables } = census.snapshot
  // The rows of a file that cannot be read just now are not known to be gone.
  const acceptsMissing = options.acceptMissing && census.failures.length === 0
  const marks = audit.partitions.flatMap((partition) =>
    partition.epochs.flatMap(({ epoch, deleted }) => {
      const { position, rowsShort } = census.of({ ...partition, epoch })
      const count = acceptsMissing ? Math.max(rowsShort, deleted.count) : deleted.count
      return count > 0 ? droppedRowsMark(home, position, count) : []
    }),
  )
  for (const table of tables) {
    if (isRestored(table) || audit.deletions.some((deletion) => deletion.table === table.store.url))
      marks.push({ key: acceptedKey(table), expect: home.mark(acceptedKey(table)), next: table.version })
  }
  if (acceptsMissing) marks.push(...census.snapshot.gone.map((table) => giveUpMark(home, table)))
  if (marks.length === 0) return false
  const deleted = sumOf(audit.partitions, ({ epochs }) => sumOf(epochs, ({ deleted }) => deleted.count))
  if (!census.dataset.isByRecord) marks.push(tolerating(home, deleted))
  // A reload may bring the rows back meanwhile.
  marks.push({ key: RELOAD_MARK, expect: home.mark(RELOAD_MARK) })
  const erasures = options.acceptDeletions ? [erasuresOf(census, deletions)] : []
  const accepted = { prepare: () => ({ marks, acceptRestore: true, operation: 'ACCEPT DELETIONS' }) }
  if ((await commitAll(home, [...erasures, accepted])) === 'fenced') return 'fenced'
  // This lets restored record tables take rows again. If it is interrupted, the same command does the rest.
  for (const table of tables.filter((table) => table !== home && isRestored(table)))
    await table.commit({ marks: [], acceptRestore: true, operation: 'ACCEPT RESTORE' })
  return true
}

/** Their events stay in the table, so their bytes are left for the next vacuum. */
async function purgeDoubledLetters({ dataset, snapshot: { home }, epochs }: Census, signal?: AbortSignal) {
  const store = await dataset.letters(home)
  for (const { position, surplusLetters } of epochs.values()) {
    const { topic, partition, epoch } = position
    const offsets = [...surplusLetters]
    for (let from = 0; from < offsets.length; from += LETTERS_AT_ONCE) {
      const id = offsets.slice(from, from + LETTERS_AT_ONCE).map((offset) => `${topic}/${partition}/${offset}@${epoch}`)
      await dropLetters(home, store, { id }, { signal })
    }
  }
}
