import { gunzipSync } from 'node:zlib'
import { checkLz4Frame } from './lz4-frame.ts'
import { joinParts, OutputLimitError } from './output-limit.ts'
import { snappyBlocks } from './snappy.ts'
import { loadZstd, zstdFrames } from './zstd.ts'

/** From this size on, it is worth some time not to hold the output twice. */
const LARGE_OUTPUT = 1 << 20
const BEST_GZIP_RATIO = 1032

export type Codec = 'gzip' | 'snappy' | 'lz4' | 'zstd'

/** Throws on damaged input, and an `OutputLimitError` rather than produce more than `limit` bytes. */
export type Decompressor = (bytes: Buffer, limit: number) => Buffer

/** Snappy may be a raw block or xerial's stream of them; lz4 is the frame format. */
export async function loadDecompressor(codec: Codec): Promise<Decompressor> {
  switch (codec) {
    case 'gzip':
      return gunzip
    case 'snappy': {
      const { uncompressSync } = await import('snappy')
      return (bytes, limit) => {
        const { blocks, size } = snappyBlocks(bytes, limit)
        if (blocks.length === 1) return uncompressSync(blocks[0]) as Buffer
        // The library's own buffers would all stay until the event loop turns.
        const options = { copyOutputData: size > LARGE_OUTPUT }
        const whole = Buffer.allocUnsafe(size)
        blocks.reduce((at, block) => at + (uncompressSync(block, options) as Buffer).copy(whole, at), 0)
        return whole
      }
    }
    case 'lz4': {
      const { decompressFrameSync } = await import('lz4-napi')
      return (bytes, limit) => {
        checkLz4Frame(bytes, limit)
        return decompressFrameSync(bytes)
      }
    }
    case 'zstd': {
      const { decompressFrame } = await loadZstd()
      return (bytes, limit) => {
        let room = limit
        const parts = zstdFrames(bytes).map(({ frame, least, most }) => {
          if (least > room) throw new OutputLimitError(limit)
          const part = most > room ? limited(limit, () => decompressFrame(frame, room)) : decompressFrame(frame, most)
          room -= part.length
          return part
        })
        if (room < 0) throw new OutputLimitError(limit)
        return joinParts(parts)
      }
    }
  }
}

/** gzip ends with its size, which lets a large output be made in one piece, or be refused unmade. */
function gunzip(bytes: Buffer, limit: number): Buffer {
  const stated = bytes.length > 4 ? bytes.readUInt32LE(bytes.length - 4) : 0
  const size = stated <= bytes.length * BEST_GZIP_RATIO ? stated : 0
  if (size > limit) throw new OutputLimitError(limit)
  const chunkSize = size > LARGE_OUTPUT ? size + 1 : undefined
  return limited(limit, () => gunzipSync(bytes, { maxOutputLength: limit, chunkSize }))
}

/** zlib, and zstd with its error -70, each have a way to say that the output did not fit. */
export function limited<T>(limit: number, decompress: () => T): T {
  try {
    return decompress()
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    throw code === 'ERR_BUFFER_TOO_LARGE' || message.endsWith('code -70') ? new OutputLimitError(limit) : error
  }
}
