import { commandLine } from '../../core/command-line.ts'
import { mapLimited } from '../../core/concurrency.ts'
import { type Problem, problemOf, SluiceError, when } from '../../core/errors.ts'
import type { Dataset, Lake } from '../../lake/lake.ts'
import { everyFolder, isInReach, lookAt, type TableFacts } from '../../lake/other-tables.ts'
import { filesOf, listStates, mayUse, stateAt } from '../../table/side-place.ts'

// An erase goes by the config, and so does not search what a dataset has left behind: a table that it once fed, or the
// side state of one that is gone. Nothing tells whose a deleted table was, so whatever is not known to be another
// dataset's counts.

/** Each holds its list of files while it is read. */
const TABLES_AT_ONCE = 4

/** What may hold these datasets' events outside their tables. */
export function findLeftovers(lake: Lake, datasets: Dataset[]): Promise<Problem[]> {
  return leftoversOf(lake, new Set(datasets.map(({ name }) => name))).catch(
    when(SluiceError, (error) => [
      { ...problemOf(error), reason: `old tables and side state could not be looked for: ${error.reason}` },
    ]),
  )
}

async function leftoversOf(lake: Lake, datasets: Set<string>): Promise<Problem[]> {
  const configured = await lake.tables()
  const ours = configured.filter(({ dataset }) => datasets.has(dataset.name)).map(({ folder }) => folder)
  const theirs = new Set(configured.map(({ folder }) => folder))
  for (const folder of ours) theirs.delete(folder)
  const seen = new Map<string, TableFacts>()
  async function look(folders: Iterable<string>) {
    const unseen = [...new Set(folders)].filter((folder) => !seen.has(folder))
    for (const table of await mapLimited(unseen, TABLES_AT_ONCE, (folder) => lookAt(lake, folder)))
      seen.set(table.folder, table)
    return [...seen.values()]
  }

  // Side states name their tables, which spares a walk through the store unless one of those has moved or is gone.
  const states = (await listStates(lake.store)).filter(
    ({ owner }) => !owner || (!theirs.has(owner.name) && isInReach(lake, owner.name)),
  )
  let tables = await look([...ours, ...states.flatMap(({ owner }) => owner?.name ?? [])])
  const isUsed = (id: string) => tables.some(({ state }) => state === id)
  const unused = []
  for (const { id, owner } of states) {
    // On local disk, a state that has been deleted leaves its folders.
    if (isUsed(id) || (!owner && (await filesOf(stateAt(lake.store, id))).length === 0)) continue
    if (!owner || !(await mayUse(lake.store, owner.name, id, (name) => lake.inspect(name))))
      unused.push({ id, folder: owner?.name })
  }
  if (unused.length > 0) tables = await look(await everyFolder(lake))

  // A table with offsets of its own is another dataset.
  const fed = tables.filter(
    ({ folder, id, owner, isDamaged }) =>
      !ours.includes(folder) && !theirs.has(folder) && (owner === undefined ? isDamaged : owner !== id),
  )
  const hasHome = ({ owner }: TableFacts) => tables.some(({ id }) => id === owner)
  if (!fed.every(hasHome)) tables = await look(theirs)
  const ourIds = new Set(ours.map((folder) => seen.get(folder)?.id))
  return [
    ...fed
      .filter((table) => ourIds.has(table.owner) || !hasHome(table))
      .map((table) => oldTable(table, hasHome(table))),
    ...unused.filter(({ id }) => !isUsed(id)).map(({ id, folder }) => abandoned(stateAt(lake.store, id).url, folder)),
  ]
}

function oldTable({ name }: TableFacts, isOurs: boolean): Problem {
  const origin = isOurs ? 'has rows of this dataset' : 'may have rows of this dataset, as no other is known to own it'
  return {
    code: 'NEEDS_ATTENTION',
    reason: `the table ${name} ${origin}, but is not in the config and has not been searched: drop it with its files, and erase again`,
  }
}

function abandoned(url: string, folder: string | undefined): Problem {
  return {
    code: 'NEEDS_ATTENTION',
    reason: `${url} is the side state of a table that is gone, and has not been searched, although letters keep whole events and commits quote values`,
    remedy: commandLine`vacuum ${['--abandoned', ...(folder === undefined ? [] : ['--dataset', folder])]}`,
  }
}
