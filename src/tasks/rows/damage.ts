import type { RowFile } from '../../lake/snapshot.ts'
import { decodePages } from '../../parquet/read/entries.ts'
import { columnsOf } from '../../parquet/read/footer.ts'
import { hasLimitedCodec, loadCodecs } from '../../parquet/read/pages.ts'
import { openStoredFile } from '../../parquet/read/stored-file.ts'
import { isAbsolute } from '../../store/paths.ts'
import { isStoreFailure } from '../../table/table-deletes.ts'

/**
 * Reads a whole file, and resolves to what is wrong with it if it is missing or corrupt. Rejects if the store fails.
 * What only Sluice cannot read, such as a file elsewhere or a rare codec, is no damage.
 */
export const findDamage = (file: RowFile): Promise<unknown> =>
  readWhole(file).catch((error) => (isStoreFailure(error) ? Promise.reject(error) : error))

async function readWhole({ store, path, size, deleted }: RowFile): Promise<void> {
  if (isAbsolute(path)) return
  const { footer, slice } = await openStoredFile(store, path, size)
  await deleted?.()
  const columns = columnsOf(footer.elements)
  for (const { rows, chunks } of footer.groups) {
    if (rows === 0 || !chunks.every(hasLimitedCodec)) continue
    await loadCodecs(chunks)
    for (const { index, leaf } of columns) {
      const chunk = chunks[index]
      let entries = 0
      for (const page of decodePages(await slice(chunk.start, chunk.end), chunk, leaf)) entries += page.entries
      if (leaf.rep === 0 && entries !== rows) throw new Error('its columns differ in length')
    }
  }
}
