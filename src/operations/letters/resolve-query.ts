import type { Config } from '../../config/load.ts'
import { nearest, suggest } from '../../config/problems.ts'
import { ConfigError } from '../../core/errors.ts'
import type { ColumnType } from '../../engine/types.ts'
import { FilterError, type LetterFilter, NONE, wordingOf } from '../../letters/filter.ts'
import { resolveKey } from './key-filter.ts'
import { checkLetterTopic, forEachLetterTable, type LetterQuery } from './query.ts'
import { cachedRuns, type ResolvedQuery } from './runs.ts'
import { letterFilterOf, printedBytes } from './written-filter.ts'

/** Garbage may name any number of fields. */
const MOST_FIELDS = 1000

/**
 * Settles what a written filter means. A text means itself if some letter has exactly that. Only otherwise is it taken
 * loosely: without stray spaces, as a page prints it, or as a part of a message.
 *
 * @param erases refuses a loose message or text, as a purge that is run twice would then erase other letters
 */
export async function resolveQuery<Query extends LetterQuery>(
  config: Config,
  written: Query,
  { erases = false } = {},
): Promise<ResolvedQuery<Query>> {
  const filter = letterFilterOf(written.filter ?? {})
  checkNames(written.filter ?? {}, Object.keys(filter))
  const query = { ...written, dataset: written.dataset?.trim(), filter }
  await checkLetterTopic(config, query)
  const { id, topic, partition, field, message, contains } = filter
  // Other conditions are left out, so that narrowing a search does not change what its texts mean.
  const having = (only: LetterFilter) => ({ ...query, filter: { id, topic, partition, ...only } })
  const first = async (only: LetterFilter) => {
    for await (const fault of faultsOf(config, having(only))) return fault
    return undefined
  }

  if (field !== undefined && field !== NONE && !(await first({ field }))) await checkField(config, having({}), field)

  if (message?.trim() && filter.messagePart === undefined && !(await first({ message }))) {
    const text = message.trim()
    if (text !== message && (await first({ message: text }))) filter.message = text
    else filter.messagePart = text.startsWith('"') ? String(printedBytes(text) ?? '') || text : text
    const found = erases && filter.messagePart !== undefined && (await first(filter))
    if (found) {
      const example = JSON.stringify(wordingOf(found.message))
      throw new FilterError('message', `matches only as a part, and a purge takes a whole one, such as ${example}`)
    }
  }

  const needle = typeof contains === 'string' ? looseBytes(contains) : undefined
  if (needle && !(await first({ contains }))) {
    filter.contains = needle
    if (erases && (await first(filter)))
      throw new FilterError(
        'contains',
        'matches only as hex or without its quotes or spaces, and a purge takes it as it is',
      )
  }

  return { ...query, filter: await resolveKey(config, query) }
}

/** A program's misspelt condition would be no condition, and a purge would erase everything. */
function checkNames(filter: object, known: string[]): void {
  const unknown = Object.keys(filter).find((name) => !known.includes(name))
  if (unknown !== undefined) throw new ConfigError(`filter.${unknown}: unknown key; ${suggest(unknown, known)}`)
}

/** Undefined if the text has no other reading. */
function looseBytes(written: string): Buffer | undefined {
  const text = written.trim()
  const isHexDump = /^[\da-f]{2}( +[\da-f]{2})+$/i.test(text)
  const bytes = isHexDump ? Buffer.from(text.replaceAll(' ', ''), 'hex') : (printedBytes(text) ?? Buffer.from(text))
  return bytes.length === 0 || bytes.equals(Buffer.from(written)) ? undefined : bytes
}

async function* faultsOf(config: Config, query: ResolvedQuery) {
  for await (const { known, letters } of cachedRuns(config, query))
    for (const { fault } of known ?? letters) yield fault
}

/** For a field at which no letter fails. That is no mistake if a table has it, or if it is like no known one. */
async function checkField(config: Config, query: ResolvedQuery, field: string): Promise<void> {
  const columns: string[] = []
  await forEachLetterTable(config, query, ({ schema }) => columns.push(...(schema ? pathsIn(schema, '') : [])))
  if (columns.includes(field)) return
  const failing = new Set<string>()
  for await (const { path } of faultsOf(config, query)) if (path && failing.size < MOST_FIELDS) failing.add(path)
  const near =
    nearest(field, [...failing]) ?? [...failing].find((path) => path.endsWith(`.${field}`)) ?? nearest(field, columns)
  if (near) throw new FilterError('field', `no letter fails at "${field}"; did you mean "${near}"?`)
}

function pathsIn(type: ColumnType, path: string): string[] {
  if (typeof type === 'string') return [path]
  if (type.type !== 'struct')
    return [path, ...pathsIn(type.type === 'array' ? type.elementType : type.valueType, `${path}[]`)]
  const inner = type.fields.flatMap(({ name, type }) => pathsIn(type, path ? `${path}.${name}` : name))
  return path ? [path, ...inner] : inner
}
