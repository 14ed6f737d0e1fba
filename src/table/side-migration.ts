import { randomUUID } from 'node:crypto'
import { forEachLimited, Mutex } from '../core/concurrency.ts'
import { SluiceError } from '../core/errors.ts'
import { pathsOf } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import type { Change } from './change.ts'
import {
  ERASED_MARK,
  FORMAT_VERSION_PROPERTY,
  LEDGER_MARK,
  LETTER_LIST_MARK,
  OUTBOX_MARK,
  STATE_MARK,
  TASK_MARK,
} from './marks.ts'
import {
  ATTEMPTS_FOLDER,
  COMMIT_COPIES_FOLDER,
  DRAFTS_FOLDER,
  ERASED_FOLDER,
  FILE_CLAIMS_FOLDER,
  FORMAT_1_FOLDERS,
  HINT_PATH,
  LETTERS_FOLDER,
  OUTBOX_FOLDER,
  outboxPath,
  PROPOSALS_FOLDER,
  PROPOSED_IDS_FOLDER,
  SLUICE_FOLDER,
  TASKS_FOLDER,
} from './side-paths.ts'
import {
  asStateId,
  becomeOwner,
  deleteState,
  inFormat1,
  isUntouched,
  naming,
  ownerOf,
  REQUESTS_AT_ONCE,
  type StatefulTable,
  stateAt,
  stateIdOf,
} from './side-place.ts'

// How a table gets a new side state: from its own folder if it is in format 1, or from the original's state if its
// folder is a copy. Any step may be killed, others may do the same at once, and an older Sluice may still be writing.
//
// 1. Copy the state into a draft with a new id. Nobody else writes there, and a note in the table's folder names it.
// 2. Commit the draft's id and format 2, on condition that the table still has the state that was copied, and that no
//    mark which names a side file has moved. If one has, copy what is new, and try again. This commit is the only step
//    that readers see. After it an older Sluice refuses the table, so no file that it writes can come to count.
// 3. Copy file claims and tasks again, as they are written without a commit.
// 4. Write the hint. It tells that step 3 is done, and warns those who still read in the table's folder.
// 5. Delete the originals, and the drafts that lost or were killed.
//
// Every writer goes through steps 3 to 5 before its first write, so it does not matter who began.

/** The operation of the commits that are made here. */
export const MIGRATE = 'MIGRATE SIDE STATE'

const NAMING_MARKS = [LEDGER_MARK, LETTER_LIST_MARK, OUTBOX_MARK, TASK_MARK, ERASED_MARK]
/** Their files can change and keep their name and size, so each round copies all of them. */
const CHANGING_FOLDERS = [OUTBOX_FOLDER, TASKS_FOLDER, COMMIT_COPIES_FOLDER, PROPOSED_IDS_FOLDER, ERASED_FOLDER]
/** An older Sluice that has come first this often is stopped before the next round. */
const ROUNDS_BESIDE_OLDER = 3
const MOST_ROUNDS = 20
const SMALL_FILE = 128 << 10
const PIECE = 4 << 20

/** A thread copies one large file at a time, however many tables it migrates. */
const largeCopies = new Mutex()

interface TablePlace {
  root: Store
  /** The table's folder in it. */
  name: string
}

/** Steps 1 and 2. Afterwards the table names another state than now: this draft, or a rival's. */
export async function migrate(table: StatefulTable, { root, name }: TablePlace): Promise<void> {
  const [from, id, folder] = [stateIdOf(table), randomUUID(), root.child(name)]
  const source = (part: string) => (from ? stateAt(root, from).child(part) : inFormat1(folder, part))
  const [draft, note] = [stateAt(root, id), `${DRAFTS_FOLDER}/${id}`]
  const isDue = () => stateIdOf(table) === from && !isUntouched(table)
  const namingMarks = () => JSON.stringify(NAMING_MARKS.flatMap((prefix) => [...table.marks(prefix)]).sort())
  const commit = (change: Change) => table.commit({ ...change, operation: MIGRATE })
  let mayLand = false

  try {
    await folder.put(note, [Buffer.from(from ?? '')])
    await becomeOwner(draft, name)
    // Only once: an older Sluice that is stopped below parks, and its hold must not come along.
    await mirror(source(ATTEMPTS_FOLDER), draft.child(ATTEMPTS_FOLDER))
    for (let round = 0; isDue(); round++) {
      if (round === MOST_ROUNDS)
        throw new SluiceError(
          'FENCED',
          `other writers kept changing the side state of ${folder.url} while it was copied`,
        )
      if (round === ROUNDS_BESIDE_OLDER)
        await commit({ marks: [], replaceProperties: { [FORMAT_VERSION_PROPERTY]: '2' }, holds: isDue })
      const marks = namingMarks()
      await mirror(source(LETTERS_FOLDER), draft.child(LETTERS_FOLDER), { skipsSameSize: true })
      await copyClaims(source(FILE_CLAIMS_FOLDER), draft.child(FILE_CLAIMS_FOLDER))
      for (const part of CHANGING_FOLDERS) await mirror(source(part), draft.child(part))
      const holds = () => isDue() && namingMarks() === marks
      mayLand = true
      mayLand = (await commit(naming(table, id, { marks: [], holds }))) === 'landed'
    }
  } catch (error) {
    // A rival that has won deletes this draft, and the files that it is copied from.
    await table.refresh().catch(() => {})
    if (isDue()) throw error
  } finally {
    const hasRivalWon = ![undefined, from, id].includes(stateIdOf(table))
    if (!mayLand || hasRivalWon)
      await deleteState(draft)
        .then(() => folder.delete(note))
        .catch(() => {})
  }
}

