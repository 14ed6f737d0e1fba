import { readPositions } from '../table/positions.ts'
import { type Lake, LakeTable } from './lake.ts'
import { isCataloged } from './places.ts'

/** What is kept of a look at a table, as its list of files may be large. */
export interface TableFacts {
  folder: string
  /** For messages. */
  name: string
  id: string
  owner: string | undefined
  isDamaged: boolean
  /** The id of its side state. */
  state: string | undefined
  /** The topics that it has offsets of. */
  read: string[]
}

/** Reads the log in a folder, whether the config has that table or not. There need be none. */
export async function lookAt(lake: Lake, folder: string): Promise<TableFacts> {
  const place = new LakeTable(lake, folder)
  const table = await place.inspect()
  const { id, owner, isDamaged } = table
  const name = isCataloged(folder) ? table.store.url : folder
  const read = [...new Set(Array.from(readPositions(table).values(), ({ topic }) => topic))]
  return { folder, name, id, owner, isDamaged, state: await place.side.locate(), read }
}

/** A table in a catalog is out of reach for a config without one. */
export const isInReach = (lake: Lake, folder: string) => !isCataloged(folder) || !!lake.places.catalog

/** Of all tables, in the config or not. This walks through the whole store. */
export async function everyFolder(lake: Lake): Promise<Set<string>> {
  // The config's tables may lie behind links, which a listing does not follow.
  const folders = new Set((await lake.tables()).map(({ folder }) => folder))
  for await (const folder of lake.places.all()) folders.add(folder)
  return folders
}
