import type { MemoryBudget } from '../core/capacity/memory.ts'
import { type Clock, every, sleep } from '../core/clock.ts'
import type { NonRecoverableEventError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Slice } from '../core/slice.ts'
import { type PartitionReader, PositionLostError } from '../core/source.ts'
import { NotYetError } from '../formats/schema-resolver.ts'
import type { Cursor } from './cursor.ts'
import { type Awaited, HangWatch, THE_STORE } from './hangs.ts'
import { Gate } from './holds.ts'
import type { LevelNotes } from './levels.ts'
import { parserName, type SinkOptions } from './options.ts'
import type { Need } from './rows/tables.ts'
import type { Offer, Taken, Writer } from './writer.ts'

/** Why a lane stops reading for now: for good, at a hold, or because it had to give its slice back. */
type Pause = 'done' | 'held' | Pick<Loan, 'unfinished'>

/** Feeds one partition to the writer. When the partition cannot go on, only its lane waits. */
export class Lane {
  private readonly log: Log
  private readonly gate: Gate
  private readonly hangs: HangWatch
  /** Where to stop, if anywhere. */
  private readonly until: number
  private lastNotice = ''

  constructor(
    private readonly cursor: Cursor,
    private readonly writer: Writer,
    private readonly levels: LevelNotes,
    private readonly options: SinkOptions,
    private readonly signal: AbortSignal,
  ) {
    const { topic, partition } = cursor.source
    this.log = options.log.child({ topic, partition })
    this.gate = new Gate(cursor, options.name, this.log)
    this.hangs = new HangWatch('the partition', cursor.attempts, options.clock, this.log)
    this.until = options.until?.(cursor.source) ?? Infinity
  }

  /** Resolves when stopped, and in a sink that reads up to an end, also when it is there or parked. */
  async run(): Promise<void> {
    const { signal, options, gate } = this
    const { attempts } = this.cursor
    while (!signal.aborted) {
      if (gate.isShut) {
        if (attempts.state.kind === 'parked' && options.until) return
        await attempts.waitOut(signal)
        options.rows.resolver.doubtMisses()
        // Whoever resumed the partition may also have set its offsets.
        if (!attempts.hold) await this.writer.checkPositions()
        continue
      }
      const startedAt = options.clock.now()
      try {
        await gate.check(this.until)
        const pause = await this.read()
        if (pause === 'done') return
        if (pause !== 'held') await pause.unfinished
      } catch (error) {
        if (!signal.aborted) await this.failed(error, startedAt)
      }
    }
  }

  private async read(): Promise<Pause> {
    const { cursor, signal } = this
    if (cursor.next >= this.until || signal.aborted) return 'done'
    const reader = cursor.source.read(cursor.next, cursor.leaderEpoch)
    const close = () => reader.close()
    signal.addEventListener('abort', close)
    try {
      while (cursor.next < this.until) {
        // Where it can be, the turn is taken first, so that only the partition whose turn it is unpacks its events.
        if (reader.ready) await reader.ready().then(this.takeTurn)
        const outcome = await this.feedNext(reader)
        if (outcome) return outcome
      }
      return 'done'
    } finally {
      signal.removeEventListener('abort', close)
      close()
    }
  }

  /** Apart from the loop, whose variables would keep the last slice's memory alive while the partition is idle. */
  private async feedNext(reader: PartitionReader): Promise<Pause | undefined> {
    const slice = await reader.next()
    if (!reader.ready) await this.takeTurn()
    if (!slice) return 'done'
    const loan = new Loan(this.options.clock, this.options.capacity.memory)
    try {
      return await this.feed(slice, loan)
    } finally {
      loan.end()
    }
  }

  private readonly takeTurn = (): Promise<void> => {
    const { topic } = this.cursor.source
    this.levels.watch(topic)
    return this.options.capacity.turns.take(topic, () => this.writer.obstacle())
  }

