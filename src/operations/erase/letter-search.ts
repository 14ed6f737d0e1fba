import { parse } from 'lossless-json'
import { NonRecoverableEventError, type WithProblems, when } from '../../core/errors.ts'
import { LIMITS } from '../../engine/limits.ts'
import type { DecodedField, ExactJson } from '../../formats/format.ts'
import { epochKey, type LetterOffsets } from '../../letters/filter.ts'
import { withBytesOf } from '../../letters/large-letter.ts'
import { noteIn } from '../../letters/letter-index.ts'
import { readLetterRuns } from '../../letters/read.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import type { SinkOptions } from '../../sink/options.ts'
import type { Table } from '../../table/table.ts'
import { hasFields, KeyReader } from '../letters/keys.ts'
import { locateValue } from '../letters/locate.ts'
import { type DatasetRun, idAt } from '../letters/query.ts'
import { valuesAt } from './field-paths.ts'
import type { KeyTexts } from './keys.ts'
import type { Search } from './search.ts'
import { literalOf } from './wanted.ts'

interface Verdict {
  isMatch: boolean
  key: string
  /** Set if it might match. `holds` says that its bytes have one of the values. */
  doubt?: { id: string; holds: boolean }
  /** The path of its key, if it would match with that in place of the field. */
  namesake?: string
}

const NO_MATCH: Verdict = { isMatch: false, key: '' }

/** The live letters that are to go. */
export interface LetterHits extends WithProblems {
  matching: LetterOffsets
  /** They share a key with something that matches. */
  keyed: LetterOffsets
  count: number
  doubts: { id: string; holds: boolean }[]
  /** For each other letter whose key is one of the values, that key's path. */
  namesakes: string[]
}

/** An event as far as it can be read, with the fields that its row would have. */
interface Reading {
  event: Record<string, ExactJson>
  /** What came before the fault in a value that cannot be read, by path. */
  fragments: Record<string, ExactJson>[]
  lacksKey: boolean
  lacksValue: boolean
}

/** Judges a dataset's letters. Each is decoded once, however often it is asked. */
export class LetterSearch {
  private readonly verdicts = new Map<string, Map<number, Verdict>>()
  private readonly keyReader = new KeyReader()
  private sink: SinkOptions | undefined

  constructor(private readonly search: Search) {}

  /** Adds the keys of those that match to the search's. */
  async find(home: Table, keyTexts: KeyTexts | undefined): Promise<LetterHits> {
    const { dataset, keys, signal } = this.search
    const hits: LetterHits = { matching: new Map(), keyed: new Map(), count: 0, doubts: [], namesakes: [] }
    const live: { epoch: string; offset: number; verdict: Verdict }[] = []
    const onUnreadable = noteIn(hits)
    for await (const run of readLetterRuns(home, await dataset.letters(home), {}, { signal, onUnreadable })) {
      const epoch = epochKey(run, run.epoch)
      const known = this.verdicts.get(epoch) ?? new Map<number, Verdict>()
      this.verdicts.set(epoch, known)
      for (const letter of run.letters) {
        const { offset } = letter
        const judge = () => this.judge({ ...run, dataset }, letter, keyTexts)
        const verdict = known.get(offset) ?? (await withBytesOf([letter], judge, LIMITS.eventBytes + 1))
        known.set(offset, verdict)
        if (verdict !== NO_MATCH) live.push({ epoch, offset, verdict })
        if (verdict.isMatch && verdict.key) keys.add(verdict.key)
      }
    }
    for (const { epoch, offset, verdict } of live) {
      const doomed = verdict.isMatch ? hits.matching : keys.has(verdict.key) ? hits.keyed : undefined
      if (doomed) {
        if (!doomed.has(epoch)) doomed.set(epoch, [])
        doomed.get(epoch)?.push(offset)
        hits.count++
      } else if (verdict.doubt) hits.doubts.push(verdict.doubt)
      else if (verdict.namesake) hits.namesakes.push(verdict.namesake)
    }
    return hits
  }

