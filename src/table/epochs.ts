import { isSameTopic, NO_TOPIC_ID } from '../core/source.ts'
import type { EpochName } from './adjustments.ts'
import { CUT_MARK, UNCUT_MARK } from './marks.ts'
import { epochName, type Position, readEpochs, topicIdOf } from './positions.ts'
import type { MarkChange, Table } from './table.ts'

// `offsets set` never moves a position back or forth. It ends the partition's epoch and starts the next, so the marks
// keep every run of offsets that was ever read. Gaps and overlaps are worked out from those runs. Offsets are comparable
// only within one topic id, and only below the cuts that came later, as Kafka gives truncated offsets to new events.

export interface Epoch extends Position {
  /** Where the log was cut before this epoch began. From there on, earlier epochs hold other events than it does. */
  cutAt?: number
}

const cutKey = (position: Position) => CUT_MARK + epochName(position)

export const cutMark = (position: Position, at: number): MarkChange => ({
  key: cutKey(position),
  expect: undefined,
  next: at,
})

const uncutKey = (later: EpochName, earlier: EpochName) => `${UNCUT_MARK}${epochName(later)}/${earlier.epoch}`

/** Below this offset the log was not cut between two readings, as its leader epochs showed during the later one. */
export const uncutBelow = (table: Table, later: EpochName, earlier: EpochName) =>
  table.mark(uncutKey(later, earlier)) ?? 0

/** None unless the table knows less. */
export function uncutMarks(table: Table, later: EpochName, earlier: EpochName, below: number): MarkChange[] {
  const key = uncutKey(later, earlier)
  return below > uncutBelow(table, later, earlier) ? [{ key, expect: table.mark(key), next: below }] : []
}

/** Each partition's epochs, by `partitionKey`, oldest first. */
export function epochsByPartition(table: Table): Map<string, Epoch[]> {
  const withCut = (position: Position) => ({ ...position, cutAt: table.mark(cutKey(position)) })
  return new Map(Array.from(readEpochs(table), ([key, epochs]) => [key, epochs.map(withCut)]))
}

/** Splits a partition's epochs wherever its topic was recreated. */
export function byTopicId(epochs: Epoch[]): Epoch[][] {
  const groups: { id: string; epochs: Epoch[] }[] = []
  for (const epoch of epochs) {
    const id = topicIdOf(epoch)
    const group = groups.findLast((each) => each.id === id && id !== NO_TOPIC_ID) ?? groups.at(-1)
    if (group && isSameTopic(group.id, id)) {
      group.epochs.push(epoch)
      if (id !== NO_TOPIC_ID) group.id = id
    } else groups.push({ id, epochs: [epoch] })
  }
  return groups.map((group) => group.epochs)
}

/** Those of a partition's epochs that have read the same topic as this one, which by default is the newest. */
export const ofSameTopic = (epochs: Epoch[], epoch = epochs.at(-1)?.epoch): Epoch[] =>
  byTopicId(epochs).find((group) => group.some((each) => each.epoch === epoch)) ?? []

/** The offset below which what was read before these epochs is still the same event. */
export const lowestCut = (later: Epoch[]) => Math.min(...later.map(({ cutAt = Infinity }) => cutAt))

/** The same between the epochs at two indexes, in either order. */
export const cutBetween = (epochs: Epoch[], one: number, other: number) =>
  lowestCut(epochs.slice(Math.min(one, other) + 1, Math.max(one, other) + 1))

/**
 * What the epochs before this one have read of the log as this one reads it, oldest first.
 * @param epochs all of its partition
 */
export function readBefore(epochs: Epoch[], epoch: number): { epoch: number; start: number; next: number }[] {
  const upToIt = ofSameTopic(epochs, epoch).filter((each) => each.epoch <= epoch)
  const spans = surviving(upToIt).map((span, index) => ({ epoch: upToIt[index].epoch, ...span }))
  return spans.slice(0, -1).filter(({ start, next }) => start < next)
}

/** What each epoch of one topic has read of the log as it is now. */
export const surviving = (epochs: Epoch[]) =>
  epochs.map(({ start, next }, index) => {
    const cut = lowestCut(epochs.slice(index + 1))
    return { start: Math.min(start, cut), next: Math.min(next, cut) }
  })
