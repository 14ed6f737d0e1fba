import { forEachLimited, mapLimited } from '../core/concurrency.ts'
import { pathsOf } from '../store/paths.ts'
import type { Store, StoredObject } from '../store/store.ts'
import type { Change } from './change.ts'
import { FORMAT_VERSION_PROPERTY, LAST_COMMIT_MARK, STATE_MARK, STATE_PROPERTY } from './marks.ts'
import {
  DRAFTS_FOLDER,
  FORMAT_1_LETTERS,
  LETTERS_FOLDER,
  OWNERS_FOLDER,
  proposalPath,
  SLUICE_FOLDER,
  STATES_FOLDER,
} from './side-paths.ts'

// A table and its side state point at each other.
//
// The table names the state's id twice: in a mark and in a property. Both move with the table's folder, and a new table
// at the same name has neither. Another engine's CREATE OR REPLACE drops the property and keeps the mark; its
// checkpoint may drop the mark and keep the property. Each commit puts back whichever is missing.
//
// The state names its owner, the folder of the one table that may write to it. So a copy of that folder can be told
// from the original, and a state that is missing from one that is empty.

/** What side state needs of its table. */
export interface StatefulTable {
  readonly version: number
  readonly properties: Record<string, string>
  readonly isDamaged: boolean
  mark(key: string): number | undefined
  marks(prefix: string): Iterable<[string, number]>
  refresh(): Promise<void>
  writeRefusal(): Error | undefined
  commit(change: Change): Promise<'landed' | 'fenced'>
}

/** Reads the table in a folder of the store, also one whose log is damaged. */
export type Inspect = (name: string) => Promise<StatefulTable>

export const REQUESTS_AT_ONCE = 16

/** An id becomes part of a path, and other programs can write properties. */
export const asStateId = (text: unknown) => /^[\da-f-]{36}$/.exec(String(text))?.[0]

/** Whether Sluice has yet to commit to the table, which may not exist or be another program's. */
export const isUntouched = (table: StatefulTable) => table.mark(LAST_COMMIT_MARK) === undefined && !table.isDamaged

/** Undefined in format 1, and for an untouched table: another engine's clone has the properties, but no claim. */
export function stateIdOf(table: StatefulTable): string | undefined {
  const [newest] = [...table.marks(STATE_MARK)].sort((a, b) => b[1] - a[1])
  if (newest) return asStateId(newest[0].slice(STATE_MARK.length))
  return isUntouched(table) ? undefined : asStateId(table.properties[STATE_PROPERTY])
}

/** The change, with all that makes the table name this state. */
export function naming(table: StatefulTable, id: string, change: Change): Change {
  const key = STATE_MARK + id
  const marks = table.mark(key) === undefined ? [{ key, expect: undefined, next: table.version + 1 }] : []
  return {
    ...change,
    marks: [...change.marks, ...marks],
    replaceProperties: { ...change.replaceProperties, [FORMAT_VERSION_PROPERTY]: '2', [STATE_PROPERTY]: id },
  }
}

export const stateAt = (root: Store, id: string) => root.child(`${STATES_FOLDER}/${id}`)

/** A folder of a state in format 1, which is in the table's own folder. */
export function inFormat1(table: Store, folder: string): Store {
  const [top, ...below] = folder.split('/')
  return table.child((top === LETTERS_FOLDER ? [FORMAT_1_LETTERS, ...below] : [SLUICE_FOLDER, folder]).join('/'))
}

interface Owner {
  /** The table's folder. */
  name: string
  /** Each change of owner takes the next number, so that only one of two rivals makes it. */
  number: number
  since: number
}

export async function ownerOf(state: Store): Promise<Owner | undefined> {
  const files = (await state.list(OWNERS_FOLDER)).filter(({ path }) => /\/\d+$/.test(path))
  const numberOf = ({ path }: StoredObject) => Number(path.slice(OWNERS_FOLDER.length + 1))
  const [newest] = files.sort((a, b) => numberOf(b) - numberOf(a))
  const name = newest && (await state.get(newest.path))
  return name ? { name: String(name), number: numberOf(newest), since: newest.modifiedAt } : undefined
}

/** False if a rival has come first. */
export const becomeOwner = (state: Store, name: string, previous?: Owner) =>
  state.putIfAbsent(`${OWNERS_FOLDER}/${(previous?.number ?? 0) + 1}`, Buffer.from(name))

/** Whether the table in this folder names the state, or may yet. One whose log is damaged may. */
export async function mayUse(root: Store, name: string, id: string, inspect: Inspect): Promise<boolean> {
  const folder = root.child(name)
  // These go only after a commit has decided, so they are read before the log.
  const [proposal, draft] = await Promise.all([folder.get(proposalPath(name)), folder.get(`${DRAFTS_FOLDER}/${id}`)])
  if (draft || asStateId(proposal) === id) return true
  const table = await inspect(name)
  return (stateIdOf(table) ?? (table.isDamaged && id)) === id
}

/** Every state in the store. */
export async function listStates(root: Store): Promise<{ id: string; owner: Owner | undefined }[]> {
  const ids = (await root.listFolders(STATES_FOLDER)).filter(asStateId)
  return mapLimited(ids, REQUESTS_AT_ONCE, async (id) => ({ id, owner: await ownerOf(stateAt(root, id)) }))
}

/** With the temporary files of killed writes. */
export const filesOf = async (state: Store) => [...(await state.list('')), ...((await state.listTemporary?.()) ?? [])]

/** The owner goes last, so that what a kill leaves can still be told. */
export async function deleteState(state: Store): Promise<void> {
  const paths = pathsOf(await filesOf(state))
  for (const isOwner of [false, true]) {
    const some = paths.filter((path) => path.startsWith(`${OWNERS_FOLDER}/`) === isOwner)
    await forEachLimited(some, REQUESTS_AT_ONCE, (path) => state.delete(path))
  }
}
