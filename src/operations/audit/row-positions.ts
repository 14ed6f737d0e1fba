import {
  type AsyncBuffer,
  type DecodedArray,
  type FileMetaData,
  parquetMetadataAsync,
  parquetRead,
  parquetSchema,
  type RowGroup,
} from 'hyparquet'
import { sumOf } from '../../core/sum.ts'
import type { Store } from '../../store/store.ts'
import { compressors } from '../../table/delta/checkpoint-pages.ts'
import { type FlatPage, readFlatPages } from './flat-pages.ts'

export interface RowFile {
  store: Store
  path: string
  size: number
  partitionValues: Record<string, string | null>
}

/** Rows that follow each other in a file and share a topic, partition and epoch. Rows of other writers have none. */
export interface RowRun {
  source: { topic: string; partition: number; epoch: number } | undefined
  /** NaN for a row without one. */
  offsets: Float64Array
  /** Their `_timestamp` in milliseconds, or NaN. Empty unless asked for. */
  times: Float64Array
}

const COLUMNS = ['_topic', '_partition', '_epoch', '_offset']

const TAIL = 1 << 16

/** The store's failure, which says nothing about the file. */
class FetchError extends Error {}

/**
 * Reads where each row came from, a row group at a time, whichever engine wrote the file. Resolves to what is wrong
 * with a file that is missing or damaged, and rejects if the store fails.
 */
export async function readRowPositions(
  file: RowFile,
  visit: (run: RowRun) => void,
  withTimes = false,
): Promise<unknown> {
  return read(file, visit, withTimes).catch((error) =>
    error instanceof FetchError ? Promise.reject(error.cause) : error,
  )
}

async function read(rowFile: RowFile, visit: (run: RowRun) => void, withTimes: boolean): Promise<void> {
  const file = await open(rowFile)
  const metadata = await parquetMetadataAsync(file, { initialFetchSize: TAIL })
  let rowStart = 0
  for (const group of metadata.row_groups) {
    const rows = Number(group.num_rows)
    if (rows === 0) continue
    const pages = await Promise.all(
      COLUMNS.map(async (name) => {
        const stored = await readColumn(file, metadata, group, rowStart, name)
        return stored ?? [{ values: [rowFile.partitionValues[name]], ids: new Int32Array(rows) }]
      }),
    )
    if (pages.some((column) => sumOf(column, ({ values, ids }) => (ids ?? values).length) !== rows))
      throw new Error('its columns differ in length')
    const [topics, partitions, epochs] = pages.slice(0, 3).map(runsOf)
    const offsets = numbersOf(pages[3], rows)
    const times = withTimes ? await readTimes(file, metadata, group, rowStart) : new Float64Array()
    for (let from = 0; from < rows; ) {
      const current = [topics, partitions, epochs].map((runs) => runs[runs.length - 1])
      const to = Math.min(...current.map(({ end }) => end))
      const [topic, partition, epoch] = current.map(({ value }) => value)
      const source = { topic: String(topic), partition: Number(partition), epoch: Number(epoch) }
      const isPlaced = current.every(({ value }) => value !== null && value !== undefined)
      visit({
        source: isPlaced ? source : undefined,
        offsets: offsets.subarray(from, to),
        times: times.subarray(from, to),
      })
      for (const runs of [topics, partitions, epochs]) if (runs[runs.length - 1].end === to) runs.pop()
      from = to
    }
    rowStart += rows
  }
}

async function readTimes(file: AsyncBuffer, metadata: FileMetaData, group: RowGroup, rowStart: number) {
  const rows = Number(group.num_rows)
  const pages = await readColumn(file, metadata, group, rowStart, '_timestamp')
  if (!pages) return new Float64Array(rows).fill(Number.NaN)
  // Flat pages hold microseconds, and hyparquet gives dates.
  const numbers = numbersOf(pages, rows)
  return pages[0].values instanceof BigInt64Array ? numbers.map((micros) => micros / 1000) : numbers
}

/** Undefined if the file lacks the column. */
async function readColumn(file: AsyncBuffer, metadata: FileMetaData, group: RowGroup, rowStart: number, name: string) {
  const meta = group.columns.find((chunk) => chunk.meta_data?.path_in_schema[0] === name)?.meta_data
  if (!meta) return undefined
  const start = Number(meta.dictionary_page_offset || meta.data_page_offset)
  const chunk = new Uint8Array(await file.slice(start, start + Number(meta.total_compressed_size)))
  const element = parquetSchema(metadata).children.find(({ element }) => element.name === name)?.element
  const flat = element?.type && readFlatPages(chunk, meta, element)
  if (flat) return flat
  const pages: FlatPage[] = []
  const onChunk = ({ columnData }: { columnData: DecodedArray }) => pages.push({ values: columnData })
  const rowEnd = rowStart + Number(group.num_rows)
  await parquetRead({ file, metadata, columns: [name], compressors, rowStart, rowEnd, onChunk })
  return pages
}

/** Only the footer and the chunks that are asked for are fetched. */
async function open({ store, path, size }: RowFile): Promise<AsyncBuffer> {
  const fetch = async (start: number, end: number) => {
    const bytes = await store.getRange(path, start, end).catch((cause) => Promise.reject(new FetchError('', { cause })))
    if (bytes?.length !== end - start) throw new Error(bytes ? 'it is shorter than the log says' : 'it is missing')
    return bytes
  }
  const tailStart = Math.max(size - TAIL, 0)
  const tail = await fetch(tailStart, size)
  return {
    byteLength: size,
    async slice(start, end = size) {
      const bytes = start >= tailStart ? tail.subarray(start - tailStart, end - tailStart) : await fetch(start, end)
      return new Uint8Array(bytes).buffer
    },
  }
}

/** The runs of equal values, last first. */
function runsOf(pages: FlatPage[]): { value: unknown; end: number }[] {
  const runs: { value: unknown; end: number }[] = []
  let before = 0
  for (const { values, ids } of pages) {
    const { length } = ids ?? values
    for (let at = 0; at < length; ) {
      const value = values[ids ? ids[at] : at]
      if (ids) at = endOfRun(ids, at)
      else while (++at < length && values[at] === value);
      runs.push({ value, end: before + at })
    }
    before += length
  }
  return runs.reverse()
}

function endOfRun(ids: Int32Array, from: number): number {
  let at = from + 1
  while (at < ids.length && ids[at] === ids[from]) at++
  return at
}

function numbersOf(pages: FlatPage[], rows: number): Float64Array {
  const numbers = new Float64Array(rows)
  let row = 0
  let dictionary: { values: DecodedArray; numbers: Float64Array } | undefined
  for (const { values, ids } of pages) {
    if (ids) {
      if (dictionary?.values !== values) dictionary = { values, numbers: numbersOf([{ values }], values.length) }
      const known = dictionary.numbers
      for (let at = 0; at < ids.length; at++) numbers[row++] = known[ids[at]]
    } else if (values instanceof BigInt64Array) {
      // As two words, which makes no bigint for each row.
      const words = new Int32Array(values.buffer, values.byteOffset, values.length * 2)
      for (let at = 0; at < words.length; at += 2) numbers[row++] = (words[at] >>> 0) + words[at + 1] * 2 ** 32
    } else {
      for (const value of values) numbers[row++] = Number(value ?? Number.NaN)
    }
  }
  return numbers
}
