import { setMaxListeners } from 'node:events'
import { sleep } from '../core/clock.ts'
import { aborted } from '../core/concurrency.ts'
import { ConfigError, messageOf, NeedsAttentionError } from '../core/errors.ts'
import type { SourcePartition } from '../core/source.ts'
import {
  ATTEMPTS_FOLDER,
  AttemptLog,
  DATASET_ATTEMPTS_PATH,
  type Hold,
  OUTAGE,
  partitionAttemptsPath,
} from '../retry/attempt-log.ts'
import { waitOutHold } from '../retry/wait-out-hold.ts'
import { FencedError } from '../rows/fenced.ts'
import { partitionKey } from '../table/positions.ts'
import { Table } from '../table/table.ts'
import { Cursor } from './cursor.ts'
import { logHold } from './holds.ts'
import { Lane } from './lane.ts'
import { LevelNotes } from './levels.ts'
import type { SinkOptions } from './options.ts'
import { HandleError, PolicyError } from './policy-host.ts'
import { startPositions } from './start-positions.ts'
import { Writer } from './writer.ts'

/** How often an open writer looks whether someone has set its offsets or reset its attempts. */
const WATCH_INTERVAL = 15_000
/** With hundreds of writers on a thread the interval grows, so that their looks together come no oftener than this. */
const WATCH_SPACING = 125
/** At first it looks sooner: after a rebalance, the last owner's final commit is still on its way. */
const FIRST_WATCH = 250
/** Being fenced is normal at a rebalance. This often in a row, two writers are fighting. */
const FENCES_BEFORE_BACKOFF = 3

/** Lands the partitions that it is given in one dataset. After any failure it starts again from what the table says. */
export class DatasetSink {
  /** Settles after `close`; earlier only with a `ConfigError`. Rejects if the last batch could not be committed. */
  readonly done: Promise<void>
  /** For a sink that reads up to an end: whether each of its partitions has landed up to there, or is parked. */
  isSettled = true
  private table: Table | undefined
  private partitions: SourcePartition[] = []
  private readonly partitionAttempts = new Map<SourcePartition, AttemptLog>()
  private readonly attempts: AttemptLog
  /** Aborts when the partitions change or the sink closes. */
  private change = new AbortController()
  private isClosing = false
  private fences = 0

  /** @param settled is called whenever `isSettled` becomes true */
  constructor(
    private readonly options: SinkOptions,
    private readonly settled: () => void = () => {},
  ) {
    this.attempts = new AttemptLog(options, DATASET_ATTEMPTS_PATH, options.retry())
    this.done = this.run()
  }

  /** Why the dataset, or each of its partitions, does not go on. */
  get holds(): { source?: SourcePartition; hold: Hold }[] {
    return [[undefined, this.attempts] as const, ...this.partitionAttempts].flatMap(([source, { hold }]) =>
      hold ? [{ source, hold }] : [],
    )
  }

