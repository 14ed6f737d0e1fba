import type { Account } from '../core/capacity/memory.ts'
import { messageOf, type NonRecoverableEventError } from '../core/errors.ts'
import { eventAt, type Slice } from '../core/slice.ts'
import { isFileTopic } from '../core/source.ts'
import { LetterBatch } from '../letters/batch.ts'
import { commitAll, FencedError, type Pending } from '../table/commit.ts'
import { isCurrent, type Position, partitionKey } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { AgeLimit } from './age-limit.ts'
import type { AttemptLog } from './attempts.ts'
import { Batch } from './batch.ts'
import type { Cursor } from './cursor.ts'
import { HangWatch, THE_STORE } from './hangs.ts'
import type { SinkOptions } from './options.ts'
import { PolicyHost } from './policy-host.ts'
import { Repeats, type Run } from './repeats.ts'
import { type PendingRows, RowWriter, type Written } from './rows/row-writer.ts'
import type { Need } from './rows/tables.ts'
import { Steps } from './steps.ts'

/** Events of one slice for the writer to take: those from `from` up to `to`. */
export interface Offer {
  /** A lane may take it back while the offer waits for its turn. */
  slice: Slice | undefined
  from: number
  to: number
  /** Why the first of them fails, if that is already known. */
  cause?: NonRecoverableEventError
  /** Makes the one event offered a transaction of its own. */
  alone?: boolean
}

/** What became of an offer: the events up to `at` are in a batch. */
export interface Taken {
  at: number
  bytes: number
  /** What the event at `at` needs. */
  need?: Need
  /** Memory ran short, so the rest must wait for another turn. */
  isCrowded?: boolean
}

/** What a writer starts from. */
export interface WriterSetup {
  table: Table
  cursors: Cursor[]
  /** Those of the dataset, which also hold what it waits for. */
  attempts: AttemptLog
  /** Of the partitions that the table is to have from its first commit on, whoever reads them. */
  starts: Position[]
  /** Is called after each commit. */
  landed(): Promise<void>
}

const MAX_PENDING_LETTER_BYTES = 8 << 20

/**
 * A dataset's transactions, from the building of its policy to its close. One batch lands while the next is filled.
 * The first failure ends them all: what has not landed is lost, and only `rollBack` may follow.
 */
export class Writer {
  private readonly steps = new Steps()
  /** Resolves to the first failure. */
  readonly failure = this.steps.failure
  private readonly policy: PolicyHost
  private readonly tableId: string
  private readonly age: AgeLimit
  private memory!: Account
  private batch: Batch
  /** The batch that has ended, until it has landed. */
  private landing: Batch | undefined
  /** A batch that is to end as soon as it can, for its age or for memory. */
  private due: Batch | undefined

  /** Whether other members read partitions of a table that the open batch is to create. */
  private hasRivals: boolean

  private readonly table: Table
  private readonly cursors: Cursor[]
  private readonly hangs: HangWatch
  private checking: Promise<void> | undefined

  private constructor(
    readonly slot: string,
    private readonly rows: RowWriter,
    private readonly repeats: Repeats | undefined,
    private readonly setup: WriterSetup,
    private readonly options: SinkOptions,
  ) {
    const { table, cursors, attempts, starts } = setup
    this.table = table
    this.cursors = cursors
    this.tableId = table.id
    this.hangs = new HangWatch('the commit', attempts, options.clock, options.log)
    const policyHangs = new HangWatch('the dataset', attempts, options.clock, options.log)
    this.policy = new PolicyHost(options, cursors, policyHangs, () => this.landing ?? this.batch)
    this.age = new AgeLimit(options.clock, options.batch.maxAge, this.flush)
    const own = new Map(cursors.map((cursor) => [partitionKey(cursor.source), cursor]))
    for (const start of starts) own.get(partitionKey(start))?.beginAt(start.start)
    const others = starts.filter((start) => !own.has(partitionKey(start)))
    this.hasRivals = others.length > 0
    this.batch = this.newBatch(others)
  }

  static async open(setup: WriterSetup, options: SinkOptions): Promise<Writer> {
    const [{ source }] = setup.cursors
    // A slot costs marks for ever, so files share one.
    const slot = isFileTopic(source.topic) ? 'files' : partitionKey(source)
    const repeats = await Repeats.ahead(setup.table, setup.cursors, options)
    const writer = new Writer(slot, await RowWriter.open(setup.table, options.rows, slot), repeats, setup, options)
    await writer.policy.build()
    writer.memory = options.capacity.memory.rows.open(writer.makeRoom)
    return writer
  }

  get isIdle(): boolean {
    return !this.steps.hasEnded && this.batch.isEmpty && !this.landing
  }

