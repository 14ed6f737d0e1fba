import type { Share } from '../../core/capacity/memory.ts'
import type { Compressor } from '../../core/codecs/compress.ts'
import { NeedsAttentionError, NonRecoverableEventError } from '../../core/errors.ts'
import { collectGarbage } from '../../core/garbage.ts'
import type { Column } from '../../engine/column.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { awaitsRename, partitioningProblem } from '../../engine/partitioning.ts'
import { type Field, type StructType, structOf } from '../../engine/types.ts'
import { KEEP_TYPES, retype } from '../../engine/widening.ts'
import type { Destination } from '../../formats/decoder.ts'
import type { EventType } from '../../formats/format.ts'
import type { Layout, RowShape } from '../../formats/layout.ts'
import { encodeChunk } from '../../parquet/write/chunk.ts'
import { type FileFormat, fileFormat } from '../../parquet/write/file.ts'
import { prefixProperties } from '../../table/added-prefix.ts'
import type { Change, Table, TableView } from '../../table/table.ts'
import { CHUNK_OVERHEAD, DataFiles, MAX_UPLOADS, SEALED_OVERHEAD } from './data-files.ts'
import { guessMarker } from './guesses.ts'
import { PartitionColumns } from './partition-columns.ts'
import type { PartitionWarnings } from './partition-warnings.ts'
import { droppedProperties, openLayout } from './recorded-rules.ts'
import type { Spill } from './spill.ts'
import { checkSettings, settingsOf } from './table-settings.ts'

/** What a batch's rows ask of their table. */
export type RowsChange = Pick<Change, 'partitionColumns' | 'replaceProperties'> &
  Required<Pick<Change, 'schema' | 'properties'>>

/** The rows of a batch that has ended. Their files may still be on their way to the store. */
export interface BatchRows {
  files: DataFiles
  change: RowsChange
}

