import { randomBytes } from 'node:crypto'
import { compressFrameSync } from 'lz4-napi'
import { describe, expect, it } from 'vitest'
import { loadCompressor } from '../../src/core/codecs/compress.ts'
import { loadDecompressor } from '../../src/core/codecs/decompress.ts'
import { OutputLimitError } from '../../src/core/codecs/output-limit.ts'

const [gzip, snappy, zstd] = (await Promise.all(['gzip', 'snappy', 'zstd'].map(loadCompressor))).map(
  ({ compress }) => compress,
)
const halves = (bytes) => [bytes.subarray(0, bytes.length / 2), bytes.subarray(bytes.length / 2)]

function xerial(bytes) {
  const blocks = halves(bytes).flatMap((half) => {
    const [length, block] = [Buffer.alloc(4), snappy(half)]
    length.writeUInt32BE(block.length)
    return [length, block]
  })
  return Buffer.concat([Buffer.from('82534e41505059000000000100000001', 'hex'), ...blocks])
}

/** Swaps the frame's header for one with a 2 MiB window and no content size. */
function zstdWithoutSize(bytes) {
  const frame = zstd(bytes)
  const singleSegment = frame[4] & 32
  const headerSize = (singleSegment ? 5 : 6) + [singleSegment ? 1 : 0, 2, 4, 8][frame[4] >> 6]
  return Buffer.concat([frame.subarray(0, 4), Buffer.from([0, 11 << 3]), frame.subarray(headerSize)])
}

describe.each([
  ['gzip', 'gzip', gzip],
  ['raw snappy', 'snappy', snappy],
  ['xerial snappy', 'snappy', xerial],
  ['lz4', 'lz4', (bytes) => compressFrameSync(bytes)],
  ['lz4 with checksums', 'lz4', (bytes) => compressFrameSync(bytes, { contentChecksum: true, blockChecksums: true })],
  ['zstd', 'zstd', zstd],
  ['zstd without a size', 'zstd', zstdWithoutSize],
  ['zstd in two frames', 'zstd', (bytes) => Buffer.concat(halves(bytes).map((half) => zstd(half)))],
])('%s', (_, codec, compress) => {
  const long = Buffer.concat([randomBytes(100_000), Buffer.alloc(3_000_000, 'abc'), Buffer.alloc(300_000)])

  it('comes back whole at the limit, and is refused one byte below it', async () => {
    const decompress = await loadDecompressor(codec)
    for (const plain of [long, Buffer.alloc(300, 'xy'), Buffer.from('ab')]) {
      const packed = Buffer.from(compress(plain))
      expect(decompress(packed, plain.length).equals(plain)).toBe(true)
      expect(decompress(packed, 2 ** 28).equals(plain)).toBe(true)
      expect(() => decompress(packed, plain.length - 1)).toThrow(OutputLimitError)
    }
  })

  it('is refused when cut short', async () => {
    const decompress = await loadDecompressor(codec)
    const packed = Buffer.from(compress(long))
    for (const end of [3, 1000, -1]) expect(() => decompress(packed.subarray(0, end), 2 ** 28)).toThrow()
  })
})

it.each(['none', 'gzip', 'snappy', 'zstd'])('a %s page survives changes to its input and later calls', async (name) => {
  const { compress } = await loadCompressor(name)
  const input = Buffer.alloc(1000, 'page')
  const page = compress(input)
  const copy = Buffer.from(page)
  compress(input.fill(0))
  expect(copy.equals(page)).toBe(true)
})
