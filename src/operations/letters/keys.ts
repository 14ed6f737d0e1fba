import type { Config } from '../../config/load.ts'
import { messageOf } from '../../core/errors.ts'
import { type Log, silentLog } from '../../core/log.ts'
import { AvroFraming, decodeKey } from '../../formats/legacy.ts'
import type { SchemaResolver } from '../../formats/schema-resolver.ts'
import { WriterSchema } from '../../formats/writer-schema.ts'
import { loadShared } from '../../lake/dataset.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { previewBytes } from '../../letters/hex.ts'
import type { LetterRun } from '../../letters/read.ts'
import { slicesOfEvents } from '../../letters/slices.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import { sinkForLetters } from '../../tasks/replay/sink.ts'
import { type KeyValue, printKey } from './key-value.ts'

/** A key for people, in a form that the key filter takes. */
export interface ShownKey {
  /** JSON if it is decoded. Otherwise text in quotes, or hex. */
  text: string
  /** Why an Avro key is not decoded. */
  problem?: string
}

/** `fault` says why the key itself is no Avro value. */
type DecodedKey = { value: KeyValue } | { fault: string }

const MOST_CHARACTERS = 1000

export const hasAvroKeys = ({ dataset }: ConfiguredTable) => dataset.key === 'avro'

/** Reads letters' keys as their datasets do. */
export function keyReader(config: Config, log: Log = silentLog) {
  const tables = new Map<string, Promise<{ resolver: SchemaResolver; framing: AvroFraming }>>()
  /** After one time-out, a page of letters need not wait for fifty more. */
  let outage: string | undefined

  async function open(table: ConfiguredTable) {
    const { resolver } = (await sinkForLetters(await loadShared(config, log), table)).rows
    return { resolver, framing: new AvroFraming(resolver.cache, 'key') }
  }

  /** For a letter that has a key. Rejects if the registry cannot tell its schema. */
  async function decode(table: ConfiguredTable, run: LetterRun, letter: StoredLetter): Promise<DecodedKey> {
    const opening = tables.get(table.name) ?? open(table)
    tables.set(table.name, opening)
    const { resolver, framing } = await opening
    const { topic, partition, epoch } = run
    const { offset, timestamp, headers } = letter
    const key = Buffer.from(letter.key ?? '', 'base64')
    const event = { topic, partition, epoch, offset: BigInt(offset), timestamp, key, value: null, headers }
    const [slice] = slicesOfEvents(run, [event])
    for (;;) {
      const found = framing.locate(slice, 0)
      if (found instanceof WriterSchema) {
        const value = decodeKey(found.type, framing.frame)
        return value === undefined ? { fault: `the key is not what its schema ${found.id} says` } : { value }
      }
      if (found.reason === 'failed') return { fault: found.cause.message }
      const cause = await (found.reason === 'parse' ? found.done : resolver.resolve(found.ref, slice, 0, undefined))
      if (cause) return { fault: cause.message }
    }
  }

  /** Never rejects. */
  async function show(table: ConfiguredTable, run: LetterRun, letter: StoredLetter): Promise<ShownKey> {
    const text = previewBytes(letter.key)
    if (letter.key === null || !hasAvroKeys(table)) return { text }
    if (outage !== undefined) return { text, problem: outage }
    try {
      const key = await decode(table, run, letter)
      if ('fault' in key) return { text, problem: key.fault }
      const printed = printKey(key.value)
      return printed.length > MOST_CHARACTERS ? { text, problem: 'its value is too long to show' } : { text: printed }
    } catch (error) {
      outage = messageOf(error)
      return { text, problem: outage }
    }
  }

  return { decode, show }
}
