import type { Config } from '../../config/load.ts'
import { forEachLimited, mapLimited } from '../../core/concurrency.ts'
import { ConfigError, NeedsAttentionError } from '../../core/errors.ts'
import { byPartition, type PartitionName, type SourcePartition } from '../../core/source.ts'
import { Layout } from '../../formats/layout.ts'
import { type Dataset, openLake } from '../../lake/lake.ts'
import { checkPrefix, checkSettings, homeSchema } from '../../sink/rows/table-settings.ts'
import { prefixProperties } from '../../table/added-prefix.ts'
import { retryFenced } from '../../table/commit.ts'
import { cutMark, type Epoch, epochsByPartition, ofSameTopic, surviving } from '../../table/epochs.ts'
import { HISTORY_FLOOR_MARK, INHERITED_ROWS_MARK, TAKEN_OVER_MARK } from '../../table/marks.ts'
import {
  awaitsTakeover,
  isInTopic,
  type Position,
  partitionKey,
  positionMarks,
  startWithin,
} from '../../table/positions.ts'
import { DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../../table/side-paths.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { whyRowsStay } from '../../tasks/reload/replacer.ts'
import { Census } from '../audit/census.ts'
import {
  type Applying,
  chooseDatasets,
  isChosen,
  type OffsetSpan,
  PARALLEL_PARTITIONS,
  type PartitionFilter,
  type Scope,
  spanOf,
  withBroker,
} from '../scope.ts'
import { type LogStanding, Standing } from '../status/standing.ts'
import { type Destination, fromDeltaApp, fromGroup, type OffsetsRead, type Place, toPlace } from './destinations.ts'
import { openGaps, unreadIn } from './jumps.ts'

const TRIES = 50

/** Takes exactly one of `to`, `fromGroup` and `fromDeltaApp`. */
export interface SetOffsetsOptions extends Scope, PartitionFilter, Applying {
  /** A time is in milliseconds since 1970. */
  to?: Place
  /** Where this consumer group has committed. */
  fromGroup?: string
  /** Behind the last offsets that this app of kafka-delta-ingest wrote. */
  fromDeltaApp?: string
  /** The table that the app wrote to, if not the dataset's own: an absolute path or a bucket's URL. */
  deltaTable?: string
  /** Only partitions whose offsets have expired or whose topic was recreated; for an offset, also logs cut short. */
  ifLost?: boolean
  /** Goes back over offsets that have landed even where their old rows cannot be replaced. */
  allowDoubles?: boolean
  /** Goes back over offsets that have never been read, although an erase has had to do without them. */
  allowUnsearched?: boolean
}

export interface SetOffsetsReport {
  applied: boolean
  datasets: DatasetMoves[]
}

export interface OffsetMove extends PartitionName {
  /** Null if the table has never read the partition. */
  from: string | null
  to: string
  /** The epoch in which reading goes on. */
  epoch: number
  /** Offsets that will never be read. */
  skipped?: OffsetSpan
  /** Offsets that have landed and will land again, in the new epoch. */
  repeated?: OffsetSpan
  /** Offsets before `from` that will land for the first time. */
  unread?: OffsetSpan[]
  /** Offsets from `to` on that the log no longer holds, so that the partition will park. */
  expired?: OffsetSpan
  /** What is accepted, or why `to` is not what was asked for. */
  note?: 'recreated' | 'truncated' | 'no-offset' | 'start-from'
}

export interface DatasetMoves {
  dataset: string
  moves: OffsetMove[]
  /** The chosen partitions that stay where they are. */
  unchanged: PartitionName[]
  /** Why the `repeated` offsets will land beside their old rows and letters, and not in their place. */
  keepsOldCopies?: string
  /** The current table that will be `stale` for offsets that the moved partitions have skipped, or that a lost log had unread. */
  outdated?: string
  /** For a table that is being taken over: its rows, and the partitions that will still have no start. */
  takeover?: { rows: number; remaining: PartitionName[] }
}

/** Says where partitions are read from next. Safe beside a running daemon, whose open batch it fences. */
export async function setOffsets(config: Config, options: SetOffsetsOptions): Promise<SetOffsetsReport> {
  if ([options.to, options.fromGroup, options.fromDeltaApp].filter((given) => given !== undefined).length !== 1)
    throw new ConfigError('say where to with exactly one of --to, --from-group and --from-delta-app')
  if (options.deltaTable !== undefined && options.fromDeltaApp === undefined)
    throw new ConfigError('--delta-table: applies only to --from-delta-app')

  const lake = await openLake(config, { log: options.log })
  return withBroker(lake, options, async (broker) => {
    const chosen = await chooseDatasets(lake, options, broker)
    const all = chosen.flatMap(({ sources }) => sources).filter((source) => isChosen(options, source))
    const group = options.fromGroup === undefined ? undefined : await fromGroup(options.fromGroup, broker, all)

    async function plan({ dataset, sources }: (typeof chosen)[number], table: Table): Promise<MovePlan> {
      const destination = options.to ? toPlace(options.to) : (group ?? (await deltaApp(table, sources)))
      return planMoves(dataset, table, { ...options, destination, sources })
    }

    async function deltaApp(own: Table, sources: SourcePartition[]): Promise<Destination> {
      const { fromDeltaApp: app = '', deltaTable, topic } = options
      if (chosen.length > 1) throw new ConfigError('--from-delta-app: choose one table with --dataset or --topic')
      const table = deltaTable ? await lake.inspectAt(deltaTable) : own
      // Only its marks are read, which no table feature changes.
      if (table.version < 0) table.assertReadable()
      const ofTopic = sources.filter((source) => isChosen({ topic }, source))
      return fromDeltaApp(app, table, ofTopic, table.id === own.id)
    }

    // All are planned first, so that a refusal for one dataset changes none.
    const plans: MovePlan[] = []
    for (const each of chosen) plans.push(await plan(each, await each.dataset.open()))
    for (const [index, { table }] of options.apply ? plans.entries() : []) {
      let isStale = false
      async function attempt() {
        if (isStale) plans[index] = await plan(chosen[index], table)
        isStale = true
        return plans[index].apply()
      }
      await retryFenced(table, attempt, TRIES)
    }
    return { applied: !!options.apply, datasets: plans.map(({ report }) => report) }
  })
}

interface MoveRequest extends Omit<SetOffsetsOptions, 'to'> {
  destination: Destination
  /** All that the table reads. */
  sources: SourcePartition[]
}

interface MovePlan {
  table: Table
  report: DatasetMoves
  /** Is fenced, with nothing changed, if a writer has moved one of the partitions since the plan was made. */
  apply(): Promise<'fenced' | undefined>
}

interface Goal {
  source: SourcePartition
  log: LogStanding
  offset: number
  note?: OffsetMove['note']
  /** Where the log was cut, if that is known. */
  cutAt?: number
  read?: OffsetsRead[]
}

/** Works out the commit that ends each chosen partition's epoch and starts the next. It writes nothing. */
async function planMoves(dataset: Dataset, table: Table, request: MoveRequest): Promise<MovePlan> {
  const standing = await Standing.of(dataset, table)
  table.assertWritable()
  const schema = await firstSchema(dataset, table)
  const census = awaitsTakeover(table) ? await Census.take(dataset) : undefined
  if (census?.failures.length) throw new NeedsAttentionError(census.failures.join('\n'))

  const { goals, unchanged } = await findGoals(standing, request, !census)
  const marks = [...request.destination.expects]
  const starts = await mapLimited(goals, PARALLEL_PARTITIONS, ({ source, offset }) => startWithin(source, offset))
  const epochs = epochsByPartition(table)
  const planned = new Map<string, Epoch[]>()
  const moves = goals.map((goal, index) => {
    const key = partitionKey(goal.source)
    const from = standing.positions.get(key)
    const epoch = from ? from.epoch + 1 : firstEpoch(goal.source, census)
    const to = { ...starts[index], epoch }
    marks.push(...positionMarks(from, to))
    if (goal.cutAt !== undefined) marks.push(cutMark(to, goal.cutAt))
    planned.set(key, [...(epochs.get(key) ?? []), { ...to, cutAt: goal.cutAt }])
    return describeMove(goal, from, epoch)
  })
  const report: DatasetMoves = { dataset: dataset.name, moves: moves.sort(byPartition), unchanged }
  if (moves.some(({ repeated }) => repeated)) report.keepsOldCopies = whyRowsStay(dataset, table)
  if (!request.allowDoubles) refuseDoubles(report)
  if (!request.allowUnsearched && table.mark(HISTORY_FLOOR_MARK) !== undefined) refuseUnsearched(report)
  if (dataset.current && openGaps(table, planned).length > 0) report.outdated = dataset.current.name
  if (census) {
    const begun = new Set([...standing.positions.keys(), ...moves.map(partitionKey)])
    const remaining = request.sources.filter((source) => !begun.has(partitionKey(source))).map(nameOf)
    report.takeover = { rows: table.mark(INHERITED_ROWS_MARK) ?? census.foreignRows, remaining }
    marks.push(...takeoverMarks(table, report.takeover))
  }

  async function apply(): Promise<'fenced' | undefined> {
    const isTakenOver = report.takeover?.remaining.length === 0
    if (moves.length === 0 && !isTakenOver) return
    const properties = prefixProperties(dataset.config.addedPrefix)
    if ((await table.commit({ schema, properties, marks, operation: 'SET OFFSETS' })) === 'fenced') return 'fenced'
    // A daemon that has parked these partitions notices that their attempts are gone, and reads the table again.
    const held = [...moves.map(partitionAttemptsPath), ...(isTakenOver ? [DATASET_ATTEMPTS_PATH] : [])]
    await forEachLimited(held, PARALLEL_PARTITIONS, (path) => dataset.state.delete(path))
  }
  return { table, report, apply }
}

/** A move forth, as past a gap, adds none to the doubles that an earlier rewind was allowed. */
function refuseDoubles({ dataset, moves, keepsOldCopies }: DatasetMoves): void {
  const back = moves.filter(({ from, to, repeated }) => repeated && Number(to) < Number(from))
  if (!keepsOldCopies || back.length === 0) return
  const [{ topic, partition, repeated }] = back
  const others = back.length > 1 ? ', and those of other partitions,' : ''
  throw new ConfigError(
    `${dataset}: offsets ${repeated?.first}-${repeated?.last} of ${topic}/${partition}${others} would land a second time beside their old rows, ` +
      `as ${keepsOldCopies}. Land them in a new dataset, or add --allow-doubles to have both copies`,
  )
}

/** An erase keeps out only the events that it has found, as it stores no value. */
function refuseUnsearched({ dataset, moves }: DatasetMoves): void {
  const move = moves.find(({ unread }) => unread)
  if (!move?.unread) return
  const [{ first, last }] = move.unread
  throw new ConfigError(
    `${dataset}: offsets ${first}-${last} of ${partitionKey(move)} have never been read, so no erase has searched them, and they ` +
      'may bring an erased value in. Go back less far, or add --allow-unsearched and repeat each erase once they have landed',
  )
}

/** @param appliesStartFrom whether the other partitions of a new topic get the start that a daemon would give them */
async function findGoals(standing: Standing, request: MoveRequest, appliesStartFrom: boolean) {
  const { destination, sources, ifLost } = request
  const epochs = epochsByPartition(standing.table)

  async function goalOf(source: SourcePartition): Promise<Goal | undefined> {
    const log = await standing.logOf(source)
    const loss = log.loss?.loss
    const position = standing.positions.get(partitionKey(source))
    const own = epochsIn(source, epochs.get(partitionKey(source)) ?? [])
    const isCut =
      own.length > 0 && (loss?.kind === 'diverged' || loss?.kind === 'truncated' || standing.isTruncated(source))
    const hasExpiredUnread = !position && standing.hasBegun(source.topic) && log.start > 0
    // Anywhere but at the cut, such a log would repeat or skip events that were never lost.
    if (ifLost && !(isCut ? destination.kind === 'offset' : loss || hasExpiredUnread)) return undefined
    const read = surviving(own)
    const offset = await destination.offsetOf(source, log, isCut ? [] : read)
    if (offset === undefined) return undefined
    if (offset === 'unread') return position ? undefined : { source, log, offset: log.start, note: 'no-offset' }
    const wasSetBefore = own.some(({ start }) => start === offset)
    if (destination.kind === 'handover' && wasSetBefore) return undefined
    if (!position) return { source, log, offset }
    if (own.length === 0) return { source, log, offset, note: 'recreated' }
    if (!isCut) return offset === position.next ? undefined : { source, log, offset, read }

    // The command for an earlier cut must not accept this one, whether or not it has been run.
    if (ifLost && loss?.kind === 'diverged' && (wasSetBefore ? loss.at !== offset : loss.at < offset)) return undefined
    // A log without leader epochs does not tell where it was cut, but the parked partition's command does.
    const cutAt =
      loss?.kind === 'diverged' ? loss.at : ifLost ? offset : loss?.kind === 'truncated' ? log.written : undefined
    return { source, log, offset, note: 'truncated', cutAt, read }
  }

  const chosen = sources.filter((source) => isChosen(request, source))
  const found = await mapLimited(chosen, PARALLEL_PARTITIONS, goalOf)
  const goals = found.filter((goal) => goal !== undefined)
  const unchanged = chosen.filter((_, index) => !found[index]).map(nameOf)
  if (appliesStartFrom) {
    // Once a topic has one position, a daemon takes its other partitions for new ones, which begin wherever the log then does.
    const newTopics = new Set(goals.map(({ source }) => source.topic).filter((topic) => !standing.hasBegun(topic)))
    const others = sources.filter((source) => newTopics.has(source.topic) && !isChosen(request, source))
    const logs = await mapLimited(others, PARALLEL_PARTITIONS, (source) => standing.logOf(source))
    for (const [index, log] of logs.entries())
      goals.push({ source: others[index], log, offset: log.next, note: 'start-from' })
  }
  return { goals, unchanged }
}

/** The partition's epochs in the topic as it is now; none if that was recreated since the last. */
function epochsIn(source: SourcePartition, epochs: Epoch[]): Epoch[] {
  const own = ofSameTopic(epochs)
  return own.every((epoch) => isInTopic(epoch, source)) ? own : []
}

function describeMove(goal: Goal, from: Position | undefined, epoch: number): OffsetMove {
  const { source, log, offset, note, cutAt = Infinity, read = [] } = goal
  // From its cut on, a log has other events at those offsets, or none.
  const landed = read
    .map(({ start, next }) => ({ start, next: Math.min(next, cutAt) }))
    .filter(({ start, next }) => start < next)
  const ahead = landed.filter(({ next }) => next > offset)
  const [first, end] = [Math.min(...ahead.map(({ start }) => start)), Math.max(...ahead.map(({ next }) => next))]
  let reached = note === 'recreated' ? 0 : from && Math.min(from.next, cutAt)
  const unread = unreadIn(landed, Math.max(offset, log.start), reached ?? 0)
  // What an epoch before a rewind has read is not skipped.
  for (const { start, next } of landed.sort((a, b) => a.start - b.start))
    if (reached !== undefined && start <= reached) reached = Math.max(reached, next)
  return {
    ...nameOf(source),
    from: from ? String(from.next) : null,
    to: String(offset),
    epoch,
    skipped: reached === undefined ? undefined : spanOf(reached, offset),
    repeated: spanOf(Math.max(offset, first), end),
    unread: unread.length > 0 ? unread : undefined,
    expired: spanOf(offset, log.start),
    note,
  }
}

/** Rows that were copied from another of Sluice's tables name epochs, which must not be used again. */
function firstEpoch(source: PartitionName, census: Census | undefined): number {
  const used = [...(census?.strangers.values() ?? [])].filter((rows) => isChosen(source, rows))
  return Math.max(-1, ...used.map(({ epoch }) => epoch)) + 1
}

function takeoverMarks(table: Table, { rows, remaining }: NonNullable<DatasetMoves['takeover']>): MarkChange[] {
  const counted = table.mark(INHERITED_ROWS_MARK)
  return [
    { key: INHERITED_ROWS_MARK, expect: counted, next: counted === undefined ? rows : undefined },
    { key: TAKEN_OVER_MARK, expect: undefined, next: remaining.length === 0 ? 1 : undefined },
  ]
}

/** For a table that does not exist yet. Throws if one that does could not take the dataset's rows. */
async function firstSchema(dataset: Dataset, table: Table) {
  checkPrefix(table, dataset.config)
  if (dataset.isByRecord) return table.schema ? undefined : homeSchema(dataset.config)
  const shape = await dataset.shape()
  checkSettings(table, shape)
  const { schema } = Layout.open(table.schema, shape)
  return table.schema ? undefined : schema
}

const nameOf = ({ topic, partition }: PartitionName): PartitionName => ({ topic, partition })
