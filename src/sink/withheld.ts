import { type EpochName, floorMark, landingFloor } from '../table/adjustments.ts'
import { ErasedPositions } from '../table/erased.ts'
import { partitionKey } from '../table/positions.ts'
import type { MarkChange, Table } from '../table/table.ts'

/** Why an event that was read before must not land again, if so. A timestamp is NaN for an event without one. */
export type Withholding = (offset: number, timestamp: number) => 'erased' | 'expired' | undefined

/** What a rewind, a reload or a replay must not bring back, as of one look at the home table. */
export class Withheld {
  /** By `partitionKey`. */
  private readonly floors = new Map<string, MarkChange>()

  private constructor(
    private readonly home: Table,
    private readonly erased: ErasedPositions,
  ) {}

  static async open(home: Table): Promise<Withheld> {
    return new Withheld(home, await ErasedPositions.open(home))
  }

  in(epoch: EpochName): Withholding {
    const isErased = this.erased.in(epoch)
    const key = partitionKey(epoch)
    if (!this.floors.has(key)) this.floors.set(key, floorMark(this.home, epoch))
    const floor = landingFloor(this.home, epoch)
    return (offset, timestamp) => (isErased?.(offset) ? 'erased' : timestamp < floor ? 'expired' : undefined)
  }

  /** These fence a commit if more has been erased since, or more of what `in` was asked about has expired. */
  get guards(): MarkChange[] {
    return [this.erased.guard, ...this.floors.values()]
  }
}
