import type { Config } from '../../config/load.ts'
import { nearest, suggest } from '../../config/problems.ts'
import { readsTopic } from '../../config/routing.ts'
import { readTime, WRITTEN_TIME } from '../../config/schema/values.ts'
import { CAUSE_CODES, ConfigError } from '../../core/errors.ts'
import { type ColumnType, innerType } from '../../engine/types.ts'
import { type Dataset, type Lake, openLake } from '../../lake/lake.ts'
import { FilterError, type LetterFilter, NONE, wordingOf } from '../../letters/filter.ts'
import { printedBytes, unquoted } from '../../letters/hex.ts'
import { readPositions } from '../../table/positions.ts'
import { refuseHiddenSearch } from './hidden.ts'
import { resolveKey } from './keys.ts'
import {
  cachedRuns,
  type LetterQuery,
  letterTables,
  type ResolvedQuery,
  reportUnreadable,
  type WrittenFilter,
} from './query.ts'

/** Garbage may name any number of fields. */
const MOST_FIELDS = 1000

/**
 * Decides what a written filter means. A text means itself if some letter has exactly that. Only otherwise is it taken
 * loosely: without stray spaces, as a page prints it, or as a part of a message.
 *
 * @param erases refuses a loose message or text, as a purge that is run twice would then erase other letters
 * @param searchesHidden for those who get whole letters or change them, from whom field rules hide nothing
 */
