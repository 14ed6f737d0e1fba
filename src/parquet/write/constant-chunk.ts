import { viewOf } from '../../core/bytes.ts'
import type { Compressor } from '../../core/codecs/compress.ts'
import { widthOf } from '../../engine/column.ts'
import { BOUND_BYTES, type Bound } from '../../engine/stats.ts'
import type { ScalarType } from '../../engine/types.ts'
import { addDataPage, addDictionaryPage, type Chunk } from './chunk.ts'

/** A top-level column that has one value in every row, as a partition's has. Its type is one of `identityType`'s. */
export function constantChunk(
  type: ScalarType,
  value: Bound | null,
  rows: number,
  compressor: Compressor,
  { isRequired = false } = {},
): Chunk {
  const isNull = value === null
  const bound = value instanceof Uint8Array ? value.subarray(0, BOUND_BYTES) : value
  const bounds = bound === null ? undefined : { min: bound, max: bound }
  const sizes = { size: 0, uncompressedSize: 0, dictionarySize: 0 }
  const chunk: Chunk = { parts: [], ...sizes, entries: rows, nullCount: isNull ? rows : 0, bounds }
  const page: Buffer[] = isRequired ? [] : [sized(run(rows, Number(!isNull)))]
  // Readers take no dictionary of booleans.
  if (typeof value === 'boolean') page.push(Buffer.alloc(Math.ceil(rows / 8), value ? 0xff : 0))
  else if (!isNull) {
    addDictionaryPage(chunk, plain(type, value), 1, compressor)
    page.push(Buffer.of(ID_BITS), run(rows, 0))
  }
  const body = Buffer.concat(page)
  addDataPage(chunk, body.length, compressor.compress(body), rows)
  return chunk
}

const ID_BITS = 1

/** One run of the hybrid encoding, of a value of at most eight bits. */
function run(count: number, value: number): Buffer {
  const bytes = []
  let header = count * 2
  for (; header >= 0x80; header = Math.floor(header / 0x80)) bytes.push(0x80 | (header % 0x80))
  return Buffer.of(...bytes, header, value)
}

const sized = (bytes: Uint8Array) => Buffer.concat([plain('integer', bytes.length), bytes])

function plain(type: ScalarType, value: Exclude<Bound, boolean>): Buffer {
  if (value instanceof Uint8Array) return sized(value)
  const bytes = Buffer.alloc(8)
  viewOf(bytes).setBigInt64(0, BigInt(value), true)
  return bytes.subarray(0, widthOf(type))
}
