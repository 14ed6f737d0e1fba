import { readVarInt, readZigZagBigInt } from 'hyparquet/src/thrift.js'
import { viewOf } from '../../engine/grow.ts'
import { cutShort } from './hybrid.ts'

const long = new BigInt64Array(1)
const halves = new Int32Array(long.buffer)

/** Reads DELTA_BINARY_PACKED integers of one or two words. hyparquet's reader makes several bigints for each. */
export function readDeltas(bytes: Uint8Array, words: number, out: Int32Array, count: number): void {
  const reader = { view: viewOf(bytes), offset: 0 }
  const blockSize = readVarInt(reader)
  const miniblocks = readVarInt(reader)
  const perMiniblock = blockSize / miniblocks
  if (readVarInt(reader) !== count || !(perMiniblock > 0 && perMiniblock % 8 === 0))
    throw new Error('a page is damaged')
  long[0] = readZigZagBigInt(reader)
  let low = halves[0]
  let high = halves[1]
  // With one word, the low half overwrites the high one.
  out[words - 1] = high
  out[0] = low
  for (let index = 1; index < count; ) {
    long[0] = readZigZagBigInt(reader)
    const leastLow = halves[0] >>> 0
    const leastHigh = halves[1]
    const widths = reader.offset
    reader.offset += miniblocks
    for (let miniblock = 0; miniblock < miniblocks && index < count; miniblock++) {
      const width = reader.view.getUint8(widths + miniblock)
      const end = Math.min(count, index + perMiniblock)
      let bit = reader.offset * 8
      if (width > 64 || bit + (end - index) * width > bytes.length * 8) throw cutShort()
      for (; index < end; index++, bit += width) {
        const sum = (low >>> 0) + leastLow + bitsAt(bytes, bit, Math.min(width, 32))
        const deltaHigh = width > 32 ? bitsAt(bytes, bit + 32, width - 32) : 0
        low = sum | 0
        high = (high + leastHigh + deltaHigh + Math.floor(sum / 2 ** 32)) | 0
        out[index * words + words - 1] = high
        out[index * words] = low
      }
      reader.offset += (perMiniblock * width) / 8
    }
  }
}

function bitsAt(bytes: Uint8Array, bit: number, width: number): number {
  if (width === 0) return 0
  let at = bit >>> 3
  let value = bytes[at] >>> (bit & 7)
  for (let got = 8 - (bit & 7); got < width; got += 8) value |= bytes[++at] << got
  return (value << (32 - width)) >>> (32 - width)
}
