import { crc32 } from '@node-rs/crc32'
import type { Event } from '../core/event.ts'
import { eventAt, HEADERS_START, HeaderCursor, KEY_START, type Slice, SPAN, VALUE_START } from '../core/slice.ts'
import type { PartitionName } from '../core/source.ts'
import type { LetterFile } from './ledger.ts'
import { CAUSE, HEADERS, KEY, type Letter, StoredLetter, sheetOf, VALUE } from './stored-letter.ts'

/** Of a key's or a value's base64, this much is held. */
const OUTLINE_CHARACTERS = 256 << 10

interface Layout {
  /** With their quotes. */
  key: Range
  value: Range
  /** Without their brackets. */
  headers: Range
  /** From the comma before the cause to the line feed. */
  tail: Range
  valueBytes: number | null
}

/**
 * A letter that has a file to itself and is too large to hold as text. What it holds is an outline: a line in which the
 * key, the value and the headers may be only beginnings.
 */
export class LargeLetter extends StoredLetter {
  private loaded: Slice | undefined

  private constructor(
    outline: string,
    source: PartitionName & { epoch: number },
    private readonly file: LargeFile,
    private readonly layout: Layout,
  ) {
    super(sheetOf(outline, source, source.epoch), 0, outline.length)
  }

  /** Reads the file through once. Resolves to nothing if it is damaged. */
  static async open(file: LargeFile, source: PartitionName, { epoch, checksum }: LetterFile) {
    const scan = await file.scan([0, Infinity], [KEY, VALUE, HEADERS, CAUSE])
    if (scan.checksum !== checksum) return undefined
    const [keyAt, valueAt, headersAt, causeAt] = scan.places
    const key: Range = [keyAt + KEY.length, valueAt]
    const value: Range = [valueAt + VALUE.length, headersAt]
    const headers: Range = [headersAt + HEADERS.length + 1, causeAt - 1]
    const tail: Range = [causeAt, scan.end - 1]
    const text = async (start: number, end: number) => (await file.read(start, end)).toString()
    const beginning = async ([start, end]: Range) =>
      end - start <= OUTLINE_CHARACTERS + 2 ? text(start, end) : `${await text(start, start + 1 + OUTLINE_CHARACTERS)}"`
    const outline = [
      await text(0, key[0]),
      await beginning(key),
      VALUE,
      await beginning(value),
      HEADERS,
      JSON.stringify(headers[0] < headers[1] ? (await firstHeaders(file, headers)).headers : []),
      await text(...tail),
    ]
    const padding = (await text(value[1] - 3, value[1] - 1)).replace(/[^=]/g, '').length
    const valueBytes = isNull(value) ? null : (3 * (value[1] - value[0] - 2)) / 4 - padding
    return new LargeLetter(outline.join(''), { ...source, epoch }, file, { key, value, headers, tail, valueBytes })
  }

  override get size(): number {
    return this.layout.tail[1]
  }

  override get valueBytes(): number | null {
    return this.layout.valueBytes
  }

  /** Only within `withBytes`. */
  get slice(): Slice {
    if (!this.loaded) throw new Error("a large letter's bytes were asked for before they were loaded")
    return this.loaded
  }

  /** @param most how much of the key, and of the value, is enough */
  async withBytes<T>(work: () => T | Promise<T>, most = Infinity): Promise<T> {
    this.loaded = await this.load(most)
    try {
      return await work()
    } finally {
      this.loaded = undefined
    }
  }

  override event(): Event {
    return eventAt(this.slice, 0, this.sheet.epoch)
  }

  override contains(needle: Buffer): boolean {
    const { bytes, spans } = this.slice
    const has = (start: number, length: number) =>
      length >= needle.length && bytes.subarray(start, start + length).includes(needle)
    if ([KEY_START, VALUE_START].some((at) => has(spans[at], spans[at + 1]))) return true
    for (const cursor = new HeaderCursor(bytes, spans[HEADERS_START]); cursor.next(); )
      if (has(cursor.valueStart, cursor.valueLength)) return true
    return false
  }

