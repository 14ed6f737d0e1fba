import { ConfigError, explain, NeedsAttentionError, type Problem, problemOf, when } from '../../core/errors.ts'
import { eventId } from '../../core/event.ts'
import type { Dataset, Lake } from '../../lake/lake.ts'
import type { LetterCache } from '../../letters/digest.ts'
import { compileFilter, type LetterFilter, parseId } from '../../letters/filter.ts'
import type { Place } from '../../letters/ledger.ts'
import { type LetterRun, type ReadOptions, readLetterRuns } from '../../letters/read.ts'
import type { Selection } from '../scope.ts'

/** A filter as a person writes it. */
export interface WrittenFilter extends Omit<LetterFilter, 'since' | 'until' | 'partition'> {
  partition?: number | string
  /** Milliseconds, or text such as `2027-01-02 09:00` or `2h ago`. */
  since?: number | string
  until?: number | string
}

/** Which letters an operation is about. */
export interface LetterQuery extends Selection {
  filter?: WrittenFilter
  signal?: AbortSignal
  /** With one, only the files that are new since an earlier call are read. */
  cache?: LetterCache
  /** Hears of each table and letter file that cannot be read. Without it, one of these fails the operation. */
  onUnreadable?(table: string, error: unknown): void
}

/** What `resolveQuery` makes of a query. */
export type ResolvedQuery<Query = LetterQuery> = Omit<Query, 'filter'> & { filter: LetterFilter; datasets: Dataset[] }

/** The tables that keep letters, in the config's order. They need not exist yet. */
export async function letterTables(lake: Lake, only?: string): Promise<Dataset[]> {
  const tables = await lake.tables(only)
  const homes = tables.filter(({ isHome }) => isHome).map(({ dataset }) => dataset)
  if (homes.length > 0 || tables.length === 0) return homes
  throw new ConfigError(`--dataset: ${only} holds only rows; the letters are in ${tables[0].dataset.name}`)
}

export function reportUnreadable({ onUnreadable, signal }: LetterQuery, { name }: Dataset, error: unknown) {
  if (!onUnreadable || signal?.aborted) throw error
  onUnreadable(name, error)
}

export class UnknownLetterError extends ConfigError {
  constructor(id: string) {
    super(`there is no dead letter ${id}: it may have been replayed or purged, or another filter excludes it`)
  }
}

export type DatasetRun = LetterRun & { dataset: Dataset }

/** A place in the order in which the letters of all tables are read. */
export interface Cursor {
  table: string
  place: Place
}

type RunOptions = Pick<ReadOptions, 'cache' | 'needsLetters'> & { after?: Cursor }

/** The matching letters of all tables, a file at a time. */
export async function* letterRuns(query: ResolvedQuery, options: RunOptions = {}): AsyncGenerator<DatasetRun> {
  const { datasets, filter, signal } = query
  const { after, ...reading } = options
  compileFilter(filter)
  const first = after ? datasets.findIndex(({ name }) => name === after.table) : 0
  if (first < 0) throw new ConfigError("after: must be an earlier page's next")
  for (const dataset of datasets.slice(first)) {
    const onUnreadable = (error: unknown) => reportUnreadable(query, dataset, error)
    try {
      const table = await dataset.open()
      const store = await dataset.letters(table)
      const place = dataset.name === after?.table ? after.place : undefined
      for await (const run of readLetterRuns(table, store, filter, { ...reading, signal, onUnreadable, after: place }))
        yield { ...run, dataset }
    } catch (error) {
      onUnreadable(error)
    }
  }
}

/** The same, but a file that the query's cache can speak for is not read: its run has `known`, and no letters. */
export const cachedRuns = (query: ResolvedQuery, after?: Cursor) => letterRuns(query, { after, cache: query.cache })

export const idAt = ({ topic, partition, epoch }: Omit<Place, 'offset'>, offset: number) =>
  eventId({ topic, partition, epoch, offset: BigInt(offset) })

/** Rejects with `UnknownLetterError` if the filter has an id that it does not find. */
export async function checkFilter(query: ResolvedQuery): Promise<void> {
  const ids = [query.filter.id ?? []].flat()
  if (ids.length === 0) return
  const found = new Set<string>()
  for await (const run of letterRuns(query)) for (const { offset } of run.letters) found.add(idAt(run, offset))
  const unknown = ids.find((id) => !found.has(idAt(parseId(id), parseId(id).offset)))
  if (unknown !== undefined) throw new UnknownLetterError(unknown)
}

export interface LetterProblem extends Problem {
  /** The table that keeps the letters. */
  dataset: string
}

/** The tables and letter files that an operation could not read, and went on without. */
export class LeftOut {
  readonly problems: LetterProblem[] = []

  constructor(private readonly query: Pick<LetterQuery, 'onUnreadable'> = {}) {}

  /** An outage or a wrong config ends the operation, unless the caller has asked to hear of such things. */
  readonly onUnreadable = (dataset: string, error: unknown): void => {
    if (!(error instanceof NeedsAttentionError) && !this.query.onUnreadable) throw error
    const problem = { dataset, ...problemOf(error) }
    if (this.problems.some((each) => each.dataset === dataset && each.reason === problem.reason)) return
    this.query.onUnreadable?.(dataset, error)
    this.problems.push(problem)
  }

  /** Takes over the problems of a table's report. */
  add({ name }: Dataset, problems: Problem[] = []): void {
    for (const { code, reason, remedy } of problems)
      this.onUnreadable(name, new NeedsAttentionError(reason, { code, remedy }))
  }

  /** Leaves the table out if it needs a person's attention. */
  unless<T>({ name }: Dataset, work: () => Promise<T>): Promise<T | undefined> {
    return work().catch(when(NeedsAttentionError, (error) => void this.onUnreadable(name, error)))
  }

  /** A letter that is not found may be in what was left out. */
  async checkFilter(query: ResolvedQuery): Promise<void> {
    await checkFilter(query).catch((error) => {
      if (!(error instanceof UnknownLetterError) || this.problems.length === 0) throw error
    })
  }

  /** A caller that does not ask to hear of problems must not take the result for complete. */
  throwUnlessHeard(): void {
    if (!this.query.onUnreadable) throwIfAny(this.problems)
  }
}

const MOST_NAMED = 10

export function throwIfAny(problems: Problem[]): void {
  if (problems.length === 0) return
  const named = problems.slice(0, MOST_NAMED)
  const more = problems.length > MOST_NAMED ? [`and ${problems.length - MOST_NAMED} more`] : []
  const { remedy } = named.at(-1) as Problem
  const lines = named.map((each) => (each.remedy === remedy ? each.reason : explain(each)))
  throw new NeedsAttentionError([...lines, ...more].join('\n'), { remedy })
}
