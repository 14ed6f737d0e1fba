import type { Run } from '../../core/offset-set.ts'
import { type OffsetSpan, spanOf } from '../scope.ts'

const MOST_SPANS = 100

export interface Offsets {
  count: number
  /** The first hundred runs of them. */
  offsets: OffsetSpan[]
}

/** Counts offsets, and names the first hundred runs of them. */
export class OffsetList {
  count = 0
  private readonly runs: Run[] = []

  static of(runs: Iterable<Run>): OffsetList {
    const list = new OffsetList()
    for (const [start, end] of runs) list.add(start, end)
    return list
  }

  add(start: number, end = start + 1): void {
    this.count += end - start
    const last = this.runs.at(-1)
    if (last?.[1] === start) last[1] = end
    else if (this.runs.length < MOST_SPANS) this.runs.push([start, end])
  }

  get named(): Offsets {
    const offsets = this.runs.toSorted((a, b) => a[0] - b[0]).flatMap(([start, end]) => spanOf(start, end) ?? [])
    return { count: this.count, offsets }
  }
}
