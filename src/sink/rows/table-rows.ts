import type { Share } from '../../core/capacity/memory.ts'
import type { Compress, Compression } from '../../core/codecs/compress.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { collectGarbage } from '../../core/garbage.ts'
import { partitioningProblem } from '../../engine/partitioning.ts'
import { structOf } from '../../engine/types.ts'
import type { Destination } from '../../formats/decoder.ts'
import type { EventType } from '../../formats/format.ts'
import { Layout, type RowShape } from '../../formats/layout.ts'
import { type FileFormat, fileFormat } from '../../parquet/write/file.ts'
import { encodeRowGroups } from '../../parquet/write/row-groups.ts'
import type { Change, Table } from '../../table/table.ts'
import { CHUNK_OVERHEAD, DataFiles, SEALED_OVERHEAD } from './data-files.ts'
import { PartitionColumns } from './partition-columns.ts'
import { checkSettings, settingsOf } from './table-settings.ts'

export interface Encoding {
  compression: Compression
  compress: Compress
}

/** What a batch's rows ask of their table. */
export type RowsChange = Pick<Change, 'partitionColumns'> & Required<Pick<Change, 'schema' | 'properties'>>

/** The rows of a batch that has ended. Their files may still be on their way to the store. */
export interface BatchRows {
  files: DataFiles
  change: RowsChange
}

const ROW_GROUP_BYTES = 64 << 20
/** How much weight may be added between two looks at the real size. */
const WEIGHT_STEP = 4 << 20
/** The copies of such events must not wait for V8 to notice them. */
const LARGE_EVENT_BYTES = 16 << 20
/** What the partitioner keeps for each table partition, and the file that it will become. */
export const PARTITION_OVERHEAD = 800 + SEALED_OVERHEAD

/**
 * Throws `NeedsAttentionError`, naming the column, if the table's columns cannot take rows of this shape. It reads
 * only the snapshot.
 * @param layout the columns once some events have landed; by default, the table's own
 */
export function checkColumns(table: Table, shape: RowShape, layout = Layout.open(table.schema, shape)): void {
  new PartitionColumns(table, shape.partitionBy).check(layout.buffer.tree)
}

/** The rows on their way into one table: those in the buffer, and those already in files. */
export class TableRows implements Destination {
  layout: Layout
  weight = 0
  weightLimit: number
  /** Table properties that the rows rely on. A commit sets them, and is fenced if a rival has set others. */
  readonly notes: Record<string, string> = {}
  /** The newest schema of the topic's subject. It may have fields that the first events lack. */
  expected: EventType | undefined
  private files: DataFiles
  private readonly partitionColumns: PartitionColumns
  /** Of the layout, from its first rows on. */
  private format: FileFormat | undefined
  private lastBatchStored: Promise<void> | undefined
  private readonly weightStep: number
  /** What the columns keep beyond their rows, as of the last look. */
  private spareBytes = 0
  /** About the size of the largest event in the buffer, if that is large; else 0. */
  private largeGain = 0

  constructor(
    readonly table: Table,
    private readonly shape: RowShape,
    private readonly encoding: Encoding,
    private readonly memory: Share,
  ) {
    table.assertWritable()
    checkSettings(table, shape)
    this.layout = Layout.open(table.schema, shape)
    this.partitionColumns = new PartitionColumns(table, shape.partitionBy)
    this.partitionColumns.check(this.layout.buffer.tree)
    this.files = new DataFiles(table, memory)
    this.weightStep = Math.min(WEIGHT_STEP, memory.limit / 32)
    this.weightLimit = this.weightStep
  }

  /** The memory that only the end of the batch, and `release`, give back. */
  get heldBytes(): number {
    const partitions = this.layout.partitioner.partitions.length
    const bytes = this.weight + this.spareBytes
    // Columns grow by doubling. While they are small, their unused half and their outgrown copies stay resident too.
    const slack = 2 * Math.min(bytes, this.weightStep)
    return bytes + slack + partitions * PARTITION_OVERHEAD + this.files.heldBytes
  }

  property(name: string): string | undefined {
    return this.table.properties[name] ?? this.notes[name]
  }

  async flushIfFull(): Promise<void> {
    this.measure()
    const { buffer, partitioner } = this.layout
    // One large event is likely to be followed by another, which must not find it still here.
    const weight = this.weight + this.largeGain
    // Rows of many partitions make many small row groups, so they take all the memory that they may have.
    const isWholeGroup = partitioner.partitions.length === 1 && (buffer.isCrowded || weight >= ROW_GROUP_BYTES)
    if (isWholeGroup || weight >= this.memory.limit * 0.4) await this.flush()
  }

