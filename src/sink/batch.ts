import { CAUSE_CODES, type NonRecoverableEventError } from '../core/errors.ts'
import { type Event, eventId } from '../core/event.ts'
import type { FailedAttempt } from '../core/policy.ts'
import { indexOf } from '../core/search.ts'
import { sumOf } from '../core/sum.ts'
import type { LetterBatch } from '../letters/batch.ts'
import type { Pending } from '../table/commit.ts'
import { noTallies, type Position, positionMarks, TALLIES } from '../table/positions.ts'
import type { Change } from '../table/table.ts'
import type { Cursor } from './cursor.ts'
import type { BatchLimits } from './options.ts'
import { Landing } from './repeats.ts'

/** What a batch holds of one partition. */
interface Share {
  next: number
  leaderEpoch: number | undefined
  events: number
  skipped: number
  /** The offsets that went to the policy, rising, and for each whether it has become a letter. */
  handled: number[]
  saved: boolean[]
  /** Its events that were read before. */
  landing?: Landing
}

const HANDLED_OVERHEAD = 24
const REPEAT_OVERHEAD = 32

/** What one commit will hold, apart from its rows: how far each partition has come, and the dead letters. */
export class Batch implements Pending {
  events = 0
  bytes = 0
  /** The letters, by cause. */
  readonly causes: Record<string, number> = {}
  /** What became of its events, once it is prepared. */
  readonly tallies = noTallies()
  readonly landings: Landing[] = []
  private readonly moves = new Map<Cursor, Position>()
  private readonly shares = new Map<Cursor, Share>()
  private isSealed = false
  private handledCount = 0

  constructor(
    readonly letters: LetterBatch,
    private readonly limits: BatchLimits,
    /** Of other members' partitions that have no position yet. */
    private readonly starts: Position[] = [],
    /** False for a reload. */
    private readonly movesPositions = true,
  ) {}

  get isEmpty(): boolean {
    return this.shares.size === 0
  }

  get isFull(): boolean {
    return this.eventsLeft <= 0 || this.bytesLeft <= 0
  }

  get heldBytes(): number {
    const repeats = sumOf(this.landings, ({ offsets }) => offsets.length)
    return this.letters.pendingBytes + this.handledCount * HANDLED_OVERHEAD + repeats * REPEAT_OVERHEAD
  }

  get eventsLeft(): number {
    return (this.limits.maxEvents ?? Infinity) - this.events
  }

  get bytesLeft(): number {
    return this.limits.maxBytes - this.bytes
  }

  /** Moves a partition on to `next`, past this many events. */
  advance(cursor: Cursor, next: number, events = 0, bytes = 0, skipped = 0): void {
    const share = this.shareOf(cursor)
    cursor.moveTo(next)
    share.next = next
    share.leaderEpoch = cursor.leaderEpoch
    share.events += events
    share.skipped += skipped
    this.events += events
    this.bytes += bytes
  }

  landingOf(cursor: Cursor): Landing {
    const share = this.shareOf(cursor)
    if (!share.landing) {
      share.landing = new Landing(cursor.epochName)
      this.landings.push(share.landing)
    }
    return share.landing
  }

  /** Notes an event that goes to the policy. Unless it is saved by the commit, it counts as discarded. */
  handle(cursor: Cursor, offset: number): void {
    const share = this.shareOf(cursor)
    share.handled.push(offset)
    share.saved.push(false)
    this.handledCount++
  }

  save(
    cursor: Cursor | undefined,
    event: Event,
    cause: NonRecoverableEventError,
    attempts: readonly FailedAttempt[],
  ): void {
    const share = cursor && !this.isSealed && event.epoch === cursor.epoch ? this.shares.get(cursor) : undefined
    const index = share ? indexOf(share.handled, Number(event.offset)) : -1
    if (!share || index < 0)
      throw new Error(`${eventId(event)} is not an event that the open batch has handed to the policy`)
    if (!CAUSE_CODES.includes(cause?.code))
      throw new TypeError('a dead letter needs its cause, a NonRecoverableEventError')
    if (!isBytes(event.key) || !isBytes(event.value) || !event.headers.every(({ value }) => isBytes(value)))
      throw new TypeError("a dead letter's key, value and header values must be Buffers or null")
    if (share.saved[index]) return
    this.letters.add(event, cause, attempts)
    share.saved[index] = true
    this.causes[cause.code] = (this.causes[cause.code] ?? 0) + 1
  }

  /** Takes no more letters, and moves each partition's marks from the table's position to the batch's. */
  prepare(): Change {
    this.isSealed = true
    for (const [cursor, share] of this.shares) {
      const { events, skipped, handled, saved, landing } = share
      if (landing)
        for (const [at, offset] of handled.entries()) landing[saved[at] ? 'letters' : 'discarded'].add(offset)
      const letters = saved.filter(Boolean).length
      const added = { events, letters, discarded: saved.length - letters, skipped }
      for (const tally of TALLIES) this.tallies[tally] += added[tally]
      this.moves.set(cursor, cursor.positionAt(share, added))
    }
    if (!this.movesPositions) return { marks: [] }
    const marks = [
      ...[...this.moves].flatMap(([cursor, to]) => positionMarks(cursor.committed, to)),
      ...this.starts.flatMap((start) => positionMarks(undefined, start)),
    ]
    return { marks }
  }

  landed(): void {
    for (const [cursor, to] of this.moves) cursor.committed = to
  }

  private shareOf(cursor: Cursor): Share {
    let share = this.shares.get(cursor)
    if (!share) {
      share = { next: cursor.next, leaderEpoch: cursor.leaderEpoch, events: 0, skipped: 0, handled: [], saved: [] }
      this.shares.set(cursor, share)
    }
    return share
  }
}

const isBytes = (bytes: unknown) => bytes === null || Buffer.isBuffer(bytes)