  /** Nothing if an offer would be taken now; else a promise that resolves when that may have changed. */
  obstacle(): Promise<unknown> | undefined {
    return this.steps.hasEnded ? undefined : (this.steps.busy ?? this.memory.obstacle())
  }

  /** Takes events until all are taken or the rest must wait. Resolves to nothing once the writer has ended. */
  take(cursor: Cursor, offer: Offer): Promise<Taken | undefined> {
    return this.steps.run(async () => {
      const { slice, from, to, cause: known, alone } = offer
      if (!slice) return undefined
      if (alone) await this.commit()
      this.age.start(slice.timestamps[from])
      // Even a partition that waits at its first event gets its start recorded, so that retention cannot pass it unseen.
      if (cursor.isUnread) this.advance(cursor, cursor.next)
      const taken: Taken = { at: from, bytes: 0 }
      let cause = known
      let run: Run = { to: from }
      while (taken.at < to && !taken.need && !taken.isCrowded) {
        const { at } = taken
        const { eventsLeft, bytesLeft } = this.batch
        if (at === run.to) run = this.repeats?.runAt(cursor, slice, at, to) ?? { to }
        const end = Math.min(run.to, at + eventsLeft)
        const written: Written = run.reason
          ? { at: end, bytes: 0, skipped: [] }
          : cause
            ? await this.handle(cursor, slice, at, cause)
            : await this.rows.write(slice, at, end, cursor.epoch, bytesLeft)
        if (run.reason) this.batch.landingOf(cursor).withheld[run.reason] += end - at
        else if (written.at > at) this.repeats?.note(this.batch, cursor, slice, at, written)
        if (written.at > at)
          this.advance(
            cursor,
            slice.offsets[written.at - 1] + 1,
            written.at - at,
            written.bytes,
            written.skipped.length,
          )
        cause = written.cause
        this.account()
        if (this.batch.isFull || this.batch === this.due) await this.endBatch()
        taken.at = written.at
        taken.bytes += written.bytes
        taken.need = written.need
        taken.isCrowded = written.at > at && written.at < to && !cause && !!this.memory.obstacle()
      }
      // Of those who race to create a table, all but one must read their batch again, so it had best be short.
      if ((alone && !taken.need) || (this.hasRivals && taken.at > from)) await this.commit()
      // The rows so far are widened with the rest of the table.
      else if (taken.need?.waitsFor === 'widening') await this.commit()
      return taken
    })
  }

  /** Moves a partition past offsets that hold no events. Resolves to false once the writer has ended. */
  async passOver(cursor: Cursor, next: number): Promise<boolean> {
    await this.steps.run(async () => this.advance(cursor, next))
    return !this.steps.hasEnded
  }

  /** Commits what is open. Resolves to false if that fails, which ends the writer. */
  async commitNow(): Promise<boolean> {
    await this.steps.run(() => this.commit())
    return !this.steps.hasEnded
  }

  /** Ends the writer if someone else has moved one of its partitions, which otherwise only a commit would show. */
  checkPositions(): Promise<void> {
    // A thousand partitions may be resumed at once.
    this.checking ??= this.comparePositions().finally(() => {
      this.checking = undefined
    })
    return this.checking
  }

  private async comparePositions(): Promise<void> {
    const { table, cursors, steps } = this
    // A store that is down is no reason to give up the open batch.
    await table.refresh().catch(() => {})
    // Until a commit of our own is over, the table may be ahead of the cursors.
    while (this.landing && !steps.hasEnded) await steps.running
    const isMoved =
      !this.options.reload && cursors.some(({ source, committed }) => !isCurrent(table, source, committed))
    // A rival that creates the table gives it another id than the one that the open letters are kept under.
    if (isMoved || table.id !== this.tableId) await steps.run(() => Promise.reject(new FencedError()))
  }

  /** Commits what is open, closing the policy on the way. Rejects if that fails, or something failed before. */
  async finish(): Promise<void> {
    const finished = await this.steps.run(async () => {
      await this.commit(true)
      await this.closePolicy()
      this.steps.hasEnded = true
      return true
    })
    if (!finished) throw await this.failure
    this.rows.release()
    this.memory.close()
  }

  async rollBack(): Promise<void> {
    // A commit may be under way, whose files must not be deleted under it.
    await this.steps.end()
    this.age.stop()
    this.memory.close()
    await this.closePolicy().catch((error) => this.options.log.warn({ error: messageOf(error) }, 'while rolling back'))
    await this.rows.discard()
  }

  private closePolicy(): Promise<void> {
    return this.hangs.during(this.policy.close(), () => this.policy.awaited)
  }