const ROW_GROUP_BYTES = 64 << 20
/** However large the budget: with the largest event on top, a column must stay below the engine's limit of 1 GiB. */
const MOST_BUFFERED_BYTES = 256 << 20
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
export function checkColumns(table: Table, shape: RowShape, layout = openLayout(table, shape)): void {
  new PartitionColumns(table, shape).check(layout.buffer.tree)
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
  private isCrowded = false
  /** About the size of the largest event in the buffer, if that is large; else 0. */
  private largeGain = 0
  private markGuesses: ((schema: StructType) => StructType) | undefined

  constructor(
    readonly table: Table,
    private readonly shape: RowShape,
    private readonly compressor: Compressor,
    private readonly memory: Share,
    private readonly spill: Spill,
    private readonly warnings: PartitionWarnings,
    view: TableView = table,
  ) {
    table.assertWritable()
    checkSettings(view, shape)
    this.layout = openLayout(view, shape)
    this.partitionColumns = new PartitionColumns(view, shape)
    this.partitionColumns.check(this.layout.buffer.tree)
    this.files = new DataFiles(table, memory)
    this.weightStep = Math.min(WEIGHT_STEP, memory.limit / 32)
    this.weightLimit = this.weightStep
  }

  /** The memory that only the end of the batch, and `release`, give back. */
  get heldBytes(): number {
    const partitions = Math.max(this.layout.partitioner.partitions.length, this.spill.partitions)
    const bytes = this.weight + this.spareBytes
    // Until the next look, columns may grow ahead of their rows, and leave outgrown copies behind.
    const slack = 2 * Math.min(bytes, this.weightStep)
    return bytes + slack + partitions * PARTITION_OVERHEAD + this.spill.heldBytes + this.files.heldBytes
  }

  /** The memory that `spillBuffer` would give back. */
  get spillableBytes(): number {
    const { spill } = this
    const hasMany = spill.partitions > 0 || this.layout.partitioner.partitions.length > MAX_UPLOADS
    return hasMany && !spill.hasFailed ? this.weight + this.spareBytes : 0
  }

  /** Empties the buffer and gives its memory back, without ending the batch's files. */
  async spillBuffer(): Promise<void> {
    await this.flush(false)
    this.release()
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
    const isWholeGroup = partitioner.partitions.length === 1 && (this.isCrowded || weight >= ROW_GROUP_BYTES)
    const isFull = weight >= Math.min(this.memory.limit * 0.4, MOST_BUFFERED_BYTES)
    if (buffer.crowdsEngine) await this.spillBuffer()
    else if (isWholeGroup || isFull) await this.flush(false)
  }

  withGuesses(schema: StructType): StructType {
    this.markGuesses ??= guessMarker(this.table)
    return this.markGuesses(schema)
  }

  /** For a preview: drops the rows, and goes on with columns of other types. */
  assume(layout: Layout): void {
    this.release()
    this.spill.clear()
    this.files.seal()
    this.layout = layout
    this.format = undefined
  }

  /** A Parquet file has one schema, so the open ones are sealed. The buffer's rows stay, or each new field would cost a file. */
  async widen(asked: Layout, type?: EventType): Promise<void> {
    const needed = type ? this.withNewestTypes(asked, type) : asked
    const foreseen = this.foreseen(needed)
    // Else the events from before the source was renamed would fall in the null partition.
    const layout = awaitsRename(this.shape.partitionBy, needed.buffer.tree, foreseen.buffer.tree) ? foreseen : needed
    // The first events' own values do not show that a source is never there.
    const isFirst = !this.layout.hasFields && layout.hasFields && !type?.isInferred
    const problem = partitioningProblem(this.shape.partitionBy, foreseen.buffer.tree, isFirst)
    if (problem) throw new NeedsAttentionError(problem)
    this.partitionColumns.check(layout.buffer.tree)
    const { buffer } = this.layout
    const nulls = buffer.rows * (layout.buffer.tree.leaves.length - buffer.tree.leaves.length)
    if (nulls > this.weightStep || this.spill.partitions > 0) await this.flush(true)
    this.files.seal()
    this.warnings.review(this.layout)
    if (buffer.rows > 0) layout.buffer.takeRowsOf(buffer)
    layout.partitioner.route()
    buffer.release()
    this.layout = layout
    this.format = undefined
    this.measure()
  }

  /** Sends all rows to the store, in whole files. */
  async seal(): Promise<void> {
    await this.flush(true)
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
    this.layout.partitioner.release()
    this.spareBytes = 0
    // The budget takes a flush for done only at zero.
    this.weight = 0
    this.weightLimit = this.weightStep
  }

  /** Drops the open batch, and deletes its files. */
  discard(): Promise<void> {
    this.release()
    this.spill.clear()
    return this.files.discard()
  }

  private change(): RowsChange {
    const { shape, layout, partitionColumns } = this
    const prefix = prefixProperties(shape.addedPrefix)
    // Partition columns take their types from the rows, so a commit of letters alone leaves them out.
    if (this.files.isEmpty) return { schema: layout.schema, properties: prefix }
    return {
      schema: structOf([...layout.schema.fields, ...this.partitionFields()]),
      partitionColumns: shape.partitionBy.map(({ name }) => name),
      properties: { ...prefix, ...settingsOf(shape), ...partitionColumns.properties, ...this.notes },
      replaceProperties: droppedProperties(layout),
    }
  }

  private partitionFields(): Field[] {
    const { layout } = this
    return this.partitionColumns.fields(layout.buffer.tree, () => this.foreseen(layout).buffer.tree)
  }

  /** A new table starts with the types of its subject's newest schema, if they take the first event's. That spares a rewrite. */
  private withNewestTypes(needed: Layout, type: EventType): Layout {
    const { layout, expected } = this
    if (!expected || layout.hasFields || !needed.hasFields) return needed
    const newest = layout.fit(expected)
    if (typeof newest === 'string' || retype(needed.schema, newest.schema).retypes.length === 0) return needed
    const both = newest.fit(type)
    return typeof both === 'string' ? needed : both
  }

  private foreseen(layout: Layout): Layout {
    const needed = this.expected && this.shape.partitionBy.length > 0 && this.table.partitionColumns.length === 0
    try {
      return needed && this.expected ? layout.widenedFor(this.expected, 'value', KEEP_TYPES) : layout
    } catch (error) {
      // The events of that schema will fail, and say so themselves.
      if (error instanceof NonRecoverableEventError) return layout
      throw error
    }
  }

  private measure(): void {
    const { weight, capacity, isCrowded } = this.layout.buffer.measure()
    this.weight = weight
    this.spareBytes = Math.max(0, capacity - weight)
    this.isCrowded = isCrowded
    const gain = this.weight - (this.weightLimit - this.weightStep)
    if (gain >= LARGE_EVENT_BYTES) this.largeGain = Math.max(this.largeGain, gain)
    this.weightLimit = this.weight + this.weightStep
  }

  /** @param isLast whether the files get no more rows after these */
  private async flush(isLast: boolean): Promise<void> {
    this.measure()
    if (this.largeGain === 0) return this.encode(isLast)
    await collectGarbage()
    await this.encode(isLast)
    this.largeGain = 0
    await this.files.stored
    await collectGarbage()
  }

  private async encode(isLast: boolean): Promise<void> {
    const { files, spill, memory } = this
    this.warnings.review(this.layout)
    const { buffer, partitioner } = this.layout
    // A row group is in memory twice while it is encoded, so where that would not fit, earlier ones must leave first.
    if (memory.used + this.weight > memory.limit) await Promise.all([this.lastBatchStored, files.stored])
    const { partitions } = partitioner
    if (partitions.length > 1) await this.split(isLast)
    else if (partitions.length === 1) await this.addBuffer(partitions[0], isLast && !spill.has(partitions[0]))
    buffer.clear()
    partitioner.clear()
    if (isLast) {
      for (const { values, isLast } of spill.restore(buffer)) {
        if (!isLast && buffer.measure().weight < Math.min(ROW_GROUP_BYTES, memory.limit * 0.3)) continue
        await this.addBuffer(values, isLast)
        buffer.clear()
      }
      spill.clear()
    }
    this.measure()
  }

  /** Makes a row group of each partition's rows. Only a few files can be written as they grow, so the others' rows are spilled. */
  private async split(isLast: boolean): Promise<void> {
    const { spill, memory } = this
    const { buffer, partitioner } = this.layout
    const { partitions } = partitioner
    // The footers of thousands of open files would take more memory than their rows.
    const mayStayOpen = !isLast && partitions.length * buffer.tree.leaves.length * CHUNK_OVERHEAD <= memory.limit / 6
    for (const [id, rows] of partitioner.sort().entries()) {
      const values = partitions[id]
      const spills = isLast ? spill.has(values) : partitions.length > MAX_UPLOADS && rows * MAX_UPLOADS < buffer.rows
      if (spills && spill.add(values, buffer, rows)) continue
      await this.addGroup(values, rows, (leaf) => buffer.takeColumn(leaf, rows), (isLast || spills) && !mayStayOpen)
    }
  }

  private addBuffer(values: PartitionValues, isLast: boolean): Promise<unknown> {
    const { rows, columns } = this.layout.buffer
    return this.addGroup(values, rows, (leaf) => columns.at(leaf), isLast)
  }

  private addGroup(values: PartitionValues, rows: number, columnOf: (leaf: number) => Column, isLast: boolean) {
    const { compressor } = this
    const { schema, tree } = this.layout.buffer
    this.format ??= fileFormat(schema, tree.leaves, compressor, () => this.partitionFields())
    const chunks = tree.leaves.map((_, leaf) => encodeChunk(columnOf(leaf), rows, compressor))
    return this.files.add(this.format, { rows, chunks }, this.partitionColumns.spell(values), isLast)
  }
}
