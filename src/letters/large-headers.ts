import type { LargeFile, Range } from './large-file.ts'
import type { Letter } from './letter.ts'

// The headers of a large letter, read from their JSON a window at a time.

const WINDOW_BYTES = 256 << 10
/** No JSON string holds this, as its quotes are bare. */
const BETWEEN = '},{"key":'
const RAW_KEY = ',"rawKey":'
const VALUE = ',"value":'
/** A varint of this length holds any size, so it can be written once the bytes behind it are. */
const WIDE = 5

/** As many whole headers as one window holds, and where the next begins. The range has no brackets. */
export async function firstHeaders(file: LargeFile, [start, end]: Range) {
  const window = await file.read(start, Math.min(end, start + WINDOW_BYTES))
  const length = start + window.length === end ? window.length : window.lastIndexOf(BETWEEN) + 1
  const headers: Letter['headers'] = JSON.parse(`[${window.toString('utf8', 0, length)}]`)
  return { headers, next: start + length + 1 }
}

/** Writes the headers in Kafka's record encoding, which takes less room than their JSON. Returns its size. */
export async function packHeaders(file: LargeFile, [start, end]: Range, room: Buffer): Promise<number> {
  let size = WIDE
  let count = 0

  function add(text: string | null, encoding: BufferEncoding): void {
    size = writeVarint(room, size, text === null ? -1 : Buffer.byteLength(text, encoding))
    if (text) size += room.write(text, size, encoding)
  }
  async function addQuoted([from, to]: Range): Promise<void> {
    const length = await file.decode([from + 1, to - 1], room.subarray(size + WIDE))
    size = writeVarint(room, size, length, WIDE) + length
  }
  /** Adds one header that no window holds, and returns where the next begins. */
  async function addLarge(from: number): Promise<number> {
    const close = (await file.find([from, end], BETWEEN)) ?? end - 1
    const valueAt = (await file.find([from, close], VALUE)) as number
    const rawAt = await file.find([from, valueAt], RAW_KEY)
    if (rawAt === undefined) add(JSON.parse(`${await file.read(from, valueAt)}}`).key, 'utf8')
    else await addQuoted([rawAt + RAW_KEY.length, valueAt])
    const value: Range = [valueAt + VALUE.length, close]
    if (isNull(value)) add(null, 'base64')
    else await addQuoted(value)
    return close + 2
  }

  for (let at = start; at < end; ) {
    const { headers, next } = await firstHeaders(file, [at, end])
    for (const { key, rawKey, value } of headers) {
      add(rawKey ?? key, rawKey ? 'base64' : 'utf8')
      add(value, 'base64')
    }
    at = headers.length > 0 ? next : await addLarge(at)
    count += Math.max(headers.length, 1)
  }
  writeVarint(room, 0, count, WIDE)
  return size
}

/** Base64 in quotes is never four characters long. */
export const isNull = ([start, end]: Range) => end - start === 'null'.length

/** Returns the place after it. */
function writeVarint(bytes: Buffer, start: number, value: number, width = 1): number {
  let at = start
  let rest = ((value << 1) ^ (value >> 31)) >>> 0
  for (; rest >= 0x80 || at < start + width - 1; rest >>>= 7) bytes[at++] = (rest & 0x7f) | 0x80
  bytes[at] = rest
  return at + 1
}
