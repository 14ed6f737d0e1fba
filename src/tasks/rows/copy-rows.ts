import { Share } from '../../core/capacity/memory.ts'
import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { DataFiles, type SealedFile } from '../../sink/rows/data-files.ts'
import { unionOf, withoutDeleted } from '../../table/deleted-rows.ts'
import { partitionOf } from '../../table/live-files.ts'
import type { Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'
import { Merger } from '../merger.ts'
import { StoredRows } from './stored-rows.ts'

interface CopyOptions {
  compression: Compression
  pace?(bytes: number): Promise<void>
  /** As it was when the positions were found. By default it is the live one. */
  file?: LiveFile
}

const MEMORY = 128 << 20

/**
 * Stores a copy of a file without the rows at these positions, nor those that are deleted already. No page, dictionary or
 * bound of it holds anything of them. The caller commits the copy, which is no file if no row is left.
 */
export async function copyWithout(
  table: Table,
  path: string,
  dropped: Uint32Array,
  { compression, pace = async () => {}, file = table.files.get(path) }: CopyOptions,
): Promise<SealedFile[]> {
  const { schema, partitionColumns } = table
  if (!file || !schema) throw new Error('it has left the table')
  if (file.isPartitionedOtherwise) throw new Error('it is from before another engine changed the partitioning')
  const stored = new StoredRows(table)
  const merger = new Merger(schema, partitionColumns, { compressor: await loadCompressor(compression), pace })
  const values = partitionOf(table, file)
  const gone = unionOf([dropped, await table.deletedIn(path, file)])
  const output = new DataFiles(table, new Share(MEMORY))
  try {
    for (const { group, kept } of withoutDeleted(await stored.groupsOf({ path, size: file.size }), gone)) {
      for await (const copy of merger.merge([await group.fetch(stored.tree.leaves.keys(), kept)])) {
        await output.stored
        await output.add(merger.format, copy, values, false)
      }
    }
    output.seal()
    await output.stored
    return output.sealed
  } catch (error) {
    await output.discard()
    throw error
  }
}
