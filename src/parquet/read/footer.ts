import type { CompressionCodec, ConvertedType, Encoding, FieldRepetitionType, ParquetType } from 'hyparquet'
import {
  CompressionCodecs,
  ConvertedTypes,
  Encodings,
  FieldRepetitionTypes,
  ParquetTypes,
} from 'hyparquet/src/constants.js'
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js'
import { viewOf } from '../../core/bytes.ts'

/** Fields by their numbers in parquet.thrift. hyparquet's own view of a footer rounds the statistics. */
export type Thrift = ReturnType<typeof deserializeTCompactProtocol>

export interface StoredElement {
  name: string
  id?: number
  repetition: FieldRepetitionType
  children: number
  type?: ParquetType
  length?: number
  converted?: ConvertedType
  scale?: number
  precision?: number
  logical?: Thrift
}

/** An element in its place in the schema. */
export interface StoredNode extends StoredElement {
  nodes: StoredNode[]
  /** The definition and repetition levels at which it is present. */
  def: number
  rep: number
  /** Its first column, with that column's greatest levels. */
  first: { column: number; def: number; rep: number }
}

export interface StoredColumn {
  /** Its place among each row group's chunks. */
  index: number
  /** From the top-level field down to the leaf. */
  nodes: StoredNode[]
  /** Their names. */
  path: string[]
  leaf: StoredNode
}

export interface ChunkMetadata {
  /** Where it lies in the file. */
  start: number
  end: number
  codec: CompressionCodec
  encodings: Encoding[]
  entries: number
  uncompressedSize: number
  dictionarySize: number
  statistics?: Thrift
}

export interface Footer {
  /** Whether it ends where its length says. */
  isWhole: boolean
  rows: number
  elements: StoredElement[]
  groups: { rows: number; chunks: ChunkMetadata[] }[]
  writer: string
  /** The writer's own keys and values. */
  properties: Map<string, Uint8Array | undefined>
}

const MAGIC = 0x31524150
const TRAILER = 8
const decoder = new TextDecoder('utf-8', { ignoreBOM: true })

/** How many of a file's last bytes `readFooter` needs, given at least eight of them. */
export function footerLength(tail: Buffer, fileSize = tail.length): number {
  const isParquet = tail.length >= TRAILER && tail.readUInt32LE(tail.length - 4) === MAGIC
  const length = isParquet ? tail.readUInt32LE(tail.length - TRAILER) + TRAILER : Number.POSITIVE_INFINITY
  if (length > fileSize) throw new Error('it is not a whole, unencrypted Parquet file')
  return length
}

/** Takes the whole file, or its last bytes and its size. */
export function readFooter(tail: Buffer, fileSize = tail.length): Footer {
  const reader = { view: viewOf(tail), offset: tail.length - footerLength(tail, fileSize) }
  const footer = deserializeTCompactProtocol(reader)
  return {
    isWhole: reader.offset === tail.length - TRAILER,
    rows: Number(footer.field_3),
    elements: footer.field_2.map(elementOf),
    groups: footer.field_4.map((group: Thrift) => ({
      rows: Number(group.field_3),
      chunks: group.field_1.map((column: Thrift) => chunkOf(column.field_3, fileSize)),
    })),
    writer: decoder.decode(footer.field_6),
    properties: new Map(footer.field_5?.map((pair: Thrift) => [decoder.decode(pair.field_1), pair.field_2])),
  }
}

/** The top-level fields. A footer lists the schema's elements depth first. */
export function fieldsOf(elements: StoredElement[]): StoredNode[] {
  let next = 1
  let columns = 0
  const readNodes = (count: number, outerDef: number, outerRep: number): StoredNode[] =>
    Array.from({ length: count }, () => {
      const element = elements[next++]
      const def = outerDef + Number(element.repetition !== 'REQUIRED')
      const rep = outerRep + Number(element.repetition === 'REPEATED')
      const nodes = readNodes(element.children, def, rep)
      // V8 is many times slower when the spread comes first.
      return { nodes, def, rep, first: nodes[0]?.first ?? { column: columns++, def, rep }, ...element }
    })
  return readNodes(elements[0].children, 0, 0)
}

export function columnsOf(elements: StoredElement[]): StoredColumn[] {
  const under = (outer: StoredNode[], node: StoredNode): StoredColumn[] => {
    const nodes = [...outer, node]
    if (!node.type) return node.nodes.flatMap((child) => under(nodes, child))
    return [{ index: node.first.column, nodes, path: nodes.map(({ name }) => name), leaf: node }]
  }
  return fieldsOf(elements).flatMap((field) => under([], field))
}

function elementOf(element: Thrift): StoredElement {
  return {
    name: decoder.decode(element.field_4),
    id: element.field_9,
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

function chunkOf(chunk: Thrift, fileSize: number): ChunkMetadata {
  const dataStart = Number(chunk.field_9)
  const start = Math.min(Number(chunk.field_11 || dataStart), dataStart)
  const end = start + Number(chunk.field_7)
  if (!(start >= 0 && start <= end && end <= fileSize)) throw new Error('a column lies outside it')
  return {
    start,
    end,
    codec: CompressionCodecs[chunk.field_4],
    encodings: chunk.field_2.map((encoding: number) => Encodings[encoding]),
    entries: Number(chunk.field_5),
    uncompressedSize: Number(chunk.field_6),
    dictionarySize: dataStart - start,
    statistics: chunk.field_12,
  }
}
