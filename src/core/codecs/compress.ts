import { gzipSync } from 'node:zlib'
import { snappyLiteral } from './snappy.ts'
import { loadZstd } from './zstd.ts'

export type Compression = 'snappy' | 'zstd' | 'gzip' | 'none'

/** Its results never share memory with their input. */
export interface Compressor {
  name: Compression
  compress(bytes: Uint8Array): Uint8Array
  /** Puts bytes in the codec's format as they are, if it has a way to. */
  store?(bytes: Uint8Array): Uint8Array
}

/** The library's own buffer is sized for the worst case, and only a full collection would free it. */
const COPIED = { copyOutputData: true }
/** A larger page is not worth a second copy, and its writer asks for a collection. */
const LARGE_PAGE_BYTES = 16 << 20

/** Gives a synchronous compressor for Parquet pages. */
export async function loadCompressor(name: Compression): Promise<Compressor> {
  switch (name) {
    case 'snappy': {
      const { compressSync } = await import('snappy')
      const compress = (bytes: Uint8Array) => compressSync(bytes, bytes.length < LARGE_PAGE_BYTES ? COPIED : undefined)
      return { name, compress, store: snappyLiteral }
    }
    case 'zstd':
      return { name, compress: (await loadZstd()).compress }
    case 'gzip':
      return { name, compress: (bytes) => gzipSync(bytes) }
    case 'none':
      return { name, compress: (bytes) => new Uint8Array(bytes) }
  }
}
