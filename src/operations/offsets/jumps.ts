import { byTopicId, type Epoch, surviving } from '../../table/epochs.ts'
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

function gapsOf(epochs: Epoch[]): OffsetSpan[] {
  return byTopicId(epochs).flatMap((own, index) => {
    const read = surviving(own)
    // What lies before the table's first start was never asked for, but all of a recreated topic was.
    let reached = index === 0 ? read[0].start : 0
    const { next: end } = own[own.length - 1]
    return read
      .sort((a, b) => a.start - b.start)
      .flatMap(({ start, next }) => {
        const gap = spanOf(reached, Math.min(start, end))
        reached = Math.max(reached, next)
        return gap ?? []
      })
  })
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
