import type { PartitionName } from '../../core/source.ts'
import { byTopicId, type Epoch, epochsByPartition, surviving } from '../../table/epochs.ts'
import { FORGONE_MARK } from '../../table/marks.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { type OffsetSpan, spanOf } from '../scope.ts'

/** What `offsets set` has left in a partition's history. */
export interface Jumps {
  /** The offsets that it passed over, and that no epoch has read since. */
  gaps: OffsetSpan[]
  /** Read in more than one epoch: after a rewind, or a log that was cut short. */
  overlaps: OffsetSpan[]
}

/** Takes one partition's epochs. */
export const jumpsOf = (epochs: Epoch[]): Jumps => ({ gaps: gapsOf(epochs), overlaps: overlapsOf(epochs) })

export interface OpenGaps extends PartitionName {
  gaps: OffsetSpan[]
  /** What became of its log, and took along any events that were unread. */
  loss?: 'recreated' | 'cut'
  /** Accepts them. */
  mark: MarkChange
}

/**
 * The gaps and lost logs whose changes a current table may lack, without a person having accepted that.
 * @param partitions may have epochs that are only planned
 */
export function openGaps(log: Table, partitions = epochsByPartition(log)): OpenGaps[] {
  return [...partitions].flatMap(([name, epochs]) => {
    const key = FORGONE_MARK + name
    const expect = log.mark(key)
    const isOpen = ({ epoch }: Epoch) => epoch > (expect ?? -1)
    const topics = byTopicId(epochs)
    const gaps = topics.flatMap((own, index) => {
      const earlier = own.filter((each) => !isOpen(each))
      const accepted = earlier.length > 0 ? gapsInTopic(earlier, index) : []
      return gapsInTopic(own, index).filter((gap) => !accepted.some((each) => covers(each, gap)))
    })
    const { topic, partition, epoch } = epochs[epochs.length - 1]
    const isRecreated = topics.slice(1).some(([first]) => isOpen(first))
    const isCut = epochs.some((each) => each.cutAt !== undefined && isOpen(each))
    const loss = isRecreated ? 'recreated' : isCut ? 'cut' : undefined
    return gaps.length > 0 || loss ? { topic, partition, gaps, loss, mark: { key, expect, next: epoch } } : []
  })
}

const covers = (outer: OffsetSpan, inner: OffsetSpan) =>
  Number(outer.first) <= Number(inner.first) && Number(inner.last) <= Number(outer.last)

/** The offsets from `start` up to `end` that lie in none of these runs. */
export function unreadIn(runs: { start: number; next: number }[], start: number, end: number): OffsetSpan[] {
  let reached = start
  return [...runs, { start: end, next: end }]
    .sort((a, b) => a.start - b.start)
    .flatMap((run) => {
      const gap = spanOf(reached, Math.min(run.start, end))
      reached = Math.max(reached, run.next)
      return gap ?? []
    })
}

const gapsOf = (epochs: Epoch[]) => byTopicId(epochs).flatMap(gapsInTopic)

function gapsInTopic(epochs: Epoch[], recreations: number): OffsetSpan[] {
  const read = surviving(epochs)
  // What lies before the table's first start was never asked for, but all of a recreated topic was.
  return unreadIn(read, recreations === 0 ? read[0].start : 0, epochs[epochs.length - 1].next)
}

function overlapsOf(epochs: Epoch[]): OffsetSpan[] {
  return byTopicId(epochs).flatMap((own) => {
    let [reached, named] = [0, 0]
    return own
      .sort((a, b) => a.start - b.start)
      .flatMap(({ start, next }) => {
        const end = Math.min(next, reached)
        const overlap = spanOf(Math.max(start, named), end)
        if (overlap) named = end
        reached = Math.max(reached, next)
        return overlap ?? []
      })
  })
}
