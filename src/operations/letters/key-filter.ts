import type { Config } from '../../config/load.ts'
import { messageOf, SluiceError } from '../../core/errors.ts'
import { epochKey, type LetterFilter, type LetterOffsets } from '../../letters/filter.ts'
import { previewBytes } from '../../letters/hex.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import { bareText, canonicalKey, type KeyValue, parseKey } from './key-value.ts'
import { hasAvroKeys, keyReader } from './keys.ts'
import { letterTables } from './query.ts'
import { letterRuns, type ResolvedQuery, type TableRun } from './runs.ts'
import { printedBytes } from './written-filter.ts'

type Match = 'exact' | 'loose' | undefined

/** Finds the letters that have the filter's key, where comparing bytes with the text would not do. */
export async function resolveKey(config: Config, query: ResolvedQuery): Promise<LetterFilter> {
  const { filter, log } = query
  const { key: written } = filter
  if (typeof written !== 'string' || filter.withKey) return filter
  const wanted = keyTest(written)
  if (wanted.isPlain && !(await letterTables(config, query.dataset)).some(hasAvroKeys)) return filter

  const reader = keyReader(config, log)
  const found = { exact: new Map() as LetterOffsets, loose: new Map() as LetterOffsets }
  let undecoded = 0
  let outage: { error: unknown } | undefined

  async function matchDecoded(run: TableRun, letter: StoredLetter): Promise<Match> {
    try {
      const key = await reader.decode(run.table, run, letter)
      if ('value' in key) return wanted.matchValue(key.value)
      undecoded++
    } catch (error) {
      outage = { error }
    }
    return undefined
  }

  for await (const run of letterRuns(config, { ...query, filter: { ...filter, key: undefined } })) {
    for (const letter of run.letters) {
      const { key } = letter
      if (key === null) continue
      const match =
        wanted.matchBytes(key) ?? (hasAvroKeys(run.table) && !outage ? await matchDecoded(run, letter) : undefined)
      if (!match) continue
      const name = epochKey(run, run.epoch)
      found[match]
        .set(name, found[match].get(name) ?? [])
        .get(name)
        ?.push(letter.offset)
    }
    if (outage && !wanted.isHex) break
  }
  const withKey = found.exact.size > 0 ? found.exact : found.loose
  // A key that is found by its bytes needs no schema.
  const isByBytes = wanted.isHex && withKey.size > 0
  if (outage && !isByBytes) {
    const reason = `the letters' Avro keys cannot be decoded, so it is not known which match: ${messageOf(outage.error)}`
    throw new SluiceError('SCHEMA_UNAVAILABLE', reason, { cause: outage.error })
  }
  if (undecoded > 0 && !isByBytes)
    log?.warn({ letters: undecoded }, 'some letters have keys that cannot be decoded, which match only by their bytes')
  return { ...filter, withKey }
}

function keyTest(written: string) {
  const text = written.trim()
  const [exact, loose] = [written, printedBytes(text) ?? (text || written)].map((each) =>
    Buffer.from(each).toString('base64'),
  )
  /** A long key is printed as its start and its length. */
  const isCut = /… \(\d+ bytes\)$/.test(text)
  const json = text === 'null' ? undefined : parseKey(text)
  const canonical = json === undefined ? undefined : canonicalKey(json)
  return {
    isPlain: exact === loose && !isCut,
    isHex: /^0x/i.test(text),
    matchBytes(base64: string): Match {
      if (base64 === exact) return 'exact'
      return base64 === loose || (isCut && previewBytes(base64) === text) ? 'loose' : undefined
    },
    matchValue(value: KeyValue): Match {
      const bare = bareText(value)
      if (bare === written) return 'exact'
      const isLoose = (text !== '' && bare === text) || (typeof json === 'string' && bare === json)
      if (canonical === canonicalKey(value)) return typeof json === 'string' ? 'loose' : 'exact'
      return isLoose ? 'loose' : undefined
    },
  }
}
