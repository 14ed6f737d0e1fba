import { gzipSync } from 'node:zlib'
import { snappyLiteral } from './snappy.ts'
import { loadZstd } from './zstd.ts'

export type Compression = 'snappy' | 'zstd' | 'gzip' | 'none'

/** Its result never shares memory with its input. For a page that is `unlikelyToShrink`, it need not try. */
export type Compress = (bytes: Uint8Array, unlikelyToShrink?: boolean) => Uint8Array

/** The library's own buffer is sized for the worst case, and only a full collection would free it. */
const COPIED = { copyOutputData: true }
/** A larger page is not worth a second copy, and its writer asks for a collection. */
const LARGE_PAGE_BYTES = 16 << 20

/** Gives a synchronous compressor for Parquet pages. */
export async function loadCompressor(name: Compression): Promise<Compress> {
  switch (name) {
    case 'snappy': {
      const { compressSync } = await import('snappy')
      return (bytes, unlikelyToShrink) =>
        unlikelyToShrink
          ? snappyLiteral(bytes)
          : compressSync(bytes, bytes.length < LARGE_PAGE_BYTES ? COPIED : undefined)
    }
    case 'zstd':
      return (await loadZstd()).compress
    case 'gzip':
      return (bytes) => gzipSync(bytes)
    case 'none':
      return (bytes) => new Uint8Array(bytes)
  }
}