export async function resolveQuery<Query extends LetterQuery>(
  config: Config,
  written: Query,
  { erases = false, searchesHidden = erases }: { erases?: boolean; searchesHidden?: boolean } = {},
): Promise<ResolvedQuery<Query>> {
  const filter = letterFilterOf(written.filter ?? {})
  checkNames(written.filter ?? {}, Object.keys(filter))
  const { id, topic, partition, schemaId, field, message, contains } = filter
  const lake = await openLake(config, { log: written.log })
  const dataset = written.dataset?.trim()
  await checkLetterTopic(lake, topic, { ...written, dataset })
  const query = { ...written, dataset, filter, datasets: await letterTables(lake, dataset) }
  if (!searchesHidden) refuseHiddenSearch(filter, query.datasets)
  // Other conditions are left out, so that narrowing a search does not change what its texts mean.
  const having = (only: LetterFilter) => ({ ...query, filter: { id, topic, partition, ...only } })
  const first = async (only: LetterFilter) => {
    for await (const cause of causesOf(having(only))) return cause
    return undefined
  }

  if (/^0\d{1,9}$/.test(schemaId ?? '') && !(await first({ schemaId }))) filter.schemaId = String(Number(schemaId))

  if (field !== undefined && field !== NONE && !(await first({ field }))) await checkField(having({}), field)

  if (message?.trim() && filter.messagePart === undefined && !(await first({ message }))) {
    const text = unquoted(message.trim())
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

  return { ...query, filter: await resolveKey(query) }
}

/** A program's misspelt condition would be no condition, and a purge would erase everything. */
function checkNames(filter: object, known: string[]): void {
  const unknown = Object.keys(filter).find((name) => !known.includes(name))
  if (unknown !== undefined) throw new ConfigError(`filter.${unknown}: unknown key; ${suggest(unknown, known)}`)
}

/** Undefined if the text has no other reading. */
function looseBytes(written: string): Buffer | undefined {
  const text = unquoted(written.trim())
  const isHexDump = /^[\da-f]{2}( +[\da-f]{2})+$/i.test(text)
  const bytes = isHexDump ? Buffer.from(text.replaceAll(' ', ''), 'hex') : (printedBytes(text) ?? Buffer.from(text))
  return bytes.length === 0 || bytes.equals(Buffer.from(written)) ? undefined : bytes
}

async function* causesOf(query: ResolvedQuery) {
  for await (const { known, letters } of cachedRuns(query))
    yield* known?.map(({ cause }) => cause) ?? new Set(letters.map(({ sharedCause }) => sharedCause))
}

async function* openEach(datasets: Dataset[], query: LetterQuery) {
  for (const dataset of datasets) {
    try {
      yield await dataset.open()
    } catch (error) {
      reportUnreadable(query, dataset, error)
    }
  }
}

/** A misspelt topic must not pass for one without letters. A table also knows its files, and topics that it once read. */
export async function checkLetterTopic(lake: Lake, topic: string | undefined, query: LetterQuery): Promise<void> {
  const { datasets } = lake.config
  if (topic === undefined || datasets.some((each) => readsTopic(each, topic))) return
  const known = new Set(datasets.flatMap(({ topics }) => topics.map(({ name }) => name)))
  for await (const table of openEach(await letterTables(lake, query.dataset), query))
    for (const position of readPositions(table).values()) known.add(position.topic)
  if (known.has(topic)) return
  const near = nearest(topic, [...known])
  const hint = near ? `; did you mean "${near}"?` : ''
  throw new FilterError('topic', `no dataset reads "${topic}", or has read it${hint}`)
}

/**
 * For a field at which no letter fails. Unless letters fail inside it, that is no mistake if a table has it, or if it
 * is like no known one.
 */
async function checkField(query: ResolvedQuery, field: string): Promise<void> {
  const columns: string[] = []
  for await (const { schema } of openEach(query.datasets, query)) if (schema) columns.push(...pathsIn(schema, ''))
  const paths = new Set<string>()
  for await (const { path } of causesOf(query)) if (path && paths.size < MOST_FIELDS) paths.add(path)
  const failing = [...paths]
  const inner = failing.find((path) => path.startsWith(`${field}.`) || path.startsWith(`${field}[`))
  if (!inner && columns.includes(field)) return
  const near =
    inner ?? nearest(field, failing) ?? failing.find((path) => path.endsWith(`.${field}`)) ?? nearest(field, columns)
  if (near) throw new FilterError('field', `no letter fails at "${field}"; did you mean "${near}"?`)
}

function pathsIn(type: ColumnType, path: string): string[] {
  if (typeof type === 'string') return [path]
  if (type.type !== 'struct') return [path, ...pathsIn(innerType(type), `${path}[]`)]
  const inner = type.fields.flatMap(({ name, type }) => pathsIn(type, path ? `${path}.${name}` : name))
  return path ? [path, ...inner] : inner
}

/** Reads what needs no look at the letters. A key, a message and a text to look for stay as they are. */
export function letterFilterOf(written: WrittenFilter): LetterFilter {
  const { id, topic, schemaId, field, message, messagePart, key, withKey, contains } = written
  const [since, until] = [millisOf(written.since, 'since'), millisOf(written.until, 'until')]
  if (since !== undefined && until !== undefined && since >= until)
    throw new FilterError('since', (name) => `must be earlier than ${name('until')}, or no letter can match`)
  return {
    id: Array.isArray(id) ? id.map((each) => each.trim()) : id?.trim(),
    topic: topic?.trim(),
    partition: partitionOf(written.partition),
    cause: causeOf(written.cause),
    schemaId: schemaId?.trim(),
    field: field?.trim(),
    ...{ message, messagePart, since, until, key, withKey, contains },
  }
}

function millisOf(time: number | string | undefined, option: string): number | undefined {
  if (typeof time !== 'string') return time
  const millis = readTime(time)
  if (millis === undefined) throw new FilterError(option, `must be ${WRITTEN_TIME}`)
  return millis
}

function partitionOf(partition: number | string | undefined): number | undefined {
  if (typeof partition !== 'string') return partition
  if (/^\s*\d{1,10}\s*$/.test(partition)) return Number(partition)
  throw new FilterError('partition', 'must be a whole number')
}

function causeOf(text: string | undefined): string | undefined {
  if (text === undefined) return undefined
  const code = CAUSE_CODES.find((each) => each === text.trim().toUpperCase())
  if (!code) throw new FilterError('cause', `is no cause's code; ${suggest(text.trim(), CAUSE_CODES)}`)
  return code
}
