/** A wait by the wall clock. It is also over when the clock is set back, which would otherwise draw it out. */
export class Period {
  readonly until: number

  constructor(
    private readonly from: number,
    length: number,
  ) {
    this.until = from + length
  }

  lastsAt(now: number): boolean {
    return this.from <= now && now < this.until
  }
}

export const OVER = new Period(0, 0)
