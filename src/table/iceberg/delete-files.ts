import type { SchemaElement } from 'hyparquet'
import { loadCompressor } from '../../core/codecs/compress.ts'
import { columnTree } from '../../engine/tree.ts'
import { field, structOf } from '../../engine/types.ts'
import { decodePages } from '../../parquet/read/entries.ts'
import { columnsOf, readFooter } from '../../parquet/read/footer.ts'
import { loadCodecs } from '../../parquet/read/pages.ts'
import { ascendingChunk } from '../../parquet/write/ascending-chunk.ts'
import { constantChunk } from '../../parquet/write/constant-chunk.ts'
import { fileFormat, ParquetFile } from '../../parquet/write/file.ts'
import { Footers } from '../../parquet/write/footer.ts'
import { parquetSchema } from '../../parquet/write/schema.ts'
import { PATH_ID, POSITION_ID } from './manifest-schemas.ts'

// A position-delete file is Parquet, with a row for each deleted row: its data file's location, and its position there.

const SCHEMA = structOf([
  { ...field('file_path', 'string'), id: PATH_ID },
  { ...field('pos', 'long'), id: POSITION_ID },
])
const { leaves } = columnTree(SCHEMA)
const required = (element: SchemaElement): SchemaElement =>
  element.type ? { ...element, repetition_type: 'REQUIRED' } : element
const footers = new Footers(parquetSchema(SCHEMA).map(required), leaves, 'UNCOMPRESSED')

/** For one data file. Its steps are packed so tightly that a codec would gain little. */
export async function encodeDeleteFile(location: string, positions: Uint32Array): Promise<Buffer> {
  const compressor = await loadCompressor('none')
  const file = new ParquetFile({ ...fileFormat(SCHEMA, leaves, compressor), footers })
  const rows = positions.length
  const paths = constantChunk('string', Buffer.from(location), rows, compressor, { isRequired: true })
  file.add({ rows, chunks: [paths, ascendingChunk(positions, compressor)] })
  file.finish()
  return Buffer.concat(file.take())
}

/** The positions by their data file's location, in runs as they are stored. Throws if the file is damaged. */
export async function decodeDeleteFile(file: Buffer): Promise<Map<string, Uint32Array[]>> {
  const { elements, groups } = readFooter(file)
  const columns = columnsOf(elements).filter(({ nodes }) => nodes.length === 1)
  const found = new Map<string, Uint32Array[]>()
  for (const { rows, chunks } of groups.filter(({ rows }) => rows > 0)) {
    await loadCodecs(chunks)
    const [paths, positions] = SCHEMA.fields.map(({ name }) => {
      const column = columns.find(({ leaf }) => leaf.name === name)
      if (!column) throw new Error(`it lacks the column ${name}`)
      const chunk = chunks[column.index]
      return decodePages(file.subarray(chunk.start, chunk.end), chunk, column.leaf)
    })
    const all = positionsOf(positions, rows)
    let row = 0
    for (const [location, length] of runsOf(paths)) {
      if (!found.has(location)) found.set(location, [])
      found.get(location)?.push(all.subarray(row, row + length))
      row += length
    }
    if (row !== rows) throw new Error('it lacks paths')
  }
  return found
}

type Pages = ReturnType<typeof decodePages>

function positionsOf(pages: Pages, rows: number): Uint32Array {
  const positions = new Uint32Array(rows)
  let row = 0
  for (const { values, ids } of pages) {
    if (!(values instanceof BigInt64Array)) throw new Error('its positions are no longs')
    // As two words, which makes no bigint for each row.
    const words = new Uint32Array(values.buffer, values.byteOffset, values.length * 2)
    for (let at = 0, { length } = ids ?? values; at < length; at++) {
      const low = 2 * (ids ? ids[at] : at)
      if (words[low + 1] !== 0) throw new Error('a position is negative, or above 2^32')
      positions[row++] = words[low]
    }
  }
  if (row !== rows) throw new Error('it lacks positions')
  return positions
}

function* runsOf(pages: Pages): Generator<[location: string, length: number]> {
  for (const { values, ids } of pages) {
    const { length } = ids ?? values
    for (let from = 0, to = 1; from < length; from = to++) {
      const text: Uint8Array = values[ids ? ids[from] : from]
      if (ids) while (to < length && ids[to] === ids[from]) to++
      else while (to < length && Buffer.compare(values[to], text) === 0) to++
      yield [Buffer.from(text).toString(), to - from]
    }
  }
}
