import { isAscii } from 'node:buffer'
import type { CauseCode, CauseDetails } from '../core/errors.ts'
import type { Event, Header } from '../core/event.ts'
import type { FailedAttempt } from '../core/policy.ts'
import type { PartitionName } from '../core/source.ts'

/** A cause without its byte, which many letters share. */
export type SharedCause = Omit<Letter['cause'], 'byte'>

/** The text of one letter file, and what its letters have in common. */
interface Sheet extends PartitionName {
  epoch: number
  text: string
  causes: Map<string, SharedCause>
  /** Neighbours mostly share these, and comparing is quicker than hashing or parsing. */
  lastCause?: { json: string; cause: SharedCause }
  lastDay?: { text: string; millis: number }
}

export const sheetOf = (text: string, { topic, partition }: PartitionName, epoch: number): Sheet => ({
  topic,
  partition,
  epoch,
  text,
  causes: new Map(),
  lastCause: undefined,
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
 * One line of a letter file, parsed only as far as it is asked about. With `JSON.parse`, a summary takes nearly three
 * times as long, and reading for a replay over twice as long.
 *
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

  /** Letters of one file that share a cause get the same object. */
  get sharedCause(): SharedCause {
    const { text, causes, lastCause } = this.sheet
    const { causeAt } = this.locate()
    const close = text.indexOf(ATTEMPTS, causeAt) - 1
    const comma = text.lastIndexOf(',', close)
    const json = text.slice(
      causeAt,
      text.charCodeAt(close - 1) !== QUOTE && text.startsWith(BYTE, comma) ? comma : close,
    )
    if (json === lastCause?.json) return lastCause.cause
    let cause = causes.get(json)
    if (!cause) {
      cause = JSON.parse(`${json}}`) as SharedCause
      causes.set(json, cause)
    }
    this.sheet.lastCause = { json, cause }
    return cause
  }

  get cause(): Letter['cause'] {
    const { text } = this.sheet
    const { causeAt } = this.locate()
    return JSON.parse(text.slice(causeAt, text.indexOf(ATTEMPTS, causeAt)))
  }

  /** Whether its schema was never found, so that its bytes may or may not begin with a schema's id. */
  get lacksSchema(): boolean {
    const { code, schemaId } = this.sharedCause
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

/** A dead letter as it is stored and printed; see schemas/letter.schema.json. Bytes are base64. */
export interface Letter {
  id: string
  topic: string
  partition: number
  offset: string
  epoch: number
  /** Null if the event had none, or one that no date can hold. */
  timestamp: string | null
  /** Only for a timestamp that no date can hold. */
  timestampMillis?: string
  key: string | null
  value: string | null
  headers: { key: string; rawKey?: string; value: string | null }[]
  cause: { code: CauseCode; message: string } & CauseDetails
  attempts: readonly FailedAttempt[]
}
