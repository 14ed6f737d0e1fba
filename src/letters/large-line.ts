import { setImmediate } from 'node:timers/promises'
import { crc32 } from '@node-rs/crc32'
import { SluiceError } from '../core/errors.ts'
import type { Event, Header } from '../core/event.ts'
import { HeaderCursor } from '../core/slice.ts'
import { headerJson } from './encoder.ts'
import type { FileContent } from './ledger.ts'
import { FILE_BYTES } from './lines.ts'
import { HEADERS, KEY, VALUE } from './stored-letter.ts'

/** A multiple of three, whose base64 is a string short enough to be collected soon after its use. */
const PIECE_BYTES = 48 << 10
const CHUNK_BYTES = 1 << 20
/** What a header takes as JSON besides its name and value. */
const HEADER_BYTES = 24
/** A larger buffer is borrowed from the policy's event. */
const MOST_COPIED = 16 << 20

const bytesOf = ({ key, rawKey, value }: Header) =>
  HEADER_BYTES + key.length + (rawKey?.length ?? 0) + (value?.length ?? 0)

export function eventBytes({ key, value, headers, moreHeaders }: Event): number {
  let bytes = (key?.length ?? 0) + (value?.length ?? 0) + (moreHeaders?.length ?? 0)
  for (const header of headers) bytes += bytesOf(header)
  return bytes
}

/** Whether the event's line is better written piece by piece, to a file of its own. */
export const isLarge = (event: Event) => event.moreHeaders !== undefined || eventBytes(event) > FILE_BYTES / 2

/** The content of a file of one letter. The line is made twice, as its checksum is part of the file's name. */
export async function largeContent(epoch: number, offset: number, chunks: FileContent['chunks']): Promise<FileContent> {
  let checksum = 0
  for await (const chunk of chunks()) checksum = crc32(chunk, checksum)
  return { chunks, epoch, first: BigInt(offset), last: BigInt(offset), count: 1, checksum }
}

/** A letter on its way to the store, held as its event and never as a whole line. */
export class LargeLine {
  readonly size: number
  private readonly event: Event
  /** With their checksums. */
  private readonly borrowed: [Buffer, number][] = []

  /** @param around the line before the key, and after the headers */
  constructor(
    event: Event,
    private readonly around: { head: string; tail: string },
  ) {
    const keep = <Bytes extends Buffer | null | undefined>(bytes: Bytes) => {
      if (!bytes?.length) return bytes
      if (bytes.length <= MOST_COPIED) return Buffer.from(bytes)
      this.borrowed.push([bytes, crc32(bytes)])
      return bytes
    }
    const headers = event.headers.map(({ key, rawKey, value }) => ({ key, rawKey: keep(rawKey), value: keep(value) }))
    this.event = {
      ...event,
      key: keep(event.key),
      value: keep(event.value),
      headers,
      moreHeaders: keep(event.moreHeaders),
    }
    this.size = eventBytes(event)
  }

  content(): Promise<FileContent> {
    return largeContent(this.event.epoch, Number(this.event.offset), () => this.chunks())
  }

  /** Each is good until the next is asked for. */
  private async *chunks(): AsyncGenerator<Buffer> {
    const chunk = Buffer.allocUnsafeSlow(CHUNK_BYTES)
    let size = 0
    for (const piece of this.pieces()) {
      const bytes = Buffer.byteLength(piece)
      if (size + bytes > CHUNK_BYTES) {
        yield chunk.subarray(0, size)
        size = 0
        // Other datasets, and the heartbeats, go on meanwhile.
        await setImmediate()
      }
      if (bytes > CHUNK_BYTES) yield Buffer.from(piece)
      else size += chunk.write(piece, size)
    }
    yield chunk.subarray(0, size)
    if (this.borrowed.some(([bytes, checksum]) => crc32(bytes) !== checksum))
      throw new SluiceError('POLICY_FAILED', 'the failure policy changed a large event after it had added its letter')
  }

  private *pieces(): Generator<string> {
    const { key, value } = this.event
    yield this.around.head + KEY
    yield* quoted(key)
    yield VALUE
    yield* quoted(value)
    let text = `${HEADERS}[`
    let comma = ''
    for (const header of headersOf(this.event)) {
      if (typeof header === 'string') text += comma + header
      else {
        yield `${text}${comma}{"key":${JSON.stringify(header.key)}`
        if (header.rawKey) {
          yield ',"rawKey":'
          yield* quoted(header.rawKey)
        }
        yield VALUE
        yield* quoted(header.value)
        text = '}'
      }
      comma = ','
      if (text.length < PIECE_BYTES) continue
      yield text
      text = ''
    }
    yield `${text}]${this.around.tail}`
  }
}

function* quoted(bytes: Buffer | null): Generator<string> {
  if (!bytes) return yield 'null'
  yield '"'
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield bytes.toString('base64', at, at + PIECE_BYTES)
  yield '"'
}

/** The JSON of each small header, and each large one as it is. */
function* headersOf({ headers, moreHeaders: bytes }: Event): Generator<string | Header> {
  const jsonIfSmall = (header: Header) => (bytesOf(header) <= PIECE_BYTES ? headerJson(header) : header)
  for (const header of headers) yield jsonIfSmall(header)
  if (!bytes) return
  for (const cursor = new HeaderCursor(bytes); cursor.next(); ) {
    // An object and a buffer for each of millions would swell the heap.
    const { keyStart, keyLength, valueStart, valueLength } = cursor
    const key = keyLength + valueLength <= PIECE_BYTES && bytes.toString('utf8', keyStart, keyStart + keyLength)
    if (key === false || key.includes('\ufffd')) yield jsonIfSmall(cursor.header())
    else {
      const value = valueLength < 0 ? 'null' : `"${bytes.toString('base64', valueStart, valueStart + valueLength)}"`
      yield `{"key":${JSON.stringify(key)}${VALUE}${value}}`
    }
  }
}
