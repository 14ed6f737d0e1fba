import { isLosslessNumber, parse, stringify } from 'lossless-json'
import { messageOf, NonRecoverableEventError, SluiceError } from '../../core/errors.ts'
import type { ExactJson } from '../../formats/format.ts'
import { BuiltInFraming } from '../../formats/framing.ts'
import type { SchemaResolver } from '../../formats/schema-resolver.ts'
import type { Dataset } from '../../lake/lake.ts'
import { epochKey, type LetterFilter, type LetterOffsets } from '../../letters/filter.ts'
import { previewBytes, printedBytes, unquoted } from '../../letters/hex.ts'
import { slicesOfEvents } from '../../letters/slices.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import { HIDDEN, hidesKey } from './hidden.ts'
import { type DatasetRun, letterRuns, type ResolvedQuery } from './query.ts'

/** A key for people, in a form that the key filter takes. */
export interface ShownKey {
  /** JSON if it is decoded. Otherwise text in quotes, or hex. */
  text: string
  /** Why a key is not decoded. */
  problem?: string
  /** By the dataset's field rules. No filter takes its text. */
  isHidden?: true
}

/** `problem` says why the key itself cannot be decoded. */
type DecodedKey = { value: ExactJson } | { problem: string }

const MOST_CHARACTERS = 1000

const decodesKeys = ({ config }: Dataset) => config.key === 'decoded'

/** Reads letters' keys as their datasets do. */
export class KeyReader {
  private readonly resolvers = new Map<Dataset, Promise<SchemaResolver>>()
  /** After one time-out, a page of letters need not wait for fifty more. */
  private outage: string | undefined

  /** For a letter that has a key. Rejects if the registry cannot tell its schema. */
  async decode(run: DatasetRun, letter: StoredLetter): Promise<DecodedKey> {
    const { dataset, topic, partition, epoch } = run
    const loading =
      this.resolvers.get(dataset) ?? dataset.sinkOptions({ forLetters: true }).then(({ rows }) => rows.resolver)
    this.resolvers.set(dataset, loading)
    const resolver = await loading
    const framing = new BuiltInFraming(resolver.cache, 'key', undefined, dataset.config.parser.type === 'json')
    const { offset, timestamp, headers } = letter
    const key = Buffer.from(letter.key ?? '', 'base64')
    const event = { topic, partition, epoch, offset: BigInt(offset), timestamp, key, value: null, headers }
    const found = await resolver.locate(framing, slicesOfEvents(run, [event])[0], epoch)
    if (found instanceof NonRecoverableEventError) return { problem: found.message }
    const value = found.type.decodeJson(framing.frame)
    return value === undefined ? { problem: `the key is not what its schema ${found.id} says` } : { value }
  }

  /** Never rejects. */
  async show(run: DatasetRun, letter: StoredLetter): Promise<ShownKey> {
    if (letter.key !== null && hidesKey(run.dataset)) return { text: HIDDEN, isHidden: true }
    const text = previewBytes(letter.key)
    if (letter.key === null || !decodesKeys(run.dataset)) return { text }
    if (this.outage !== undefined) return { text, problem: this.outage }
    try {
      const key = await this.decode(run, letter)
      if ('problem' in key) return { text, ...key }
      const printed = stringify(key.value) as string
      return printed.length > MOST_CHARACTERS ? { text, problem: 'its value is too long to show' } : { text: printed }
    } catch (error) {
      this.outage = messageOf(error)
      return { text, problem: this.outage }
    }
  }
}

type Match = 'exact' | 'loose' | undefined

