import type { DecodedArray } from 'hyparquet'
import { countBelow } from '../../core/search.ts'
import { sumOf } from '../../core/sum.ts'
import type { AddedNames } from '../../engine/added-columns.ts'
import type { RowFile } from '../../lake/snapshot.ts'
import { decimalsOf, decodePages, timestampsOf } from '../../parquet/read/entries.ts'
import { type ChunkMetadata, columnsOf, type StoredNode } from '../../parquet/read/footer.ts'
import { loadCodecs } from '../../parquet/read/pages.ts'
import { openStoredFile } from '../../parquet/read/stored-file.ts'
import { NO_ROWS } from '../../table/deleted-rows.ts'
import { isStoreFailure } from '../../table/table-deletes.ts'

/** A row's time is in microseconds, which are exact only this far. */
export const LATEST_EXACT = Number.MAX_SAFE_INTEGER / 1000

/** Rows that follow each other in a file and share a topic, partition and epoch. Rows of other writers have none. */
export interface RowRun {
  source: { topic: string; partition: number; epoch: number } | undefined
  /** The position of its first row in the file. */
  first: number
  /** NaN for a row without one. */
  offsets: Float64Array
  /** Their timestamps in milliseconds, or NaN. Empty unless asked for. */
  times: Float64Array
  /** In a file that numbers the rows of one event: each row's index, and their count. NaN for an event's only row. */
  numbers: { indexes: Float64Array; counts: Float64Array } | undefined
}

/** A value for each row; or, with `ids`, a dictionary. */
interface FlatPage {
  values: DecodedArray
  ids?: Int32Array
}

type Visit = (run: RowRun) => void

/**
 * Reads where each row came from, but for deleted ones, whichever engine wrote the file. Resolves to what is wrong
 * with a file that is missing or damaged, and rejects if the store fails.
 */
export const readRowPositions = (file: RowFile, added: AddedNames, visit: Visit, withTimes = false): Promise<unknown> =>
  read(file, added, visit, withTimes).catch((error) => (isStoreFailure(error) ? Promise.reject(error) : error))

async function read(rowFile: RowFile, added: AddedNames, visit: Visit, withTimes: boolean): Promise<void> {
  const { footer, slice } = await openStoredFile(rowFile.store, rowFile.path, rowFile.size)
  const columns = columnsOf(footer.elements).filter(({ nodes, leaf }) => nodes.length === 1 && leaf.rep === 0)
  const deleted = (await rowFile.deleted?.()) ?? NO_ROWS
  let nextRow = 0
  for (const { rows, chunks } of footer.groups) {
    const firstRow = nextRow
    nextRow += rows
    if (rows === 0) continue
    await loadCodecs(chunks)
    /** Undefined if the file lacks the column. */
    const readColumn = async (name: string) => {
      const column = columns.find(({ leaf }) => leaf.name === name)
      if (!column) return undefined
      const chunk = chunks[column.index]
      return flatPages(await slice(chunk.start, chunk.end), chunk, column.leaf)
    }
    const pages = await Promise.all(
      [added.topic, added.partition, added.epoch, added.offset].map(async (name) => {
        const stored = await readColumn(name)
        return stored ?? [{ values: [rowFile.partitionValues[name]], ids: new Int32Array(rows) }]
      }),
    )
    if (pages.some((column) => sumOf(column, ({ values, ids }) => (ids ?? values).length) !== rows))
      throw new Error('its columns differ in length')
    const [topics, partitions, epochs] = pages.slice(0, 3).map(runsOf)
    const offsets = numbersOf(pages[3], rows)
    const times = withTimes ? millisOf(await readColumn(added.timestamp), rows) : new Float64Array()
    const numbering = await Promise.all([added.rowIndex, added.rowCount].map(readColumn))
    const [indexes, counts] = numbering.map((pages) => pages && numbersOf(pages, rows))
    for (let from = 0; from < rows; ) {
      const current = [topics, partitions, epochs].map((runs) => runs[runs.length - 1])
      const to = Math.min(...current.map(({ end }) => end))
      const [topic, partition, epoch] = current.map(({ value }) => value)
      const source = { topic: String(topic), partition: Number(partition), epoch: Number(epoch) }
      const isPlaced = current.every(({ value }) => value !== null && value !== undefined)
      for (const [start, end] of keptRanges(deleted, firstRow + from, firstRow + to)) {
        const ofRun = (values: Float64Array) => values.subarray(start - firstRow, end - firstRow)
        visit({
          source: isPlaced ? source : undefined,
          first: start,
          offsets: ofRun(offsets),
          times: ofRun(times),
          numbers: indexes && counts && { indexes: ofRun(indexes), counts: ofRun(counts) },
        })
      }
      for (const runs of [topics, partitions, epochs]) if (runs[runs.length - 1].end === to) runs.pop()
      from = to
    }
  }
}

/** The stretches between the deleted positions, each up to but not including its end. */
function* keptRanges(deleted: Uint32Array, from: number, to: number): Generator<[number, number]> {
  for (let start = from, next = countBelow(deleted, from); start < to; next++) {
    const end = Math.min(deleted[next] ?? to, to)
    if (end > start) yield [start, end]
    start = end + 1
  }
}

function millisOf(pages: FlatPage[] | undefined, rows: number): Float64Array {
  return pages ? numbersOf(pages, rows).map((micros) => micros / 1000) : new Float64Array(rows).fill(Number.NaN)
}

function flatPages(bytes: Buffer, chunk: ChunkMetadata, leaf: StoredNode): FlatPage[] {
  const convert = converterOf(leaf)
  let last: { stored: DecodedArray; values: DecodedArray } | undefined
  return Array.from(decodePages(bytes, chunk, leaf), ({ entries, defs, values: stored, ids }) => {
    // A dictionary serves many pages.
    if (last?.stored !== stored) last = { stored, values: convert ? Array.from(stored as never[], convert) : stored }
    const { values } = last
    if ((ids ?? values).length === entries) return { values, ids }
    let next = 0
    const isNull = (row: number) => typeof defs === 'number' || defs[row] < leaf.def
    return {
      values: Array.from({ length: entries }, (_, row) => (isNull(row) ? null : values[ids ? ids[next++] : next++])),
    }
  })
}

/** Other engines may rewrite numbers as decimals, and times in another unit than microseconds. */
function converterOf(leaf: StoredNode): ((value: never) => unknown) | undefined {
  const decimals = decimalsOf(leaf)
  if (decimals) return (value) => Number(decimals.unscaled(value)) / 10 ** decimals.scale
  if (leaf.type === 'BYTE_ARRAY') return (text: Uint8Array) => Buffer.from(text).toString()
  const micros = timestampsOf(leaf)?.micros
  return micros?.(1n) === 1n ? undefined : micros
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
