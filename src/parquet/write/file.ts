import type { CompressionCodec } from 'hyparquet'
import type { Compression, Compressor } from '../../core/codecs/compress.ts'
import { type Bounds, type FileStats, widenBounds } from '../../engine/stats.ts'
import type { Leaf } from '../../engine/tree.ts'
import type { Field, StructType } from '../../engine/types.ts'
import type { RowGroup } from './chunk.ts'
import { Footers } from './footer.ts'
import { parquetSchema } from './schema.ts'

const MAGIC = Buffer.from('PAR1')
const CODECS: Record<Compression, CompressionCodec> = {
  snappy: 'SNAPPY',
  zstd: 'ZSTD',
  gzip: 'GZIP',
  none: 'UNCOMPRESSED',
}

/** What all files of one schema have in common. */
export interface FileFormat {
  schema: StructType
  /** The table's partition columns, which `schema` lacks. */
  partitionFields(): Field[]
  leaves: Leaf[]
  compressor: Compressor
  codec: CompressionCodec
  footers: Footers
}

export function fileFormat(
  schema: StructType,
  leaves: Leaf[],
  compressor: Compressor,
  partitionFields = (): Field[] => [],
): FileFormat {
  const codec = CODECS[compressor.name]
  return {
    schema,
    partitionFields,
    leaves,
    compressor,
    codec,
    footers: new Footers(parquetSchema(schema), leaves, codec),
  }
}

/** Lays row groups out as a Parquet file. The caller takes the bytes as they come and stores them. */
export class ParquetFile {
  size = MAGIC.length
  /** How many bytes `take` would return. */
  pendingBytes = MAGIC.length
  private pending: Uint8Array[] = [MAGIC]
  private rows = 0
  private readonly rowGroups: Buffer[] = []
  private readonly totals: { nullCount: number; bounds: Bounds | undefined }[]

  constructor(private readonly format: FileFormat) {
    this.totals = format.leaves.map(() => ({ nullCount: 0, bounds: undefined }))
  }

  add(group: RowGroup): void {
    this.rowGroups.push(this.format.footers.describe(group, this.size))
    this.rows += group.rows
    group.chunks.forEach((chunk, index) => {
      this.append(chunk.parts, chunk.size)
      const total = this.totals[index]
      total.nullCount += chunk.nullCount
      if (chunk.bounds !== undefined) {
        total.bounds = total.bounds === undefined ? chunk.bounds : widenBounds(total.bounds, chunk.bounds)
      }
    })
  }

  /** Appends the footer. */
  finish(): FileStats {
    const { footers, leaves } = this.format
    const footer = footers.join(this.rowGroups, this.rows)
    this.append([footer, MAGIC], footer.length + MAGIC.length)
    const columns: FileStats['columns'] = []
    leaves.forEach(({ path, type, rep }, index) => {
      const { nullCount, bounds } = this.totals[index]
      if (rep === 0) columns.push({ path, type, nullCount, min: bounds?.min, max: bounds?.max })
    })
    return { rows: this.rows, columns }
  }

  take(): Uint8Array[] {
    const parts = this.pending
    this.pending = []
    this.pendingBytes = 0
    return parts
  }

  private append(parts: Uint8Array[], size: number): void {
    for (const part of parts) this.pending.push(part)
    this.pendingBytes += size
    this.size += size
  }
}
