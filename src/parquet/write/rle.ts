import { viewOf } from '../../engine/grow.ts'
import type { Page } from './page.ts'

/** A bit-packed run's header stays one byte, so it can be filled in afterwards. */
const MAX_GROUPS = 63
const BLOCK = 1 << 14
/** A block ends when fewer values are left than it takes to tell a run. */
const LOOK_AHEAD = 32

// Constants, which optimised code reaches several times quicker than arrays that are handed to it.
const block = new Uint16Array(BLOCK + 8)
const BLOCK_VIEW = viewOf(block)
const packed = new Uint8Array(BLOCK * 3)
const PACKED_VIEW = viewOf(packed)
let packedSize = 0

export const bitWidth = (greatest: number) => Math.max(1, 32 - Math.clz32(greatest))

export function appendRun(page: Page, value: number, length: number, width: number): void {
  page.append(packed.subarray(0, writeRun(0, value, length, width)))
}

/** Appends Parquet's hybrid of run-length encoding and bit packing, for widths up to 16. */
export function appendHybrid(page: Page, values: Uint8Array | Uint16Array, width: number): void {
  for (let from = 0; from < values.length; ) {
    const count = Math.min(BLOCK, values.length - from)
    block.set(values.subarray(from, from + count))
    block.fill(0, count, count + 8)
    from += packBlock(count, from + count === values.length ? count : count - LOOK_AHEAD, width)
    page.append(packed.subarray(0, packedSize))
  }
}

/** Packs at least `wanted` of the block's `count` values, and returns how many. */
function packBlock(count: number, wanted: number, width: number): number {
  const values = BLOCK_VIEW
  const out = PACKED_VIEW
  const shortestRun = width < 4 ? 32 : 16
  const pair = width << 1
  let at = 0
  let header = 0
  let groups = 0
  let index = 0
  while (index < wanted) {
    const place = index << 1
    let a = values.getInt32(place, true)
    let b = values.getInt32((place + 4) | 0, true)
    let c = values.getInt32((place + 8) | 0, true)
    let d = values.getInt32((place + 12) | 0, true)
    // Only values below 256 make runs, because parquetjs-lite misreads others.
    const twice = Math.imul(a & 0xff, 0x10001)
    if (((a ^ twice) | (b ^ twice) | (c ^ twice) | (d ^ twice)) === 0) {
      let end = index + 8
      while (end + 2 <= count && values.getInt32(end << 1, true) === twice) end += 2
      if (end - index >= shortestRun) {
        at = writeRun(at, a & 0xff, end - index, width)
        groups = 0
        index = end
        continue
      }
    }
    if (groups === 0) header = at++
    a = (a & 0xffff) | ((a >>> 16) << width)
    b = (b & 0xffff) | ((b >>> 16) << width)
    c = (c & 0xffff) | ((c >>> 16) << width)
    d = (d & 0xffff) | ((d >>> 16) << width)
    // Two shifts in a row stand for one of up to 32, because shifting by 32 shifts by nothing.
    if (width <= 8) {
      const second = c | (d << pair)
      out.setInt32(at, a | (b << pair) | ((second << pair) << pair), true)
      out.setInt32((at + 4) | 0, second >>> (32 - (pair << 1)), true)
    } else {
      // With an odd width, the second four values start in the middle of a byte.
      const half = (at + (width >> 1)) | 0
      const odd = (width & 1) << 2
      const low = c | ((d << width) << width)
      out.setInt32(at, a | ((b << width) << width), true)
      out.setInt32((at + 4) | 0, b >>> (32 - pair), true)
      out.setInt32(half, ((b >>> 1) >>> (pair - odd - 1)) | (low << odd), true)
      out.setInt32((half + 4) | 0, ((low >>> 1) >>> (31 - odd)) | ((d >>> (32 - pair)) << odd), true)
    }
    at = (at + width) | 0
    index = (index + 8) | 0
    out.setUint8(header, (++groups << 1) | 1)
    if (groups === MAX_GROUPS) groups = 0
  }
  packedSize = at
  return index
}

function writeRun(start: number, value: number, length: number, width: number): number {
  let at = start
  let header = length * 2
  for (; header >= 0x80; header >>>= 7) packed[at++] = header | 0x80
  packed[at++] = header
  PACKED_VIEW.setUint16(at, value, true)
  return at + (width > 8 ? 2 : 1)
}
