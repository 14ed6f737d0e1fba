import type { Event } from '../core/event.ts'
import { eventAt, HEADERS_START, HeaderCursor, KEY_START, type Slice, SPAN, VALUE_START } from '../core/slice.ts'
import type { PartitionName } from '../core/source.ts'
import type { LargeFile, Range } from './large-file.ts'
import { firstHeaders, isNull, packHeaders } from './large-headers.ts'
import type { LetterFile } from './ledger.ts'
import type { Letter } from './letter.ts'
import { CAUSE, HEADERS, KEY, StoredLetter, sheetOf, VALUE } from './stored-letter.ts'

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

  override async withBytes<T>(work: () => T | Promise<T>, most = Infinity): Promise<T> {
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

/** Does the work while the bytes of all large ones among the letters are in memory. */
export function withBytesOf<T>(letters: StoredLetter[], work: () => T | Promise<T>, most?: number): T | Promise<T> {
  const [first, ...others] = letters.filter((letter) => letter instanceof LargeLetter)
  return first ? first.withBytes(() => withBytesOf(others, work, most), most) : work()
}
