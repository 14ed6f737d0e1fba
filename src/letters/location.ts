import { ConfigError } from '../core/errors.ts'
import type { Store } from '../store/store.ts'
import { DEAD_LETTERS_PROPERTY, STATE_MARK } from '../table/marks.ts'
import { FORMAT_1_LETTERS, LETTERS_FOLDER, PROPOSED_IDS_FOLDER } from '../table/side-paths.ts'
import { stateIdOf } from '../table/side-place.ts'
import type { Table } from '../table/table.ts'

/** What the table's property says of letters that are with the rest of its side state, in either format. */
const INSIDE = FORMAT_1_LETTERS

/**
 * Where the table's letters are kept, and the properties with which a commit records that.
 * Ask again after a fenced commit: a rival may have created the table, under another id.
 */
export function letterStore(table: Table, external?: Store): { store: Store; properties: Record<string, string> } {
  // A table whose folder is a copy has the id of the original, and the state of each.
  const isCopy = [...table.marks(STATE_MARK)].length > 1
  const store = external ? external.child((isCopy && stateIdOf(table)) || table.id) : table.state.child(LETTERS_FOLDER)
  const place = external ? store.url : INSIDE
  const recorded = table.properties[DEAD_LETTERS_PROPERTY] ?? place
  if (recorded !== place) {
    const remedy =
      recorded === INSIDE
        ? 'in its side state: remove deadLetters.url'
        : `at ${recorded}: set deadLetters.url to the folder above that`
    throw new ConfigError(`the table ${table.store.url} keeps its dead letters ${remedy}`)
  }
  return { store, properties: { [DEAD_LETTERS_PROPERTY]: place } }
}

/** A writer that dies, or loses the race to create the table, leaves its outside letters under an id that nothing else records. */
export async function noteProposedId(table: Table, letters: Store): Promise<void> {
  const { proposedId, id, version, state } = table
  if (letters.url.includes(proposedId) && (version < 0 || id !== proposedId))
    await state.put(`${PROPOSED_IDS_FOLDER}/${proposedId}`, [])
}

/** The places of such letters. The table must exist, so that no commit can reach them any more. */
export async function abandonedStores(table: Table, external: Store): Promise<Store[]> {
  const ids = (await table.state.list(PROPOSED_IDS_FOLDER)).map(({ path }) =>
    path.slice(PROPOSED_IDS_FOLDER.length + 1),
  )
  return ids.filter((id) => id !== table.id).map((id) => external.child(id))
}
