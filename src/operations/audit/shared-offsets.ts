import type { OffsetSet } from './offset-set.ts'

const PAGE = 1 << 12
/** A row's time is in microseconds, which are exact only this far. */
const LATEST_EXACT = Number.MAX_SAFE_INTEGER / 1000

/**
 * Offsets that two epochs both hold. They are the same events unless the log was cut in between, and not every cut
 * has left a mark. So their timestamps are compared.
 */
export class SharedOffsets {
  private readonly first: number
  private readonly last: number
  /** For each offset, the low words of its two times, XORed. */
  private readonly pages = new Map<number, Int32Array>()

  constructor(private readonly offsets: OffsetSet) {
    let [first, end] = [Infinity, 0]
    for (const run of offsets.runs()) [first, end] = [Math.min(first, run[0]), run[1]]
    this.first = first
    this.last = end - 1
  }

  mayLieIn({ first, last }: { first: number; last: number }): boolean {
    return first <= this.last && last >= this.first
  }

  /** Takes the rows or letters of either epoch, each once, with their times in milliseconds. */
  note(offsets: ArrayLike<number>, times: ArrayLike<number | null>): void {
    for (let index = 0; index < offsets.length; index++) {
      const offset = offsets[index]
      const time = times[index] ?? 0
      if (this.offsets.has(offset) && Math.abs(time) < LATEST_EXACT) this.pageOf(offset)[offset % PAGE] ^= time
    }
  }

  /**
   * The runs of offsets that are one event in both. Behind a cut all differ. One that differs before an equal one was
   * only given another time by a replay.
   */
  sameEvents(): [start: number, end: number][] {
    const runs = [...this.offsets.runs()]
    for (let run = runs.at(-1); run; run = runs.at(-1)) {
      while (run[1] > run[0] && this.differs(run[1] - 1)) run[1]--
      if (run[1] > run[0]) break
      runs.pop()
    }
    return runs
  }

  private differs(offset: number): boolean {
    return this.pageOf(offset)[offset % PAGE] !== 0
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
