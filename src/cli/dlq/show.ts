import { ConfigError } from '../../core/errors.ts'
import { HEX_ROW_BYTES, previewBytes } from '../../letters/hex.ts'
import { LargeLetter } from '../../letters/large-letter.ts'
import type { DecodedLetter } from '../../operations/letters/decode-letter.ts'
import { listLetters } from '../../operations/letters/list.ts'
import { describeLetter, findLetter, type ShownLetter } from '../../operations/letters/show.ts'
import { printLines } from '../terminal.ts'
import { alignColumns, plural, printResult } from '../wording.ts'
import { describeRemedy } from './groups.ts'
import { type DlqOptions, nothingFound, withQuery } from './session.ts'

export async function dlqShow(id: string | undefined, options: DlqOptions & { writerSchema?: string }): Promise<void> {
  await withQuery(options, async (config, query) => {
    const chosen =
      id === undefined ? (await listLetters(config, { ...query, limit: 1 })).letters[0] : { id, dataset: query.dataset }
    if (!chosen) throw new ConfigError(nothingFound(config, query))
    const shown = { ...query, dataset: chosen.dataset, writerSchema: options.writerSchema }
    const run = await findLetter(config, chosen.id, shown)
    const letter = await describeLetter(config, run, shown)
    const [stored] = run.letters
    if (options.json && stored instanceof LargeLetter)
      await printLines([stored.chunks(JSON.stringify({ ...letter, isAbridged: false }))])
    else printResult(letter, options.json, () => describe(letter))
  })
}

const MOST_HEADERS = 100

const section = (title: string, lines: string[]) => ['', title, ...lines.map((line) => `  ${line}`)]

function describe(letter: ShownLetter): string[] {
  const { id, dataset, cause, attempts, remedy, shownKey, headerCount } = letter
  const headers = letter.headers.slice(0, MOST_HEADERS)
  const facts = [
    ['letter', id],
    ['dataset', dataset],
    ['time', letter.timestamp ?? letter.timestampMillis],
    ['cause', `${cause.code}: ${cause.message}`],
    ['schema', cause.schemaId],
    ['field', cause.path],
    ['key', shownKey.text + (shownKey.problem ? ` (not decoded: ${shownKey.problem})` : '')],
    ...headers.map(({ key, value }) => ['header', `${key}: ${previewBytes(value)}`]),
    [
      'headers',
      headerCount > headers.length ? `${headerCount.toLocaleString('en-US')} in all; dlq export has them` : undefined,
    ],
  ]
  const tries = attempts.map(({ startedAt, node, error }) => `${startedAt}  ${node}  ${error}`)
  return [
    ...alignColumns(facts.filter((fact): fact is string[] => fact[1] !== undefined)),
    ...describeFields(letter.decoded, cause),
    ...describeValue(letter),
    ...(tries.length > 0 ? section('Failed attempts', tries) : []),
    ...section('Remedy', describeRemedy(remedy)),
  ]
}

function describeFields({ schema, fields, isCut, isWhole, problem }: DecodedLetter, cause: ShownLetter['cause']) {
  if (!schema) return ['', `Not decoded: ${problem}`]
  const rows = fields.map(({ path, value }) => [path, value])
  if (isCut) rows.push(['…', 'the event has more fields'])
  else if (!isWhole) rows.push([cause.path ?? '', '<- cannot be read'])
  return section(`Fields, read as ${schema.name}`, alignColumns(rows))
}

function describeValue({ valueBytes, hex: rows, cause: { byte: failing } }: ShownLetter): string[] {
  if (valueBytes === null) return []
  const lines = rows.flatMap(({ at, hex, text }) => {
    const line = `${String(at).padStart(8)}  ${hex.join(' ').padEnd(3 * HEX_ROW_BYTES)} ${text}`.trimEnd()
    const column = (failing ?? -1) - at
    if (column < 0 || column >= HEX_ROW_BYTES) return line
    return [line, `${' '.repeat(10 + 3 * column)}^^ byte ${failing}${failing === valueBytes ? ', past the end' : ''}`]
  })
  return section(`Value, ${plural(valueBytes, 'byte')}`, lines)
}
