import type { CompressionCodec, SchemaElement } from 'hyparquet'
import {
  CompressionCodecs,
  ConvertedTypes,
  Encodings,
  FieldRepetitionTypes,
  ParquetTypes,
} from 'hyparquet/src/constants.js'
import { logicalType } from 'hyparquet-writer/src/metadata.js'
import { serializeTCompactProtocol } from 'hyparquet-writer/src/thrift.js'
import { unconvertMinMax } from 'hyparquet-writer/src/unconvert.js'
import { sumOf } from '../../core/sum.ts'
import { BOUND_BYTES, type Bound } from '../../engine/stats.ts'
import type { Leaf } from '../../engine/tree.ts'
import type { Chunk, RowGroup } from './chunk.ts'
import { physicalOf } from './schema.ts'
import { BINARY, FALSE, I32, STRUCT, ThriftWriter, TRUE } from './thrift.ts'

// Field numbers are those of parquet.thrift.

export const WRITER = 'kafka-sluice'
const FOOTER_BOUND_BYTES = 64
const [PLAIN, WITH_DICTIONARY] = [['PLAIN', 'RLE'] as const, ['PLAIN_DICTIONARY', 'RLE'] as const]

interface FooterColumn {
  element: SchemaElement
  type: number
  path: Buffer[]
}

const out = new ThriftWriter()

/** Encodes the footers of the files of one schema: a row group's part as it comes, which takes little memory. */
export class Footers {
  private readonly schema: Buffer
  private readonly columns: FooterColumn[]
  private readonly codec: number

  constructor(
    private readonly elements: SchemaElement[],
    leaves: Leaf[],
    codec: CompressionCodec,
  ) {
    out.restart()
    for (const element of elements) serializeTCompactProtocol(out, thriftOf(element))
    this.schema = out.copy()
    this.codec = CompressionCodecs.indexOf(codec)
    this.columns = leaves.map(({ type, path }) => {
      const element = { name: '', ...physicalOf(type) }
      return { element, type: ParquetTypes.indexOf(element.type), path: path.map((name) => Buffer.from(name)) }
    })
  }

  /** @param start where in the file the group's first chunk begins */
  describe({ rows, chunks }: RowGroup, start: number): Buffer {
    let at = start
    out.restart().begin().list(1, STRUCT, chunks.length)
    for (let index = 0; index < chunks.length; index++) {
      this.writeChunk(chunks[index], this.columns[index], at)
      at += chunks[index].size
    }
    const uncompressed = sumOf(chunks, (chunk) => chunk.uncompressedSize)
    out.long(2, uncompressed).long(3, rows).long(5, start)
    out.long(6, at - start)
    return out.end().copy()
  }

  /** The footer for row groups as `describe` gave them, with its length. */
  join(groups: Buffer[], rows: number): Buffer {
    out.restart().begin().int(1, 1).list(2, STRUCT, this.elements.length).appendBytes(this.schema)
    out.long(3, rows).list(4, STRUCT, groups.length)
    for (const group of groups) out.appendBytes(group)
    out.field(6, BINARY).binary(Buffer.from(WRITER))
    // Each column is ordered as its type defines.
    out.list(7, STRUCT, this.columns.length)
    for (const _ of this.columns) out.begin().field(1, STRUCT).begin().end().end()
    out.end().appendUint32(out.index)
    return out.copy()
  }

  private writeChunk(chunk: Chunk, { element, type, path }: FooterColumn, start: number): void {
    const hasDictionary = chunk.dictionarySize > 0
    const encodings = chunk.copied?.encodings ?? (hasDictionary ? WITH_DICTIONARY : PLAIN)
    out.begin().long(2, 0).field(3, STRUCT).begin().int(1, type)
    out.list(2, I32, encodings.length)
    for (const encoding of encodings) out.appendZigZag(Encodings.indexOf(encoding))
    out.list(3, BINARY, path.length)
    for (const name of path) out.binary(name)
    out.int(4, this.codec).long(5, chunk.entries).long(6, chunk.uncompressedSize).long(7, chunk.size)
    out.long(9, start + chunk.dictionarySize)
    if (hasDictionary) out.long(11, start)
    out.field(12, STRUCT)
    writeStatistics(chunk, element)
    out.end().end()
  }
}

function writeStatistics({ nullCount, bounds, copied }: Chunk, element: SchemaElement): void {
  out.begin().long(3, nullCount)
  // A truncated maximum is made an upper bound by raising one of its bytes, which these may leave no room for.
  if (bounds && !(bounds.max instanceof Uint8Array && bounds.max.length === BOUND_BYTES && bounds.max[0] >= 0xf4)) {
    const isMaxCut = writeBound(5, bounds.max, element, true)
    const isMinCut = writeBound(6, bounds.min, element, false)
    writeExactness(7, isMaxCut ? false : copied?.isMaxExact)
    writeExactness(8, isMinCut ? false : copied?.isMinExact)
  }
  out.end()
}

function writeExactness(field: number, isExact: boolean | undefined): void {
  if (isExact !== undefined) out.field(field, isExact ? TRUE : FALSE)
}

/** Returns whether it had to be truncated. */
function writeBound(field: number, bound: Bound, element: SchemaElement, isMax: boolean): boolean {
  out.field(field, BINARY)
  // The library would make a buffer for each number.
  if (element.type === 'INT32') {
    out.appendUint8(4)
    out.appendInt32(Number(bound))
  } else if (element.type === 'INT64') {
    out.appendUint8(8)
    out.appendInt64(bound as bigint)
  } else {
    const bytes = unconvertMinMax(bound, element, isMax, FOOTER_BOUND_BYTES) as Uint8Array
    out.binary(bytes)
    return element.type === 'BYTE_ARRAY' && bytes !== bound
  }
  return false
}

const thriftOf = (element: SchemaElement) => ({
  field_1: element.type && ParquetTypes.indexOf(element.type),
  field_2: element.type_length,
  field_3: element.repetition_type && FieldRepetitionTypes.indexOf(element.repetition_type),
  field_4: element.name,
  field_5: element.num_children,
  field_6: element.converted_type && ConvertedTypes.indexOf(element.converted_type),
  field_7: element.scale,
  field_8: element.precision,
  field_9: element.field_id,
  field_10: logicalType(element.logical_type),
})
