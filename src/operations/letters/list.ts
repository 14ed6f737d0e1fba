import type { Config } from '../../config/load.ts'
import { ConfigError } from '../../core/errors.ts'
import { compileFilter, parseId } from '../../letters/filter.ts'
import type { Letter } from '../../letters/letter.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import { type LetterQuery, UnknownLetterError } from './query.ts'
import { resolveQuery } from './resolve-query.ts'
import { type Cursor, idAt, letterRuns, type ResolvedQuery, type TableRun } from './runs.ts'

export interface PageQuery extends LetterQuery {
  /** 100 unless given. */
  limit?: number
  /** The `next` of the page before. It stays good while letters come and go. */
  after?: string
}

/** A letter without its bytes. */
export interface ListedLetter
  extends Pick<Letter, 'id' | 'topic' | 'partition' | 'offset' | 'epoch' | 'timestamp' | 'cause'> {
  /** The table that keeps it. */
  dataset: string
  attempts: number
}

export interface LetterPage {
  letters: ListedLetter[]
  /** Absent from the last page. */
  next?: string
}

/** Rejects with `UnknownLetterError` if the filter has an id that it does not find. */
export async function checkFilter(config: Config, query: ResolvedQuery): Promise<void> {
  const ids = [query.filter.id ?? []].flat()
  if (ids.length === 0) return
  const found = new Set<string>()
  for await (const run of letterRuns(config, query)) for (const { offset } of run.letters) found.add(idAt(run, offset))
  const unknown = ids.find((id) => !found.has(idAt(parseId(id), parseId(id).offset)))
  if (unknown !== undefined) throw new UnknownLetterError(unknown)
}

/** Whole letters, by table, topic, partition, epoch and offset. */
export async function* exportLetters(config: Config, written: LetterQuery = {}): AsyncIterable<Letter> {
  const query = await resolveQuery(config, written)
  await checkFilter(config, query)
  for await (const { letters } of letterRuns(config, query)) for (const letter of letters) yield await letter.whole()
}

/** One page of letters, in the same order. */
export async function listLetters(config: Config, written: PageQuery = {}): Promise<LetterPage> {
  const { limit = 100 } = written
  if (!Number.isInteger(limit) || limit < 1) throw new ConfigError('limit: must be a whole number from 1 up')
  const letters: ListedLetter[] = []
  for await (const [run, letter] of lettersAfter(
    config,
    await resolveQuery(config, written),
    parseCursor(written.after),
  )) {
    if (letters.length === limit) return { letters, next: cursorAt(letters[limit - 1]) }
    letters.push(listed(run, letter))
  }
  return { letters }
}

/** Reads no file that the cache knows to hold no match. */
export async function* lettersAfter(config: Config, query: ResolvedQuery, after: Cursor | undefined) {
  const { cache, filter } = query
  const wants = compileFilter(filter)
  const runs = letterRuns(config, query, {
    after,
    recall: (group) => (cache?.recall(group, wants)?.length === 0 ? [] : undefined),
    learn: (group, all) => cache?.learn(group, all),
  })
  for await (const run of runs) for (const letter of run.letters) yield [run, letter] as const
}

export function listed(run: TableRun, letter: StoredLetter): ListedLetter {
  const { id, topic, partition, offset, epoch, timestamp, cause, attempts } = letter.parse()
  return { dataset: run.table.name, id, topic, partition, offset, epoch, timestamp, cause, attempts: attempts.length }
}

export const cursorAt = ({ dataset, id }: Pick<ListedLetter, 'dataset' | 'id'>) => `${dataset}:${id}`

export function parseCursor(cursor: string | undefined): Cursor | undefined {
  if (cursor === undefined) return undefined
  const colon = cursor.indexOf(':')
  return { table: cursor.slice(0, colon), place: parseId(cursor.slice(colon + 1)) }
}
