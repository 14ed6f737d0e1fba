import type { Encoding } from 'hyparquet'
import { Encodings, PageTypes } from 'hyparquet/src/constants.js'
import type { Compress } from '../../core/codecs/compress.ts'
import type { Column } from '../../engine/column.ts'
import type { Bounds } from './bounds.ts'
import { Page } from './page.ts'
import { appendHybrid, appendRun, bitWidth } from './rle.ts'
import { STRUCT, ThriftWriter } from './thrift.ts'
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

/** When a data page loses less of its size than this, the next few are taken to be like it. */
const SMALL_SAVING = 0.1
const PAGES_PER_SAMPLE = 16
/** Such pages are left as they are only while that adds no more than this share to all that the thread writes. */
const MOST_WASTE = 0.025
const MOST_ALLOWANCE = 1 << 20
/** Below these sizes, a page has too little to gain for the cost of calling a compressor. */
const TINY_BYTES = 128
const FEW_IDS_BYTES = 1024

const [DATA_HEADER, DICTIONARY_HEADER] = [5, 7]
const [DATA_PAGE, DICTIONARY_PAGE] = [PageTypes.indexOf('DATA_PAGE'), PageTypes.indexOf('DICTIONARY_PAGE')]
const RLE = Encodings.indexOf('RLE')

const headerWriter = new ThriftWriter()
let allowance = 0

/** Compresses the pages of one column chunk and puts a header before each. */
class ChunkWriter {
  readonly parts: Uint8Array[] = []
  size = 0
  uncompressedSize = 0
  private readonly encoding: number
  private readonly leastToCompress: number
  private pagesToStore = 0
  /** The share of its size that the last compressed page lost. */
  private saving = 0

  constructor(
    private readonly compress: Compress,
    encoding: Encoding,
  ) {
    this.encoding = Encodings.indexOf(encoding)
    this.leastToCompress = encoding === 'PLAIN' ? TINY_BYTES : FEW_IDS_BYTES
  }

  addDictionary(body: Uint8Array, entries: number): void {
    const compressed = this.compress(body, body.length < TINY_BYTES)
    this.add(DICTIONARY_PAGE, body, compressed, DICTIONARY_HEADER, [entries, this.encoding])
  }

  addData(body: Uint8Array, entries: number): void {
    const waste = this.saving * body.length
    const isStored = this.pagesToStore > 0 && waste <= allowance
    const compressed = this.compress(body, isStored || body.length < this.leastToCompress)
    if (isStored) {
      this.pagesToStore--
      allowance -= waste
    } else {
      this.saving = Math.max(0, 1 - compressed.length / body.length)
      this.pagesToStore = this.saving < SMALL_SAVING ? PAGES_PER_SAMPLE - 1 : 0
    }
    this.add(DATA_PAGE, body, compressed, DATA_HEADER, [entries, this.encoding, RLE, RLE])
  }

  private add(type: number, body: Uint8Array, compressed: Uint8Array, field: number, details: number[]): void {
    headerWriter.restart().begin().int(1, type).int(2, body.length).int(3, compressed.length)
    headerWriter.field(field, STRUCT).begin()
    for (let at = 0; at < details.length; at++) headerWriter.int(at + 1, details[at])
    const header = headerWriter.end().end().copy()
    this.parts.push(header, compressed)
    allowance = Math.min(MOST_ALLOWANCE, allowance + compressed.length * MOST_WASTE)
    this.size += header.length + compressed.length
    this.uncompressedSize += header.length + body.length
  }
}