  override async whole(): Promise<Letter> {
    return JSON.parse((await this.file.read(0, this.size)).toString())
  }

  /**
   * The whole line and its line feed, a chunk at a time.
   * @param outline one with another cause, other attempts or further properties, which then end the line
   */
  override async *printed(outline = this.line): AsyncGenerator<Buffer> {
    yield* this.file.chunks([0, this.layout.tail[0]])
    yield Buffer.from(`${outline.slice(outline.indexOf(CAUSE))}\n`)
  }

  private async load(most: number): Promise<Slice> {
    const { file, layout, offset, timestamp } = this
    const { topic, partition } = this.sheet
    // Only the pages that are written take memory.
    const room = Buffer.allocUnsafeSlow(this.size)
    const spans = new Int32Array(SPAN)
    let size = 0
    for (const [at, range] of [[KEY_START, layout.key] as const, [VALUE_START, layout.value] as const]) {
      spans[at] = size
      spans[at + 1] = isNull(range)
        ? -1
        : await file.decode([range[0] + 1, range[1] - 1], room.subarray(size, size + most))
      size += Math.max(spans[at + 1], 0)
    }
    spans[HEADERS_START] = size
    size += await packHeaders(file, layout.headers, room.subarray(size))
    return {
      topic,
      partition,
      bytes: room.subarray(0, size),
      count: 1,
      offsets: Float64Array.of(offset),
      timestamps: Float64Array.of(timestamp ?? Number.NaN),
      spans,
      nextOffset: offset + 1,
      isNeverReused: true,
    }
  }
}

/** For work that calls `event` or `contains`, or makes a slice: holds the bytes of all large ones among the letters. */
export function withBytesOf<T>(letters: StoredLetter[], work: () => T | Promise<T>, most?: number): T | Promise<T> {
  const [first, ...others] = letters.filter((letter) => letter instanceof LargeLetter)
  return first ? first.withBytes(() => withBytesOf(others, work, most), most) : work()
}

/** A multiple of four, so that base64 can be decoded a chunk at a time. */
const CHUNK_BYTES = 2 << 20
const TEXT_BYTES = 64 << 10

/** A part of a file: from `start` up to but not including `end`. */
type Range = [start: number, end: number]

/** A file that is read a chunk at a time, and never held. */
export class LargeFile {
  /** @param read gives fewer bytes where the file ends */
  constructor(readonly read: (start: number, end: number) => Promise<Buffer>) {}

  async *chunks([start, end]: Range): AsyncGenerator<Buffer> {
    for (let at = start; at < end; at += CHUNK_BYTES) {
      const chunk = await this.read(at, Math.min(at + CHUNK_BYTES, end))
      yield chunk
      if (chunk.length < CHUNK_BYTES) return
    }
  }

  /** Reads the range once, and finds the first place of each marker after that of the one before it. */
  async scan(range: Range, markers: string[], { stopsEarly = false } = {}) {
    const places: number[] = []
    const overlap = Math.max(...markers.map(({ length }) => length))
    let [end] = range
    let checksum = 0
    let carried: Buffer = Buffer.alloc(0)
    for await (const chunk of this.chunks(range)) {
      checksum = crc32(chunk, checksum)
      const seam = Buffer.concat([carried, chunk.subarray(0, overlap)])
      for (const [bytes, start] of [[seam, end - carried.length] as const, [chunk, end] as const]) {
        while (places.length < markers.length) {
          const found = bytes.indexOf(markers[places.length], Math.max(0, (places.at(-1) ?? -1) + 1 - start))
          if (found < 0) break
          places.push(start + found)
        }
      }
      carried = chunk.subarray(-overlap)
      end += chunk.length
      if (stopsEarly && places.length === markers.length) break
    }
    return { places, end, checksum }
  }

  async find(range: Range, marker: string): Promise<number | undefined> {
    return (await this.scan(range, [marker], { stopsEarly: true })).places[0]
  }

