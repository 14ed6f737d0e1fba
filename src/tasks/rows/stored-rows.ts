import { loadCompressor } from '../../core/codecs/compress.ts'
import { Columns } from '../../engine/columns.ts'
import { isHidden } from '../../engine/hidden-partitions.ts'
import { storedValue } from '../../engine/partition-forms.ts'
import { type ColumnTree, columnTree } from '../../engine/tree.ts'
import { type Field, type ScalarType, type StructType, structOf } from '../../engine/types.ts'
import type { ChunkMetadata } from '../../parquet/read/footer.ts'
import { type LeafSource, SourceFinder } from '../../parquet/read/leaf-sources.ts'
import {
  assertRewritable,
  prepareToRead,
  readLeaf,
  rowsToRead,
  type StoredChunk,
} from '../../parquet/read/row-groups.ts'
import { type OpenedFile, openStoredFile } from '../../parquet/read/stored-file.ts'
import { constantChunk } from '../../parquet/write/constant-chunk.ts'
import { WRITER } from '../../parquet/write/footer.ts'
import { physicalOf } from '../../parquet/write/schema.ts'
import { isAbsolute } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import type { Table } from '../../table/table.ts'
import type { CommittedFile } from '../../table/table-format.ts'
import { type Input, storedSchema } from '../merger.ts'
import { LeafValues } from './leaf-values.ts'

export type RowsFile = Pick<CommittedFile, 'path' | 'size' | 'partitionValues'>

/** Chunks that lie closer than this are fetched in one read. */
const SMALL_GAP = 256 << 10

/**
 * Reads chosen columns of a table's files, whichever engine wrote them, as the table's schema now has them. Deleted rows
 * are read too. A `SluiceError` is the store's; any other error means that the file is missing or damaged.
 */
export class StoredRows {
  /** The columns that files hold, and then those that only partition values give. */
  readonly schema: StructType
  readonly tree: ColumnTree
  private readonly store: Store
  private readonly constants: Field[]
  private readonly finder: SourceFinder

  constructor({ store, schema, partitionColumns, traits }: Table) {
    const all = structOf(schema?.fields.filter((field) => !isHidden(field)) ?? [])
    const absent = traits.identifiesColumns ? [] : partitionColumns
    const stored = storedSchema(all, absent)
    this.store = store
    this.constants = all.fields.filter(({ name }) => absent.includes(name))
    this.schema = structOf([...stored.fields, ...this.constants])
    this.tree = columnTree(this.schema)
    this.finder = new SourceFinder(columnTree(stored), absent)
  }

  /** Those that have rows. Only the footer is fetched. */
  async groupsOf({ path, size, partitionValues }: RowsFile): Promise<FileGroup[]> {
    if (isAbsolute(path)) throw new Error("it lies outside the table's folder")
    const file = await openStoredFile(this.store, path, size)
    const { elements, groups, writer } = file.footer
    assertRewritable(file.footer)
    const compressor = await loadCompressor('none')
    const stored = this.finder.sourcesOf(elements)
    const sources = [...stored, ...this.constants.map((field, at) => constantSource(field, groups[0], at))]
    let end = 0
    return groups.flatMap(({ rows, chunks }) => {
      end += rows
      if (rows === 0) return []
      const constants = this.constants.map(({ name, type }): StoredChunk => {
        const value = storedValue(type as ScalarType, partitionValues[name] || null)
        const chunk = constantChunk(type as ScalarType, value, rows, compressor)
        return { ...chunk, start: 0, end: 0, codec: 'UNCOMPRESSED', encodings: [], bytes: Buffer.concat(chunk.parts) }
      })
      const origin = { path, sources, isOwn: writer === WRITER }
      return new FileGroup(this.tree, file.slice, origin, end - rows, rows, [...chunks, ...constants])
    })
  }
}

/** Its chunk follows the file's own. */
const constantSource = ({ name, type }: Field, group: { chunks: unknown[] } | undefined, at: number): LeafSource => ({
  column: (group?.chunks.length ?? 0) + at,
  element: { name, repetition: 'OPTIONAL', children: 0, type: physicalOf(type as ScalarType).type },
  defs: Uint8Array.of(0, 1),
  maxRep: 0,
  keptRep: 0,
  isRetyped: true,
})

/** A row group of a stored file. Leaves are numbered as in the tree of the `StoredRows` that opened it. */
export class FileGroup {
  constructor(
    private readonly tree: ColumnTree,
    private readonly slice: OpenedFile['slice'],
    readonly origin: Pick<Input, 'path' | 'sources' | 'isOwn'>,
    /** The position in the file of its first row. */
    readonly firstRow: number,
    readonly rows: number,
    readonly chunks: (ChunkMetadata | StoredChunk)[],
  ) {}

  /**
   * Only the chunks of these leaves can be read from the result.
   * @param kept as in `StoredGroup`
   */
  async fetch(leaves: Iterable<number>, kept?: Uint32Array): Promise<Input> {
    const { origin, rows } = this
    const chunks = [...this.chunks] as StoredChunk[]
    const wanted = [...new Set(Array.from(leaves, (leaf) => origin.sources[leaf].column))]
      .filter((column) => column >= 0 && !chunks[column].bytes)
      .sort((a, b) => chunks[a].start - chunks[b].start)
    const runs: number[][] = []
    for (const [at, column] of wanted.entries()) {
      if (at === 0 || chunks[column].start - chunks[wanted[at - 1]].end > SMALL_GAP) runs.push([])
      runs[runs.length - 1].push(column)
    }
    await Promise.all(
      runs.map(async (run) => {
        const from = chunks[run[0]].start
        const bytes = await this.slice(from, chunks[run[run.length - 1]].end)
        for (const column of run)
          chunks[column] = {
            ...chunks[column],
            bytes: bytes.subarray(chunks[column].start - from, chunks[column].end - from),
          }
      }),
    )
    await prepareToRead({ rows, chunks })
    return { ...origin, rows, chunks, kept: kept?.length === rows ? undefined : kept }
  }

  /** With `kept`, the values are those of these rows alone. */
  async values(leaves: number[], kept?: Uint32Array): Promise<LeafValues[]> {
    const input = await this.fetch(leaves, kept)
    return leaves.map((leaf) => {
      const columns = new Columns([this.tree.leaves[leaf]])
      try {
        const column = columns.at(0)
        readLeaf(input, input.sources[leaf], column, 0)
        return new LeafValues(column, rowsToRead(input))
      } finally {
        columns.free()
      }
    })
  }
}
