import type { Encoding } from 'hyparquet'
import type { Compress } from '../../core/codecs/compress.ts'
import type { Column } from '../../engine/column.ts'
import type { Bounds } from './bounds.ts'
import { ChunkWriter } from './chunk-writer.ts'
import { Page } from './page.ts'
import { appendHybrid, appendRun, bitWidth } from './rle.ts'
import { valuesOf } from './values.ts'

/** One column of one row group, encoded. */
export interface Chunk {
  parts: Uint8Array[]
  size: number
  uncompressedSize: number
  /** The size of the dictionary page, which comes first; 0 if there is none. */
  dictionarySize: number
  entries: number
  nullCount: number
  /** Undefined if all entries are null. */
  bounds: Bounds | undefined
  /** For a chunk that compaction takes from another file: what that file's footer says of it. */
  copied?: { encodings: Encoding[]; isMinExact?: boolean; isMaxExact?: boolean }
}

/** Small enough to be compressed while it is still in the processor's cache. */
const PAGE_BYTES = 256 << 10

const page = new Page()

/** Writes version 1 pages marked PLAIN_DICTIONARY, which the oldest readers know too. */
export function encodeChunk(column: Column, rows: number, compress: Compress): Chunk {
  const { leaf, defs, reps, count } = column
  const entries = leaf.rep === 0 ? rows : column.entries
  const values = valuesOf(column)
  const { bounds, dictionary } = values
  const writer = new ChunkWriter(compress, dictionary ? 'PLAIN_DICTIONARY' : 'PLAIN')
  if (dictionary) writer.addDictionary(dictionary.bytes, dictionary.entries)
  const dictionarySize = writer.size

  const entriesPerPage = Math.ceil(entries / Math.ceil((values.bytes + entries / 4) / PAGE_BYTES))
  const dense = count === entries
  for (let from = 0, firstValue = 0; from < entries; ) {
    let to = Math.min(entries, from + entriesPerPage)
    if (leaf.rep > 0) while (to < entries && reps[to] !== 0) to++
    const levels = defs.subarray(from, to)
    const endValue = dense ? to : to === entries ? count : firstValue + occurrences(levels, leaf.def)

    page.restart()
    if (leaf.rep > 0) appendLevels(reps.subarray(from, to), leaf.rep, entries === rows)
    appendLevels(levels, leaf.def, dense || (count === 0 && leaf.def === 1))
    values.write(page, firstValue, endValue)
    writer.addData(page.body, to - from)
    from = to
    firstValue = endValue
  }
  const { parts, size, uncompressedSize } = writer
  return { parts, size, uncompressedSize, dictionarySize, entries, nullCount: entries - count, bounds }
}

/** @param uniform whether all levels are known to be the same, which saves looking at them */
function appendLevels(levels: Uint8Array, greatest: number, uniform: boolean): void {
  page.reserve(4)
  page.size += 4
  const start = page.size
  if (uniform) appendRun(page, levels[0], levels.length, bitWidth(greatest))
  else appendHybrid(page, levels, bitWidth(greatest))
  page.reserve(0).setInt32(start - 4, page.size - start, true)
}

function occurrences(levels: Uint8Array, level: number): number {
  let count = 0
  for (let at = 0; at < levels.length; at++) count += Number(levels[at] === level)
  return count
}
