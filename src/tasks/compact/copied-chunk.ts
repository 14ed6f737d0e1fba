import { sumOf } from '../../core/sum.ts'
import { viewOf } from '../../engine/grow.ts'
import type { Bound } from '../../engine/stats.ts'
import type { ScalarType } from '../../engine/types.ts'
import type { StoredChunk } from '../../parquet/read/row-groups.ts'
import { widenBounds } from '../../parquet/write/bounds.ts'
import type { Chunk } from '../../parquet/write/chunk.ts'

/** A column chunk that Sluice wrote, to go into another file byte for byte. */
export function copiedChunk(stored: StoredChunk, type: ScalarType): Chunk {
  const { bytes, entries, uncompressedSize, dictionarySize, encodings, statistics = {} } = stored
  const { field_3: nulls, field_5: max, field_6: min, field_7: isMaxExact, field_8: isMinExact } = statistics
  const nullCount = Number(nulls)
  const bounds = min && max ? { min: boundOf(min, type), max: boundOf(max, type) } : null
  return {
    parts: [bytes],
    size: bytes.length,
    uncompressedSize,
    dictionarySize,
    entries,
    nullCount,
    bounds: nullCount === entries ? undefined : bounds,
    copied: { encodings, isMinExact, isMaxExact },
  }
}

/** The pages of chunks that have no dictionaries, one after the other. */
export function joinedChunk(chunks: Chunk[]): Chunk {
  const sum = (figure: 'size' | 'uncompressedSize' | 'entries' | 'nullCount') => sumOf(chunks, (chunk) => chunk[figure])
  const known = chunks.flatMap(({ bounds }) => (bounds === undefined ? [] : [bounds]))
  const isExact = (side: 'isMinExact' | 'isMaxExact') =>
    chunks.some(({ copied }) => copied?.[side] === false) ? false : undefined
  return {
    parts: chunks.flatMap(({ parts }) => parts),
    size: sum('size'),
    uncompressedSize: sum('uncompressedSize'),
    dictionarySize: 0,
    entries: sum('entries'),
    nullCount: sum('nullCount'),
    bounds: known.length > 0 ? known.reduce(widenBounds) : undefined,
    copied: { encodings: ['PLAIN', 'RLE'], isMinExact: isExact('isMinExact'), isMaxExact: isExact('isMaxExact') },
  }
}

function boundOf(bytes: Uint8Array, type: ScalarType): Bound {
  const view = viewOf(bytes)
  // A view would keep the whole source file in memory.
  if (type === 'string' || type === 'binary') return bytes.slice()
  if (type === 'boolean') return bytes[0] === 1
  if (type === 'float') return view.getFloat32(0, true)
  if (type === 'double') return view.getFloat64(0, true)
  if (bytes.length === 16) return (view.getBigInt64(0) << 64n) | view.getBigUint64(8)
  if (bytes.length === 8) return view.getBigInt64(0, true)
  return type.startsWith('decimal') ? BigInt(view.getInt32(0, true)) : view.getInt32(0, true)
}