  /** Resolves to nothing if reading may go on with the next slice. */
  private async feed(slice: Slice, loan: Loan): Promise<Pause | undefined> {
    const { cursor, writer, gate, signal } = this
    const end = indexAt(slice, this.until)
    cursor.sliceEpoch = slice.leaderEpoch
    let cause: NonRecoverableEventError | undefined
    for (let from = 0; from < end; ) {
      const heldIndex = indexAt(slice, gate.heldAt)
      const alone = from === heldIndex
      if (alone) await this.passOver(gate.heldAt)
      if (signal.aborted) return 'done'
      if (alone && gate.isShut) return 'held'

      const offer: Offer = { slice, from, to: alone ? from + 1 : Math.min(end, heldIndex), cause, alone }
      const taking = writer.take(cursor, offer)
      const taken = await loan.during(taking)
      offer.slice = undefined
      if (!taken && loan.unfinished) return { unfinished: taking.then(this.meetNeed) }
      if (!taken || signal.aborted) return 'done'
      this.options.capacity.turns.charge(slice.topic, taken.bytes)
      if (taken.at > from) await gate.release()
      from = taken.at
      cause = taken.need && (await loan.during(this.meetNeed(taken)))
      if (taken.isCrowded && !loan.unfinished) await loan.during(this.takeTurn())
      if (loan.unfinished) return loan
    }
    if (slice.nextOffset <= cursor.next) return signal.aborted ? 'done' : undefined
    const hasPassed = await loan.during(this.passOver(Math.min(slice.nextOffset, this.until)))
    if (hasPassed) await gate.release()
    return signal.aborted ? 'done' : loan.unfinished && loan
  }

  private readonly meetNeed = async (taken: Taken | undefined): Promise<NonRecoverableEventError | undefined> => {
    const need = taken?.need
    return need && this.hangs.during(need(), () => awaitedBy(need, this.options), this.signal)
  }

  /** Moves past offsets that hold no events, and says whether there were any. */
  private async passOver(next: number): Promise<boolean> {
    return next > this.cursor.next && (await this.writer.passOver(this.cursor, next))
  }

  private async failed(error: unknown, startedAt: number): Promise<void> {
    const { cursor } = this
    if (error instanceof NotYetError) {
      if (error.message !== this.lastNotice)
        this.log.warn({ offset: String(cursor.next), reason: error.message, waiting: true }, 'the partition waits')
      this.lastNotice = error.message
      return sleep(this.options.clock, error.wait, this.signal)
    }
    // Nothing is lost of a partition that was to start at its earliest offset, whichever that is by now.
    if (error instanceof PositionLostError && error.loss.kind === 'expired' && cursor.isUnread) return
    // A remedy goes by the position that was lost. Were that rolled back, the remedy would repeat or skip events.
    const isInBatch = error instanceof PositionLostError && cursor.next !== cursor.committed?.next
    if (isInBatch && !(await this.writer.commitNow())) return
    await this.gate.shut(error, startedAt)
  }
}

function awaitedBy({ waitsFor }: Need, options: SinkOptions): Awaited {
  if (waitsFor === 'store') return THE_STORE
  if (waitsFor === 'widening') return { code: 'WIDENING', name: 'the widening of its table', isBusy: true }
  return { code: 'SCHEMA_UNAVAILABLE', name: waitsFor === 'parser' ? parserName(options) : 'the schema registry' }
}

/** The index of the first event at or past an offset. */
function indexAt({ offsets, count }: Slice, offset: number): number {
  if (count === 0 || offsets[count - 1] < offset) return count
  return offsets.findIndex((each) => each >= offset)
}

/** How long a lane may keep a slice while others wait for memory. */
const PATIENCE = 1000

/**
 * A slice is on loan from memory that all datasets share. A lane that is slow with it, as when a plugin hangs, must
 * let go of it, and read the rest again later.
 */
class Loan {
  /** Once the loan is recalled: what the lane was waiting for, without which reading again is of no use. */
  unfinished: Promise<unknown> | undefined
  private recall: (() => void) | undefined
  private readonly cancel: () => void

  constructor(clock: Clock, memory: MemoryBudget) {
    this.cancel = every(clock, PATIENCE, () => memory.isReadingBlocked && this.recall?.())
  }

  /** The work's result; or nothing, with `unfinished` set, if the loan is recalled first. */
  during<T>(work: Promise<T>): Promise<T | undefined> {
    return new Promise<T | undefined>((resolve, reject) => {
      this.recall = () => {
        this.unfinished = work
        resolve(undefined)
      }
      work.then(resolve, reject)
    })
  }

  end(): void {
    this.cancel()
    this.recall = undefined
  }
}
