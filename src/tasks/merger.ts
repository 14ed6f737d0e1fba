import type { Compressor } from '../core/codecs/compress.ts'
import { messageOf } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import { widthOf } from '../engine/column.ts'
import { Columns } from '../engine/columns.ts'
import { boundOf, widenBounds } from '../engine/stats.ts'
import { type ColumnTree, columnTree } from '../engine/tree.ts'
import { type ScalarType, type StructType, structOf } from '../engine/types.ts'
import { InexactValue } from '../parquet/read/conversions.ts'
import type { Footer } from '../parquet/read/footer.ts'
import { type LeafSource, SourceFinder } from '../parquet/read/leaf-sources.ts'
import { retypedSources } from '../parquet/read/retyped-sources.ts'
import {
  prepareToRead,
  readLeaf,
  readRowGroups,
  rowsToRead,
  type StoredChunk,
  type StoredGroup,
} from '../parquet/read/row-groups.ts'
import { ColumnTooLarge } from '../parquet/read/values.ts'
import { type Chunk, encodeChunk, type RowGroup } from '../parquet/write/chunk.ts'
import { type FileFormat, fileFormat } from '../parquet/write/file.ts'
import { WRITER } from '../parquet/write/footer.ts'

/** What a merged column should take once decoded. They are decoded one at a time, so the widest sets the memory. */
export const COLUMN_BYTES = 32 << 20

/** Pages below this size would slow readers down. */
const KEPT_PAGE_BYTES = 4 << 10
/** This share of the inputs shows whether encoding a column anew would shrink it, to this share of its size. */
const SAMPLE = 1 / 8
const WORTH_ENCODING = 0.9

/** A row group of a stored file. */
export interface Input extends StoredGroup {
  path: string
  sources: LeafSource[]
  /** Only Sluice's own statistics are trusted, as others' leave NaNs out. */
  isOwn: boolean
}

/** Why each of some files cannot be merged, by path. */
export class UnreadableFiles extends Error {
  constructor(readonly reasons: Map<string, string>) {
    super('some files cannot be merged')
  }
}

class TooManyInputs extends Error {
  constructor(readonly fitting: number) {
    super('a column of these row groups is too large')
  }
}

interface MergerOptions {
  compressor: Compressor
  /** Called with the size of each piece of work that is done. */
  pace(bytes: number): Promise<void>
  /** The columns to write, if they are not the table's: some are retyped, or new. None is a partition column. */
  wider?: StructType
}

/** The columns that a table's files hold. */
export const storedSchema = ({ fields }: StructType, partitionColumns: string[]) =>
  structOf(fields.filter(({ name }) => !partitionColumns.includes(name)))

/** Turns row groups of any of a table's schema versions into row groups of its newest, or of a wider one. */
export class Merger {
  readonly format: FileFormat
  private readonly tree: ColumnTree
  private readonly finder: SourceFinder

  constructor(
    schema: StructType,
    partitionColumns: string[],
    private readonly options: MergerOptions,
  ) {
    const { wider, compressor } = options
    const stored = storedSchema(schema, partitionColumns)
    const tree = columnTree(stored)
    this.tree = wider ? columnTree(wider) : tree
    const partitionFields = () => schema.fields.filter(({ name }) => partitionColumns.includes(name))
    this.format = fileFormat(wider ?? stored, this.tree.leaves, compressor, partitionFields)
    this.finder = new SourceFinder(tree, partitionColumns, wider && retypedSources(tree, this.tree))
  }

  /** Throws if the footer already shows that the file cannot be merged. */
  async inputsOf(path: string, file: Buffer): Promise<Input[]> {
    const { groups, ...footer } = readRowGroups(file)
    const origin = this.originOf(path, footer)
    for (const group of groups) await prepareToRead(group)
    return groups.filter(({ rows }) => rows > 0).map((group) => ({ ...group, ...origin }))
  }

  /** What a file's row groups have in common. Throws unless each of its columns has a place. */
  originOf(path: string, { elements, writer }: Pick<Footer, 'elements' | 'writer'>): Omit<Input, keyof StoredGroup> {
    return { path, sources: this.finder.sourcesOf(elements), isOwn: writer === WRITER }
  }

  /** One row group, unless its columns would take too much memory. Only one column is decoded at a time. */
  async *merge(inputs: Input[]): AsyncIterable<RowGroup> {
    const rows = sumOf(inputs, rowsToRead)
    const chunks: Chunk[] = []
    try {
      for (const leaf of this.format.leaves.keys()) {
        const chunk = (await this.copy(inputs, leaf)) ?? (await this.encode(inputs, leaf))
        chunks.push(chunk)
        await this.options.pace(chunk.size)
      }
    } catch (error) {
      if (!(error instanceof TooManyInputs)) throw error
      chunks.length = 0
      // The first inputs may be larger than the rest.
      const step = Math.max(error.fitting, Math.ceil(inputs.length / 32))
      for (let at = 0; at < inputs.length; at += step) yield* this.merge(inputs.slice(at, at + step))
      return
    }
    yield { rows, chunks }
  }