/** Steps 3 to 5, for a table that names the state `id` and owns it. With nothing left to do, it only reads. */
export async function finishMigration(table: StatefulTable, id: string, { root, name }: TablePlace): Promise<void> {
  const [folder, state] = [root.child(name), stateAt(root, id)]
  const [hint, ...listings] = await Promise.all([
    folder.get(HINT_PATH),
    ...FORMAT_1_FOLDERS.map((each) => folder.list(each)),
  ])
  if (asStateId(hint) !== id) {
    await copyClaims(inFormat1(folder, FILE_CLAIMS_FOLDER), state.child(FILE_CLAIMS_FOLDER))
    await copyNewTasks(inFormat1(folder, TASKS_FOLDER), state.child(TASKS_FOLDER))
    await folder.put(HINT_PATH, [Buffer.from(id)])
  }
  // An older Sluice may be about to deliver these. Once one was gone, another could write a false one in its place.
  const outboxes = outboxesOf(table).map((path) => `${SLUICE_FOLDER}/${path}`)
  const kept = new Set([HINT_PATH, ...outboxes])
  await forEachLimited(listings.flat(), REQUESTS_AT_ONCE, async ({ path }) => {
    if (kept.has(path)) return
    const isDraft = path.startsWith(`${DRAFTS_FOLDER}/`)
    if (isDraft || path.startsWith(`${PROPOSALS_FOLDER}/`)) {
      const content = asStateId(await folder.get(path))
      // A copy of the present state may still land.
      if (isDraft && content === id) return
      const loser = isDraft ? asStateId(path.slice(DRAFTS_FOLDER.length + 1)) : content
      // A note that came with a copied folder names the original's state.
      if (loser && loser !== id && (await ownerOf(stateAt(root, loser)))?.name === name)
        await deleteState(stateAt(root, loser))
    }
    await folder.delete(path)
  })
}

/** The paths of those that the table's marks name. */
export const outboxesOf = (table: StatefulTable) =>
  Array.from(table.marks(OUTBOX_MARK), ([key, number]) => outboxPath(key.slice(OUTBOX_MARK.length), number))

/**
 * An outbox's number must be above this. An older Sluice may still write the next numbers in the table's folder, and
 * another would deliver such a file if a mark came to name it. A table that began in format 2 has had no such writer.
 */
export const outboxFloor = (home: StatefulTable) =>
  [...home.marks(STATE_MARK)].some(([, version]) => version > 0) ? 10 ** 12 : 0

/** Makes a draft's folder hold what the source's does. A letter file only grows, while it is written. */
async function mirror(source: Store, target: Store, { skipsSameSize = false } = {}): Promise<void> {
  const [files, copied] = await Promise.all([source.list(''), target.list('')])
  const sizes = new Map(skipsSameSize ? files.map(({ path, size }) => [path, size]) : [])
  const whole = new Set(copied.flatMap(({ path, size }) => (sizes.get(path) === size ? path : [])))
  await forEachLimited(copied, REQUESTS_AT_ONCE, async ({ path }) => {
    if (!whole.has(path)) await target.delete(path)
  })
  await forEachLimited(files, REQUESTS_AT_ONCE, async ({ path, size }) => {
    const copy = () => copyFile(source, target, path)
    if (!whole.has(path)) await (size > SMALL_FILE ? largeCopies.run(copy) : copy())
  })
}

/** A file that has gone since it was listed is left out. An upload leaves no temporary copy of a letter. */
async function copyFile(source: Store, target: Store, path: string): Promise<void> {
  let piece = await source.getRange(path, 0, PIECE)
  if (!piece) return
  const upload = await target.upload(path)
  try {
    for (let end = PIECE; piece; end += PIECE) {
      await upload.write([piece])
      if (piece.length < PIECE) return await upload.finish()
      piece = await source.getRange(path, end, end + PIECE)
    }
  } catch (error) {
    await upload.abort()
    throw error
  }
  await upload.abort()
}

/** A claim refers by number to those before it in its family, so it is copied only where all of those are the same. */
async function copyClaims(source: Store, target: Store): Promise<void> {
  const headOf = (path: string) => path.split('.')[0]
  const heads = new Set((await lacking(source, target)).map(headOf))
  await forEachLimited(heads, REQUESTS_AT_ONCE, async (head) => {
    for (let number = 0; ; number++) {
      const path = `${head}.${number}.json`
      const claim = await source.get(path)
      if (!claim || !((await target.putIfAbsent(path, claim)) || (await target.get(path))?.equals(claim))) return
    }
  })
}

async function copyNewTasks(source: Store, target: Store): Promise<void> {
  await forEachLimited(await lacking(source, target), REQUESTS_AT_ONCE, async (path) => {
    const bytes = await source.get(path)
    if (bytes) await target.putIfAbsent(path, bytes)
  })
}

/** The source's paths that the target does not have. */
async function lacking(source: Store, target: Store): Promise<string[]> {
  const paths = pathsOf(await source.list(''))
  const present = new Set(paths.length > 0 ? pathsOf(await target.list('')) : [])
  return paths.filter((path) => !present.has(path))
}
