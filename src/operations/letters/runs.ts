import type { Config } from '../../config/load.ts'
import { ConfigError } from '../../core/errors.ts'
import { eventId } from '../../core/event.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import type { FaultDigest } from '../../letters/digest.ts'
import { compileFilter, type LetterFilter } from '../../letters/filter.ts'
import type { Place } from '../../letters/place.ts'
import { type LetterRun, type ReadOptions, readLetterRuns } from '../../letters/read.ts'
import { type LetterQuery, letterTables, openLetters, reportUnreadable } from './query.ts'

/** What `resolveQuery` makes of a query. */
export type ResolvedQuery<Query = LetterQuery> = Omit<Query, 'filter'> & { filter: LetterFilter }

export type TableRun = LetterRun & { table: ConfiguredTable; known?: FaultDigest[] }

/** A place in the order in which the letters of all tables are read. */
export interface Cursor {
  table: string
  place: Place
}

type RunOptions = Pick<ReadOptions<FaultDigest[]>, 'recall' | 'learn'> & { after?: Cursor }

/** The matching letters of all tables, a file at a time. */
export async function* letterRuns(
  config: Config,
  query: ResolvedQuery,
  options: RunOptions = {},
): AsyncGenerator<TableRun> {
  const { dataset, filter, log, signal } = query
  const { after, ...reading } = options
  compileFilter(filter)
  const tables = await letterTables(config, dataset)
  const first = after ? tables.findIndex(({ name }) => name === after.table) : 0
  if (first < 0) throw new ConfigError("after: must be an earlier page's next")
  for (const each of tables.slice(first)) {
    try {
      const { table, store } = await openLetters(config, each, log)
      const place = each.name === after?.table ? after.place : undefined
      const onUnreadable = (error: unknown) => reportUnreadable(query, each, error)
      for await (const run of readLetterRuns(table, store, filter, { ...reading, signal, onUnreadable, after: place }))
        yield { ...run, table: each }
    } catch (error) {
      reportUnreadable(query, each, error)
    }
  }
}

/** The same, but a file that the query's cache can speak for is not read: its run has `known`, and no letters. */
export function cachedRuns(config: Config, query: ResolvedQuery, after?: Cursor): AsyncGenerator<TableRun> {
  const { cache, filter } = query
  const wants = compileFilter(filter)
  return letterRuns(config, query, {
    after,
    recall: (group) => cache?.recall(group, wants),
    learn: (group, all) => cache?.learn(group, all),
  })
}

export const idAt = ({ topic, partition, epoch }: Omit<Place, 'offset'>, offset: number) =>
  eventId({ topic, partition, epoch, offset: BigInt(offset) })
