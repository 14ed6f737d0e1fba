import {
  type Block,
  type ByteWindow,
  JSON_LINES_SCHEMA,
  type OpenContainer,
  type Records,
  SCHEMA_HEADER,
} from '../container.ts'
import { afterMark, isSpace, JsonReader } from './reader.ts'

// A JSON Lines file's records are its lines that are not blank. A line ends with LF, CR or both.

const [LF, CR, OPEN_OBJECT] = [0x0a, 0x0d, 0x7b]
const BLOCK_BYTES = 256 << 10
const MOST_LINE_BYTES = 256 << 20
/** Enough to tell what a file is. */
export const START_BYTES = 64 << 10

type Lines = Block & Records

/** Whether a file with this start may be JSON, by its first character. */
export const startsLikeJson = (start: Buffer) =>
  /^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*([{[]|$)/.test(start.toString('latin1'))

export const openLines: OpenContainer = async (window) => {
  await window.fill(START_BYTES)
  const problem = problemOf(window.bytes.toString('latin1', 0, START_BYTES))
  if (problem) throw new Error(`not JSON Lines: ${problem}`)
  const headers = [{ key: SCHEMA_HEADER, value: Buffer.from(JSON_LINES_SCHEMA) }]
  return { blocks: readBlocks(window), splitter: { split: async (block) => block as Lines, headers: () => headers } }
}

/** Each line of such a file would be a letter. */
function problemOf(start: string): string | undefined {
  if (/^(\xff\xfe|\xfe\xff|\0[\s{]|[\s{]\0)/.test(start)) return 'it is in UTF-16; save it as UTF-8'
  if (start.startsWith('\x1f\x8b')) return 'it is compressed with gzip; unpack it first'
  const text = start.replace(/^\xef\xbb\xbf/, '').trimStart()
  if (text.startsWith('[')) return "it is one array; put each item on a line, as jq -c '.[]' does"
  return /^\{[ \t]*[\r\n]/.test(text) ? 'an object spans several lines; put each on one, as jq -c . does' : undefined
}

/** The first record is a block by itself, as that names the file however it grows. So is a last one that no line break ends. */
async function* readBlocks(window: ByteWindow): AsyncGenerator<Lines> {
  let isFirst = true
  for (let wanted = BLOCK_BYTES; window.left > 0; ) {
    await window.fill(wanted)
    const bytes = window.bytes.subarray(0, wanted)
    const ended = Math.max(bytes.lastIndexOf(LF), bytes.lastIndexOf(CR)) + 1
    if (ended === 0 && bytes.length < window.left) {
      if (wanted >= MOST_LINE_BYTES)
        throw new Error(`the line at byte ${window.position} is longer than ${MOST_LINE_BYTES >> 20} MiB`)
      wanted *= 2
      continue
    }
    wanted = BLOCK_BYTES
    const { position } = window
    const { bounds, ends } = findLines(bytes.subarray(0, ended || bytes.length), isFirst ? 1 : Infinity)
    const count = ends.length
    window.take(isFirst && count > 0 && ended ? ends[0] : ended || bytes.length)
    if (count === 0) continue
    isFirst = false
    const raw = bytes.subarray(bounds[0], ends[count - 1])
    const end = ended ? undefined : isObject(raw) ? 'open' : 'cut'
    yield { position, raw, data: raw, count, end, bytes, bounds, ends }
  }
}

/** Without the space around them, and a byte order mark, which joined files have in any line. */
function findLines(bytes: Buffer, most: number) {
  const [starts, ends]: number[][] = [[], []]
  const find = (byte: number, from: number) => (bytes.indexOf(byte, from) + 1 || bytes.length + 1) - 1
  let [feed, carriage] = [-1, -1]
  for (let at = 0; at < bytes.length && ends.length < most; ) {
    const next = isSpace(bytes[at]) ? at + 1 : afterMark(bytes, at)
    if (next > at) {
      at = next
      continue
    }
    if (feed < at) feed = find(LF, at)
    if (carriage < at) carriage = find(CR, at)
    starts.push(at)
    at = Math.min(feed, carriage)
    let end = at
    while (isSpace(bytes[end - 1])) end--
    ends.push(end)
  }
  return { bounds: Int32Array.from([...starts, ...ends.slice(-1)]), ends: Int32Array.from(ends) }
}

function isObject(line: Buffer): boolean {
  const reader = new JsonReader(line, 0, line.length)
  return line[0] === OPEN_OBJECT && reader.attempt(() => reader.skip()) && reader.isAtEnd
}

/** Whether more than space comes before the next line break. */
export async function goesOn(window: ByteWindow): Promise<boolean> {
  for (await window.fill(1); window.left > 0; await window.fill(1)) {
    const [first] = /[^ \t]/.exec(window.take(Math.min(window.bytes.length, START_BYTES)).toString('latin1')) ?? []
    if (first) return first !== '\n' && first !== '\r'
  }
  return false
}
