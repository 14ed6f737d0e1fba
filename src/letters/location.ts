import { ConfigError } from '../core/errors.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'

const PROPERTY = 'sluice.deadLetters'
const INSIDE = '_dead_letters'
const PROPOSED_IDS = '_sluice/proposed-ids'

/**
 * Where the table's letters are kept, and the properties with which a commit records that.
 * Ask again after a fenced commit: a rival may have created the table, under another id.
 */
export function letterStore(table: Table, external?: Store): { store: Store; properties: Record<string, string> } {
  const store = external ? external.child(table.id) : table.store.child(INSIDE)
  const place = external ? store.url : INSIDE
  const recorded = table.properties[PROPERTY] ?? place
  if (recorded !== place) {
    const remedy =
      recorded === INSIDE
        ? 'inside itself: remove deadLetters.url'
        : `at ${recorded}: set deadLetters.url to the folder above that`
    throw new ConfigError(`the table ${table.store.url} keeps its dead letters ${remedy}`)
  }
  return { store, properties: { [PROPERTY]: place } }
}

/** A writer that dies, or loses the race to create the table, leaves its outside letters under an id that nothing else records. */
export async function noteProposedId(table: Table, letters: Store): Promise<void> {
  const { proposedId, id, version, store } = table
  if (letters.url.includes(proposedId) && (version < 0 || id !== proposedId))
    await store.put(`${PROPOSED_IDS}/${proposedId}`, [])
}

/** The places of such letters. The table must exist, so that no commit can reach them any more. */
export async function abandonedStores(table: Table, external: Store): Promise<Store[]> {
  const ids = (await table.store.list(PROPOSED_IDS)).map(({ path }) => path.slice(PROPOSED_IDS.length + 1))
  return ids.filter((id) => id !== table.id).map((id) => external.child(id))
}
