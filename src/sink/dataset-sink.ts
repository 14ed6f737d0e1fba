import { setMaxListeners } from 'node:events'
import { sleep } from '../core/clock.ts'
import { aborted } from '../core/concurrency.ts'
import { ConfigError, problemOf, SluiceError } from '../core/errors.ts'
import type { SourcePartition } from '../core/source.ts'
import { FencedError, RewrittenError } from '../table/commit.ts'
import { partitionKey, readPositions } from '../table/positions.ts'
import { ATTEMPTS_FOLDER, DATASET_ATTEMPTS_PATH, partitionAttemptsPath } from '../table/side-paths.ts'
import type { Table } from '../table/table.ts'
import { ABANDONED_AFTER, type AttemptContext, AttemptLog, type Hold, OUTAGE, SharedListing } from './attempts.ts'
import { Cursor } from './cursor.ts'
import { logHold } from './holds.ts'
import { Lane } from './lane.ts'
import { LevelNotes } from './levels.ts'
import type { SinkOptions } from './options.ts'
import { HandleError, WrongPolicyError } from './policy-host.ts'
import { commitStarts } from './start-positions.ts'
import { Writer } from './writer.ts'

/** How often an open writer looks whether someone has set its offsets or reset its attempts. */
const WATCH_INTERVAL = 15_000
/** With hundreds of writers on a thread the interval grows, so that their looks together come no oftener than this. */
const WATCH_SPACING = 125
/** At first it looks sooner: after a rebalance, the last owner's final commit is still on its way. */
const FIRST_WATCH = 250
/** Being fenced is normal at a rebalance. This often in a row, two writers are fighting. */
const FENCES_BEFORE_BACKOFF = 3

const FOUND_BY_OPENING: unknown[] = ['NEEDS_ATTENTION', 'INVALID_CONFIG']

/** Lands the partitions that it is given in one dataset. After any failure it starts again from what the table says. */
export class DatasetSink {
  /** Settles after `close`; earlier only with a `ConfigError`. Rejects if the last batch could not be committed. */
  readonly done: Promise<void>
  /** For a sink that reads up to an end: whether each of its partitions has landed up to there, or is parked. */
  isAtEnd = true
  private table: Table | undefined
  private partitions: SourcePartition[] = []
  private readonly partitionAttempts = new Map<SourcePartition, AttemptLog>()
  private readonly attempts: AttemptLog
  private readonly context: AttemptContext
  /** Aborts when the partitions change or the sink closes. */
  private change = new AbortController()
  private isClosing = false
  private fences = 0
  private isProbed = false

  /** @param atEnd is called whenever `isAtEnd` becomes true */
  constructor(
    readonly options: SinkOptions,
    private readonly atEnd: () => void = () => {},
  ) {
    const { state } = options
    this.context = { ...options, store: state, listing: new SharedListing(state, ATTEMPTS_FOLDER, options.clock) }
    this.attempts = new AttemptLog(this.context, DATASET_ATTEMPTS_PATH, options.retry())
    this.done = this.run()
  }

  /** Why the dataset, or each of its partitions, does not go on. */
  get holds(): { source?: SourcePartition; hold: Hold }[] {
    return this.allAttempts.flatMap(([source, { hold }]) => (hold ? [{ source, hold }] : []))
  }

  /** The dataset's own, and those of each partition. */
  get allAttempts(): (readonly [SourcePartition | undefined, AttemptLog])[] {
    return [[undefined, this.attempts], ...this.partitionAttempts]
  }

  /** The table as it is now, for those who follow other members' partitions. */
  async currentTable(): Promise<Table> {
    if (this.table) await this.table.refresh()
    else {
      const table = await this.options.open()
      this.table ??= table
    }
    return this.table
  }

  assign(partitions: SourcePartition[]): void {
    const known = new Set(this.partitions)
    if (partitions.length === known.size && partitions.every((partition) => known.has(partition))) return
    this.partitions = partitions
    this.isAtEnd = false
    this.change.abort()
  }

  /** Commits what is open, and stops. */
  close(): Promise<void> {
    this.isClosing = true
    this.change.abort()
    return this.done
  }

  private async run(): Promise<void> {
    const { clock, until } = this.options
    while (!this.isClosing) {
      this.change = new AbortController()
      const { signal } = this.change
      const { kind } = this.attempts.state
      const startedAt = clock.now()
      try {
        if (this.isAtEnd) await aborted(signal)
        else if (this.partitions.length === 0) this.idle(signal)
        else if (kind === 'running') await this.write(signal)
        else if (kind === 'parked' && until) this.reachEnd(signal)
        else await this.attempts.waitOut(signal)
      } catch (error) {
        // What is wrong with one table parks it. A store or a policy that cannot work at all ends the run.
        if (error instanceof WrongPolicyError || (error instanceof ConfigError && !this.isProbed)) throw error
        await this.recover(error, startedAt)
      }
    }
  }

  private idle(change: AbortSignal): void {
    this.partitionAttempts.clear()
    this.reachEnd(change)
  }

  private reachEnd(change: AbortSignal): void {
    if (change.aborted) return
    this.isAtEnd = true
    this.atEnd()
  }

