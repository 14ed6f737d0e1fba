import { posix } from 'node:path'
import type { Config, DatasetConfig } from '../config/load.ts'
import { suggest } from '../config/problems.ts'
import { homeTableName, knownTableNames, readsTopic, topicOfTable } from '../config/routing.ts'
import { systemClock } from '../core/clock.ts'
import { mapLimited } from '../core/concurrency.ts'
import { ConfigError, StoreError, when } from '../core/errors.ts'
import { silentLog } from '../core/log.ts'
import type { Store } from '../store/store.ts'
import { holdsTable } from '../table/formats.ts'
import { SLUICE_FOLDER } from '../table/side-paths.ts'
import { Table } from '../table/table.ts'

const LISTINGS_AT_ONCE = 16
/** Each holds its list of files while it is read. */
const TABLES_AT_ONCE = 4
/** Only root can list the second, which is at the top of most mounted disks. */
const NEVER_TABLES = [SLUICE_FOLDER, 'lost+found']

interface FoundTable {
  /** Its folder in the store. The table need not exist yet. */
  name: string
  dataset: DatasetConfig
  /** A home table holds offsets and letters. Only a `{record}` dataset has others, which hold rows alone. */
  isHome: boolean
  /** The name of its home table. */
  home: string
}

/**
 * The config's tables, in its order. `only` is the name of a dataset as the config writes it, or of one table. With
 * the `topics` that exist, it also knows the tables that a pattern has yet to create.
 */
export async function listTables(
  config: Config,
  store: Store,
  only?: string,
  topics: string[] = [],
): Promise<FoundTable[]> {
  const named = config.datasets.filter(({ name }) => name === only)
  const tables: FoundTable[] = []
  const inspect = inspector(store)
  for (const dataset of named.length > 0 ? named : config.datasets)
    for (const table of await tablesOf(config, dataset, { store, topics, inspect })) tables.push(table)
  if (only === undefined || named.length > 0) return tables
  const chosen = tables.filter(({ name }) => name === only)
  if (chosen.length === 0) throw unknownDataset(only, [...config.datasets, ...tables])
  return chosen
}

/** Whose a table is. Of a table that does not exist or cannot be read, neither is known. */
interface Identity {
  id?: string
  owner?: string
}

/** Reads each table's log once at most. */
function inspector(store: Store): (name: string) => Promise<Identity> {
  const known = new Map<string, Identity>()
  return async (name) => {
    if (!known.has(name)) {
      const table = await Table.inspect(store.child(name), { clock: systemClock, log: silentLog }).catch(outOfReach)
      known.set(name, table && table.version >= 0 ? { id: table.id, owner: table.owner } : {})
    }
    return known.get(name) as Identity
  }
}

/** A name with `{record}` may fit another dataset's tables too, so the tables themselves say whose they are. */
async function tablesOf(
  { datasets }: Config,
  dataset: DatasetConfig,
  { store, topics, inspect }: { store: Store; topics: string[]; inspect: ReturnType<typeof inspector> },
): Promise<FoundTable[]> {
  const needsListing = isByRecord(dataset) || (dataset.topicPattern && dataset.name.includes('{topic}'))
  const stored = needsListing ? await storedTables(store, dataset.name) : []
  const storedHomes = await mapLimited(stored, TABLES_AT_ONCE, async (name) => {
    if (!isHomeOf(dataset, name)) return []
    const { id, owner = id } = datasets.some((any) => fitsRecordTable(any, name))
      ? await inspect(name)
      : ({} as Identity)
    return owner === id ? [name] : []
  })
  const homes = new Set([
    ...knownTableNames(dataset),
    ...storedHomes.flat(),
    ...topics.filter((topic) => readsTopic(dataset, topic)).map((topic) => homeTableName(dataset.name, topic)),
  ])
  const records = await mapLimited(isByRecord(dataset) ? stored : [], TABLES_AT_ONCE, async (name) => {
    const fitting = [...homes].filter((home) => isRecordTableName(dataset, home, name))
    if (homes.has(name) || fitting.length === 0) return []
    const { owner } = await inspect(name)
    for (const home of fitting) {
      const isOwn = owner ? owner === (await inspect(home)).id : isBestFit(datasets, dataset, name)
      if (isOwn) return [{ name, dataset, isHome: false, home }]
    }
    return []
  })
  return [...Array.from(homes, (name) => ({ name, dataset, isHome: true, home: name })), ...records.flat()]
}

