import type { Compressor } from '../../core/codecs/compress.ts'
import { addDataPage, type Chunk } from './chunk.ts'
import { ThriftWriter } from './thrift.ts'

const PAGE_VALUES = 1 << 17
/** So that a miniblock takes as many words as each of its values takes bits. */
const MINIBLOCK = 32
const MINIBLOCKS = 4
const BLOCK = MINIBLOCK * MINIBLOCKS
/** A block's least step is always given as 1, which is this in zigzag. */
const LEAST_STEP = 2

/** A required column of longs that strictly ascend, as their steps: a few bits each, where a plain one takes 64. */
export function ascendingChunk(values: Uint32Array, { compress }: Compressor): Chunk {
  const chunk: Chunk = {
    parts: [],
    size: 0,
    uncompressedSize: 0,
    dictionarySize: 0,
    entries: values.length,
    nullCount: 0,
    bounds: { min: BigInt(values[0]), max: BigInt(values[values.length - 1]) },
    copied: { encodings: ['DELTA_BINARY_PACKED', 'RLE'] },
  }
  for (let from = 0; from < values.length; from += PAGE_VALUES) {
    const page = values.subarray(from, from + PAGE_VALUES)
    const body = Buffer.concat([headerOf(page), blocksOf(page)])
    addDataPage(chunk, body.length, compress(body), page.length, 'DELTA_BINARY_PACKED')
  }
  return chunk
}

function headerOf(values: Uint32Array): Buffer {
  const header = new ThriftWriter()
  for (const count of [BLOCK, MINIBLOCKS, values.length]) header.appendVarInt(count)
  header.appendZigZag(BigInt(values[0]))
  return header.copy()
}

function blocksOf(values: Uint32Array): Buffer {
  const out = Buffer.allocUnsafe(Math.ceil(values.length / BLOCK) * (1 + MINIBLOCKS + BLOCK * 4))
  const view = new DataView(out.buffer, out.byteOffset, out.length)
  const steps = new Int32Array(MINIBLOCK)
  let at = 0
  for (let next = 1; next < values.length; ) {
    out[at++] = LEAST_STEP
    const widths = at
    at += MINIBLOCKS
    for (let miniblock = 0; miniblock < MINIBLOCKS; miniblock++) {
      let allBits = 0
      for (let index = 0; index < MINIBLOCK; index++, next++) {
        steps[index] = next < values.length ? values[next] - values[next - 1] - 1 : 0
        allBits |= steps[index]
      }
      const width = 32 - Math.clz32(allBits)
      out[widths + miniblock] = width
      for (let index = 0, word = 0, bits = 0; index < MINIBLOCK; index++) {
        word |= steps[index] << bits
        bits += width
        if (bits < 32) continue
        view.setInt32(at, word, true)
        at += 4
        bits -= 32
        word = bits > 0 ? steps[index] >>> (width - bits) : 0
      }
    }
  }
  return out.subarray(0, at)
}