  /** One writer's life. */
  private async write(change: AbortSignal): Promise<void> {
    const { options, partitions } = this
    const table = await this.openTable()
    if (change.aborted || this.attempts.state.kind !== 'running') return
    const starts = await commitStarts(table, options)
    const positions = options.reload?.stretches ?? readPositions(table)
    await this.loadAttempts(partitions)
    const cursors = partitions.map(
      (source) =>
        new Cursor(source, this.partitionAttempts.get(source) as AttemptLog, positions.get(partitionKey(source))),
    )
    const landed = () => {
      this.fences = 0
      for (const cursor of cursors) this.tellOf(cursor)
      return this.attempts.release()
    }
    const writer = await Writer.open({ table, cursors, attempts: this.attempts, starts, landed }, options)
    for (const cursor of cursors) this.tellOf(cursor)

    const stop = new AbortController()
    setMaxListeners(0, stop.signal)
    const levels = new LevelNotes(writer.slot, options, stop.signal)
    try {
      // What was parked has now been opened, so its cause is gone.
      if (FOUND_BY_OPENING.includes(this.attempts.hold?.code)) await this.attempts.release()
      const lanes = Promise.all(cursors.map((cursor) => new Lane(cursor, writer, levels, options, stop.signal).run()))
      void this.watch(writer, stop.signal)
      await Promise.race([lanes, writer.failure, aborted(change)]).finally(() => stop.abort())
      await writer.finish()
      await this.attempts.release()
      this.reachEnd(change)
    } catch (error) {
      options.rolledBack?.(problemOf(error).code)
      await writer.rollBack()
      throw error
    } finally {
      await levels.done
    }
  }

  /** Says how far the partition has landed: to its source, or to a reload, whose progress the table does not hold. */
  private tellOf(cursor: Cursor): void {
    const { reload } = this.options
    if (!reload) cursor.announce()
    else if (cursor.committed) reload.stretches.set(partitionKey(cursor.source), cursor.committed)
  }

  private async openTable(): Promise<Table> {
    if (!this.isProbed && !this.attempts.hold) await this.attempts.load()
    const [table] = await Promise.all([this.currentTable(), this.isProbed || this.options.store.probe()])
    this.isProbed = true
    table.assertWritable()
    await table.side.claim()
    return table
  }

  private async loadAttempts(partitions: SourcePartition[]): Promise<void> {
    const { options, partitionAttempts } = this
    const assigned = new Set(partitions)
    for (const source of partitionAttempts.keys()) if (!assigned.has(source)) partitionAttempts.delete(source)
    const newcomers = partitions.filter((source) => !partitionAttempts.has(source))
    const stored = new Set(
      newcomers.length > 0 ? (await options.state.list(ATTEMPTS_FOLDER)).map(({ path }) => path) : [],
    )
    const loaded = await Promise.all(
      newcomers.map(async ({ topic, partition }) => {
        const path = partitionAttemptsPath({ topic, partition })
        const attempts = new AttemptLog(this.context, path, options.retry(topic), { topic, partition })
        if (stored.has(path)) await attempts.load()
        return attempts
      }),
    )
    for (const [index, source] of newcomers.entries()) partitionAttempts.set(source, loaded[index])
  }

  private async watch(writer: Writer, signal: AbortSignal): Promise<void> {
    const { clock, capacity } = this.options
    const interval = () => Math.max(WATCH_INTERVAL, capacity.memory.rows.holderCount * WATCH_SPACING)
    let unswept = 0
    for (let wait = FIRST_WATCH; ; wait = wait * 3 < WATCH_INTERVAL ? wait * 3 : interval()) {
      await sleep(clock, wait, signal)
      if (signal.aborted) return
      await writer.checkPositions()
      if (wait < WATCH_INTERVAL) continue
      // A hold ends with the next commit, which a dataset without events never makes.
      if (writer.isIdle) await this.attempts.release()
      // Counts that outlast their hold are reset by `resume` too. Held work already checks for that while it waits.
      for (const [, attempts] of this.allAttempts) if (!attempts.hold && !signal.aborted) await attempts.reconcile()
      unswept += wait
      if (unswept < ABANDONED_AFTER) continue
      unswept = 0
      for (const [, attempts] of this.allAttempts) if (!signal.aborted) await attempts.clearAbandoned().catch(() => {})
    }
  }

  private async recover(error: unknown, startedAt: number): Promise<void> {
    const { log } = this.options
    if (error instanceof HandleError) {
      const { topic, partition } = error.cursor.source
      logHold(log.child({ topic, partition }), 'partition', error.cursor.attempts, this.options.name, error)
      if (!this.isClosing || error.wasAlone) return
    }
    if (error instanceof RewrittenError) return log.info({}, 'reading on with the new types')
    // Whoever moved the partitions may have dealt with what held them.
    if (error instanceof FencedError) this.partitionAttempts.clear()
    if (error instanceof FencedError && (++this.fences < FENCES_BEFORE_BACKOFF || this.isClosing)) {
      return log.info({}, "another writer came first; reading on from the table's offsets")
    }
    const { code, reason } = problemOf(error)
    if (this.isClosing) {
      const rolledBack = 'the last batch was rolled back, and will be read again at the next start'
      throw new SluiceError(code, `${this.options.name}: ${rolledBack}: ${reason}`, { cause: error })
    }
    await this.attempts.fail({ series: OUTAGE, code, error, startedAt })
    logHold(log, 'dataset', this.attempts, this.options.name, error)
  }
}