  /** A Parquet file has one schema, so the open ones are sealed. The buffer's rows stay, or each new field would cost a file. */
  async widen(layout: Layout): Promise<void> {
    const isFirst = !this.layout.hasFields && layout.hasFields
    const problem = partitioningProblem(this.shape.partitionBy, this.foreseen(layout), isFirst)
    if (problem) throw new NeedsAttentionError(problem)
    this.partitionColumns.check(layout.buffer.tree)
    const { buffer } = this.layout
    const nulls = buffer.rows * (layout.buffer.columns.length - buffer.columns.length)
    if (nulls > this.weightStep) await this.flush()
    this.files.seal()
    if (buffer.rows > 0) {
      layout.buffer.takeRowsOf(buffer)
      layout.partitioner.route(layout.buffer, 0)
    }
    this.layout = layout
    this.format = undefined
    this.measure()
  }

  /** Sends all rows to the store, in whole files. */
  async seal(): Promise<void> {
    await this.flush()
    this.files.seal()
  }

  /** Says what commit would make the sealed rows visible. New rows belong to the next. */
  endBatch(): BatchRows {
    const change = this.change()
    const { files } = this
    this.lastBatchStored = files.stored
    this.files = new DataFiles(this.table, this.memory)
    return { files, change }
  }

  /** Gives back the memory of the buffer, which must be empty. */
  release(): void {
    this.layout.buffer.release()
    this.spareBytes = 0
    // Even empty dictionaries weigh something, and the budget takes a flush for done only at zero.
    this.weight = 0
  }

  /** Deletes the files of the open batch. */
  discard(): Promise<void> {
    return this.files.discard()
  }

  private change(): RowsChange {
    const { shape, layout, partitionColumns } = this
    // Partition columns take their types from the rows, so a commit of letters alone leaves them out.
    if (this.files.isEmpty) return { schema: layout.schema, properties: {} }
    const partitions = partitionColumns.fields(layout.buffer.tree, () => this.foreseen(layout))
    return {
      schema: structOf([...layout.schema.fields, ...partitions]),
      partitionColumns: shape.partitionBy.map(({ name }) => name),
      properties: { ...settingsOf(shape), ...partitionColumns.properties, ...this.notes },
    }
  }

  private foreseen(layout: Layout) {
    const needed = this.expected && this.shape.partitionBy.length > 0 && this.table.partitionColumns.length === 0
    return (needed && this.expected ? layout.widenedFor(this.expected, 'value') : layout).buffer.tree
  }

  private measure(): void {
    const { buffer } = this.layout
    this.weight = 0
    this.spareBytes = 0
    for (const column of buffer.columns) {
      const bytes = buffer.bytesOf(column)
      column.peakBytes = Math.max(column.peakBytes, bytes)
      this.weight += bytes
      this.spareBytes += column.peakBytes - bytes
    }
    const gain = this.weight - (this.weightLimit - this.weightStep)
    if (gain >= LARGE_EVENT_BYTES) this.largeGain = Math.max(this.largeGain, gain)
    this.weightLimit = this.weight + this.weightStep
  }

  private async flush(): Promise<void> {
    this.measure()
    if (this.largeGain === 0) return this.encode()
    await collectGarbage()
    await this.encode()
    this.largeGain = 0
    await this.files.stored
    await collectGarbage()
  }

  private async encode(): Promise<void> {
    const { files, encoding, memory } = this
    const { buffer, partitioner } = this.layout
    const partitions = partitioner.partitions.map((values) => this.partitionColumns.spell(values))
    // A row group is in memory twice while it is encoded, so where that would not fit, earlier ones must leave first.
    if (memory.used + this.weight > memory.limit) await Promise.all([this.lastBatchStored, files.stored])
    // The footers of thousands of files take more memory than their rows, so they are written in stages.
    const mostOpen = Math.ceil(memory.limit / 6 / (buffer.columns.length * CHUNK_OVERHEAD))
    const perStage = partitions.length <= mostOpen ? mostOpen : Math.ceil(mostOpen / 4)
    for (let from = 0; from < partitions.length; from += perStage) {
      if (from > 0) {
        files.seal()
        await files.stored
      }
      const groups = encodeRowGroups(buffer, partitions.length, encoding.compress, from, from + perStage)
      this.format ??= fileFormat(buffer, encoding.compression)
      files.add(this.format, groups, partitions)
    }
    buffer.clear()
    partitioner.clear()
    this.measure()
  }
}
