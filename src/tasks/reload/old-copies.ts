import { indexOf } from '../../core/search.ts'
import type { Landing } from '../../sink/repeats.ts'
import type { EpochName } from '../../table/adjustments.ts'
import type { NumberRange } from '../../table/table-format.ts'
import { LATEST_EXACT } from '../rows/row-positions.ts'

/** The rows and letters that one epoch holds at the offsets which a batch lands again. */
export class OldCopies {
  readonly offsets: NumberRange
  /** The offsets whose rows, or whose letters, the commit takes away. */
  readonly rows = new Set<number>()
  readonly letters = new Set<number>()
  /** The highest offset of any copy, and of one whose time is that of the event. */
  lastSeen = -1
  private lastAlike = -1
  /** By offset, how many rows an event of several has yet to show. */
  private readonly rowsUnmet = new Map<number, number>()

  /**
   * @param span what the epoch has read of the log as it is now
   * @param uncutBelow up to where the log is known not to have been cut since the epoch read it
   */
  constructor(
    readonly landing: Landing,
    readonly epoch: EpochName,
    span: { start: number; next: number },
    private readonly uncutBelow: number,
  ) {
    const { offsets } = landing
    this.offsets = { min: Math.max(offsets[0], span.start), max: Math.min(offsets[offsets.length - 1], span.next - 1) }
  }

  overlaps({ min, max }: NumberRange): boolean {
    return Math.max(min, this.offsets.min) <= Math.min(max, this.offsets.max)
  }

  /**
   * Takes one of the epoch's rows or letters, and says whether the batch lands an event at its offset.
   * @param rows how many the event made
   */
  meet(offset: number, timestamp: number, rows = 1): boolean {
    const index = offset >= this.offsets.min && offset <= this.offsets.max ? indexOf(this.landing.offsets, offset) : -1
    if (index < 0) return false
    const time = this.landing.timestamps[index]
    if (rows > 1) this.rowsUnmet.set(offset, (this.rowsUnmet.get(offset) ?? rows) - 1)
    this.lastSeen = Math.max(this.lastSeen, offset)
    // A row has no time if its event had none, or one that no column holds.
    if (timestamp === time || (!(Math.abs(timestamp) < LATEST_EXACT) && !(Math.abs(time) < LATEST_EXACT)))
      this.lastAlike = Math.max(this.lastAlike, offset)
    return true
  }

  /**
   * Once all copies are met: whether the one at this offset is of the event that lands. Where a cut is not ruled out,
   * times tell: from a cut on they all differ. A difference before an equal pair is a time that a replay has changed.
   */
  isSameEvent(offset: number): boolean {
    return offset < this.uncutBelow || offset <= this.lastAlike
  }

  /** Whether the commit takes the event's rows away, and none of them was lost. */
  hadAllRows(offset: number): boolean {
    return this.rows.has(offset) && (this.rowsUnmet.get(offset) ?? 0) <= 0
  }

  /** Whether the commit takes the copy at this offset away. */
  goes(offset: number): boolean {
    return this.isSameEvent(offset) && !this.landing.kept.has(offset)
  }
}
