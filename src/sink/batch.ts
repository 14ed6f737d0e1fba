import { CAUSE_CODES, type NonRecoverableEventError } from '../core/errors.ts'
import { type Event, eventId } from '../core/event.ts'
import type { FailedAttempt } from '../core/policy.ts'
import type { LetterBatch } from '../letters/batch.ts'
import { noTallies, type Position, partitionKey, positionMarks, TALLIES, type Tallies } from '../table/positions.ts'
import type { MarkChange } from '../table/table.ts'
import type { Cursor } from './cursor.ts'
import type { BatchLimits } from './options.ts'

/** What a batch holds of one partition. */
interface Share {
  next: number
  leaderEpoch: number | undefined
  events: number
  skipped: number
  /** The offsets that went to the policy, rising, and for each whether it has become a letter. */
  handled: number[]
  saved: boolean[]
}

const HANDLED_OVERHEAD = 24

/** What one commit will hold, apart from its rows: how far each partition has come, and the dead letters. */
export class Batch {
  events = 0
  bytes = 0
  /** The letters, by cause. */
  readonly causes: Record<string, number> = {}
  private readonly shares = new Map<Cursor, Share>()
  private isSealed = false
  private handledCount = 0

  constructor(
    readonly letters: LetterBatch,
    private readonly limits: BatchLimits,
  ) {}

  get isEmpty(): boolean {
    return this.shares.size === 0
  }

  get isFull(): boolean {
    return this.eventsLeft <= 0 || this.bytesLeft <= 0
  }

  get heldBytes(): number {
    return this.letters.pendingBytes + this.handledCount * HANDLED_OVERHEAD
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

  /**
   * Takes no more letters. Returns the marks to commit, the batch's own tallies, and what to do once they have landed.
   * @param starts of partitions that have no position yet, which they get unless the batch gives them one
   */
  async seal(starts: Position[] = []): Promise<{ marks: MarkChange[]; tallies: Tallies; landed(): Position[] }> {
    this.isSealed = true
    await this.letters.sync()
    const tallies = noTallies()
    const moves = [...this.shares].map(([cursor, share]): [Cursor, Position] => {
      const { events, skipped, saved } = share
      const letters = saved.filter(Boolean).length
      const added = { events, letters, discarded: saved.length - letters, skipped }
      for (const tally of TALLIES) tallies[tally] += added[tally]
      return [cursor, cursor.positionAt(share, added)]
    })
    const moved = new Set(moves.map(([, to]) => partitionKey(to)))
    return {
      marks: [
        ...moves.flatMap(([cursor, to]) => positionMarks(cursor.committed, to)),
        ...starts.flatMap((start) => (moved.has(partitionKey(start)) ? [] : positionMarks(undefined, start))),
        ...this.letters.marks(),
      ],
      tallies,
      landed() {
        for (const [cursor, to] of moves) cursor.committed = to
        return moves.map(([, to]) => to)
      },
    }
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

function indexOf(rising: number[], wanted: number): number {
  let low = 0
  let high = rising.length - 1
  if (rising[high] === wanted) return high
  while (low < high) {
    const middle = (low + high) >> 1
    if (rising[middle] < wanted) low = middle + 1
    else high = middle
  }
  return rising[low] === wanted ? low : -1
}
