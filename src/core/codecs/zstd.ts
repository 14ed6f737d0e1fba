import zlib from 'node:zlib'

interface Zstd {
  compress(bytes: Uint8Array): Uint8Array
  /** Decodes one frame, which is known to hold at most `capacity` bytes, or else throws. */
  decompressFrame(frame: Uint8Array, capacity: number): Uint8Array
}

interface NativeZstd {
  constants: { ZSTD_c_compressionLevel: number }
  zstdCompressSync(bytes: Uint8Array, options: { params: Record<number, number> }): Buffer
  zstdDecompressSync(bytes: Uint8Array, options: { maxOutputLength: number }): Buffer
}

/** On Parquet pages, the usual level 3 takes up to twice as long, and makes them at most 5% smaller. */
const LEVEL = 1
let loading: Promise<Zstd> | undefined

/** Node has zstd from 22.15 on; before that, the reference library runs as WebAssembly. */
export function loadZstd(): Promise<Zstd> {
  loading ??= 'zstdCompressSync' in zlib ? Promise.resolve(native(zlib as unknown as NativeZstd)) : webAssembly()
  return loading
}

function native({ constants, zstdCompressSync, zstdDecompressSync }: NativeZstd): Zstd {
  const params = { [constants.ZSTD_c_compressionLevel]: LEVEL }
  return {
    compress: (bytes) => zstdCompressSync(bytes, { params }),
    decompressFrame: (frame, capacity) => zstdDecompressSync(frame, { maxOutputLength: Math.max(capacity, 1) }),
  }
}

async function webAssembly(): Promise<Zstd> {
  const { init, compress, decompress } = await import('@bokuweb/zstd-wasm')
  await init()
  return {
    compress: (bytes) => compress(bytes, LEVEL),
    decompressFrame: (frame, capacity) => decompress(frame, { defaultHeapSize: capacity }),
  }
}

const MAGIC = 0xfd2fb528
const SKIPPABLE_MAGIC = 0x184d2a5
const [CHECKSUM, SINGLE_SEGMENT] = [4, 32]
const [RLE, COMPRESSED] = [1, 2]
const LARGEST_BLOCK = 128 << 10

interface ZstdFrame {
  frame: Buffer
  /** Bounds on its decompressed size. A streaming writer, such as Kafka's Java client, does not state the size. */
  least: number
  most: number
}

export function zstdFrames(bytes: Buffer): ZstdFrame[] {
  const frames: ZstdFrame[] = []
  let at = 0
  const skip = (length: number) => {
    at += length
    if (at > bytes.length) throw new Error('the zstd frame is cut short')
  }
  const read = (length: number) => {
    skip(length)
    let value = 0
    for (let back = 1; back <= length; back++) value = value * 256 + bytes[at - back]
    return value
  }
  while (at < bytes.length) {
    const start = at
    const magic = read(4)
    if (magic >>> 4 === SKIPPABLE_MAGIC) {
      skip(read(4))
      continue
    }
    if (magic !== MAGIC) throw new Error('it is not a zstd frame')
    const flags = read(1)
    skip((flags & SINGLE_SEGMENT ? 0 : 1) + [0, 1, 2, 4][flags & 3])
    const sizeLength = [flags & SINGLE_SEGMENT ? 1 : 0, 2, 4, 8][flags >> 6]
    const stated = read(sizeLength) + (sizeLength === 2 ? 256 : 0)
    let [certain, bound] = [0, 0]
    for (let last = 0; !last; ) {
      const header = read(3)
      const type = (header >> 1) & 3
      last = header & 1
      if (type !== COMPRESSED) certain += header >> 3
      bound += type === COMPRESSED ? LARGEST_BLOCK : header >> 3
      skip(type === RLE ? 1 : header >> 3)
    }
    skip(flags & CHECKSUM ? 4 : 0)
    frames.push({
      frame: bytes.subarray(start, at),
      least: Math.max(stated, certain),
      most: sizeLength > 0 ? stated : bound,
    })
  }
  return frames
}