  private async judge(run: DatasetRun, letter: StoredLetter, keyTexts: KeyTexts | undefined): Promise<Verdict> {
    const { search } = this
    const { added } = search
    const { event, fragments, lacksKey, lacksValue } = await this.read(run, letter)
    const met = new Set<number>()
    const ownKey = keyTexts ? await keyTexts.ofEvent(event) : ''
    let isDoubtful = ownKey === undefined || (lacksKey && keyTexts !== undefined && !ownKey)
    for (const wanted of search.wanted) {
      const values = [...wanted.paths].flatMap((path) => valuesAt([event, ...fragments], path))
      wanted.isSeen ||= values.some((value) => value !== null)
      for (const value of values) for (const number of wanted.inJson(value) ?? []) met.add(number)
      const [top] = wanted.field.split('.')
      isDoubtful ||= top === added.key ? lacksKey : top !== added.headers && lacksValue
      // The field may have been renamed, which is a reason for letters.
      isDoubtful ||= values.length === 0 && textsIn(event).some((text) => wanted.inJson(text))
    }
    const [isMatch, key] = [search.accepts(met), ownKey ?? '']
    if (isMatch) return { isMatch, key }
    if (!isDoubtful) {
      const namesake = this.namesakeIn(event, met)
      return key || namesake ? { isMatch, key, namesake } : NO_MATCH
    }
    const holds = search.conditions.some(({ value }) => letter.contains(Buffer.from(value)))
    return { isMatch, key, doubt: { id: idAt(run, letter.offset), holds } }
  }

  /** A number does not count: a letter without the field is doubtful already, and any other has another value there. */
  private namesakeIn(event: Reading['event'], byFields: Set<number>): string | undefined {
    const { search } = this
    const byKey = search.wanted.flatMap((wanted) =>
      search.keyPathsOf(wanted).flatMap((path) =>
        valuesAt(event, path)
          .flatMap((value) => wanted.inJson(value) ?? [])
          .flatMap((number) => (literalOf(search.conditions[number].value) ? [] : { number, path })),
      ),
    )
    const met = new Set([...byFields, ...byKey.map(({ number }) => number)])
    return met.size >= search.least ? byKey[0]?.path : undefined
  }

  private async read(run: DatasetRun, letter: StoredLetter): Promise<Reading> {
    const { added, dataset } = this.search
    const { value, fields = [] } = letter.value === null ? { value: {} } : await this.readValue(run, letter)
    const key =
      letter.key === null || dataset.config.key !== 'decoded'
        ? { value: letter.key && hexOf(Buffer.from(letter.key, 'base64')) }
        : await this.keyReader.decode(run, letter)
    const headers = letter.headers.map(({ key, value }) => ({ [key]: value && hexOf(value) }))
    const event = {
      ...(hasFields(value) ? value : { value: value ?? [] }),
      [added.key]: 'value' in key ? key.value : null,
      [added.headers]: headers,
      [added.topic]: run.topic,
      [added.partition]: parse(String(run.partition)) as ExactJson,
      [added.offset]: parse(String(letter.offset)) as ExactJson,
    }
    return { event, fragments: fields.map(fragmentOf), lacksKey: 'problem' in key, lacksValue: value === undefined }
  }

  private async readValue(
    run: DatasetRun,
    letter: StoredLetter,
  ): Promise<{ value?: ExactJson; fields?: DecodedField[] }> {
    this.sink ??= await this.search.dataset.sinkOptions({ forLetters: true })
    const located = await locateValue(run, letter, this.sink)
    if ('problem' in located) return {}
    const { writer, frame } = located
    const decode = async () => {
      const value = writer.type.decodeJson(frame)
      return value === undefined ? writer.type.decodeFields(frame) : { value }
    }
    return decode().catch(when(NonRecoverableEventError, () => ({})))
  }
}

const hexOf = (bytes: Buffer) => `0x${bytes.toString('hex')}`

const textsIn = (json: ExactJson): string[] =>
  typeof json === 'string' ? [json] : hasFields(json) || Array.isArray(json) ? Object.values(json).flatMap(textsIn) : []

function fragmentOf({ path, value }: DecodedField): Record<string, ExactJson> {
  const plain = path.replace(/\[\d+\]/g, '').replace(/\["([^"]*)"\]/g, '.$1')
  try {
    return { [plain]: parse(value) as ExactJson }
  } catch {
    // Bytes, or a value that is shortened.
    return { [plain]: value }
  }
}
