import type { Config } from '../../config/load.ts'
import { nearest } from '../../config/problems.ts'
import { readsTopic } from '../../config/routing.ts'
import { systemClock } from '../../core/clock.ts'
import { ConfigError } from '../../core/errors.ts'
import { type Log, silentLog } from '../../core/log.ts'
import { externalStore } from '../../lake/letter-store.ts'
import { type ConfiguredTable, listTables } from '../../lake/tables.ts'
import type { LetterCache } from '../../letters/digest.ts'
import { FilterError } from '../../letters/filter.ts'
import { letterStore } from '../../letters/location.ts'
import { openStore } from '../../store/open.ts'
import { readPositions } from '../../table/positions.ts'
import { Table } from '../../table/table.ts'
import type { WrittenFilter } from './written-filter.ts'

/** Which letters an operation is about. */
export interface LetterQuery {
  /** A dataset as the config names it, or one of its tables. */
  dataset?: string
  filter?: WrittenFilter
  log?: Log
  signal?: AbortSignal
  /** With one, only the files that are new since an earlier call are read. */
  cache?: LetterCache
  /** Hears of each table and letter file that cannot be read. Without it, one of these fails the operation. */
  onUnreadable?(table: string, error: unknown): void
}

/** The tables that keep letters, in the config's order. They need not exist yet. */
export async function letterTables(config: Config, only?: string): Promise<ConfiguredTable[]> {
  const tables = await listTables(config, await openStore(config.store.url, config.store), only)
  const homes = tables.filter(({ isHome }) => isHome)
  if (homes.length > 0 || tables.length === 0) return homes
  throw new ConfigError(`--dataset: ${only} holds only rows; the letters of all records are in ${tables[0].home}`)
}

export async function openLetters(config: Config, { name, dataset }: ConfiguredTable, log = silentLog) {
  const root = await openStore(config.store.url, config.store)
  const table = await Table.open(root.child(name), { clock: systemClock, log })
  const external = await externalStore(config, dataset)
  return { table, external, store: letterStore(table, external).store }
}

/** Calls back with each table in the query's scope. */
export async function forEachLetterTable(config: Config, query: LetterQuery, visit: (table: Table) => void) {
  for (const each of await letterTables(config, query.dataset)) {
    try {
      visit((await openLetters(config, each, query.log)).table)
    } catch (error) {
      reportUnreadable(query, each, error)
    }
  }
}

export function reportUnreadable({ onUnreadable, signal }: LetterQuery, { name }: ConfiguredTable, error: unknown) {
  if (!onUnreadable || signal?.aborted) throw error
  onUnreadable(name, error)
}

/** A misspelt topic must not pass for one without letters. A table also knows its files, and topics that it once read. */
export async function checkLetterTopic(config: Config, query: LetterQuery) {
  const topic = query.filter?.topic
  if (topic === undefined || config.datasets.some((each) => readsTopic(each, topic))) return
  const known = new Set(config.datasets.flatMap(({ topics }) => topics.map(({ name }) => name)))
  await forEachLetterTable(config, query, (table) => {
    for (const position of readPositions(table).values()) known.add(position.topic)
  })
  if (known.has(topic)) return
  const near = nearest(topic, [...known])
  throw new FilterError(
    'topic',
    `no dataset reads "${topic}", or has read it${near ? `; did you mean "${near}"?` : ''}`,
  )
}

export class UnknownLetterError extends ConfigError {
  constructor(id: string) {
    super(`there is no dead letter ${id}: it may have been replayed or purged, or another filter excludes it`)
  }
}
