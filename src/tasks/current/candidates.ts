import { CREATE, DELETE } from './changes.ts'
import { type Events, NO_EVENT } from './events.ts'
import type { ColumnSet } from './unavailable.ts'

/** An earlier event whose row has the values that placeholders stand for. */
export interface Loan {
  lender: number
  columns: ColumnSet
}

/** How far a key's events go in finding values. */
export interface Trace {
  loans: Loan[]
  missing: ColumnSet
  /** The create or delete at which the search has ended, if it has met one. */
  end: number
}

/** For each of some keys, the events that may yet have a part in its row. Nearly always that is one. */
export class Candidates {
  private readonly first: Int32Array

  constructor(
    private readonly events: Events,
    keys: number,
  ) {
    this.first = new Int32Array(keys).fill(NO_EVENT)
  }

  /**
   * Takes the event over, and releases those that no longer count.
   * @param isPreferred to one that is the same event, read from elsewhere
   */
  add(key: number, event: number, isPreferred = false): void {
    const { events, first } = this
    const { next } = events
    for (let other = first[key], before = NO_EVENT; other !== NO_EVENT; ) {
      const following = next[other]
      const isSame = events.areSame(event, other)
      if (isSame ? isPreferred : events.outdates(event, other)) {
        if (before === NO_EVENT) first[key] = following
        else next[before] = following
        events.release(other)
      } else if (isSame || events.outdates(other, event)) {
        events.release(event)
        return
      } else before = other
      other = following
    }
    next[event] = first[key]
    first[key] = event
  }

  of(key: number): number[] {
    const all: number[] = []
    for (let event = this.first[key]; event !== NO_EVENT; event = this.events.next[event]) all.push(event)
    return all
  }

  hasSeveral(key: number): boolean {
    return this.first[key] !== NO_EVENT && this.events.next[this.first[key]] !== NO_EVENT
  }

  winnerOf(key: number): number {
    return this.hasSeveral(key) ? this.events.winnerOf(this.of(key)) : this.first[key]
  }

  /** Goes back from the winner until each of these columns has a value, or the row's life began. */
  trace(key: number, wanted: ColumnSet): Trace {
    const { events } = this
    const trace: Trace = { loans: [], missing: wanted, end: NO_EVENT }
    for (const left = this.of(key); left.length > 0 && trace.missing && trace.end === NO_EVENT; ) {
      const [lender] = left.splice(left.indexOf(events.winnerOf(left)), 1)
      const columns = events.is(lender, DELETE) ? 0n : trace.missing & ~events.lacks(lender)
      if (columns) trace.loans.push({ lender, columns })
      trace.missing &= ~columns
      if (events.is(lender, CREATE | DELETE)) trace.end = lender
    }
    return trace
  }
}
