import type { Config } from '../../config/load.ts'
import { ConfigError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { parseId } from '../../letters/filter.ts'
import type { Letter, StoredLetter } from '../../letters/stored-letter.ts'
import { KeyReader, type ShownKey } from './keys.ts'
import {
  type Cursor,
  cachedRuns,
  checkFilter,
  type DatasetRun,
  idAt,
  type LetterQuery,
  letterRuns,
  type ResolvedQuery,
} from './query.ts'
import { resolveQuery } from './resolve-query.ts'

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

/** The letters as they are stored, a file at a time. `isWhole` says that the caller hides nothing of them. */
export async function* storedLetters(
  config: Config,
  written: LetterQuery,
  { isWhole = false },
): AsyncIterable<DatasetRun> {
  const query = await resolveQuery(config, written, { searchesHidden: isWhole })
  await checkFilter(query)
  yield* letterRuns(query)
}

/** Whole letters, by table, topic, partition, epoch and offset. */
export async function* exportLetters(config: Config, written: LetterQuery = {}): AsyncIterable<Letter> {
  for await (const { letters } of storedLetters(config, written, { isWhole: true }))
    for (const letter of letters) yield await letter.whole()
}

/** One page of letters, in the same order. */
export async function listLetters(config: Config, written: PageQuery = {}): Promise<LetterPage> {
  const { limit = 100 } = written
  if (!Number.isInteger(limit) || limit < 1) throw new ConfigError('limit: must be a whole number from 1 up')
  const letters: ListedLetter[] = []
  for await (const [run, letter] of lettersAfter(await resolveQuery(config, written), parseCursor(written.after))) {
    if (letters.length === limit) return { letters, next: cursorAt(letters[limit - 1]) }
    letters.push(listed(run, letter))
  }
  return { letters }
}

/** Reads no file that the cache knows to hold no match. */
async function* lettersAfter(query: ResolvedQuery, after: Cursor | undefined) {
  const runs = letterRuns(query, { after, cache: query.cache, needsLetters: true })
  for await (const run of runs) for (const letter of run.letters) yield [run, letter] as const
}

function listed(run: DatasetRun, letter: StoredLetter): ListedLetter {
  const { id, topic, partition, offset, epoch, timestamp, cause, attempts } = letter.parse()
  return { dataset: run.dataset.name, id, topic, partition, offset, epoch, timestamp, cause, attempts: attempts.length }
}

const cursorAt = ({ dataset, id }: Pick<ListedLetter, 'dataset' | 'id'>) => `${dataset}:${id}`

function parseCursor(cursor: string | undefined): Cursor | undefined {
  if (cursor === undefined) return undefined
  const colon = cursor.indexOf(':')
  return { table: cursor.slice(0, colon), place: parseId(cursor.slice(colon + 1)) }
}

/** A page of letters that knows its place among all that match. */
export interface PlacedPage {
  /** A letter without a key has none to show. */
  letters: (ListedLetter & { key?: ShownKey })[]
  /** How many letters come before it. */
  before: number
  /** The `after` of the page before, unless that is the first, and of the next, if there is one. */
  previous?: string
  next?: string
}

/** @param total how many letters match, from a summary */
export async function placedPage(
  query: ResolvedQuery,
  { after, limit, total }: { after?: string; limit: number; total: number },
): Promise<PlacedPage> {
  const cursor = parseCursor(after)
  const keys = new KeyReader()
  const page: PlacedPage = { letters: [], before: 0 }
  for await (const [run, letter] of lettersAfter(query, cursor)) {
    if (page.letters.length === limit) {
      page.next = cursorAt(page.letters[limit - 1])
      break
    }
    const key = letter.key === null ? undefined : await keys.show(run, letter)
    page.letters.push({ ...listed(run, letter), key })
  }
  if (!cursor) return page
  let rest = 0
  for await (const run of cachedRuns(query, cursor)) rest += countOf(run)
  page.before = Math.max(total - rest, 0)
  if (page.before > limit) page.previous = await cursorPast(query, page.before - limit)
  return page
}

const countOf = ({ known, letters }: DatasetRun) => (known ? sumOf(known, ({ count }) => count) : letters.length)

/** The cursor that leaves out the first `count` letters. Of the files that the cache knows, it reads only one. */
async function cursorPast(query: ResolvedQuery, count: number): Promise<string | undefined> {
  let left = count
  for await (const run of cachedRuns(query)) {
    if (countOf(run) < left) {
      left -= countOf(run)
      continue
    }
    const first = run.known ? Math.min(...run.known.map(({ firstOffset }) => firstOffset)) : run.letters[0].offset
    const { topic, partition, epoch } = run
    const from: Cursor = { table: run.dataset.name, place: { topic, partition, epoch, offset: first - 1 } }
    for await (const [at, { offset }] of lettersAfter(query, from))
      if (--left === 0) return cursorAt({ dataset: at.dataset.name, id: idAt(at, offset) })
    break
  }
  return undefined
}
