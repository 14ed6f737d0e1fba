import type { Config } from '../../config/load.ts'
import { ConfigError, messageOf } from '../../core/errors.ts'
import { silentLog } from '../../core/log.ts'
import type { Letter } from '../../dead-letters/letter.ts'
import { type DecodedLetter, decodeLetter, notDecoded } from '../../replay/decode-letter.ts'
import { loadShared } from '../dataset.ts'
import { keyReader, type ShownKey } from './keys.ts'
import { type LetterQuery, UnknownLetterError } from './query.ts'
import { type Remedy, remedyFor } from './remedy.ts'
import { resolveQuery } from './resolve-query.ts'
import { letterRuns, type TableRun } from './runs.ts'
import { loadWriterSchema, sinkForLetters } from './sink.ts'

export interface ShowQuery extends LetterQuery {
  /** An `.avsc` file to decode the value with, in place of the schema that it names. */
  writerSchema?: string
}

/** The failing byte is `cause.byte`. */
export interface ShownLetter extends Letter {
  /** The table that keeps it. */
  dataset: string
  shownKey: ShownKey
  decoded: DecodedLetter
  remedy: Remedy
}

/** One letter, decoded as far as it can be. A registry that is down costs only the decoding. */
export async function showLetter(config: Config, id: string, written: ShowQuery = {}): Promise<ShownLetter> {
  const query = await resolveQuery(config, { ...written, filter: { ...written.filter, id } })
  const writerSchema = await loadWriterSchema(query.writerSchema)
  const found: TableRun[] = []
  for await (const run of letterRuns(config, query)) found.push(run)
  if (found.length === 0) throw new UnknownLetterError(id)
  if (found.length > 1)
    throw new ConfigError(
      `--dataset: say which letter ${id} to show: ${found.map(({ table }) => table.name).join(', ')}`,
    )
  const [run] = found
  const decoded = await loadShared(config, query.log ?? silentLog)
    .then((shared) => sinkForLetters(shared, run.table))
    .then(({ rows }) => decodeLetter(run, rows, writerSchema))
    .catch((error) => notDecoded(messageOf(error)))
  const letter = run.letters[0].parse()
  const shownKey = await keyReader(config, query.log).show(run.table, run, run.letters[0])
  const remedy = remedyFor({ ...letter.cause, topic: letter.topic }, run.table, { filter: { id: letter.id } })
  return { ...letter, dataset: run.table.name, shownKey, decoded, remedy }
}
