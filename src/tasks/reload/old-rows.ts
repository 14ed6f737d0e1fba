import { forEachLimited } from '../../core/concurrency.ts'
import { when } from '../../core/errors.ts'
import type { Landing } from '../../sink/repeats.ts'
import type { TableFile } from '../../table/live-files.ts'
import { epochName } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import type { NumberRange } from '../../table/table-format.ts'
import { placeRanges, readPlacedRows } from '../rows/placed-rows.ts'
import type { RowRemoval } from '../rows/row-removal.ts'
import { DamagedFileError } from '../rows/unreadable.ts'
import type { OldCopies } from './old-copies.ts'

export const FILES_AT_ONCE = 4

export const holds = ({ min, max }: NumberRange, value: number) => min <= value && value <= max

/**
 * For each file that has been read, its offsets by `epochName`. Statistics span all of a file's partitions, so without
 * this every batch would read the same files in vain.
 */
export type KnownOffsets = Map<string, Map<string, NumberRange>>

/** Rows of one file that follow each other among those found, and share an epoch. */
interface Hits {
  copies: OldCopies
  offsets: number[]
  places: number[]
}

/** Finds the rows among the old copies, and takes them away. */
export class OldRows {
  /** How many `remove` has taken. */
  count = 0
  private readonly found = new Map<TableFile, Hits[]>()

  constructor(
    private readonly table: Table,
    private readonly files: TableFile[],
    private readonly known: KnownOffsets,
    private readonly onUnreadable: (error: DamagedFileError) => void,
  ) {}

  async find(all: OldCopies[]): Promise<void> {
    const { table, known } = this
    const byEpoch = new Map(all.map((copies) => [epochName(copies.epoch), copies]))
    for (const path of known.keys()) if (!table.files.has(path)) known.delete(path)
    function mayHold(file: TableFile): boolean {
      const offsets = known.get(file.path)
      if (offsets) return [...offsets].some(([name, range]) => byEpoch.get(name)?.overlaps(range))
      const { partition, epoch, offset } = placeRanges(table, file)
      return all.some(
        (each) => holds(partition, each.epoch.partition) && holds(epoch, each.epoch.epoch) && each.overlaps(offset),
      )
    }
    await forEachLimited(this.files.filter(mayHold), FILES_AT_ONCE, (file) =>
      this.search(file, byEpoch).catch(when(DamagedFileError, this.onUnreadable)),
    )
  }

  /** Those of a landing's offsets whose events have a row, in any epoch. */
  among(landing: Landing, wanted: Set<number>): Set<number> {
    const hits = [...this.found.values()].flat().filter(({ copies }) => copies.landing === landing)
    return new Set(
      hits.flatMap(({ copies, offsets }) => offsets.filter((each) => wanted.has(each) && copies.isSameEvent(each))),
    )
  }

  /** @param removal none for a preview */
  async remove(removal: RowRemoval | undefined): Promise<void> {
    for (const [file, hits] of this.found) {
      const places = hits.flatMap(({ copies, offsets, places }) => places.filter((_, at) => copies.goes(offsets[at])))
      if (places.length === 0) continue
      try {
        await removal?.remove(file, Uint32Array.from(places))
        this.count += places.length
        for (const { copies, offsets } of hits)
          for (const offset of offsets) if (copies.goes(offset)) copies.rows.add(offset)
      } catch (error) {
        when(DamagedFileError, this.onUnreadable)(error)
      }
    }
  }

  private async search(file: TableFile, byEpoch: Map<string, OldCopies>): Promise<void> {
    const ranges = new Map<string, NumberRange>()
    const found: Hits[] = []
    await readPlacedRows(this.table, file, ({ source, offsets, times, first, numbers }) => {
      const name = epochName(source)
      const range = ranges.get(name) ?? { min: Infinity, max: -Infinity }
      ranges.set(name, range)
      const copies = byEpoch.get(name)
      let hits: Hits | undefined
      for (let row = 0; row < offsets.length; row++) {
        const offset = offsets[row]
        if (offset < range.min) range.min = offset
        if (offset > range.max) range.max = offset
        if (!copies?.meet(offset, times[row], numbers?.counts[row])) continue
        hits ??= { copies, offsets: [], places: [] }
        hits.offsets.push(offset)
        hits.places.push(first + row)
      }
      if (hits) found.push(hits)
    })
    this.known.set(file.path, ranges)
    if (found.length > 0) this.found.set(file, found)
  }
}