  private async handle(cursor: Cursor, slice: Slice, at: number, cause: NonRecoverableEventError): Promise<Written> {
    // A policy sees one batch at a time.
    if (this.landing) await this.age.excuse(this.steps.background())
    const event = eventAt(slice, at, cursor.epoch)
    const bytes = (event.key?.length ?? 0) + (event.value?.length ?? 0)
    const isKept = this.repeats && (await this.repeats.keeps(this.batch, cursor, slice.offsets[at]))
    if (!isKept) await this.policy.handle(cursor, event, cause)
    if (this.batch.letters.pendingBytes > MAX_PENDING_LETTER_BYTES) await this.batch.letters.sync()
    return { at: at + 1, bytes, skipped: [] }
  }

  private advance(cursor: Cursor, next: number, events?: number, bytes?: number, skipped?: number): void {
    this.batch.advance(cursor, next, events, bytes, skipped)
    this.age.start()
  }

  private account(): void {
    this.memory.set(this.rows.heldBytes + this.batch.heldBytes)
  }

  /** For the memory budget. Ending a batch costs a file for each table partition, so rows of many are spilled instead. */
  private readonly makeRoom = (): void => {
    if (this.rows.spillableBytes * 3 <= this.rows.heldBytes + this.batch.heldBytes) {
      this.flush()
      return
    }
    void this.steps.run(async () => {
      await this.rows.spill()
      // The budget takes its request for done at zero, and asks again if what is left is too much.
      this.memory.set(0)
      this.account()
    })
  }

  /** Ends the open batch early, and gives the buffers back. */
  private readonly flush = (): void => {
    this.due = this.batch
    void this.steps.run(async () => this.batch === this.due && this.endBatch())
  }

  private async commit(closing = false): Promise<void> {
    await this.endBatch(closing)
    await this.steps.background()
  }

  private async endBatch(closing = false): Promise<void> {
    const { batch, options } = this
    const endedAt = options.clock.now()
    let rows: PendingRows | undefined
    if (!batch.isEmpty) {
      if (options.start) this.recordStarts()
      rows = await this.rows.endBatch(() => this.steps.background())
      this.hasRivals = false
      this.landing = batch
      this.batch = this.newBatch()
    }
    this.age.stop()
    // A dataset whose batches end by age is slow enough to grow its buffers anew, and may now fall idle.
    if (batch === this.due) this.rows.release()
    this.due = undefined
    // From here on, `land` counts the batch's memory.
    this.account()
    if (rows) this.steps.start(() => this.land(batch, rows, closing, endedAt))
  }

  /** Has the open batch give a start to this writer's partitions that are still without one. */
  private recordStarts(): void {
    for (const cursor of this.cursors)
      if (cursor.isUnread && !Number.isNaN(cursor.next)) this.batch.advance(cursor, cursor.next)
  }

  /** The commit of a batch: its rows are made durable, the policy syncs, and then offsets and letters join them. */
  private async land(batch: Batch, rows: PendingRows, closing: boolean, endedAt: number): Promise<void> {
    const { table, policy, options } = this
    const repeats = this.repeats?.pending(batch.landings, batch.letters)
    const parts = [rows, policy.pending(closing), batch, ...(repeats?.parts ?? []), batch.letters]
    const commit = options.reload?.isPreview ? rehearse(parts, batch) : commitAll(table, parts)
    const watched = this.hangs.during(commit, () => (policy.isBusy ? policy.awaited : THE_STORE))
    const outcome = await options.capacity.memory.rows.during(rows.heldBytes + batch.heldBytes, watched)
    if (outcome === 'fenced') throw new FencedError()
    this.landing = undefined

    const { events, ...tallies } = batch.tallies
    const counts = { ...rows.count(), ...tallies, ...(repeats && { repeats: repeats.count() }) }
    const report = { version: table.version, ...counts, ms: options.clock.now() - endedAt }
    this.age.noteCommit(report.ms)
    options.log.info(report, 'committed')
    options.committed?.({ ...report, causes: batch.causes })
    // A burst may have ended with this batch.
    if (this.batch.isEmpty) void this.steps.run(async () => this.batch.isEmpty && this.releaseRows())
    await this.setup.landed()
  }

  private releaseRows(): void {
    this.rows.release()
    this.account()
  }

  private newBatch(starts?: Position[]): Batch {
    const { letterStore, batch, reload } = this.options
    return new Batch(LetterBatch.begin(this.table, letterStore), batch, starts, !reload)
  }
}

/** In place of a preview's commit. */
async function rehearse(parts: Pending[], batch: Batch): Promise<'landed'> {
  for (const part of parts) await part.prepare()
  batch.landed()
  return 'landed'
}
