import type { Compress } from '../../core/codecs/compress.ts'
import type { RowBuffer } from '../../engine/row-buffer.ts'
import { type Chunk, encodeChunk } from './chunk.ts'

export interface RowGroup {
  /** The number of the table partition that the rows belong to. */
  partition: number
  rows: number
  chunks: Chunk[]
}

/** Encodes a buffer as one row group for each table partition in a range. */
export function encodeRowGroups(
  buffer: RowBuffer,
  partitionCount: number,
  compress: Compress,
  from: number,
  to: number,
): RowGroup[] {
  const { rows, columns } = buffer
  if (rows === 0) return []
  if (partitionCount === 1) {
    return [
      { partition: buffer.partitions[0], rows, chunks: columns.map((column) => encodeChunk(column, rows, compress)) },
    ]
  }

  const members = rowsByPartition(buffer, partitionCount)
    .slice(from, to)
    .filter(({ rows }) => rows.length > 0)
  const groups: RowGroup[] = members.map(({ partition, rows }) => ({ partition, rows: rows.length, chunks: [] }))
  const scratch = new Int32Array(Math.max(...columns.map((column) => column.count)) + 1)
  // Column by column, so that the one being picked from stays in the cache.
  for (const column of columns) {
    const index = column.indexRows(rows)
    const part = column.emptyLike()
    members.forEach(({ rows }, group) => {
      part.copyRows(column, index, rows, scratch)
      groups[group].chunks.push(encodeChunk(part, rows.length, compress))
      part.clear(rows.length)
    })
  }
  return groups
}

function rowsByPartition({ rows, partitions }: RowBuffer, partitionCount: number) {
  const ends = new Int32Array(partitionCount + 1)
  for (let row = 0; row < rows; row++) ends[partitions[row] + 1]++
  for (let partition = 1; partition <= partitionCount; partition++) ends[partition] += ends[partition - 1]
  const sorted = new Int32Array(rows)
  for (let row = 0; row < rows; row++) sorted[ends[partitions[row]]++] = row
  return Array.from({ length: partitionCount }, (_, partition) => ({
    partition,
    rows: sorted.subarray(partition === 0 ? 0 : ends[partition - 1], ends[partition]),
  }))
}
