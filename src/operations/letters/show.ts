import type { Config } from '../../config/load.ts'
import { ConfigError, messageOf } from '../../core/errors.ts'
import { headerCountAt, VALUE_LENGTH, VALUE_START } from '../../core/slice.ts'
import { LIMITS } from '../../engine/limits.ts'
import type { DecodedFields } from '../../formats/format.ts'
import type { WriterSchema } from '../../formats/writer-schema.ts'
import { type HexRow, hexRows } from '../../letters/hex.ts'
import { LargeLetter, withBytesOf } from '../../letters/large-letter.ts'
import { slicesOfLetters } from '../../letters/slices.ts'
import type { Letter } from '../../letters/stored-letter.ts'
import type { SinkOptions } from '../../sink/options.ts'
import { loadWriterSchema } from '../../tasks/replay/replay.ts'
import { withHiddenFields, withoutHidden } from './hidden.ts'
import { KeyReader, type ShownKey } from './keys.ts'
import { listLetters } from './list.ts'
import { locateValue } from './locate.ts'
import { type DatasetRun, LeftOut, type LetterQuery, letterRuns, throwIfAny, UnknownLetterError } from './query.ts'
import { type Remedy, remedyFor } from './remedy.ts'
import { resolveQuery } from './resolve-query.ts'

export interface ShowQuery extends LetterQuery {
  /** A schema's file to decode the value with, in place of the schema that it names. */
  writerSchema?: string
}

/** The failing byte is `cause.byte`. */
export interface ShownLetter extends Letter {
  /** The table that keeps it. */
  dataset: string
  /** The letter is over 4 MiB, and `key`, `value` and `headers` may be only beginnings. `exportLetters` has them whole. */
  isAbridged: boolean
  /** The dataset has field rules, so `value` is null, and so are a ruled key and ruled headers' values. */
  isHidden?: true
  valueBytes: number | null
  headerCount: number
  /** The value's start, or its bytes around the failing one. */
  hex: HexRow[]
  shownKey: ShownKey
  decoded: DecodedLetter
  remedy: Remedy
}

/** One letter, decoded as far as it can be. A registry that is down costs only the decoding. */
export async function showLetter(config: Config, id: string, query: ShowQuery = {}): Promise<ShownLetter> {
  return describeLetter(await findLetter(config, id, query), query)
}

/** The same, with the letter as it is stored. Without an id, it is the first that the query finds, if there is one. */
export async function showStoredLetter(config: Config, id: string | undefined, query: ShowQuery) {
  const chosen =
    id === undefined ? (await listLetters(config, { ...query, limit: 1 })).letters[0] : { id, dataset: query.dataset }
  if (!chosen) return undefined
  const run = await findLetter(config, chosen.id, { ...query, dataset: chosen.dataset })
  return { letter: await describeLetter(run, query), stored: run.letters[0] }
}

/** The run that holds only this letter. What cannot be read matters only if the letter is nowhere else. */
async function findLetter(config: Config, id: string, written: LetterQuery): Promise<DatasetRun> {
  const { onUnreadable, problems } = new LeftOut()
  const query = await resolveQuery(config, { ...written, onUnreadable, filter: { ...written.filter, id } })
  const found: DatasetRun[] = []
  for await (const run of letterRuns(query)) found.push(run)
  if (found.length === 1) return found[0]
  if (found.length > 1)
    throw new ConfigError(
      `--dataset: say which letter ${id} to show: ${found.map(({ dataset }) => dataset.name).join(', ')}`,
    )
  throwIfAny(problems)
  throw new UnknownLetterError(id)
}

async function describeLetter(run: DatasetRun, query: ShowQuery): Promise<ShownLetter> {
  const writerSchema = await loadWriterSchema(query.writerSchema)
  const [stored] = run.letters
  const letter = withoutHidden(stored.parse(), run.dataset)
  const { valueBytes } = stored
  async function readBytes() {
    const decoded = await run.dataset
      .sinkOptions({ forLetters: true })
      .then((sink) => decodeLetter(run, sink, writerSchema))
      .catch((error) => notDecoded(messageOf(error)))
    const [slice] = slicesOfLetters(run, [stored])
    const { bytes, spans, commonHeaders } = slice
    const value = bytes.subarray(spans[VALUE_START], spans[VALUE_START] + Math.max(0, spans[VALUE_LENGTH]))
    const hex = valueBytes && !letter.isHidden ? hexRows(value, letter.cause.byte) : []
    return { decoded, hex, headerCount: commonHeaders?.length ?? headerCountAt(slice, 0) }
  }
  return {
    ...letter,
    dataset: run.dataset.name,
    isAbridged: stored instanceof LargeLetter,
    valueBytes,
    ...(await withBytesOf([stored], readBytes, LIMITS.eventBytes)),
    shownKey: await new KeyReader().show(run, stored),
    remedy: remedyFor({ ...letter.cause, topic: letter.topic }, run.dataset, { filter: { id: letter.id } }),
  }
}

export interface DecodedLetter extends DecodedFields {
  /** The schema that the value was read with. */
  schema?: { id: string; name: string }
  /** Why it was not read at all. */
  problem?: string
}

const notDecoded = (problem: string): DecodedLetter => ({ fields: [], isCut: false, isWhole: false, problem })

async function decodeLetter(run: DatasetRun, sink: SinkOptions, given?: WriterSchema): Promise<DecodedLetter> {
  const { rows } = sink
  const [letter] = run.letters
  const located = await locateValue(run, letter, sink, given)
  if ('problem' in located) return notDecoded(located.problem)
  const { writer: found, frame } = located
  const decoded = found.type.decodeFields(frame)
  const isSound = !given && (decoded.isWhole || decoded.isCut) && letter.sharedCause.code !== 'MALFORMED_BODY'
  const shown = await withHiddenFields(decoded, found, { dataset: run.dataset, shape: rows.shape, isSound })
  return { schema: { id: found.id, name: found.type.description }, ...shown }
}
