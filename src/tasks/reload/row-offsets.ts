import { forEachLimited } from '../../core/concurrency.ts'
import { when } from '../../core/errors.ts'
import { OffsetSet } from '../../core/offset-set.ts'
import type { EpochName } from '../../table/adjustments.ts'
import { liveFiles, type TableFile } from '../../table/live-files.ts'
import { epochName } from '../../table/positions.ts'
import type { Table } from '../../table/table.ts'
import { placeRanges, readPlacedRows } from '../rows/placed-rows.ts'
import { DamagedFileError } from '../rows/unreadable.ts'
import { FILES_AT_ONCE, holds } from './old-rows.ts'

/** The files are looked through once for this many offsets, as every event may fail. */
const STRIDE = 1 << 14

/** The offsets at which one version of a table has rows. It reads a file when it is first asked about one of its offsets. */
export class RowOffsets {
  private readonly unread: Map<TableFile, ReturnType<typeof placeRanges>>
  /** By `epochName`. Each is asked about rising offsets. */
  private readonly found = new Map<string, OffsetSet>()
  private readonly knownUpTo = new Map<string, number>()

  constructor(private readonly table: Table) {
    this.unread = new Map(liveFiles(table).map((file) => [file, placeRanges(table, file)]))
  }

  async has(epoch: EpochName, offset: number): Promise<boolean> {
    const name = epochName(epoch)
    if (offset >= (this.knownUpTo.get(name) ?? 0)) {
      const end = offset + STRIDE
      const due = [...this.unread].flatMap(([file, ranges]) => {
        const isOfEpoch = holds(ranges.partition, epoch.partition) && holds(ranges.epoch, epoch.epoch)
        return isOfEpoch && ranges.offset.min < end && ranges.offset.max >= offset ? file : []
      })
      await forEachLimited(due, FILES_AT_ONCE, (file) => this.read(file))
      this.knownUpTo.set(name, end)
    }
    return this.found.get(name)?.has(offset) ?? false
  }

  /** The commit meets a damaged file too, and says what is to happen. */
  private async read(file: TableFile): Promise<void> {
    await readPlacedRows(this.table, file, ({ source, offsets }) => {
      const set = this.found.get(epochName(source)) ?? new OffsetSet()
      this.found.set(epochName(source), set)
      for (let row = 0; row < offsets.length; row++) set.add(offsets[row])
    }).catch(when(DamagedFileError, () => {}))
    this.unread.delete(file)
  }
}