  /** Decodes base64 until the range or the room ends. Returns the number of bytes written. */
  async decode([start, end]: Range, room: Buffer): Promise<number> {
    let size = 0
    for await (const chunk of this.chunks([start, Math.min(end, start + 4 * Math.ceil(room.length / 3))])) {
      // Short strings are collected soon after their use, and long ones are not.
      for (let at = 0; at < chunk.length; at += TEXT_BYTES)
        size += room.write(chunk.toString('latin1', at, at + TEXT_BYTES), size, 'base64')
    }
    return size
  }
}

// The headers of a large letter, read from their JSON a window at a time.

const WINDOW_BYTES = 256 << 10
/** No JSON string holds this, as its quotes are bare. */
const BETWEEN = '},{"key":'
const RAW_KEY = ',"rawKey":'
/** A varint of this length holds any size, so it can be written once the bytes behind it are. */
const WIDE = 5

/** As many whole headers as one window holds, and where the next begins. The range has no brackets. */
async function firstHeaders(file: LargeFile, [start, end]: Range) {
  const window = await file.read(start, Math.min(end, start + WINDOW_BYTES))
  const length = start + window.length === end ? window.length : window.lastIndexOf(BETWEEN) + 1
  const headers: Letter['headers'] = JSON.parse(`[${window.toString('utf8', 0, length)}]`)
  return { headers, next: start + length + 1 }
}

/** Writes the headers in Kafka's record encoding, which takes less room than their JSON. Returns its size. */
async function packHeaders(file: LargeFile, [start, end]: Range, room: Buffer): Promise<number> {
  let size = WIDE
  let count = 0

  async function addQuoted([from, to]: Range): Promise<void> {
    const length = await file.decode([from + 1, to - 1], room.subarray(size + WIDE))
    size = writeVarint(room, size, length, WIDE) + length
  }
  /** Adds one header that no window holds, and returns where the next begins. */
  async function addLarge(from: number): Promise<number> {
    const close = (await file.find([from, end], BETWEEN)) ?? end - 1
    const valueAt = (await file.find([from, close], VALUE)) as number
    const rawAt = await file.find([from, valueAt], RAW_KEY)
    if (rawAt === undefined) size = writeSized(room, size, JSON.parse(`${await file.read(from, valueAt)}}`).key, 'utf8')
    else await addQuoted([rawAt + RAW_KEY.length, valueAt])
    const value: Range = [valueAt + VALUE.length, close]
    if (isNull(value)) size = writeVarint(room, size, -1)
    else await addQuoted(value)
    return close + 2
  }

  for (let at = start; at < end; ) {
    const { headers, next } = await firstHeaders(file, [at, end])
    size = writeHeaders(room, size, headers)
    at = headers.length > 0 ? next : await addLarge(at)
    count += Math.max(headers.length, 1)
  }
  writeVarint(room, 0, count, WIDE)
  return size
}

/** Base64 in quotes is never four characters long. */
const isNull = ([start, end]: Range) => end - start === 'null'.length

/** In Kafka's record encoding, without their count. Like the two below, it returns the place after what it wrote. */
export function writeHeaders(bytes: Buffer, start: number, headers: Letter['headers']): number {
  let at = start
  for (const { key, rawKey, value } of headers) {
    at = writeSized(bytes, at, rawKey ?? key, rawKey ? 'base64' : 'utf8')
    at = writeSized(bytes, at, value, 'base64')
  }
  return at
}

function writeSized(bytes: Buffer, start: number, text: string | null, encoding: BufferEncoding): number {
  const at = writeVarint(bytes, start, text === null ? -1 : Buffer.byteLength(text, encoding))
  return text ? at + bytes.write(text, at, encoding) : at
}

export function writeVarint(bytes: Buffer, start: number, value: number, width = 1): number {
  let at = start
  let rest = ((value << 1) ^ (value >> 31)) >>> 0
  for (; rest >= 0x80 || at < start + width - 1; rest >>>= 7) bytes[at++] = (rest & 0x7f) | 0x80
  bytes[at] = rest
  return at + 1
}