  assign(partitions: SourcePartition[]): void {
    const known = new Set(this.partitions)
    if (partitions.length === known.size && partitions.every((partition) => known.has(partition))) return
    this.partitions = partitions
    this.isSettled = false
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
      const startedAt = clock.now()
      try {
        if (this.isSettled) await aborted(signal)
        else if (this.partitions.length === 0) this.rest(signal)
        else if (this.attempts.isParked && until) this.settle(signal)
        else if (this.attempts.wait > 0) await waitOutHold(this.attempts, clock, signal)
        else await this.write(signal)
      } catch (error) {
        if (error instanceof ConfigError) throw error
        await this.recover(error, startedAt)
      }
    }
  }

  private rest(change: AbortSignal): void {
    this.partitionAttempts.clear()
    this.settle(change)
  }

  private settle(change: AbortSignal): void {
    if (change.aborted) return
    this.isSettled = true
    this.settled()
  }

  /** One writer's life. */
  private async write(change: AbortSignal): Promise<void> {
    const { options, partitions } = this
    const table = await this.openTable()
    if (change.aborted || this.attempts.wait > 0) return
    const positions = await startPositions(table, partitions, options)
    await this.loadAttempts(partitions)
    const cursors = partitions.map(
      (source) =>
        new Cursor(source, this.partitionAttempts.get(source) as AttemptLog, positions.get(partitionKey(source))),
    )
    const writer = await Writer.open(table, cursors, options, () => {
      this.fences = 0
      for (const cursor of cursors) cursor.announce()
      return this.attempts.release()
    })
    for (const cursor of cursors) cursor.announce()

    const stop = new AbortController()
    setMaxListeners(0, stop.signal)
    const levels = new LevelNotes(writer.slot, options, stop.signal)
    try {
      // What was parked has now been opened, so its cause is gone.
      if (this.attempts.hold?.code === 'NEEDS_ATTENTION') await this.attempts.release()
      const lanes = Promise.all(cursors.map((cursor) => new Lane(cursor, writer, levels, options, stop.signal).run()))
      void this.watch(writer, stop.signal)
      await Promise.race([lanes, writer.failure, aborted(change)]).finally(() => stop.abort())
      await writer.finish()
      await this.attempts.release()
      this.settle(change)
    } catch (error) {
      options.rolledBack?.(codeOf(error))
      await writer.rollBack()
      throw error
    } finally {
      await levels.done
    }
  }

  private async openTable(): Promise<Table> {
    if (this.table) await this.table.refresh()
    else {
      if (!this.attempts.hold) await this.attempts.load()
      const { store } = this.options
      const [table] = await Promise.all([Table.open(store, this.options), store.probe()])
      this.table = table
    }
    this.table.assertWritable()
    return this.table
  }

  private async loadAttempts(partitions: SourcePartition[]): Promise<void> {
    const { options, partitionAttempts } = this
    const assigned = new Set(partitions)
    for (const source of partitionAttempts.keys()) if (!assigned.has(source)) partitionAttempts.delete(source)
    const newcomers = partitions.filter((source) => !partitionAttempts.has(source))
    const stored = new Set(
      newcomers.length > 0 ? (await options.store.list(ATTEMPTS_FOLDER)).map(({ path }) => path) : [],
    )
    const loaded = await Promise.all(
      newcomers.map(async ({ topic, partition }) => {
        const path = partitionAttemptsPath({ topic, partition })
        const attempts = new AttemptLog(options, path, options.retry(topic), { topic, partition })
        if (stored.has(path)) await attempts.load()
        return attempts
      }),
    )
    for (const [index, source] of newcomers.entries()) partitionAttempts.set(source, loaded[index])
  }

  private async watch(writer: Writer, signal: AbortSignal): Promise<void> {
    const { clock, capacity } = this.options
    const interval = () => Math.max(WATCH_INTERVAL, capacity.memory.rows.holderCount * WATCH_SPACING)
    for (let wait = FIRST_WATCH; ; wait = wait * 3 < WATCH_INTERVAL ? wait * 3 : interval()) {
      await sleep(clock, wait, signal)
      if (signal.aborted) return
      await writer.checkPositions()
      if (wait < WATCH_INTERVAL) continue
      // Without events, no commit comes to end the hold.
      if (writer.isIdle) await this.attempts.release()
      // Work that waits looks for itself.
      for (const attempts of [this.attempts, ...this.partitionAttempts.values()])
        if (!attempts.hold && !signal.aborted) await attempts.reconcile()
    }
  }

  private async recover(error: unknown, startedAt: number): Promise<void> {
    const { log } = this.options
    if (error instanceof HandleError) {
      const { topic, partition } = error.cursor.source
      logHold(log.child({ topic, partition }), 'partition', error.cursor.attempts, this.options.name)
      if (!this.isClosing || error.wasAlone) return
    }
    // Whoever moved the partitions may have dealt with what held them.
    if (error instanceof FencedError) this.partitionAttempts.clear()
    if (error instanceof FencedError && (++this.fences < FENCES_BEFORE_BACKOFF || this.isClosing)) {
      return log.info({}, "another writer came first; reading on from the table's offsets")
    }
    if (this.isClosing) {
      throw new Error(
        `${this.options.name}: the last batch was rolled back, and will be read again at the next start: ${messageOf(error)}`,
      )
    }
    await this.attempts.fail({ fault: OUTAGE, code: codeOf(error), error, startedAt })
    logHold(log, 'dataset', this.attempts, this.options.name)
  }
}

function codeOf(error: unknown): string {
  if (error instanceof FencedError) return 'FENCED'
  if (error instanceof PolicyError || error instanceof HandleError) return 'POLICY_FAILED'
  return error instanceof NeedsAttentionError ? 'NEEDS_ATTENTION' : 'STORE_FAILED'
}
