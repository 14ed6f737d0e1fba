import * as code from './codes'
import { Column } from './column'
import { reading } from './wire'

/**
 * The members of a struct, which an event may give in any order, or not at all. Each has its own columns, so only those
 * that never come need care. For every 64 members there follow two words: those that were seen, and those whose gap
 * needs work. Types that have columns are not recursive, so the program can hold this state.
 */
@unmanaged
export class Members {
  sets: usize
  gaps: usize

  @inline
  setOf(index: usize): usize {
    return changetype<usize>(this) + offsetof<Members>() + ((index >> 6) << 4)
  }

  @inline
  begin(): void {
    for (let index: usize = 0; index < this.sets << 6; index += 64) store<u64>(this.setOf(index), 0)
  }

  /** Returns whether this is the first time since `begin`. */
  @inline
  see(index: usize): bool {
    const set = this.setOf(index)
    const seen = load<u64>(set)
    const bit = u64(1) << u64(index)
    store<u64>(set, seen | bit)
    return !(seen & bit)
  }
}

@unmanaged
class Gap {
  fill: i32
  column: usize
  /** The column after the last that is null; or the place of a value, or of the step that explains a failure. */
  place: usize
  length: usize
  def: u32
}

/** Fills the columns of the members that were not seen. Returns false, with the defect and its step, if one is required. */
export function fillGaps(members: Members, program: usize, columns: usize, row: usize, rep: u8): bool {
  for (let first: usize = 0; first < members.sets << 6; first += 64) {
    const set = members.setOf(first)
    for (let left = load<u64>(set, 8) & ~load<u64>(set); left; left &= left - 1) {
      const gap = changetype<Gap>(program + members.gaps + (first + usize(ctz(left))) * offsetof<Gap>())
      if (gap.fill === code.GAP_NULLS) {
        for (let at = gap.column; at < gap.place; at += code.COLUMN_SIZE)
          changetype<Column>(columns + at).addLevels(row, rep, u8(gap.def))
        continue
      }
      if (gap.fill === code.GAP_REQUIRED) {
        reading.step = gap.place
        return !!reading.fail(code.MISMATCH)
      }
      const column = changetype<Column>(columns + gap.column)
      if (column.width) v128.store(column.values.extend(column.width), v128.load(program + gap.place))
      else column.note(program + gap.place, gap.length)
      column.addLevels(row, rep, column.def)
    }
  }
  return true
}
