import { DAY, LAST_DATE } from '../core/clock.ts'
import type { NonRecoverableEventError } from '../core/errors.ts'
import type { Event, Header } from '../core/event.ts'
import type { FailedAttempt } from '../core/policy.ts'

const [NULL, KEY, VALUE, NO_HEADERS, BYTE] = ['null', ',"key":', ',"value":', ',"headers":[]', ',"byte":'].map((text) =>
  Buffer.from(text),
)
const [QUOTE, COLON, POINT, ZULU] = Buffer.from('":.Z')

const MOST_CAUSES = 256

/** The text around the two places at which a line holds the offset. */
interface Source extends Pick<Event, 'topic' | 'partition' | 'epoch'> {
  parts: Buffer[]
}

/** A cause up to its byte, and what last followed it. */
interface EncodedCause extends Pick<NonRecoverableEventError, 'code' | 'schemaId' | 'path' | 'kind'> {
  start: Buffer
  attempt?: FailedAttempt
  end?: Buffer
}

/**
 * Makes the lines of letter files, exactly as `JSON.stringify` would. Bad events come in runs, so what they have in
 * common is encoded once. A letter with a value of 200 bytes takes 0.6 µs this way, and 2.6 µs through `JSON.stringify`.
 */
export class LetterEncoder {
  private readonly line = new LineBuffer()
  private source: Source | undefined
  private day = { number: Number.NaN, start: NULL }
  /** By message. */
  private readonly causes = new Map<string, EncodedCause>()

  /** The result is good until the next call. */
  encode(event: Event, cause: NonRecoverableEventError, attempts: readonly FailedAttempt[]): Uint8Array {
    const { line } = this
    // What can throw comes first, so that no half line is left behind.
    const source = this.sourceOf(event)
    const headers = event.headers.length === 0 ? NO_HEADERS : Buffer.from(headersJson(event.headers))
    const encoded = this.encodedCause(cause)
    const end = endOf(encoded, attempts)
    this.addHead(source, event)
    this.addBytes(KEY, event.key)
    this.addBytes(VALUE, event.value)
    line.add(headers).add(encoded.start)
    if (isPlace(cause.byte)) line.add(BYTE).digits(cause.byte)
    return line.add(end).take()
  }

  /** The line before the key, and after the headers. */
  around(event: Event, cause: NonRecoverableEventError, attempts: readonly FailedAttempt[]) {
    const tail = `,"cause":${causeJson(cause)},"attempts":${JSON.stringify(attempts)}}\n`
    this.addHead(this.sourceOf(event), event)
    return { head: Buffer.from(this.line.take()).toString(), tail }
  }

  private addHead({ parts }: Source, event: Event): void {
    const offset = Number(event.offset)
    this.line.add(parts[0]).digits(offset).add(parts[1]).digits(offset).add(parts[2])
    this.addTimestamp(event.timestamp)
  }

  private addBytes(name: Buffer, bytes: Buffer | null): void {
    if (bytes) this.line.add(name).byte(QUOTE).base64(bytes).byte(QUOTE)
    else this.line.add(name).add(NULL)
  }

  private addTimestamp(millis: number | null): void {
    const { line } = this
    if (typeof millis !== 'number') return void line.add(NULL)
    if (!(Math.abs(millis) <= LAST_DATE)) return void line.add(Buffer.from(`null,"timestampMillis":"${millis}"`))
    const number = Math.floor(millis / DAY)
    if (number !== this.day.number)
      this.day = { number, start: Buffer.from(`"${new Date(number * DAY).toISOString().split('T')[0]}T`) }
    const time = (millis - number * DAY) | 0
    const second = (time / 1000) | 0
    const minute = (second / 60) | 0
    const hour = (minute / 60) | 0
    line.add(this.day.start).digits(hour, 2).byte(COLON)
    line.digits(minute % 60, 2).byte(COLON)
    line.digits(second % 60, 2).byte(POINT)
    line.digits(time % 1000, 3)
    line.byte(ZULU).byte(QUOTE)
  }

  private sourceOf({ topic, partition, epoch }: Event): Source {
    const last = this.source
    if (last?.topic === topic && last.partition === partition && last.epoch === epoch) return last
    const name = JSON.stringify(topic)
    const parts = [
      `{"id":${name.slice(0, -1)}/${partition}/`,
      `${epoch === 0 ? '' : `@${epoch}`}","topic":${name},"partition":${partition},"offset":"`,
      `","epoch":${epoch},"timestamp":`,
    ]
    this.source = { topic, partition, epoch, parts: parts.map((text) => Buffer.from(text)) }
    return this.source
  }

  private encodedCause({ code, message, schemaId, path, kind }: NonRecoverableEventError): EncodedCause {
    const known = this.causes.get(message)
    if (known?.code === code && known.schemaId === schemaId && known.path === path && known.kind === kind) return known
    if (this.causes.size >= MOST_CAUSES) this.causes.clear()
    const start = Buffer.from(`,"cause":${causeJson({ code, message, schemaId, path, kind }).slice(0, -1)}`)
    const encoded = { code, schemaId, path, kind, start, attempt: undefined, end: undefined }
    this.causes.set(message, encoded)
    return encoded
  }
}

