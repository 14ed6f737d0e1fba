import { Share } from '../../core/capacity/memory.ts'
import { sumOf } from '../../core/sum.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { rowsToRead } from '../../parquet/read/row-groups.ts'
import { DataFiles, type SealedFile } from '../../sink/rows/data-files.ts'
import type { Table } from '../../table/table.ts'
import { COLUMN_BYTES, type Input, type Merger } from '../merger.ts'
import type { Copy, Source } from './carry-over.ts'
import type { Candidate } from './plan.ts'

/** What the row groups that are merged into one may add up to. One that has a quarter of this stays as it is. */
const GROUP_BYTES = 32 << 20
const GROUP_ROWS = 1 << 20
/** The objects that describe one column chunk. */
const STORED_CHUNK_OVERHEAD = 1200
/** An input also has a place for each of the table's columns. */
const SOURCE_OVERHEAD = 8
/** Keeps a commit small enough for every reader of the log. */
export const MAX_SOURCES = 10_000

/** The inputs of one row group, and what they add up to. */
const noInputs = () => ({ inputs: [] as Input[], bytes: 0, rows: 0, columnBytes: 0 })

/** The file that takes the place of some files of one partition. */
export class MergedFile implements Copy {
  readonly sources: (Candidate & Source)[] = []
  private readonly files: DataFiles
  private waiting = noInputs()
  private writtenBytes = 0

  constructor(
    table: Table,
    private readonly merger: Merger,
    private readonly partitionValues: PartitionValues,
  ) {
    this.files = new DataFiles(table, new Share(4 * GROUP_BYTES))
  }

  /** Known once it is sealed. Sources with no rows give no file, and a great many columns may give several. */
  get outputs(): SealedFile[] {
    return this.files.sealed
  }

  /** Small files shrink when merged, so near the target only encoding them tells. */
  async hasRoomFor({ keptSize: size }: Candidate, targetBytes: number): Promise<boolean> {
    if (this.sources.length >= MAX_SOURCES) return false
    const [first, second] = this.sources
    if (!second) return !first || first.keptSize + size <= targetBytes
    if (this.writtenBytes + this.waiting.bytes + size <= targetBytes) return true
    await this.flush()
    return this.writtenBytes + size <= targetBytes && this.writtenBytes < targetBytes * 0.9
  }

  async add(
    file: Candidate & Omit<Source, 'copiedRows'>,
    inputs: Iterable<Input> | AsyncIterable<Input>,
  ): Promise<void> {
    const source = { ...file, copiedRows: 0 }
    this.sources.push(source)
    for await (const input of inputs) {
      source.copiedRows += rowsToRead(input)
      const stored = sumOf(input.chunks, (chunk) => chunk.bytes.length)
      const bytes = stored + input.chunks.length * STORED_CHUNK_OVERHEAD + input.sources.length * SOURCE_OVERHEAD
      const isLarge = stored >= GROUP_BYTES / 4 || input.rows >= GROUP_ROWS / 4
      const columnBytes = input.chunks.reduce((widest, chunk) => Math.max(widest, chunk.uncompressedSize), 0)
      const overflows =
        this.waiting.bytes + bytes > GROUP_BYTES ||
        this.waiting.rows + input.rows > GROUP_ROWS ||
        this.waiting.columnBytes + columnBytes > COLUMN_BYTES
      if (isLarge || overflows) await this.flush()
      this.waiting.inputs.push(input)
      this.waiting.bytes += bytes
      this.waiting.rows += input.rows
      this.waiting.columnBytes += columnBytes
      if (isLarge) await this.flush()
    }
  }

  /** Makes it durable. */
  async seal(): Promise<void> {
    await this.flush()
    this.files.seal()
    await this.files.stored
  }

  /** Only while no commit can land it. */
  discard(): Promise<void> {
    return this.files.discard()
  }

  private async flush(): Promise<void> {
    const { inputs } = this.waiting
    if (inputs.length === 0) return
    this.waiting = noInputs()
    for await (const group of this.merger.merge(inputs)) {
      this.writtenBytes += sumOf(group.chunks, (chunk) => chunk.size)
      await this.files.stored
      await this.files.add(this.merger.format, group, this.partitionValues, false)
    }
  }
}
