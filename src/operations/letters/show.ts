import type { Config } from '../../config/load.ts'
import { ConfigError, messageOf } from '../../core/errors.ts'
import { silentLog } from '../../core/log.ts'
import { headerCountAt, VALUE_LENGTH, VALUE_START } from '../../core/slice.ts'
import { LIMITS } from '../../engine/limits.ts'
import { loadShared } from '../../lake/dataset.ts'
import { type HexRow, hexRows } from '../../letters/hex.ts'
import { LargeLetter } from '../../letters/large-letter.ts'
import type { Letter } from '../../letters/letter.ts'
import { slicesOfLetters } from '../../letters/slices.ts'
import { loadWriterSchema, sinkForLetters } from '../../tasks/replay/sink.ts'
import { type DecodedLetter, decodeLetter, notDecoded } from './decode-letter.ts'
import { keyReader, type ShownKey } from './keys.ts'
import { LeftOut, throwIfAny } from './left-out.ts'
import { type LetterQuery, UnknownLetterError } from './query.ts'
import { type Remedy, remedyFor } from './remedy.ts'
import { resolveQuery } from './resolve-query.ts'
import { letterRuns, type TableRun } from './runs.ts'

export interface ShowQuery extends LetterQuery {
  /** An `.avsc` file to decode the value with, in place of the schema that it names. */
  writerSchema?: string
}

/** The failing byte is `cause.byte`. */
export interface ShownLetter extends Letter {
  /** The table that keeps it. */
  dataset: string
  /** The letter is over 4 MiB, and `key`, `value` and `headers` may be only beginnings. `exportLetters` has them whole. */
  isAbridged: boolean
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
  return describeLetter(config, await findLetter(config, id, query), query)
}

/** The run that holds only this letter. What cannot be read matters only if the letter is nowhere else. */
export async function findLetter(config: Config, id: string, written: LetterQuery): Promise<TableRun> {
  const { onUnreadable, problems } = new LeftOut()
  const query = await resolveQuery(config, { ...written, onUnreadable, filter: { ...written.filter, id } })
  const found: TableRun[] = []
  for await (const run of letterRuns(config, query)) found.push(run)
  if (found.length === 1) return found[0]
  if (found.length > 1)
    throw new ConfigError(
      `--dataset: say which letter ${id} to show: ${found.map(({ table }) => table.name).join(', ')}`,
    )
  throwIfAny(problems)
  throw new UnknownLetterError(id)
}

export async function describeLetter(config: Config, run: TableRun, query: ShowQuery): Promise<ShownLetter> {
  const writerSchema = await loadWriterSchema(query.writerSchema)
  const [stored] = run.letters
  const letter = stored.parse()
  const { valueBytes } = stored
  async function readBytes() {
    const decoded = await loadShared(config, query.log ?? silentLog)
      .then((shared) => sinkForLetters(shared, run.table))
      .then(({ rows }) => decodeLetter(run, rows, writerSchema))
      .catch((error) => notDecoded(messageOf(error)))
    const [slice] = slicesOfLetters(run, [stored])
    const { bytes, spans, commonHeaders } = slice
    const value = bytes.subarray(spans[VALUE_START], spans[VALUE_START] + Math.max(0, spans[VALUE_LENGTH]))
    const hex = valueBytes ? hexRows(value, letter.cause.byte) : []
    return { decoded, hex, headerCount: commonHeaders?.length ?? headerCountAt(slice, 0) }
  }
  return {
    ...letter,
    dataset: run.table.name,
    isAbridged: stored instanceof LargeLetter,
    valueBytes,
    ...(await stored.withBytes(readBytes, LIMITS.eventBytes)),
    shownKey: await keyReader(config, query.log).show(run.table, run, stored),
    remedy: remedyFor({ ...letter.cause, topic: letter.topic }, run.table, { filter: { id: letter.id } }),
  }
}
