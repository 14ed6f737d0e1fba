const PAGE = 1 << 15
const FULL = { bits: new Int32Array(PAGE / 32).fill(-1), count: PAGE }

export type Run = [start: number, end: number]

/** A bit for each offset. Stretches that are all there, or all absent, take no room. */
export class OffsetSet {
  size = 0
  private readonly pages = new Map<number, typeof FULL>()
  private page = FULL
  private pageStart = Number.NaN

  /** Returns false if it was there already. */
  add(offset: number): boolean {
    if (!(offset >= this.pageStart && offset < this.pageStart + PAGE)) this.turnTo(offset)
    const { page } = this
    const at = offset - this.pageStart
    if (page.bits[at >> 5] & (1 << at)) return false
    page.bits[at >> 5] |= 1 << at
    this.size++
    if (++page.count === PAGE) this.pages.set(this.pageStart, FULL)
    return true
  }

  has(offset: number): boolean {
    const at = offset % PAGE
    return ((this.pages.get(offset - at)?.bits[at >> 5] ?? 0) & (1 << at)) !== 0
  }

  /** The offsets that the other set has too, and that lie below `end`. */
  intersection(other: OffsetSet, end = Infinity): OffsetSet {
    const both = new OffsetSet()
    for (const [start, { bits }] of this.pages) {
      const theirs = other.pages.get(start)?.bits
      for (let word = 0; theirs && word < bits.length; word++) {
        for (let left = bits[word] & theirs[word]; left !== 0; left &= left - 1) {
          const offset = start + word * 32 + 31 - Math.clz32(left & -left)
          if (offset < end) both.add(offset)
        }
      }
    }
    return both
  }

  /** Rising. A run may begin where the one before it ends. */
  *runs(): Generator<Run> {
    for (const [start, page] of [...this.pages].sort(([a], [b]) => a - b)) {
      if (page === FULL) yield [start, start + PAGE]
      else {
        const has = (at: number) => page.bits[at >> 5] & (1 << at)
        for (let at = 0; at < PAGE; at++) {
          const first = at
          while (at < PAGE && has(at)) at++
          if (at > first) yield [start + first, start + at]
        }
      }
    }
  }

  /** The runs from `start` up to `end` that it lacks. It must hold nothing outside them. */
  *gaps(start: number, end: number): Generator<Run> {
    let from = start
    for (const run of this.runs()) {
      if (run[0] > from) yield [from, run[0]]
      from = run[1]
    }
    if (from < end) yield [from, end]
  }

  *[Symbol.iterator](): Generator<number> {
    for (const [start, end] of this.runs()) for (let offset = start; offset < end; offset++) yield offset
  }

  private turnTo(offset: number): void {
    this.pageStart = offset - (offset % PAGE)
    this.page = this.pages.get(this.pageStart) ?? { bits: new Int32Array(PAGE / 32), count: 0 }
    this.pages.set(this.pageStart, this.page)
  }
}
