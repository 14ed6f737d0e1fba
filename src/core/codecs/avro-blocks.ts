import { inflateRawSync } from 'node:zlib'
import { limited, loadDecompressor } from './decompress.ts'
import { OutputLimitError } from './output-limit.ts'

/** Throws on damaged data, and an `OutputLimitError` rather than produce more than `limit` bytes. */
export type BlockCodec = (data: Buffer, limit: number) => Buffer | Promise<Buffer>

const CHUNK = 64 << 10

/** Loaders, by the name in a file's header. */
export const BLOCK_CODECS = new Map<string, () => Promise<BlockCodec>>([
  ['null', async () => (data) => data],
  ['deflate', async () => (data, limit) => limited(limit, () => inflateRawSync(data, { maxOutputLength: limit }))],
  ['snappy', snappy],
  ['zstandard', () => loadDecompressor('zstd')],
  ['bzip2', bzip2],
  ['xz', xz],
])

async function snappy(): Promise<BlockCodec> {
  const [decompress, { crc32 }] = await Promise.all([loadDecompressor('snappy'), import('@node-rs/crc32')])
  return (data, limit) => {
    const bytes = decompress(data.subarray(0, -4), limit)
    if (crc32(bytes) !== data.readUInt32BE(data.length - 4)) throw new Error('its CRC does not match')
    return bytes
  }
}

async function bzip2(): Promise<BlockCodec> {
  const { default: bunzip } = await import('seek-bzip')
  return (data, limit) => {
    const chunks: Buffer[] = []
    let chunk = Buffer.alloc(0)
    let read = 0
    let size = 0
    // The library's own reader makes up bytes past the end, and its writer knows no limit.
    const readByte = () => {
      if (read >= data.length) throw new Error('it is cut short')
      return data[read++]
    }
    const input = {
      readByte,
      read(into: Buffer, at: number, length: number) {
        for (let index = 0; index < length; index++) into[at + index] = readByte()
        return length
      },
    }
    const writeByte = (byte: number) => {
      if (size >= limit) throw new OutputLimitError(limit)
      if (size % CHUNK === 0) {
        chunk = Buffer.allocUnsafe(CHUNK)
        chunks.push(chunk)
      }
      chunk[size++ % CHUNK] = byte
    }
    while (read < data.length) bunzip.decode(input, { writeByte })
    return Buffer.concat(chunks, size)
  }
}

async function xz(): Promise<BlockCodec> {
  const { XzReadableStream } = (await import('xz-decompress')).default
  return async (data, limit) => {
    const chunks: Uint8Array[] = []
    let size = 0
    for await (const chunk of new XzReadableStream(new Blob([data]).stream())) {
      size += chunk.length
      if (size > limit) throw new OutputLimitError(limit)
      chunks.push(chunk)
    }
    return Buffer.concat(chunks, size)
  }
}
