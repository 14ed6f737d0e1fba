import { forEachLimited } from '../../core/concurrency.ts'
import { SluiceError } from '../../core/errors.ts'
import { boundOf } from '../../engine/stats.ts'
import { columnTree } from '../../engine/tree.ts'
import type { StructType } from '../../engine/types.ts'
import { retype } from '../../engine/widening.ts'
import { SourceFinder } from '../../parquet/read/leaf-sources.ts'
import { retypedSources } from '../../parquet/read/retyped-sources.ts'
import { openStoredFile } from '../../parquet/read/stored-file.ts'
import type { Table } from '../../table/table.ts'
import { storedSchema } from '../merger.ts'

const FOOTERS_AT_ONCE = 16
const EXACT_AS_DOUBLE = 2n ** 53n

/** Whether footers show a long, in a column that is to become a double, beyond those that doubles hold without gaps. */
export async function hasLargeLongs(table: Table, wider: StructType): Promise<boolean> {
  const stored = storedSchema(table.schema as StructType, table.partitionColumns)
  const { schema, retypes } = retype(stored, wider)
  if (!retypes.some(({ from }) => from.includes('long'))) return false
  const [narrow, wide] = [columnTree(stored), columnTree(schema)]
  const finder = new SourceFinder(narrow, table.partitionColumns, retypedSources(narrow, wide))
  const isLarge = (bound?: Uint8Array) =>
    bound && [1n, -1n].some((sign) => sign * (boundOf(bound, 'long') as bigint) > EXACT_AS_DOUBLE)
  let isFound = false
  // What is wrong with a file is for the rewrite to say.
  await forEachLimited(table.files, FOOTERS_AT_ONCE, async ([path, { size }]) => {
    if (isFound) return
    const { footer } = await openStoredFile(table.store, path, size)
    const sources = finder.sourcesOf(footer.elements)
    const longs = sources.filter(
      ({ conversion }, leaf) => conversion?.from === 'long' && wide.leaves[leaf].type === 'double',
    )
    const chunks = footer.groups.flatMap(({ chunks }) => longs.map(({ column }) => chunks[column]))
    isFound ||= chunks.some(({ statistics }) => isLarge(statistics?.field_5) || isLarge(statistics?.field_6))
  }).catch((error) => error instanceof SluiceError && Promise.reject(error))
  return isFound
}
