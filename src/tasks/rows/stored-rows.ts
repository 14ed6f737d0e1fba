import { type ColumnTree, columnTree } from '../../engine/tree.ts'
import { type StructType, structOf } from '../../engine/types.ts'
import type { ChunkMetadata } from '../../parquet/read/footer.ts'
import { SourceFinder } from '../../parquet/read/leaf-sources.ts'
import { assertRewritable, prepareToRead, type StoredChunk } from '../../parquet/read/row-groups.ts'
import { type OpenedFile, openStoredFile } from '../../parquet/read/stored-file.ts'
import { WRITER } from '../../parquet/write/footer.ts'
import { isAbsolute } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import type { Table } from '../../table/table.ts'
import { type Input, storedSchema } from '../merger.ts'
import { readValues } from './leaf-reader.ts'
import type { LeafValues } from './leaf-values.ts'

/** Chunks that lie closer than this are fetched in one read. */
const SMALL_GAP = 256 << 10

/**
 * Reads chosen columns of a table's files, whichever engine wrote them, as the table's schema now has them. Deleted rows
 * are read too. A `SluiceError` is the store's; any other error means that the file is missing or damaged.
 */
export class StoredRows {
  /** Without the partition columns, which only repeat what others hold. */
  readonly schema: StructType
  readonly tree: ColumnTree
  private readonly store: Store
  private readonly finder: SourceFinder

  constructor({ store, schema, partitionColumns }: Pick<Table, 'store' | 'schema' | 'partitionColumns'>) {
    this.store = store
    this.schema = storedSchema(schema ?? structOf([]), partitionColumns)
    this.tree = columnTree(this.schema)
    this.finder = new SourceFinder(this.tree, partitionColumns)
  }

  /** Those that have rows. Only the footer is fetched. */
  async groupsOf({ path, size }: { path: string; size: number }): Promise<FileGroup[]> {
    if (isAbsolute(path)) throw new Error("it lies outside the table's folder")
    const file = await openStoredFile(this.store, path, size)
    const { elements, groups, writer } = file.footer
    assertRewritable(file.footer)
    const origin = { path, sources: this.finder.sourcesOf(elements), isOwn: writer === WRITER }
    let end = 0
    return groups.flatMap(({ rows, chunks }) => {
      end += rows
      return rows === 0 ? [] : new FileGroup(this.tree, file.slice, origin, end - rows, rows, chunks)
    })
  }
}

/** A row group of a stored file. Leaves are numbered as in the tree of the `StoredRows` that opened it. */
export class FileGroup {
  constructor(
    private readonly tree: ColumnTree,
    private readonly slice: OpenedFile['slice'],
    readonly origin: Pick<Input, 'path' | 'sources' | 'isOwn'>,
    /** The position in the file of its first row. */
    readonly firstRow: number,
    readonly rows: number,
    readonly chunks: ChunkMetadata[],
  ) {}

  /**
   * Only the chunks of these leaves can be read from the result.
   * @param kept as in `StoredGroup`
   */
  async fetch(leaves: Iterable<number>, kept?: Uint32Array): Promise<Input> {
    const { origin, rows } = this
    const chunks = [...this.chunks] as StoredChunk[]
    const wanted = [...new Set(Array.from(leaves, (leaf) => origin.sources[leaf].column))]
      .filter((column) => column >= 0)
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
    return leaves.map((leaf) => readValues(input, leaf, this.tree.leaves[leaf]))
  }
}
