import { isAscii } from 'node:buffer'
import type { Event, Header } from '../core/event.ts'
import type { PartitionName } from '../core/source.ts'
import type { Letter } from './letter.ts'

/** A cause without its byte, which many letters share. */
export type Fault = Omit<Letter['cause'], 'byte'>

/** What the letters of one file have in common. */
interface Sheet extends PartitionName {
  epoch: number
  text: string
  faults: Map<string, Fault>
  /** Neighbours mostly share these, and comparing is quicker than hashing or parsing. */
  lastFault?: { json: string; fault: Fault }
  lastDay?: { text: string; millis: number }
}

export const sheetOf = (text: string, { topic, partition }: PartitionName, epoch: number): Sheet => ({
  topic,
  partition,
  epoch,
  text,
  faults: new Map(),
  lastFault: undefined,
  lastDay: undefined,
})

const OFFSET = ',"offset":"'
const TIMESTAMP = ',"timestamp":'
const MILLIS = 'null,"timestampMillis":"'
export const KEY = ',"key":'
export const VALUE = ',"value":'
export const HEADERS = ',"headers":'
export const CAUSE = ',"cause":'
const BYTE = ',"byte":'
const ATTEMPTS = ',"attempts":['
const QUOTE = 34
const ZERO = 48

/**
 * One line of a letter file, parsed only as far as it is asked about, which is several times faster than `JSON.parse`.
 * The file's checksum vouches for the order of the properties, and no JSON string can hold a comma and a bare quote.
 */
export class StoredLetter {
  readonly offset: number
  private readonly afterOffset: number
  private keyAt = 0
  private valueAt = 0
  private headersAt = 0
  private causeAt = 0

  protected constructor(
    protected readonly sheet: Sheet,
    private readonly start: number,
    private readonly end: number,
  ) {
    const from = sheet.text.indexOf(OFFSET, start) + OFFSET.length
    this.afterOffset = sheet.text.indexOf('"', from)
    this.offset = Number(sheet.text.slice(from, this.afterOffset))
  }

  static allIn(bytes: Buffer, source: PartitionName, epoch: number): StoredLetter[] {
    const text = bytes.toString(isAscii(bytes) ? 'latin1' : 'utf8')
    const sheet = sheetOf(text, source, epoch)
    const letters: StoredLetter[] = []
    for (let start = 0, end = text.indexOf('\n'); end >= 0; start = end + 1, end = text.indexOf('\n', start)) {
      letters.push(new StoredLetter(sheet, start, end))
    }
    return letters
  }

  /** Without its line feed. */
  get line(): string {
    return this.sheet.text.slice(this.start, this.end)
  }

  get size(): number {
    return this.end - this.start
  }

  /** In milliseconds. */
  get timestamp(): number | null {
    const { text } = this.sheet
    const at = text.indexOf(TIMESTAMP, this.afterOffset) + TIMESTAMP.length
    if (text.charCodeAt(at) === QUOTE) return this.timeAt(at + 1)
    return text.startsWith(MILLIS, at) ? Number(this.quoted(at + MILLIS.length - 1)) : null
  }

  /** In base64. */
  get key(): string | null {
    return this.quoted(this.locate().keyAt)
  }

  /** In base64. */
  get value(): string | null {
    return this.quoted(this.locate().valueAt)
  }

  get valueBytes(): number | null {
    const { value } = this
    return value === null ? null : Buffer.byteLength(value, 'base64')
  }

  /** Enough for the key, the value and the headers, whose names may take three bytes for each character. */
  get mostEventBytes(): number {
    const { keyAt, headersAt, causeAt } = this.locate()
    return Math.ceil(0.75 * (headersAt - keyAt)) + 3 * (causeAt - CAUSE.length - headersAt)
  }

  get headersJson(): string {
    return this.sheet.text.slice(this.locate().headersAt, this.causeAt - CAUSE.length)
  }

  get headers(): Header[] {
    const json = this.headersJson
    return json === '[]' ? [] : JSON.parse(json).map(headerOf)
  }

  /** Letters of one file that share a fault get the same object. */
  get fault(): Fault {
    const { text, faults, lastFault } = this.sheet
    const { causeAt } = this.locate()
    const close = text.indexOf(ATTEMPTS, causeAt) - 1
    const comma = text.lastIndexOf(',', close)
    const json = text.slice(
      causeAt,
      text.charCodeAt(close - 1) !== QUOTE && text.startsWith(BYTE, comma) ? comma : close,
    )
    if (json === lastFault?.json) return lastFault.fault
    let fault = faults.get(json)
    if (!fault) {
      fault = JSON.parse(`${json}}`) as Fault
      faults.set(json, fault)
    }
    this.sheet.lastFault = { json, fault }
    return fault
  }

