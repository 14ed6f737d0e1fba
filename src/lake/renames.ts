import type { DatasetConfig } from '../config/load.ts'
import { knownTableNames, readsTopic } from '../config/routing.ts'
import { holdsTable } from '../table/formats.ts'
import { readPositions } from '../table/positions.ts'
import { listStates } from '../table/side-place.ts'
import type { Lake } from './lake.ts'

/**
 * A dataset's offsets are in its table, so under a new name it starts afresh. This tells of each entry that has no table
 * yet, while a table outside the config has read its topics. That may be meant, as for a second copy, and so is no error.
 */
export async function likelyRenames(
  lake: Lake,
  entries: DatasetConfig[],
): Promise<{ dataset: string; note: string }[]> {
  const fresh: DatasetConfig[] = []
  for (const entry of entries) if (!(await hasTable(lake, entry))) fresh.push(entry)
  if (fresh.length === 0) return []
  // Side states name Sluice's tables, which spares a walk through a bucket that holds much else.
  const others = new Set((await listStates(lake.store)).flatMap(({ owner }) => owner?.name ?? []))
  if (others.size > 0) for (const { name } of await lake.tables()) others.delete(name)
  const found = []
  for (const table of [...others].sort()) {
    const read = new Set(Array.from(readPositions(await lake.inspect(table)).values(), ({ topic }) => topic))
    for (const entry of fresh) {
      const topics = [...read].filter((topic) => readsTopic(entry, topic)).join(', ')
      if (!topics) continue
      const note =
        `${entry.name} has no table yet, but the table ${table}, which is not in the config, has read ${topics}. ` +
        'A new table begins at startFrom, without the old rows and letters. If the dataset was renamed, stop Sluice, ' +
        "and put the old name back or the old folder in the new one's place"
      found.push({ dataset: entry.name, note })
    }
  }
  return found
}

async function hasTable(lake: Lake, entry: DatasetConfig): Promise<boolean> {
  const known = knownTableNames(entry)
  const names = known.length > 0 ? known : (await lake.datasets(entry.name)).map(({ name }) => name)
  for (const name of names) if (holdsTable(await lake.store.listFolders(name))) return true
  return false
}
