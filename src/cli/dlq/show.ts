import { ConfigError } from '../../core/errors.ts'
import { listLetters } from '../../daemon/dlq/list.ts'
import { type ShownLetter, showLetter } from '../../daemon/dlq/show.ts'
import { HEX_ROW_BYTES, hexRows, previewBytes } from '../../dead-letters/hex.ts'
import type { DecodedLetter } from '../../replay/decode-letter.ts'
import { alignColumns, plural, printResult } from '../wording.ts'
import { describeRemedy } from './groups.ts'
import { type DlqOptions, nothingFound, openQuery } from './session.ts'

export async function dlqShow(id: string | undefined, options: DlqOptions & { writerSchema?: string }): Promise<void> {
  const { config, query } = await openQuery(options)
  const chosen =
    id === undefined ? (await listLetters(config, { ...query, limit: 1 })).letters[0] : { id, dataset: query.dataset }
  if (!chosen) throw new ConfigError(nothingFound(config, query))
  const letter = await showLetter(config, chosen.id, {
    ...query,
    dataset: chosen.dataset,
    writerSchema: options.writerSchema,
  })
  printResult(letter, options.json, () => describe(letter))
}

const section = (title: string, lines: string[]) => ['', title, ...lines.map((line) => `  ${line}`)]

function describe(letter: ShownLetter): string[] {
  const { id, dataset, cause, headers, attempts, remedy, shownKey } = letter
  const facts = [
    ['letter', id],
    ['dataset', dataset],
    ['time', letter.timestamp ?? letter.timestampMillis],
    ['cause', `${cause.code}: ${cause.message}`],
    ['schema', cause.schemaId],
    ['field', cause.path],
    ['key', shownKey.text + (shownKey.problem ? ` (not decoded: ${shownKey.problem})` : '')],
    ...headers.map(({ key, value }) => ['header', `${key}: ${previewBytes(value)}`]),
  ]
  const tries = attempts.map(({ startedAt, node, error }) => `${startedAt}  ${node}  ${error}`)
  return [
    ...alignColumns(facts.filter((fact): fact is string[] => fact[1] !== undefined)),
    ...describeFields(letter.decoded, cause),
    ...(letter.value === null ? [] : describeValue(Buffer.from(letter.value, 'base64'), cause.byte)),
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

function describeValue(bytes: Buffer, failing: number | undefined): string[] {
  const title = `Value, ${plural(bytes.length, 'byte')}`
  if (bytes.length === 0) return ['', title]
  const lines = hexRows(bytes, failing).flatMap(({ at, hex, text }) => {
    const line = `${String(at).padStart(8)}  ${hex.join(' ').padEnd(3 * HEX_ROW_BYTES)} ${text}`.trimEnd()
    const column = (failing ?? -1) - at
    if (column < 0 || column >= HEX_ROW_BYTES) return line
    return [line, `${' '.repeat(10 + 3 * column)}^^ byte ${failing}${failing === bytes.length ? ', past the end' : ''}`]
  })
  return section(title, lines)
}
