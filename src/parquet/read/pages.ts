import { crc32 } from '@node-rs/crc32'
import type { CompressionCodec, Encoding } from 'hyparquet'
import { Encodings, PageTypes } from 'hyparquet/src/constants.js'
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js'
import { viewOf } from '../../core/bytes.ts'
import { type Codec, type Decompressor, loadDecompressor } from '../../core/codecs/decompress.ts'
import { literalIn } from '../../core/codecs/snappy.ts'
import { damagedPage, truncatedPage, unknownEncoding } from './encodings.ts'
import type { ChunkMetadata, Thrift } from './footer.ts'

const OWN_CODECS: Partial<Record<CompressionCodec, Codec>> = { SNAPPY: 'snappy', GZIP: 'gzip', ZSTD: 'zstd' }
const decompressors = new Map<CompressionCodec, Decompressor>([['UNCOMPRESSED', (bytes) => bytes]])

/** Whether decompressing its pages stops at the size that they state. */
export const hasLimitedCodec = ({ codec }: ChunkMetadata) => codec === 'UNCOMPRESSED' || codec in OWN_CODECS

/** Must have resolved before these chunks' pages are read. */
export async function loadCodecs(chunks: ChunkMetadata[]): Promise<void> {
  for (const { codec } of chunks) if (!decompressors.has(codec)) decompressors.set(codec, await loadCodec(codec))
}

async function loadCodec(codec: CompressionCodec): Promise<Decompressor> {
  const own = OWN_CODECS[codec]
  if (own) {
    const decompress = await loadDecompressor(own)
    // Most pages of a small file were not worth compressing, and are not worth a native call now.
    return own === 'snappy' ? (bytes, size) => literalIn(bytes, size) ?? decompress(bytes, size) : decompress
  }
  const portable = (await import('hyparquet-compressors')).compressors[codec]
  return (bytes, size) => {
    if (!portable) throw new Error(`it is compressed with ${codec}`)
    const { buffer, byteOffset, length } = portable(bytes, size)
    return Buffer.from(buffer, byteOffset, length)
  }
}

/** Where a data page's repetition and definition levels lie, in the hybrid encoding. */
export interface PageLevels {
  bytes: Buffer
  repsFrom: number
  repsTo: number
  defsFrom: number
  defsTo: number
}

/**
 * Steps through the pages of a column chunk, of either version and by any writer. After each `next`, the fields describe
 * that page. Nothing is decompressed until it is asked for; of a data page, ask for `levels` before `values`.
 */
export class PageReader {
  isDictionary = false
  /** Nulls count too. */
  entries = 0
  /** In bytes, once decompressed. */
  size = 0
  encoding: Encoding = 'PLAIN'
  private isV2 = false
  private header: Thrift = {}
  /** The page as stored, or a v1 page decompressed once its levels are found. */
  private body: Buffer
  private valuesFrom = 0
  private entriesLeft: number
  private readonly reader: { view: DataView; offset: number }

  constructor(
    private readonly bytes: Buffer,
    private readonly chunk: ChunkMetadata,
    private readonly maxRep: number,
    private readonly maxDef: number,
  ) {
    this.body = bytes
    this.entriesLeft = chunk.entries
    this.reader = { view: viewOf(bytes), offset: 0 }
  }

  next(): boolean {
    if (!(this.entriesLeft > 0)) return false
    const { reader } = this
    const header = deserializeTCompactProtocol(reader)
    const { field_1: type, field_2: size, field_3: storedSize, field_4: checksum } = header
    this.body = this.bytes.subarray(reader.offset, reader.offset + storedSize)
    reader.offset += storedSize
    if (this.body.length !== storedSize) throw truncatedPage()
    if (checksum !== undefined && crc32(this.body) !== checksum >>> 0) throw new Error('a page fails its checksum')
    this.header = header.field_5 ?? header.field_7 ?? header.field_8
    if (!this.header) throw damagedPage()
    this.isDictionary = PageTypes[type] === 'DICTIONARY_PAGE'
    this.isV2 = PageTypes[type] === 'DATA_PAGE_V2'
    this.size = size
    this.entries = this.header.field_1
    this.encoding = Encodings[this.isV2 ? this.header.field_4 : this.header.field_2]
    if (!this.isDictionary) this.entriesLeft -= this.entries
    if (!(this.entries >= 0 && this.entriesLeft >= 0)) throw truncatedPage()
    return true
  }

  /** A v1 page is compressed whole, with a length before each kind of level. A v2 page has the lengths in its header. */
  levels(): PageLevels {
    const { header, isV2 } = this
    if (!isV2) this.body = this.decompress(this.body, this.size)
    const prefix = isV2 ? 0 : 4
    const repsTo = isV2 ? header.field_6 : this.maxRep > 0 ? this.endOfLevels(0, header.field_4) : 0
    const defsTo = isV2 ? repsTo + header.field_5 : this.maxDef > 0 ? this.endOfLevels(repsTo, header.field_3) : repsTo
    if (!(repsTo >= 0 && repsTo <= defsTo && defsTo <= this.body.length)) throw truncatedPage()
    this.valuesFrom = defsTo
    return { bytes: this.body, repsFrom: prefix, repsTo, defsFrom: repsTo + prefix, defsTo }
  }

  /** Still in the page's encoding. */
  values(): Buffer {
    if (this.isDictionary) return this.decompress(this.body, this.size)
    const rest = this.body.subarray(this.valuesFrom)
    return this.isV2 && this.header.field_7 !== false ? this.decompress(rest, this.size - this.valuesFrom) : rest
  }

  private endOfLevels(start: number, encoding: number): number {
    if (Encodings[encoding] !== 'RLE') throw unknownEncoding(Encodings[encoding])
    return start + 4 + this.body.readUInt32LE(start)
  }

  private decompress(stored: Buffer, size: number): Buffer {
    const bytes = (decompressors.get(this.chunk.codec) as Decompressor)(stored, size)
    if (bytes.length !== size) throw damagedPage()
    return bytes
  }
}
