import type { OffsetSet } from '../../core/offset-set.ts'
import type { AddedNames } from '../../engine/added-columns.ts'
import type { RowFile } from '../../lake/snapshot.ts'
import { lowestCut, uncutBelow } from '../../table/epochs.ts'
import { epochName } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { LATEST_EXACT } from '../../tasks/rows/row-positions.ts'
import type { EpochCensus } from './epoch.ts'
import { OffsetList } from './offset-list.ts'

// After a rewind, two epochs of a partition can hold the same offset. That is one event held twice, unless the log was
// cut in between and the offset was given to another event. Where no mark tells either way, the audit compares
// the timestamps of both copies. Of a doubled event, a row is kept before a letter, and else the newer.

const PAGE = 1 << 12

/** Every pair of epochs that hold the same offsets, and what must be read again to compare them. */
export class Overlaps {
  readonly all: Overlap[] = []
  readonly files = new Set<RowFile>()
  hasLetters = false
  private readonly byEpoch = new Map<string, Overlap[]>()

  /** @param groups the epochs of each partition and topic id, oldest first */
  constructor(home: Table, groups: EpochCensus[][]) {
    for (const epochs of groups) {
      for (const [to, later] of epochs.entries()) {
        for (const [from, earlier] of epochs.slice(0, to).entries()) {
          const cut = lowestCut(epochs.slice(from + 1, to + 1).map(({ position }) => position))
          const both = earlier.found.intersection(later.found, cut)
          if (both.size > 0)
            this.add(new Overlap(earlier, later, both, uncutBelow(home, later.position, earlier.position)))
        }
      }
    }
  }

  of(position: Parameters<typeof epochName>[0]): Overlap[] {
    return this.byEpoch.get(epochName(position)) ?? []
  }

  private add(overlap: Overlap): void {
    this.all.push(overlap)
    let [lowest, end] = [Infinity, 0]
    for (const run of overlap.offsets.runs()) [lowest, end] = [Math.min(lowest, run[0]), run[1]]
    for (const epoch of [overlap.earlier, overlap.later]) {
      this.byEpoch.set(epochName(epoch.position), [...this.of(epoch.position), overlap])
      this.hasLetters ||= epoch.letters > 0
      for (const [file, { first, last }] of epoch.files) {
        if (first >= end || last < lowest) continue
        this.files.add(file)
        epoch.sharingTables.add(file.store.url)
      }
    }
  }
}

class Overlap {
  /** For each offset, the low words of its two times, XORed. */
  private readonly pages = new Map<number, Int32Array>()

  /**
   * @param offsets those that both epochs hold
   * @param uncutBelow up to where they are known to be the same events
   */
  constructor(
    readonly earlier: EpochCensus,
    readonly later: EpochCensus,
    readonly offsets: OffsetSet,
    private readonly uncutBelow: number,
  ) {}

  /** Takes the rows or letters of either epoch, each once, with their times in milliseconds. */
  note(offsets: ArrayLike<number>, times: ArrayLike<number | null>): void {
    for (let index = 0; index < offsets.length; index++) {
      const offset = offsets[index]
      const time = times[index] ?? 0
      if (this.offsets.has(offset) && Math.abs(time) < LATEST_EXACT) this.pageOf(offset)[offset % PAGE] ^= time
    }
  }

  /** Once all times are noted: adds each doubled event to the `surplus` of the epoch with the worse copy. */
  markSurplus(): void {
    const { earlier, later } = this
    for (const [start, end] of this.sameEvents()) {
      for (let offset = start; offset < end; offset++) {
        const keepsEarlier = later.letterOffsets.has(offset) && !earlier.letterOffsets.has(offset)
        ;(keepsEarlier ? later : earlier).surplus.add(offset)
      }
    }
  }

  /**
   * The runs of offsets that are one event in both. From a cut on, all times differ. A difference that is followed by
   * an equal pair is no cut: a replay gave that event another time.
   */
  private sameEvents(): [start: number, end: number][] {
    const runs = [...this.offsets.runs()]
    for (let run = runs.at(-1); run; run = runs.at(-1)) {
      while (run[1] > run[0] && this.differs(run[1] - 1)) run[1]--
      if (run[1] > run[0]) break
      runs.pop()
    }
    return runs
  }

  private differs(offset: number): boolean {
    return offset >= this.uncutBelow && this.pageOf(offset)[offset % PAGE] !== 0
  }

  private pageOf(offset: number): Int32Array {
    const number = Math.floor(offset / PAGE)
    let page = this.pages.get(number)
    if (!page) {
      page = new Int32Array(PAGE)
      this.pages.set(number, page)
    }
    return page
  }
}

/** How to leave one copy of each event that several epochs hold: its newest row, or else its newest letter. */
export interface Doubles {
  /** For each table, the SQL condition of the rows that another engine is to delete. */
  rows: { table: string; where: string }[]
  /** How many letters `purgeDoubledLetters` would erase. */
  letters: number
}

export function describeDoubles(epochs: EpochCensus[], added: AddedNames): Doubles {
  const doubled = epochs.filter(({ surplus }) => surplus.size > 0)
  const conditions = new Map<string, string[]>()
  let letters = 0
  for (const epoch of doubled) {
    const ownLetters = epoch.surplusLetters.size
    letters += ownLetters
    if (ownLetters === epoch.surplus.size) continue
    const condition = rowCondition(epoch, added)
    for (const table of epoch.sharingTables) conditions.set(table, [...(conditions.get(table) ?? []), condition])
  }
  return { rows: Array.from(conditions, ([table, all]) => ({ table, where: all.join(' OR ') })), letters }
}

/** A range runs on over offsets that hold nothing, so that a compacted topic needs no more ranges than another. */
function rowCondition(
  { position: { topic, partition, epoch }, found, surplus, rowSets }: EpochCensus,
  added: AddedNames,
): string {
  const ranges = new OffsetList()
  let reached: number | undefined
  const incomplete = [...rowSets.incomplete.keys()].sort((a, b) => b - a)
  for (const [start, end] of found.runs()) {
    // What is left of such an event may be its only copy.
    for (; incomplete[incomplete.length - 1] < start; incomplete.pop()) reached = undefined
    for (let offset = start; offset < end; offset++) {
      const isSurplus = surplus.has(offset)
      if (isSurplus) ranges.add(reached ?? offset, offset + 1)
      reached = isSurplus ? offset + 1 : undefined
    }
  }
  const offsets = ranges.named.offsets.map(({ first, last }) => `${added.offset} BETWEEN ${first} AND ${last}`)
  return `(${added.topic} = '${topic}' AND ${added.partition} = ${partition} AND ${added.epoch} = ${epoch} AND (${offsets.join(' OR ')}))`
}
