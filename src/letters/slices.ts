import type { Event } from '../core/event.ts'
import { HEADERS_START, headersAt, KEY_START, type Slice, SPAN, sliceOf, VALUE_START } from '../core/slice.ts'
import { isFileTopic, type PartitionName } from '../core/source.ts'
import { LargeLetter, writeHeaders, writeVarint } from './large-letter.ts'
import type { Letter, StoredLetter } from './stored-letter.ts'

/** The letters' events as they first arrived, in order. An ingested file's headers are no part of its rows. */
export function slicesOfLetters(source: PartitionName, letters: StoredLetter[]): Slice[] {
  const isFile = isFileTopic(source.topic)
  const runs: StoredLetter[][] = []
  letters.forEach((letter, index) => {
    const before = letters[index - 1]
    const isAlone = letter instanceof LargeLetter || before instanceof LargeLetter
    if (!before || isAlone || (isFile && letter.headersJson !== before.headersJson)) runs.push([])
    runs[runs.length - 1].push(letter)
  })
  return runs.map((run) => {
    const [first] = run
    if (first instanceof LargeLetter) return isFile ? withCommonHeaders(first.slice) : first.slice
    return isFile ? { ...pack(source, run, false), commonHeaders: first.headers } : pack(source, run, true)
  })
}

const withCommonHeaders = (slice: Slice): Slice => ({
  ...slice,
  spans: slice.spans.with(HEADERS_START, -1),
  commonHeaders: headersAt(slice, 0),
})

/** The same for events that a transform has made of letters. */
export function slicesOfEvents({ topic, partition }: PartitionName, events: Event[]): Slice[] {
  const packed = (events: Event[]) => sliceOf(topic, partition, events, Number(events[events.length - 1].offset) + 1)
  if (!isFileTopic(topic)) return events.length > 0 ? [packed(events)] : []
  return events.map((event) => ({ ...packed([{ ...event, headers: [] }]), commonHeaders: event.headers }))
}

/** Decodes base64 straight into the slice, with no buffer for each event. */
function pack({ topic, partition }: PartitionName, letters: StoredLetter[], withHeaders: boolean): Slice {
  const count = letters.length
  const offsets = new Float64Array(count)
  const timestamps = new Float64Array(count)
  const spans = new Int32Array(count * SPAN)
  let most = 0
  for (const letter of letters) most += letter.mostEventBytes
  const bytes = Buffer.allocUnsafe(most)
  let size = 0

  function addPart(at: number, base64: string | null): void {
    spans[at] = size
    spans[at + 1] = base64 === null ? -1 : bytes.write(base64, size, 'base64')
    size += Math.max(spans[at + 1], 0)
  }
  function addHeaders(headers: Letter['headers']): number {
    const start = size
    size = writeHeaders(bytes, writeVarint(bytes, start, headers.length), headers)
    return start
  }

  for (let index = 0; index < count; index++) {
    const letter = letters[index]
    const at = index * SPAN
    offsets[index] = letter.offset
    timestamps[index] = letter.timestamp ?? Number.NaN
    addPart(at + KEY_START, letter.key)
    addPart(at + VALUE_START, letter.value)
    const headers = withHeaders ? letter.headersJson : '[]'
    spans[at + HEADERS_START] = headers === '[]' ? -1 : addHeaders(JSON.parse(headers))
  }
  const nextOffset = offsets[count - 1] + 1
  return { topic, partition, bytes: bytes.subarray(0, size), count, offsets, timestamps, spans, nextOffset }
}