  get cause(): Letter['cause'] {
    const { text } = this.sheet
    const { causeAt } = this.locate()
    return JSON.parse(text.slice(causeAt, text.indexOf(ATTEMPTS, causeAt)))
  }

  /** Whether its schema was never found, so that its bytes may or may not begin with a schema's id. */
  get lacksSchema(): boolean {
    const { code, schemaId } = this.fault
    return code === 'MISSING_SCHEMA' || schemaId === undefined
  }

  /**
   * The whole line, to print. That of a `LargeLetter` comes in chunks, with its line feed.
   * @param outline in place of the line that is held
   */
  printed(outline = this.line): string | AsyncIterable<Buffer> {
    return outline
  }

  /** Of a `LargeLetter`, only the outline. */
  parse(): Letter {
    return JSON.parse(this.line)
  }

  async whole(): Promise<Letter> {
    return this.parse()
  }

  /**
   * Does work that calls `event` or `contains`, or makes a slice. Only a `LargeLetter` has anything to load for it.
   * @param _most how much of the key, and of the value, is enough
   */
  async withBytes<T>(work: () => T | Promise<T>, _most?: number): Promise<T> {
    return work()
  }

  /** In the key, the value or a header's value. */
  contains(needle: Buffer): boolean {
    const { key, value, headers } = this.event()
    return [value, key, ...headers.map((header) => header.value)].some((part) => part?.includes(needle))
  }

  /** The event as it first arrived, in bytes of its own. */
  event(): Event {
    const { topic, partition, epoch } = this.sheet
    const { offset, timestamp, key, value, headers } = this
    return {
      topic,
      partition,
      offset: BigInt(offset),
      epoch,
      timestamp,
      key: bytesOf(key),
      value: bytesOf(value),
      headers,
    }
  }

  /** The line with one more attempt and perhaps another cause, both given as JSON. The event's part is left as it is. */
  failedAgain(attempt: string, cause?: string): string {
    const { text } = this.sheet
    const { start, causeAt } = this.locate()
    const attemptsAt = text.indexOf(ATTEMPTS, causeAt)
    const end = this.end - ']}'.length
    const head = cause ? text.slice(start, causeAt) + cause + text.slice(attemptsAt, end) : text.slice(start, end)
    return `${head}${end > attemptsAt + ATTEMPTS.length ? ',' : ''}${attempt}]}`
  }

  private locate(): this {
    if (this.keyAt > 0) return this
    const { text } = this.sheet
    this.keyAt = text.indexOf(KEY, this.afterOffset) + KEY.length
    this.valueAt = text.indexOf(',', this.keyAt) + VALUE.length
    this.headersAt = text.indexOf(',', this.valueAt) + HEADERS.length
    this.causeAt = text.indexOf(CAUSE, this.headersAt) + CAUSE.length
    return this
  }

  /** Reads what `toISOString` writes. */
  private timeAt(start: number): number {
    const { sheet } = this
    const { text } = sheet
    const at = text.indexOf('T', start)
    const day = text.slice(start, at)
    if (day !== sheet.lastDay?.text) sheet.lastDay = { text: day, millis: Date.parse(`${day}T00:00Z`) }
    const seconds = 3600 * twoDigits(text, at + 1) + 60 * twoDigits(text, at + 4) + twoDigits(text, at + 7)
    return sheet.lastDay.millis + 1000 * seconds + 10 * twoDigits(text, at + 10) + text.charCodeAt(at + 12) - ZERO
  }

  /** For a string without escapes, or null. */
  private quoted(at: number): string | null {
    const { text } = this.sheet
    return text.charCodeAt(at) === QUOTE ? text.slice(at + 1, text.indexOf('"', at + 1)) : null
  }
}

const twoDigits = (text: string, at: number) => 10 * (text.charCodeAt(at) - ZERO) + text.charCodeAt(at + 1) - ZERO

const bytesOf = (base64: string | null) => (base64 === null ? null : Buffer.from(base64, 'base64'))

function headerOf({ key, rawKey, value }: Letter['headers'][number]): Header {
  return { key, value: bytesOf(value), ...(rawKey !== undefined && { rawKey: Buffer.from(rawKey, 'base64') }) }
}