/** Finds the letters that have the filter's key, where comparing bytes with the text would not do. */
export async function resolveKey(query: ResolvedQuery): Promise<LetterFilter> {
  const { filter, log } = query
  const { key: written } = filter
  if (typeof written !== 'string' || filter.withKey) return filter
  const wanted = keyTest(written)
  if (wanted.isPlain && !query.datasets.some(decodesKeys)) return filter

  const reader = new KeyReader()
  const found = { exact: new Map() as LetterOffsets, loose: new Map() as LetterOffsets }
  let undecoded = 0
  let outage: { error: unknown } | undefined

  async function matchDecoded(run: DatasetRun, letter: StoredLetter): Promise<Match> {
    try {
      const key = await reader.decode(run, letter)
      if ('value' in key) return wanted.matchValue(key.value)
      undecoded++
    } catch (error) {
      outage = { error }
    }
    return undefined
  }

  for await (const run of letterRuns({ ...query, filter: { ...filter, key: undefined } })) {
    for (const letter of run.letters) {
      const { key } = letter
      if (key === null) continue
      const match =
        wanted.matchBytes(key) ?? (decodesKeys(run.dataset) && !outage ? await matchDecoded(run, letter) : undefined)
      if (!match) continue
      const name = epochKey(run, run.epoch)
      const offsets = found[match].get(name) ?? []
      found[match].set(name, offsets)
      offsets.push(letter.offset)
    }
    if (outage && !wanted.isHex) break
  }
  const withKey = found.exact.size > 0 ? found.exact : found.loose
  // A key that is found by its bytes needs no schema.
  const isByBytes = wanted.isHex && withKey.size > 0
  if (outage && !isByBytes) {
    const reason = `the letters' keys cannot be decoded, so it is not known which match: ${messageOf(outage.error)}`
    throw new SluiceError('SCHEMA_UNAVAILABLE', reason, { cause: outage.error })
  }
  if (undecoded > 0 && !isByBytes)
    log?.warn({ letters: undecoded }, 'some letters have keys that cannot be decoded, which match only by their bytes')
  return { ...filter, withKey }
}

function keyTest(written: string) {
  const text = unquoted(written.trim())
  const [exact, loose] = [written, printedBytes(text) ?? (text || written)].map((each) =>
    Buffer.from(each).toString('base64'),
  )
  /** A long key is printed as its start and its length. */
  const isShortened = /… \(\d+ bytes\)$/.test(text)
  const json = text === 'null' ? undefined : parseKey(text)
  const canonical = json === undefined ? undefined : canonicalKey(json)
  return {
    isPlain: exact === loose && !isShortened,
    isHex: /^0x/i.test(text),
    matchBytes(base64: string): Match {
      if (base64 === exact) return 'exact'
      return base64 === loose || (isShortened && previewBytes(base64) === text) ? 'loose' : undefined
    },
    matchValue(value: ExactJson): Match {
      const bare = bareText(value)
      if (bare === written) return 'exact'
      const isLoose = (text !== '' && bare === text) || (typeof json === 'string' && bare === json)
      if (canonical === canonicalKey(value)) return typeof json === 'string' ? 'loose' : 'exact'
      return isLoose ? 'loose' : undefined
    },
  }
}

function parseKey(text: string): ExactJson | undefined {
  try {
    return parse(text) as ExactJson
  } catch {
    return undefined
  }
}

export const hasFields = (value: ExactJson | undefined): value is Record<string, ExactJson> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !isLosslessNumber(value)

/** A scalar's text, or that of a record's only field, as in the `{"id":111}` of change capture. */
function bareText(value: ExactJson): string | undefined {
  if (value === null || Array.isArray(value)) return undefined
  if (!hasFields(value)) return String(value)
  const fields = Object.values(value)
  return fields.length === 1 ? bareText(fields[0]) : undefined
}

/** The same for keys that differ only in the order of their fields, or in quotes around a number. */
function canonicalKey(value: ExactJson): string {
  if (Array.isArray(value)) return `[${value.map(canonicalKey)}]`
  if (!hasFields(value)) return value === null ? 'null' : JSON.stringify(String(value))
  const fields = Object.entries(value).map(([name, each]) => `${JSON.stringify(name)}:${canonicalKey(each)}`)
  return `{${fields.sort()}}`
}
