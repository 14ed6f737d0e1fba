import type { Target } from '../../lake/target.ts'
import { letterStore } from '../../letters/location.ts'
import { dropLetters } from '../../letters/purge.ts'
import type { Census, EpochCensus } from './census.ts'
import { OffsetList } from './offset-set.ts'

const LETTERS_AT_ONCE = 10_000

/** How to leave one copy of each event that several epochs hold: its newest row, or else its newest letter. */
export interface Doubles {
  /** For each table, the SQL condition of the rows that another engine is to delete. */
  rows: { table: string; where: string }[]
  /** How many letters `purgeDoubledLetters` would erase. */
  letters: number
}

export function describeDoubles({ epochs }: Census): Doubles {
  const doubled = [...epochs.values()].filter(({ surplus }) => surplus.size > 0)
  const conditions = new Map<string, string[]>()
  let letters = 0
  for (const epoch of doubled) {
    const ownLetters = surplusLetters(epoch).size
    letters += ownLetters
    if (ownLetters === epoch.surplus.size) continue
    const condition = rowCondition(epoch)
    for (const table of epoch.sharingTables) conditions.set(table, [...(conditions.get(table) ?? []), condition])
  }
  return { rows: Array.from(conditions, ([table, all]) => ({ table, where: all.join(' OR ') })), letters }
}

/** Their events stay in the table, so their bytes are left for the next vacuum. */
export async function purgeDoubledLetters(
  { snapshot: { home }, epochs }: Census,
  target: Target,
  signal?: AbortSignal,
) {
  const { store } = letterStore(home, target.letterStore)
  for (const census of epochs.values()) {
    const { topic, partition, epoch } = census.position
    const offsets = [...surplusLetters(census)]
    for (let from = 0; from < offsets.length; from += LETTERS_AT_ONCE) {
      const id = offsets.slice(from, from + LETTERS_AT_ONCE).map((offset) => `${topic}/${partition}/${offset}@${epoch}`)
      await dropLetters(home, store, { id }, { signal })
    }
  }
}

const surplusLetters = ({ surplus, letterOffsets }: EpochCensus) => surplus.intersection(letterOffsets)

/** A range runs on over offsets that hold nothing, so that a compacted topic needs no more ranges than another. */
function rowCondition({ position: { topic, partition, epoch }, found, surplus }: EpochCensus): string {
  const ranges = new OffsetList()
  let reached: number | undefined
  for (const [start, end] of found.runs()) {
    for (let offset = start; offset < end; offset++) {
      const isSurplus = surplus.has(offset)
      if (isSurplus) ranges.add(reached ?? offset, offset + 1)
      reached = isSurplus ? offset + 1 : undefined
    }
  }
  const offsets = ranges.named.offsets.map(({ first, last }) => `_offset BETWEEN ${first} AND ${last}`)
  return `(_topic = '${topic}' AND _partition = ${partition} AND _epoch = ${epoch} AND (${offsets.join(' OR ')}))`
}
