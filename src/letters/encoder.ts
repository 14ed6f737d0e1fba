import { DAY, LAST_DATE } from '../core/clock.ts'
import type { NonRecoverableEventError } from '../core/errors.ts'
import type { Event, Header } from '../core/event.ts'
import type { FailedAttempt } from '../core/policy.ts'
import { LineBuffer } from './line-buffer.ts'

const [NULL, KEY, VALUE, NO_HEADERS, BYTE] = ['null', ',"key":', ',"value":', ',"headers":[]', ',"byte":'].map((text) =>
  Buffer.from(text),
)
const [QUOTE, COLON, POINT, ZULU] = Buffer.from('":.Z')

const MOST_FAULTS = 256

/** The text around the two places at which a line holds the offset. */
interface Source extends Pick<Event, 'topic' | 'partition' | 'epoch'> {
  parts: Buffer[]
}

/** A cause up to its byte, and what last followed it. */
interface Fault extends Pick<NonRecoverableEventError, 'code' | 'schemaId' | 'path' | 'kind'> {
  start: Buffer
  attempt?: FailedAttempt
  end?: Buffer
}

/** Makes the lines of letter files. Bad events come in runs, so what they have in common is encoded once. */
export class LetterEncoder {
  private readonly line = new LineBuffer()
  private source: Source | undefined
  private day = { number: Number.NaN, start: NULL }
  /** By message. */
  private readonly faults = new Map<string, Fault>()

  /** The result is good until the next call. */
  encode(event: Event, cause: NonRecoverableEventError, attempts: readonly FailedAttempt[]): Uint8Array {
    const { line } = this
    // What can throw comes first, so that no half line is left behind.
    const source = this.sourceOf(event)
    const headers = event.headers.length === 0 ? NO_HEADERS : Buffer.from(headersJson(event.headers))
    const fault = this.faultOf(cause)
    const end = endOf(fault, attempts)
    this.addHead(source, event)
    this.addBytes(KEY, event.key)
    this.addBytes(VALUE, event.value)
    line.add(headers).add(fault.start)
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

  private faultOf({ code, message, schemaId, path, kind }: NonRecoverableEventError): Fault {
    const known = this.faults.get(message)
    if (known?.code === code && known.schemaId === schemaId && known.path === path && known.kind === kind) return known
    if (this.faults.size >= MOST_FAULTS) this.faults.clear()
    const start = Buffer.from(`,"cause":${causeJson({ code, message, schemaId, path, kind }).slice(0, -1)}`)
    const fault = { code, schemaId, path, kind, start, attempt: undefined, end: undefined }
    this.faults.set(message, fault)
    return fault
  }
}

type Cause = Pick<NonRecoverableEventError, 'code' | 'message' | 'schemaId' | 'path' | 'kind'> & { byte?: number }

/** `StoredLetter` relies on this order. */
export const causeJson = ({ code, message, schemaId, path, kind, byte }: Cause) =>
  JSON.stringify({ code, message, schemaId, path, kind, byte: isPlace(byte) ? byte : undefined })

const isPlace = (byte: number | undefined): byte is number => Number.isSafeInteger(byte) && (byte as number) >= 0

function endOf(fault: Fault, attempts: readonly FailedAttempt[]): Buffer {
  const only = attempts.length === 1 ? attempts[0] : undefined
  if (fault.end && only && fault.attempt && isSame(only, fault.attempt)) return fault.end
  fault.attempt = only
  fault.end = Buffer.from(`},"attempts":${JSON.stringify(attempts)}}\n`)
  return fault.end
}

const isSame = (a: FailedAttempt, b: FailedAttempt) =>
  a.startedAt === b.startedAt && a.finishedAt === b.finishedAt && a.error === b.error && a.node === b.node

const base64 = (bytes: Buffer | null) => (bytes ? `"${bytes.toString('base64')}"` : 'null')

export const headerJson = ({ key, rawKey, value }: Header) =>
  `{"key":${JSON.stringify(key)},${rawKey ? `"rawKey":${base64(rawKey)},` : ''}"value":${base64(value)}}`

const headersJson = (headers: Header[]) => `,"headers":[${headers.map(headerJson).join(',')}]`
