import type { Encoding } from 'hyparquet'
import { Encodings, PageTypes } from 'hyparquet/src/constants.js'
import type { Compressor } from '../../core/codecs/compress.ts'
import type { Column } from '../../engine/column.ts'
import type { Bounds } from '../../engine/stats.ts'
import { compressDictionary, compressPage } from './page-compression.ts'
import { STRUCT, ThriftWriter } from './thrift.ts'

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

export interface RowGroup {
  rows: number
  chunks: Chunk[]
}

const [DATA_HEADER, DICTIONARY_HEADER] = [5, 7]
const [DATA_PAGE, DICTIONARY_PAGE] = [PageTypes.indexOf('DATA_PAGE'), PageTypes.indexOf('DICTIONARY_PAGE')]
const [PLAIN, PLAIN_DICTIONARY, RLE] = (['PLAIN', 'PLAIN_DICTIONARY', 'RLE'] as const).map((name) =>
  Encodings.indexOf(name),
)

const headerWriter = new ThriftWriter()

/** Writes version 1 pages marked PLAIN_DICTIONARY, which the oldest readers know too. */
export function encodeChunk(column: Column, rows: number, compressor: Compressor): Chunk {
  const { entries, nullCount, bounds, dictionary } = column.encode(rows)
  const chunk: Chunk = { parts: [], size: 0, uncompressedSize: 0, dictionarySize: 0, entries, nullCount, bounds }
  if (dictionary) addDictionaryPage(chunk, dictionary.body, dictionary.entries, compressor)
  for (let written = 0; written < entries; ) {
    const page = column.nextPage()
    const size = page.body.length
    const compressed = compressPage(column, page, dictionary ? 'ids' : 'plain', compressor)
    addDataPage(chunk, size, compressed, page.entries)
    written += page.entries
  }
  return chunk
}

export function addDictionaryPage(chunk: Chunk, body: Uint8Array, entries: number, compressor: Compressor): void {
  const details = [entries, PLAIN_DICTIONARY]
  addPage(chunk, DICTIONARY_PAGE, body.length, compressDictionary(body, compressor), DICTIONARY_HEADER, details)
  chunk.dictionarySize = chunk.size
}

/** @param size before compression */
export function addDataPage(
  chunk: Chunk,
  size: number,
  compressed: Uint8Array,
  entries: number,
  named?: Encoding,
): void {
  const encoding = named ? Encodings.indexOf(named) : chunk.dictionarySize > 0 ? PLAIN_DICTIONARY : PLAIN
  addPage(chunk, DATA_PAGE, size, compressed, DATA_HEADER, [entries, encoding, RLE, RLE])
}

function addPage(
  chunk: Chunk,
  type: number,
  size: number,
  compressed: Uint8Array,
  field: number,
  details: number[],
): void {
  headerWriter.restart().begin().int(1, type).int(2, size).int(3, compressed.length)
  headerWriter.field(field, STRUCT).begin()
  for (let at = 0; at < details.length; at++) headerWriter.int(at + 1, details[at])
  const header = headerWriter.end().end().copy()
  chunk.parts.push(header, compressed)
  chunk.size += header.length + compressed.length
  chunk.uncompressedSize += header.length + size
}