/** The datasets that `--dataset` leaves. */
export function selectDatasets({ datasets }: Config, only?: string): DatasetConfig[] {
  const chosen = datasets.filter(({ name }) => only === undefined || name === only)
  if (chosen.length === 0) throw unknownDataset(only, datasets)
  return chosen
}

function unknownDataset(name: string | undefined, known: { name: string }[]): ConfigError {
  const names = [...new Set(known.map((each) => each.name))]
  return new ConfigError(`--dataset: the config has no dataset "${name}"; ${suggest(name, names)}`)
}

/** The name of every table in the store, whether the config has it or not. It does not look inside tables. */
export async function* everyTable(store: Store, path = ''): AsyncIterable<string> {
  const folders = await store.listFolders(path)
  if (path && holdsTable(folders)) return yield path
  for (const folder of folders) if (!NEVER_TABLES.includes(folder)) yield* everyTable(store, posix.join(path, folder))
}

/** Walks down the name a folder at a time, so that no table's files are listed. */
async function storedTables(store: Store, datasetName: string): Promise<string[]> {
  let paths = ['']
  for (const segment of datasetName.split('/')) {
    const below = async (path: string) => {
      const names = segment.includes('{') ? await store.listFolders(path) : [segment]
      return names.filter((name) => name.startsWith(segment.split('{')[0])).map((name) => posix.join(path, name))
    }
    paths = (await mapLimited(paths, LISTINGS_AT_ONCE, below)).flat().filter((path) => path !== SLUICE_FOLDER)
  }
  const folders = await mapLimited(paths, LISTINGS_AT_ONCE, (path) => store.listFolders(path).catch(outOfReach))
  // A table that has yet to be created may already have failed attempts.
  const isTable = (names?: string[]) => !names || holdsTable(names) || names.includes(SLUICE_FOLDER)
  return paths.filter((_, index) => isTable(folders[index]))
}

/** Such a table is listed by its name, so that only the work on it fails. */
const outOfReach = when(StoreError, () => undefined)

function isHomeOf(dataset: DatasetConfig, table: string): boolean {
  return knownTableNames(dataset).includes(table) || topicOfTable(dataset, table) !== undefined
}

const isByRecord = ({ name }: DatasetConfig) => name.includes('{record}')

function fitsName(name: string, table: string): boolean {
  const source = name.replaceAll('.', '\\.').replaceAll(/\{(?:topic|record)\}/g, '[\\w.%-]+')
  return new RegExp(`^${source}$`).test(table)
}

const fitsRecordTable = (dataset: DatasetConfig, table: string) => isByRecord(dataset) && fitsName(dataset.name, table)

function isRecordTableName(dataset: DatasetConfig, home: string, table: string): boolean {
  const topic = topicOfTable(dataset, home) ?? ''
  return fitsName(
    dataset.name.replaceAll('{topic}', () => topic),
    table,
  )
}

/** A table that nobody owns yet goes to the dataset whose name spells out most of its own. */
function isBestFit(datasets: DatasetConfig[], dataset: DatasetConfig, table: string): boolean {
  if (datasets.some((any) => isHomeOf(any, table))) return false
  const spelled = ({ name }: DatasetConfig) => name.replaceAll(/\{\w+\}/g, '').length
  return datasets.every((any) => !fitsRecordTable(any, table) || spelled(any) <= spelled(dataset))
}
