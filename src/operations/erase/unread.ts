import { sleep } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { ConfigError, type Problem, SluiceError, when } from '../../core/errors.ts'
import { isFileTopic, type SourcePartition } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import type { Dataset, Lake } from '../../lake/lake.ts'
import { firstEvent } from '../../sources/scan.ts'
import { readPositions } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { TaskBoard } from '../../tasks/board.ts'
import { type Applying, type Broker, PARALLEL_PARTITIONS, type Scope, withBroker } from '../scope.ts'
import { Standing } from '../status/standing.ts'

/** For the commit of a batch that has reached its `maxAge`. */
const COMMIT_GRACE = 15_000
const POLL = 500

type Options = Scope & Applying & { signal?: AbortSignal }

/** Of the events that Kafka had when the erase began. Later ones do not count, or none would succeed on a busy topic. */
export interface Unread {
  /** Null if that is not known. */
  offsets: number | null
  /** Why the erase cannot be complete. */
  problem?: Problem
}

/**
 * What each dataset has yet to read. Before an erase, a running daemon gets the time to land its open batch. Nothing
 * here stops the erase, which must do what it can without Kafka.
 */
export async function findUnread(lake: Lake, datasets: Dataset[], options: Options): Promise<Unread[]> {
  const hasKafka = !!(options.broker ?? lake.config.kafka)
  const backlogs = await mapLimited(datasets, 1, async (each) => new Backlog(each, await each.open(), options))
  const fed = backlogs.filter((each) => (hasKafka ? each.hasTopics : each.hasReadTopics))
  async function ask() {
    if (!hasKafka) throw new ConfigError('the config has no kafka; add that, or take the topics out of the dataset')
    await withBroker(lake, options, (broker) => follow(lake, fed, broker, options))
  }
  const failure = fed.length > 0 && (await ask().catch(when(SluiceError, (error) => error)))
  options.signal?.throwIfAborted()
  return backlogs.map((each) => (failure && fed.includes(each) ? unknown(each.dataset, failure) : each.unread))
}

const unknown = ({ name }: Dataset, { code, reason }: SluiceError): Unread => ({
  offsets: null,
  problem: { code, reason: `${name}: erase again once Kafka can tell which events have yet to land: ${reason}` },
})

async function follow({ clock, store }: Lake, backlogs: Backlog[], broker: Broker, { apply, log, signal }: Options) {
  const sources = await broker.partitions()
  const hasDaemon = await new TaskBoard(store).hasServer()
  const look = () => mapLimited(backlogs, 1, (each) => each.look(sources, hasDaemon))
  const deadline = clock.now() + Math.max(...backlogs.map(({ dataset }) => dataset.config.batch.maxAge)) + COMMIT_GRACE
  if (!(await look()).includes(true) || !apply || !hasDaemon) return
  log?.info(
    { events: sumOf(backlogs, ({ unread }) => unread.offsets ?? 0) },
    'waiting for the daemon to land the events so far',
  )
  do await sleep(clock, POLL, signal)
  while (!signal?.aborted && (await look()).includes(true) && clock.now() < deadline)
}

/** It goes by offsets, as an event's timestamp may be any. */
class Backlog {
  unread: Unread = { offsets: 0 }
  /** Where each partition ended at the first look, open transactions included. */
  private readonly ends = new Map<SourcePartition, number>()

  constructor(
    readonly dataset: Dataset,
    private readonly table: Table,
    private readonly options: Options,
  ) {}

  get hasTopics(): boolean {
    const { topics, topicPattern } = this.dataset.config
    return topics.length > 0 || !!topicPattern
  }

  get hasReadTopics(): boolean {
    return [...readPositions(this.table).values()].some(({ topic }) => !isFileTopic(topic) && this.dataset.reads(topic))
  }

  /** Resolves to whether waiting may help. */
  async look(all: SourcePartition[], hasDaemon: boolean): Promise<boolean> {
    const { dataset } = this
    const { name } = dataset
    const standing = await Standing.of(dataset, this.table)
    const sources = all.filter(({ topic }) => dataset.reads(topic))
    const parts = await mapLimited(sources, PARALLEL_PARTITIONS, (source) => this.lookAt(source, standing))
    const offsets = sumOf(parts, ({ offsets }) => offsets)
    const isComing = parts.some(({ offsets, isParked }) => offsets > 0 && !isParked)
    const reason =
      `${name}: ${offsets === 1 ? '1 offset' : `${offsets} offsets`} in Kafka had yet to land, and may bring a value in: ` +
      'let them land, and erase again'
    const landing = hasDaemon ? commandLine`wait --dataset ${name} --through now` : commandLine`run --until-caught-up`
    const remedy = isComing ? landing : commandLine`status --dataset ${name}`
    // A preview does not wait, so it finds some on any busy topic.
    const isProblem = offsets > 0 && this.options.apply
    this.unread = { offsets, problem: isProblem ? { code: 'NEEDS_ATTENTION', reason, remedy } : undefined }
    return isComing
  }

  private async lookAt(source: SourcePartition, standing: Standing) {
    const log = await standing.logOf(source)
    const to = Math.min(this.ends.get(source) ?? Infinity, log.written)
    this.ends.set(source, to)
    // A position that is lost does not tell which of the log's events have landed.
    const from = standing.isLost(source, log) ? log.start : Math.max(log.start, log.next)
    // No position has to pass markers, or what is aborted. An open transaction cannot be read yet.
    const first = await firstEvent(source, { from, to: Math.min(to, log.end), signal: this.options.signal })
    const hasEvents = !!first || log.end < to
    return { offsets: hasEvents ? Math.max(to - from, 0) : 0, isParked: !!standing.parkingOf(source, log) }
  }
}
