import type { Config } from '../../config/load.ts'
import { sumOf } from '../../core/sum.ts'
import { keyReader, type ShownKey } from './keys.ts'
import { cursorAt, type ListedLetter, lettersAfter, listed, parseCursor } from './list.ts'
import { type Cursor, cachedRuns, idAt, type ResolvedQuery, type TableRun } from './runs.ts'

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
  config: Config,
  query: ResolvedQuery,
  { after, limit, total }: { after?: string; limit: number; total: number },
): Promise<PlacedPage> {
  const cursor = parseCursor(after)
  const keys = keyReader(config, query.log)
  const page: PlacedPage = { letters: [], before: 0 }
  for await (const [run, letter] of lettersAfter(config, query, cursor)) {
    if (page.letters.length === limit) {
      page.next = cursorAt(page.letters[limit - 1])
      break
    }
    const key = letter.key === null ? undefined : await keys.show(run.table, run, letter)
    page.letters.push({ ...listed(run, letter), key })
  }
  if (!cursor) return page
  let rest = 0
  for await (const run of cachedRuns(config, query, cursor)) rest += countOf(run)
  page.before = Math.max(total - rest, 0)
  if (page.before > limit) page.previous = await cursorPast(config, query, page.before - limit)
  return page
}

const countOf = ({ known, letters }: TableRun) => (known ? sumOf(known, ({ count }) => count) : letters.length)

/** The cursor that leaves out the first `count` letters. Of the files that the cache knows, it reads only one. */
async function cursorPast(config: Config, query: ResolvedQuery, count: number): Promise<string | undefined> {
  let left = count
  for await (const run of cachedRuns(config, query)) {
    if (countOf(run) < left) {
      left -= countOf(run)
      continue
    }
    const first = run.known ? Math.min(...run.known.map(({ firstOffset }) => firstOffset)) : run.letters[0].offset
    const { topic, partition, epoch } = run
    const from: Cursor = { table: run.table.name, place: { topic, partition, epoch, offset: first - 1 } }
    for await (const [at, { offset }] of lettersAfter(config, query, from))
      if (--left === 0) return cursorAt({ dataset: at.table.name, id: idAt(at, offset) })
    break
  }
  return undefined
}
