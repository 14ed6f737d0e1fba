import zlib from 'node:zlib'

export interface Zstd {
  compress(bytes: Uint8Array): Uint8Array
  /** Decodes one frame, which is known to hold at most `capacity` bytes, or else throws. */
  decompressFrame(frame: Uint8Array, capacity: number): Uint8Array
}

interface NativeZstd {
  zstdCompressSync(bytes: Uint8Array): Buffer
  zstdDecompressSync(bytes: Uint8Array, options: { maxOutputLength: number }): Buffer
}

const DEFAULT_LEVEL = 3
let loading: Promise<Zstd> | undefined

/** Node has zstd from 22.15 on; before that, the reference library runs as WebAssembly. */
export function loadZstd(): Promise<Zstd> {
  loading ??= 'zstdCompressSync' in zlib ? Promise.resolve(native(zlib as unknown as NativeZstd)) : webAssembly()
  return loading
}

function native({ zstdCompressSync, zstdDecompressSync }: NativeZstd): Zstd {
  return {
    compress: (bytes) => zstdCompressSync(bytes),
    decompressFrame: (frame, capacity) => zstdDecompressSync(frame, { maxOutputLength: Math.max(capacity, 1) }),
  }
}

async function webAssembly(): Promise<Zstd> {
  const { init, compress, decompress } = await import('@bokuweb/zstd-wasm')
  await init()
  return {
    compress: (bytes) => compress(bytes, DEFAULT_LEVEL),
    decompressFrame: (frame, capacity) => decompress(frame, { defaultHeapSize: capacity }),
  }
}