  /**
   * One row group whose columns each come from rows of their own. Undefined if one would take too much memory.
   * @param sourceOf gives a leaf's rows, and lists them in the order in which they are wanted
   */
  async gather(rows: number, sourceOf: (leaf: number) => { inputs: AsyncIterable<Input>; order: Int32Array }) {
    const chunks: Chunk[] = []
    try {
      for (const leaf of this.format.leaves.keys()) {
        const { inputs, order } = sourceOf(leaf)
        chunks.push(await this.encode(inputs, leaf, order))
      }
    } catch (error) {
      if (error instanceof TooManyInputs) return undefined
      throw error
    }
    return { rows, chunks }
  }

  /** Keeps the pages as they are: those of a lone row group, or of values that no dictionary would help. */
  private async copy(inputs: Input[], leaf: number): Promise<Chunk | undefined> {
    const { codec, leaves } = this.format
    const isWhole = ({ isOwn, sources, kept }: Input) =>
      isOwn && !kept && sources[leaf].element && !sources[leaf].isRetyped
    if (!inputs.every(isWhole)) return undefined
    const stored = inputs.map(({ sources, chunks }) => chunks[sources[leaf].column])
    if (stored.some((chunk) => chunk.codec !== codec)) return undefined
    if (stored.length === 1) return copiedChunk(stored[0], leaves[leaf].type)
    if (stored.some(({ dictionarySize }) => dictionarySize > 0)) return undefined
    if (sumOf(stored, (chunk) => chunk.uncompressedSize) < stored.length * KEPT_PAGE_BYTES) return undefined
    const sampled = Math.floor(stored.length * SAMPLE)
    if (sampled < 2) return undefined
    const { size, dictionarySize } = await this.encode(inputs.slice(0, sampled), leaf)
    const sizeNow = sumOf(stored.slice(0, sampled), ({ bytes }) => bytes.length)
    if (dictionarySize > 0 || size < sizeNow * WORTH_ENCODING) return undefined
    return joinedChunk(stored.map((chunk) => copiedChunk(chunk, leaves[leaf].type)))
  }

  private async encode(inputs: Input[] | AsyncIterable<Input>, leaf: number, order?: Int32Array): Promise<Chunk> {
    const columns = new Columns([this.tree.leaves[leaf]])
    try {
      const column = columns.at(0)
      const reasons = new Map<string, string>()
      let rows = 0
      let index = -1
      for await (const input of inputs) {
        index++
        // No footer tells how large a dictionary's values become when they are written out.
        const { usesDictionary, plainBytes } = column.arrays()
        if (widthOf(column.leaf.type) === 0 && !usesDictionary && plainBytes > COLUMN_BYTES)
          throw new TooManyInputs(index)
        try {
          readLeaf(input, input.sources[leaf], column, rows)
          rows += rowsToRead(input)
        } catch (error) {
          if (error instanceof InexactValue) throw error
          if (error instanceof ColumnTooLarge && (index > 0 || (order?.length ?? 0) > 1)) throw new TooManyInputs(index)
          reasons.set(input.path, messageOf(error))
          // What it has left in the column must not be blamed on the next file.
          columns.clear()
          rows = 0
        }
      }
      if (reasons.size > 0) throw new UnreadableFiles(reasons)
      await this.options.pace(column.arrays().plainBytes)
      if (!order) return encodeChunk(column, rows, this.options.compressor)
      columns.engine.wasm.setRows(columns.address, rows)
      columns.sort(order)
      return encodeChunk(columns.take(0, rows), rows, this.options.compressor)
    } finally {
      columns.free()
    }
  }
}

/** A column chunk that Sluice wrote, to go into another file byte for byte. */
function copiedChunk(stored: StoredChunk, type: ScalarType): Chunk {
  const { bytes, entries, uncompressedSize, dictionarySize, encodings, statistics = {} } = stored
  const { field_3: nulls, field_5: max, field_6: min, field_7: isMaxExact, field_8: isMinExact } = statistics
  const nullCount = Number(nulls)
  const bounds = min && max ? { min: boundOf(min, type), max: boundOf(max, type) } : null
  return {
    parts: [bytes],
    size: bytes.length,
    uncompressedSize,
    dictionarySize,
    entries,
    nullCount,
    bounds: nullCount === entries ? undefined : bounds,
    copied: { encodings, isMinExact, isMaxExact },
  }
}

/** The pages of chunks that have no dictionaries, one after the other. */
function joinedChunk(chunks: Chunk[]): Chunk {
  const sum = (figure: 'size' | 'uncompressedSize' | 'entries' | 'nullCount') => sumOf(chunks, (chunk) => chunk[figure])
  const known = chunks.flatMap(({ bounds }) => (bounds === undefined ? [] : [bounds]))
  const isExact = (side: 'isMinExact' | 'isMaxExact') =>
    chunks.some(({ copied }) => copied?.[side] === false) ? false : undefined
  return {
    parts: chunks.flatMap(({ parts }) => parts),
    size: sum('size'),
    uncompressedSize: sum('uncompressedSize'),
    dictionarySize: 0,
    entries: sum('entries'),
    nullCount: sum('nullCount'),
    bounds: known.length > 0 ? known.reduce(widenBounds) : undefined,
    copied: { encodings: ['PLAIN', 'RLE'], isMinExact: isExact('isMinExact'), isMaxExact: isExact('isMaxExact') },
  }
}
