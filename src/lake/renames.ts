import type { DatasetConfig } from '../config/load.ts'
import { knownTableNames, readsTopic } from '../config/routing.ts'
import { mapLimited } from '../core/concurrency.ts'
import { listStates } from '../table/side-place.ts'
import type { Lake } from './lake.ts'
import { isInReach, lookAt } from './other-tables.ts'

interface Note {
  dataset: string
  note: string
}

/**
 * A dataset's offsets are in its table, so under a new name it starts afresh. This tells of each entry that has no table
 * yet, while a table outside the config has read its topics; and of records' tables that have been left behind. Either may be
 * meant, as for a second copy, and so is no error.
 */
export async function likelyRenames(lake: Lake, entries: DatasetConfig[]): Promise<Note[]> {
  const fresh: DatasetConfig[] = []
  for (const entry of entries) if (!(await hasTable(lake, entry))) fresh.push(entry)
  const byRecord = entries.filter((entry) => entry.name.includes('{record}') && !fresh.includes(entry))
  const others = fresh.length + byRecord.length > 0 ? await otherTables(lake) : []
  const recordTablesOf = (home: string) =>
    others.filter(({ id, owner }) => owner === home && id !== home).map(({ name }) => name)
  const notes: Note[] = []
  for (const { name, id, read } of others) {
    for (const entry of fresh) {
      const topics = read.filter((topic) => readsTopic(entry, topic)).join(', ')
      if (!topics) continue
      const records = recordTablesOf(id).join(', ')
      const note =
        `${entry.name} has no table yet, but the table ${name}, which is not in the config, has read ${topics}. ` +
        'A new table begins at startFrom, without the old rows and letters. If the dataset was renamed, stop Sluice, ' +
        `and put the old name back or the old folder in the new one's place${records && `, and likewise ${records}`}`
      notes.push({ dataset: entry.name, note })
    }
  }
  for (const entry of others.length > 0 ? byRecord : []) {
    for (const { folder } of await lake.datasets(entry.name)) {
      const left = recordTablesOf((await lake.inspect(folder)).id).join(', ')
      const note = `rows of ${entry.name} are in ${left}, outside its name. If it was renamed, stop Sluice and rename those folders too, or each record gets a second table`
      if (left) notes.push({ dataset: entry.name, note })
    }
  }
  return notes
}

/** Sluice's tables that the config lacks. Side states name them, which spares a walk through a bucket that holds much else. */
async function otherTables(lake: Lake) {
  const names = new Set((await listStates(lake.store)).flatMap(({ owner }) => owner?.name ?? []))
  if (names.size > 0) for (const { folder } of await lake.tables()) names.delete(folder)
  const folders = [...names].filter((folder) => isInReach(lake, folder)).sort()
  return mapLimited(folders, 1, (folder) => lookAt(lake, folder))
}

async function hasTable(lake: Lake, entry: DatasetConfig): Promise<boolean> {
  const known = knownTableNames(entry)
  const names = known.length > 0 ? known : (await lake.datasets(entry.name)).map(({ name }) => name)
  for (const name of names) if (await lake.places.hasTable(lake.places.folderOf(entry, name))) return true
  return false
}
