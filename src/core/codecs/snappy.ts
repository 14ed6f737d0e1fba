import { sumOf } from '../sum.ts'
import { OutputLimitError } from './output-limit.ts'

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1')
const XERIAL_HEADER = 16

/** The raw blocks in snappy data, and the size that they state in all, once that is known to fit the limit. */
export function snappyBlocks(bytes: Buffer, limit: number): { blocks: Buffer[]; size: number } {
  const blocks = isXerial(bytes, 0) ? xerialBlocks(bytes) : [bytes]
  const size = sumOf(blocks, (block) => statedSize(block))
  if (size > limit) throw new OutputLimitError(limit)
  return { blocks, size }
}

function isXerial(bytes: Buffer, at: number): boolean {
  return bytes[at] === XERIAL_MAGIC[0] && XERIAL_MAGIC.equals(bytes.subarray(at, at + XERIAL_MAGIC.length))
}

function xerialBlocks(bytes: Buffer): Buffer[] {
  const blocks: Buffer[] = []
  let at = 0
  while (at + 4 <= bytes.length) {
    if (isXerial(bytes, at)) {
      at += XERIAL_HEADER
    } else {
      const start = at + 4
      at = start + bytes.readUInt32BE(at)
      blocks.push(bytes.subarray(start, at))
    }
  }
  if (at !== bytes.length) throw new Error('the snappy stream is cut short')
  return blocks
}

function statedSize(block: Buffer): number {
  let size = 0
  for (let at = 0; at < Math.min(block.length, 5); at++) {
    size += (block[at] & 0x7f) * 128 ** at
    if (block[at] < 0x80) return size
  }
  throw new Error('a snappy block does not state its size')
}

// Snappy's way to say "these bytes": their count as a varint, then one literal with a four-byte length.
const LONG_LITERAL = 0xfc

export function snappyLiteral(bytes: Uint8Array): Uint8Array {
  const { length } = bytes
  const start = headSize(length)
  const out = Buffer.allocUnsafe(start + length)
  writeHead(out, length)
  out.set(bytes, start)
  return out
}

const expectedHead = Buffer.alloc(10)

/** The `length` bytes in a block that `snappyLiteral` made; undefined for any other block. */
export function literalIn(block: Buffer, length: number): Buffer | undefined {
  const start = headSize(length)
  if (length === 0 || block.length !== start + length) return undefined
  writeHead(expectedHead, length)
  for (let at = 0; at < start; at++) if (block[at] !== expectedHead[at]) return undefined
  return block.subarray(start)
}

const headSize = (length: number) => Math.ceil((32 - Math.clz32(length | 1)) / 7) + 5

function writeHead(out: Buffer, length: number): void {
  let at = 0
  let rest = length
  for (; rest >= 0x80; rest >>>= 7) out[at++] = rest | 0x80
  out[at++] = rest
  out[at++] = LONG_LITERAL
  out.writeUInt32LE(length - 1, at)
}
