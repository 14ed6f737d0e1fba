import type { Config, DatasetConfig } from '../config/load.ts'
import { suggest } from '../config/problems.ts'
import {
  currentTableName,
  homeTableName,
  isCurrentName,
  knownTableNames,
  readsTopic,
  topicOfTable,
} from '../config/routing.ts'
import { systemClock } from '../core/clock.ts'
import { mapLimited } from '../core/concurrency.ts'
import { ConfigError } from '../core/errors.ts'
import { silentLog } from '../core/log.ts'
import { Table } from '../table/table.ts'
import { outOfReach, type Places } from './places.ts'

/** Each holds its list of files while it is read. */
const TABLES_AT_ONCE = 4

interface FoundTable {
  /** As the config spells it. The table need not exist yet. */
  name: string
  dataset: DatasetConfig
  /** A home table holds offsets and letters. The others, a record's or the current table, hold rows alone. */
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
  places: Places,
  only?: string,
  topics: string[] = [],
): Promise<FoundTable[]> {
  const named = config.datasets.filter(({ name }) => name === only)
  const tables: FoundTable[] = []
  const inspectAt = inspector(places)
  for (const dataset of named.length > 0 ? named : config.datasets)
    for (const table of await tablesOf(config, dataset, { places, topics, inspectAt })) tables.push(table)
  if (only === undefined || named.length > 0) return tables
  const chosen = tables.filter(({ name, home, dataset }) => name === only || (home === only && dataset.current))
  if (chosen.length === 0) throw unknownDataset(only, [...config.datasets, ...tables])
  return chosen
}

/** Whose a table is. Of a table that does not exist or cannot be read, neither is known. */
interface Identity {
  id?: string
  owner?: string
  isOutOfReach?: boolean
}

/** Reads each table's log once at most. */
function inspector(places: Places): (folder: string) => Promise<Identity> {
  const known = new Map<string, Identity>()
  return async (folder) => {
    if (!known.has(folder)) {
      const table = await Table.inspect(places.storeAt(folder), { clock: systemClock, log: silentLog }).catch(
        outOfReach,
      )
      known.set(folder, table && table.version >= 0 ? { id: table.id, owner: table.owner } : { isOutOfReach: !table })
    }
    return known.get(folder) as Identity
  }
}

/** A name with `{record}` may fit another dataset's tables too, so the tables themselves say whose they are. */
async function tablesOf(
  { datasets }: Config,
  dataset: DatasetConfig,
  { places, topics, inspectAt }: { places: Places; topics: string[]; inspectAt: ReturnType<typeof inspector> },
): Promise<FoundTable[]> {
  const inspect = (name: string) => inspectAt(places.folderOf(dataset, name))
  const needsListing = isByRecord(dataset) || (dataset.topicPattern && dataset.name.includes('{topic}'))
  const stored = needsListing ? await places.stored(dataset) : []
  const storedHomes = await mapLimited(stored, TABLES_AT_ONCE, async (name) => {
    if (!isHomeOf(dataset, name)) return []
    // A pattern may take a current table's name for a topic's. Only a table with offsets of its own is that.
    if (datasets.some((any) => isCurrentName(any, name))) {
      const { id, owner } = await inspect(name)
      return id && owner === id ? [name] : []
    }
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
      // A table that is left out would pass for dropped.
      const goesByName = !owner || (await inspect(home)).isOutOfReach
      const isOwn = goesByName ? isBestFit(datasets, dataset, name) : owner === (await inspect(home)).id
      if (isOwn) return [{ name, dataset, isHome: false, home }]
    }
    return []
  })
  const withCurrent = (home: string) => {
    const current = currentTableName(dataset, home)
    return [home, ...(current ? [current] : [])].map((name) => ({ name, dataset, isHome: name === home, home }))
  }
  return [...[...homes].flatMap(withCurrent), ...records.flat()]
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
  if (datasets.some((any) => isHomeOf(any, table) || isCurrentName(any, table))) return false
  const spelled = ({ name }: DatasetConfig) => name.replaceAll(/\{\w+\}/g, '').length
  return datasets.every((any) => !fitsRecordTable(any, table) || spelled(any) <= spelled(dataset))
}
