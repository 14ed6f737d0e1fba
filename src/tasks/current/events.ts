import { grown } from './arrays.ts'
import { BARRIER, type Changes, CREATE, compareRanks, DELETE, NO_RANK, type Rank } from './changes.ts'
import type { Partitions } from './partitions.ts'
import type { ColumnSet } from './unavailable.ts'

// A key's row follows from the set of its events, in whatever order they have arrived:
//
// 1. In a partition, a later event replaces an earlier one, unless the source's position says that it is the older.
// 2. A barrier also ends the events of other partitions whose timestamps are before its own.
// 3. Of the events that are left, the highest position wins; among equals, the latest timestamp, and then the partition.
//    A barrier wins only where no event with a position is left.

export const NO_EVENT = -1

/** The events that a step of a merge has in hand, by number. */
export class Events {
  kinds: Uint8Array
  partitions: Int32Array
  sequences: Float64Array
  times: Float64Array
  /** Where its row is stored: a row group's number, which the caller gives, and a row of that. */
  groups: Int32Array
  rows: Int32Array
  /** The next in a list. */
  next: Int32Array
  readonly positions: Rank[][] = []
  /** Only for those that have placeholders. */
  readonly unavailable = new Map<number, ColumnSet>()
  private indexes = new Float64Array(0)
  private sourceTimes = new Float64Array(0)
  private count = 0
  private unused = NO_EVENT

  constructor(
    private readonly known: Partitions,
    capacity: number,
  ) {
    this.kinds = new Uint8Array(capacity)
    this.partitions = new Int32Array(capacity)
    this.sequences = new Float64Array(capacity)
    this.times = new Float64Array(capacity)
    this.groups = new Int32Array(capacity)
    this.rows = new Int32Array(capacity)
    this.next = new Int32Array(capacity)
  }

  /** @param at its place among the changes */
  add(changes: Changes, at: number, group: number, row: number, unavailable?: ColumnSet): number {
    const event = this.unused === NO_EVENT ? this.extend() : this.unused
    if (event === this.unused) this.unused = this.next[event]
    this.kinds[event] = changes.kinds[at]
    this.partitions[event] = changes.partitions[at]
    this.sequences[event] = changes.sequences[at]
    this.times[event] = changes.times[at]
    this.groups[event] = group
    this.rows[event] = row
    const { positions, indexes, sourceTimes } = changes
    for (let part = 0; part < positions.length; part++) {
      this.positions[part] ??= []
      this.positions[part][event] = positions[part][at]
    }
    if (indexes) {
      this.indexes = grown(this.indexes, this.kinds.length)
      this.indexes[event] = indexes[at] || 0
    }
    if (sourceTimes) {
      this.sourceTimes = grown(this.sourceTimes, this.kinds.length)
      this.sourceTimes[event] = sourceTimes[at]
    }
    if (unavailable) this.unavailable.set(event, unavailable)
    return event
  }

  /** Its number may be given to another. */
  release(event: number): void {
    if (this.unavailable.size > 0) this.unavailable.delete(event)
    this.next[event] = this.unused
    this.unused = event
  }

  is(event: number, kinds: number): boolean {
    return (this.kinds[event] & kinds) !== 0
  }

  lacks(event: number): ColumnSet {
    return this.unavailable.get(event) ?? 0n
  }

  /** The first part of its position. */
  rankOf(event: number): Rank {
    return this.positions.length > 0 ? this.positions[0][event] : NO_RANK
  }

  /** Whether its row may have left the log for its age. */
  isExpired(event: number): boolean {
    return this.times[event] < this.known.all[this.partitions[event]].expiredBefore
  }

  nameOf(event: number): string {
    const partition = this.known.all[this.partitions[event]]
    return `${partition.topic}/${partition.partition}/${partition.offsetOf(this.sequences[event])}`
  }

  areSame(a: number, b: number): boolean {
    return this.partitions[a] === this.partitions[b] && this.compareSequences(a, b) === 0
  }

  /** The first rule. A lower position with a later time in the database is no repeat: its log has begun anew. */
  replaces(a: number, b: number): boolean {
    if (this.partitions[a] !== this.partitions[b] || this.compareSequences(a, b) <= 0) return false
    if (this.is(a, BARRIER)) return true
    return !this.is(b, BARRIER) && (this.comparePositions(a, b) >= 0 || this.compareSourceTimes(a, b) > 0)
  }

  /** Whether `b` has no part in the row as long as there is `a`, not even for what a placeholder stands for. */
  outdates(a: number, b: number): boolean {
    if (!this.replaces(a, b)) return false
    if (this.unavailable.size === 0 || !this.unavailable.has(a) || this.is(a, CREATE)) return true
    return !this.is(b, CREATE | DELETE) && (this.lacks(a) & ~this.lacks(b)) === 0n
  }

  /** The one that decides the row, among at least one event of a key. */
  winnerOf(events: number[]): number {
    const left = events.filter((event) => !events.some((other) => this.replaces(other, event)))
    const barriers = left.filter((event) => this.is(event, BARRIER))
    const ends = (barrier: number, event: number) =>
      this.partitions[barrier] !== this.partitions[event] && this.compareTimes(barrier, event) > 0
    const positioned = left.filter((event) => !this.is(event, BARRIER) && !barriers.some((each) => ends(each, event)))
    if (positioned.length === 0) return barriers.reduce((a, b) => (this.compareTimes(a, b) >= 0 ? a : b))
    return positioned.reduce((a, b) => ((this.comparePositions(a, b) || this.compareTimes(a, b)) >= 0 ? a : b))
  }

  /** Whether the event happened in the database before this one of another key, or before this truncate. */
  precedes(event: number, other: number): boolean {
    if (this.compareSourceTimes(event, other) > 0) return false
    if (this.rankOf(event) !== NO_RANK && this.rankOf(other) !== NO_RANK) return this.comparePositions(event, other) < 0
    if (this.partitions[event] === this.partitions[other]) return this.compareSequences(event, other) < 0
    return this.compareSourceTimes(event, other) < 0 || this.compareTimes(event, other) < 0
  }

  /** A truncate takes the earlier rows of its topic. */
  isTruncated(event: number, truncates: number[]): boolean {
    const topicOf = (event: number) => this.known.all[this.partitions[event]].topic
    return truncates.some((truncate) => topicOf(truncate) === topicOf(event) && this.precedes(event, truncate))
  }

  private compareSequences(a: number, b: number): number {
    return this.sequences[a] - this.sequences[b] || (this.indexes.length > 0 ? this.indexes[a] - this.indexes[b] : 0)
  }

  private comparePositions(a: number, b: number): number {
    for (const part of this.positions) {
      const order = compareRanks(part[a], part[b])
      if (order !== 0) return order
    }
    return 0
  }

  /** NaN if either has none. */
  private compareSourceTimes(a: number, b: number): number {
    return this.sourceTimes.length > 0 ? this.sourceTimes[a] - this.sourceTimes[b] : Number.NaN
  }

  private compareTimes(a: number, b: number): number {
    return this.times[a] - this.times[b] || this.known.compare(this.partitions[a], this.partitions[b])
  }

  private extend(): number {
    if (this.count === this.kinds.length) {
      const length = this.count + 1024
      this.kinds = grown(this.kinds, length)
      this.partitions = grown(this.partitions, length)
      this.sequences = grown(this.sequences, length)
      this.times = grown(this.times, length)
      this.groups = grown(this.groups, length)
      this.rows = grown(this.rows, length)
      this.next = grown(this.next, length)
    }
    return this.count++
  }
}
