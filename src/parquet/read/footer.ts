import type { CompressionCodec, ConvertedType, Encoding, FieldRepetitionType, ParquetType } from 'hyparquet'
import {
  CompressionCodecs,
  ConvertedTypes,
  Encodings,
  FieldRepetitionTypes,
  ParquetTypes,
} from 'hyparquet/src/constants.js'
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js'
import { viewOf } from '../../engine/grow.ts'

/** Fields by their numbers in parquet.thrift. hyparquet's own view of a footer rounds the statistics. */
export type Thrift = ReturnType<typeof deserializeTCompactProtocol>

export interface StoredElement {
  name: string
  repetition: FieldRepetitionType
  children: number
  type?: ParquetType
  length?: number
  converted?: ConvertedType
  scale?: number
  precision?: number
  logical?: Thrift
}

export interface StoredChunk {
  bytes: Buffer
  codec: CompressionCodec
  encodings: Encoding[]
  entries: number
  uncompressedSize: number
  dictionarySize: number
  statistics?: Thrift
}

export interface StoredGroup {
  rows: number
  chunks: StoredChunk[]
}

export interface Footer {
  elements: StoredElement[]
  groups: StoredGroup[]
  writer: string
}

const MAGIC = 0x31524150
const decoder = new TextDecoder('utf-8', { ignoreBOM: true })

export function readFooter(file: Buffer): Footer {
  const end = file.length - 8
  if (end < 4 || file.readUInt32LE(end + 4) !== MAGIC) throw new Error('it is not a whole, unencrypted Parquet file')
  const footer = deserializeTCompactProtocol({ view: viewOf(file), offset: end - file.readUInt32LE(end) })
  if (footer.field_5?.some(tellsOfJulianDates)) throw new Error('Spark wrote its dates in the Julian calendar')
  return {
    elements: footer.field_2.map(elementOf),
    groups: footer.field_4.map((group: Thrift) => ({
      rows: Number(group.field_3),
      chunks: group.field_1.map((column: Thrift) => chunkOf(column.field_3, file)),
    })),
    writer: decoder.decode(footer.field_6),
  }
}

/** Spark shifts old dates when it reads such a file, which it would not do for the merged one. */
function tellsOfJulianDates({ field_1, field_2 }: Thrift): boolean {
  const key = decoder.decode(field_1)
  if (key === 'org.apache.spark.version') return /^([012]|3\.0)\./.test(decoder.decode(field_2))
  return key.startsWith('org.apache.spark.legacy')
}

function elementOf(element: Thrift): StoredElement {
  return {
    name: decoder.decode(element.field_4),
    repetition: FieldRepetitionTypes[element.field_3],
    children: element.field_5 ?? 0,
    type: ParquetTypes[element.field_1],
    length: element.field_2,
    converted: ConvertedTypes[element.field_6],
    scale: element.field_7,
    precision: element.field_8,
    logical: element.field_10,
  }
}

function chunkOf(chunk: Thrift, file: Buffer): StoredChunk {
  const dataStart = Number(chunk.field_9)
  const start = Math.min(Number(chunk.field_11 || dataStart), dataStart)
  const end = start + Number(chunk.field_7)
  if (!(start >= 0 && start <= end && end <= file.length)) throw new Error('a column lies outside it')
  return {
    bytes: file.subarray(start, end),
    codec: CompressionCodecs[chunk.field_4],
    encodings: chunk.field_2.map((encoding: number) => Encodings[encoding]),
    entries: Number(chunk.field_5),
    uncompressedSize: Number(chunk.field_6),
    dictionarySize: dataStart - start,
    statistics: chunk.field_12,
  }
}
