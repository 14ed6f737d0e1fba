/** The rows that were found of an event that made several. */
interface RowSet {
  /** How many it made. */
  count: number
  numbers: Set<number>
}

/** Gathers the numbered rows of one epoch's events, and keeps each event only until it has them all. */
export class RowSets {
  /** By offset. Once all files are read, these are the events that lack a row. */
  readonly incomplete = new Map<number, RowSet>()

  /** `extra`: the event has this row already, or never made it. */
  add(offset: number, number: number, count: number): 'complete' | 'incomplete' | 'extra' {
    const set = this.incomplete.get(offset) ?? { count, numbers: new Set() }
    if (set.numbers.has(number) || !(number >= 0 && number < set.count)) return 'extra'
    if (set.numbers.add(number).size < set.count) {
      this.incomplete.set(offset, set)
      return 'incomplete'
    }
    this.incomplete.delete(offset)
    return 'complete'
  }

  foundOf(offset: number): number {
    return this.incomplete.get(offset)?.numbers.size ?? 0
  }
}