type Cause = Pick<NonRecoverableEventError, 'code' | 'message' | 'schemaId' | 'path' | 'kind'> & { byte?: number }

/** `StoredLetter` relies on this order. */
export const causeJson = ({ code, message, schemaId, path, kind, byte }: Cause) =>
  JSON.stringify({ code, message, schemaId, path, kind, byte: isPlace(byte) ? byte : undefined })

const isPlace = (byte: number | undefined): byte is number => Number.isSafeInteger(byte) && (byte as number) >= 0

function endOf(encoded: EncodedCause, attempts: readonly FailedAttempt[]): Buffer {
  const only = attempts.length === 1 ? attempts[0] : undefined
  if (encoded.end && only && encoded.attempt && isSame(only, encoded.attempt)) return encoded.end
  encoded.attempt = only
  encoded.end = Buffer.from(`},"attempts":${JSON.stringify(attempts)}}\n`)
  return encoded.end
}

const isSame = (a: FailedAttempt, b: FailedAttempt) =>
  a.startedAt === b.startedAt && a.finishedAt === b.finishedAt && a.error === b.error && a.node === b.node

const base64 = (bytes: Buffer | null) => (bytes ? `"${bytes.toString('base64')}"` : 'null')

export const headerJson = ({ key, rawKey, value }: Header) =>
  `{"key":${JSON.stringify(key)},${rawKey ? `"rawKey":${base64(rawKey)},` : ''}"value":${base64(value)}}`

const headersJson = (headers: Header[]) => `,"headers":[${headers.map(headerJson).join(',')}]`

const ALPHABET = Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/')
/** The two characters for each twelve bits. */
const PAIRS = Uint16Array.from({ length: 4096 }, (_, bits) => (ALPHABET[bits >> 6] << 8) | ALPHABET[bits & 63])
/** Past this, Node's own encoder makes up for its two calls and its string. */
const SHORT_BYTES = 512
/** So few are copied quicker by a loop than by a call. */
const FEW_BYTES = 16
const ZERO = 48
const PADDING = 61

/** Puts one line together as bytes. Joining the same parts as strings, and then encoding them, costs a third more. */
class LineBuffer {
  private bytes = Buffer.allocUnsafeSlow(4096)
  private view = new DataView(this.bytes.buffer)
  private size = 0

  /** The line, which is good until the next one is begun. */
  take(): Uint8Array {
    const line = new Uint8Array(this.view.buffer, 0, this.size)
    this.size = 0
    return line
  }

  add(part: Uint8Array): this {
    const at = this.extend(part.length)
    const { bytes } = this
    if (part.length > FEW_BYTES) bytes.set(part, at)
    else for (let index = 0; index < part.length; index++) bytes[at + index] = part[index]
    return this
  }

  byte(code: number): this {
    const at = this.extend(1)
    this.bytes[at] = code
    return this
  }

  /** A safe integer that is not negative, with zeros ahead of it up to `width`. */
  digits(value: number, width = 1): this {
    let count = width
    for (let limit = 10 ** width; value >= limit; limit *= 10) count++
    const start = this.extend(count)
    for (let at = start + count - 1, rest = value; at >= start; at--) {
      const digit = rest % 10
      this.bytes[at] = ZERO + digit
      rest = (rest - digit) / 10
    }
    return this
  }

  base64(source: Buffer): this {
    const { length } = source
    let at = this.extend(4 * Math.ceil(length / 3))
    const { bytes, view } = this
    if (length > SHORT_BYTES) {
      bytes.write(source.toString('base64'), at, 'latin1')
      return this
    }
    let from = 0
    for (; from + 2 < length; from += 3, at += 4) {
      const bits = (source[from] << 16) | (source[from + 1] << 8) | source[from + 2]
      view.setInt32(at, (PAIRS[bits >> 12] << 16) | PAIRS[bits & 4095])
    }
    if (from === length) return this
    const hasSecond = from + 1 < length
    const bits = (source[from] << 16) | (hasSecond ? source[from + 1] << 8 : 0)
    view.setInt32(at, (PAIRS[bits >> 12] << 16) | PAIRS[bits & 4095])
    bytes[at + 3] = PADDING
    if (!hasSecond) bytes[at + 2] = PADDING
    return this
  }

  /** Returns where the new bytes begin. */
  private extend(length: number): number {
    const at = this.size
    this.size += length
    if (this.size > this.bytes.length) {
      const grown = Buffer.allocUnsafeSlow(this.size + (this.size >> 1))
      this.bytes.copy(grown, 0, 0, at)
      this.bytes = grown
      this.view = new DataView(grown.buffer)
    }
    return at
  }
}
