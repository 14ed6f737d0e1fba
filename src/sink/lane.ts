import { sleep } from '../core/clock.ts'
import { ConfigError, type NonRecoverableEventError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Slice } from '../core/slice.ts'
import { type PartitionReader, PositionLostError } from '../core/source.ts'
import { waitOutHold } from '../retry/wait-out-hold.ts'
import { NotYetError } from '../rows/schema-resolver.ts'
import type { Cursor } from './cursor.ts'
import { Gate } from './gate.ts'
import type { LevelNotes } from './levels.ts'
import type { SinkOptions } from './options.ts'
import type { Writer } from './writer.ts'

/** What an event needs before it can be judged could not be had. The message is the hold's code. */
class NeedError extends Error {}

/** Feeds one partition to the writer. When the partition cannot go on, only its lane waits. */
export class Lane {
  private readonly log: Log
  private readonly gate: Gate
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
    this.until = options.until?.(cursor.source) ?? Infinity
  }

  /** Resolves when stopped, and in a sink that reads up to an end, also when it is there or parked. */
  async run(): Promise<void> {
    const { signal, options, gate } = this
    const { attempts } = this.cursor
    while (!signal.aborted) {
      if (gate.isShut) {
        if (attempts.isParked && options.until) return
        await waitOutHold(attempts, options.clock, signal)
        options.rows.resolver.doubtMisses()
        // Whoever resumed the partition may also have set its offsets.
        if (!attempts.hold) await this.writer.checkPositions()
        continue
      }
      const startedAt = options.clock.now()
      try {
        await gate.check(this.until)
        if ((await this.read()) === 'done') return
      } catch (error) {
        if (!signal.aborted) await this.failed(error, startedAt)
      }
    }
  }

  private async read(): Promise<'done' | 'held'> {
    const { cursor, signal } = this
    if (cursor.next >= this.until || signal.aborted) return 'done'
    const reader = cursor.source.read(cursor.next)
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
  private async feedNext(reader: PartitionReader): Promise<'done' | 'held' | undefined> {
    const slice = await reader.next()
    if (!reader.ready) await this.takeTurn()
    return slice ? this.feed(slice) : 'done'
  }

  private readonly takeTurn = (): Promise<void> => {
    const { topic } = this.cursor.source
    this.levels.watch(topic)
    return this.options.capacity.turns.take(topic, () => this.writer.obstacle())
  }

  /** Resolves to nothing if reading may go on with the next slice. */
  private async feed(slice: Slice): Promise<'done' | 'held' | undefined> {
    const { cursor, writer, gate, signal } = this
    const end = indexAt(slice, this.until)
    let cause: NonRecoverableEventError | undefined
    for (let from = 0; from < end; ) {
      const cutAt = indexAt(slice, gate.cut)
      const alone = from === cutAt
      if (alone) await this.passOver(gate.cut)
      if (signal.aborted) return 'done'
      if (alone && gate.isShut) return 'held'
      const taken = await writer.take(cursor, {
        slice,
        from,
        to: alone ? from + 1 : Math.min(end, cutAt),
        cause,
        alone,
      })
      if (!taken || signal.aborted) return 'done'
      this.options.capacity.turns.charge(slice.topic, taken.bytes)
      if (taken.at > from) await gate.release()
      from = taken.at
      const code = taken.need?.isTable ? 'STORE_FAILED' : 'SCHEMA_UNAVAILABLE'
      cause = await taken.need?.().catch((cause) => Promise.reject(new NeedError(code, { cause })))
      if (taken.isCrowded) await this.takeTurn()
    }
    if (await this.passOver(Math.min(slice.nextOffset, this.until))) await gate.release()
    return signal.aborted ? 'done' : undefined
  }

  /** Moves past offsets that hold no events, and says whether there were any. */
  private async passOver(next: number): Promise<boolean> {
    return next > this.cursor.next && (await this.writer.passOver(this.cursor, next))
  }

  private async failed(thrown: unknown, startedAt: number): Promise<void> {
    const { cursor } = this
    const [code, error] = thrown instanceof NeedError ? [thrown.message, thrown.cause] : ['SOURCE_FAILED', thrown]
    if (error instanceof ConfigError) throw error
    if (error instanceof NotYetError) {
      if (error.message !== this.lastNotice)
        this.log.warn({ offset: String(cursor.next), reason: error.message, waiting: true }, 'the partition waits')
      this.lastNotice = error.message
      return sleep(this.options.clock, error.wait, this.signal)
    }
    // Nothing is lost of a partition that was to start at its earliest offset, whichever that is by now.
    if (error instanceof PositionLostError && error.loss.kind === 'expired' && cursor.isUnread) return
    await this.gate.shut({ code, error, startedAt })
  }
}

/** The index of the first event at or past an offset. */
function indexAt({ offsets, count }: Slice, offset: number): number {
  if (count === 0 || offsets[count - 1] < offset) return count
  return offsets.findIndex((each) => each >= offset)
}
