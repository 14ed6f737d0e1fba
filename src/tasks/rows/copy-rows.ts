import { Share } from '../../core/capacity/memory.ts'
import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { DataFiles, type SealedFile } from '../../sink/rows/data-files.ts'
import { unionOf, withoutDeleted } from '../../table/deleted-rows.ts'
import { partitionOf } from '../../table/live-files.ts'
import type { Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'
import { type Input, Merger } from '../merger.ts'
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
  const gone = unionOf([dropped, await table.deletedIn(path, file)])
  async function* inputs(size: number) {
    for (const { group, kept } of withoutDeleted(await stored.groupsOf({ path, size }), gone))
      yield await group.fetch(stored.tree.leaves.keys(), kept)
  }
  return (await storeCopy(table, file, inputs(file.size), merger, new Share(MEMORY))).sealed
}

/** Stores row groups of a file anew, each by itself and in that file's partition. After a failure nothing of them is left. */
export async function storeCopy(
  table: Table,
  file: Pick<LiveFile, 'partitionValues'>,
  inputs: AsyncIterable<Input>,
  merger: Merger,
  memory: Share,
): Promise<DataFiles> {
  const values = partitionOf(table, file)
  const output = new DataFiles(table, memory)
  try {
    for await (const input of inputs) {
      for await (const copy of merger.merge([input])) {
        await output.stored
        await output.add(merger.format, copy, values, false)
      }
    }
    output.seal()
    await output.stored
    return output
  } catch (error) {
    await output.discard()
    throw error
  }
}
