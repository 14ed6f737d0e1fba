import { OutputLimitError } from './output-limit.ts'

const MAGIC = 0x184d2204
const [DICTIONARY_ID, CONTENT_CHECKSUM, CONTENT_SIZE, BLOCK_CHECKSUM] = [1, 4, 8, 16]
const STORED = 2 ** 31
const BEST_RATIO = 255
const SHORTEST_MATCH = 4

/** Throws unless the bytes are one whole frame that fits the limit. The library checks neither. */
export function checkLz4Frame(bytes: Buffer, limit: number): void {
  if (bytes.length < 7 || bytes.readUInt32LE(0) !== MAGIC) throw new Error('it is not an lz4 frame')
  const flags = bytes[4]
  const mayExceed = bytes.length * BEST_RATIO > limit
  let at = headerChecksumAt(flags) + 1
  for (let size = 0; ; ) {
    if (at + 4 > bytes.length) throw new Error('the lz4 frame is cut short')
    const header = bytes.readUInt32LE(at)
    at += 4
    if (header === 0) break
    const length = header % STORED
    if (mayExceed) size += header >= STORED ? length : expandedSize(bytes.subarray(at, at + length))
    if (size > limit) throw new OutputLimitError(limit)
    at += length + (flags & BLOCK_CHECKSUM ? 4 : 0)
  }
  if (at + (flags & CONTENT_CHECKSUM ? 4 : 0) !== bytes.length) throw new Error('the lz4 frame has the wrong length')
}

const headerChecksumAt = (flags: number) => 6 + (flags & CONTENT_SIZE ? 8 : 0) + (flags & DICTIONARY_ID ? 4 : 0)

/** A copy whose header has the right checksum. In Kafka's message format 0, it also covers the magic number. */
export function withHeaderChecksum(frame: Buffer): Buffer {
  const copy = Buffer.from(frame)
  const at = headerChecksumAt(frame[4])
  if (at < copy.length) copy[at] = shortXxh32(frame.subarray(4, at)) >>> 8
  return copy
}

/** xxHash32 with seed 0, of fewer than 16 bytes. */
function shortXxh32(bytes: Buffer): number {
  const [p1, p2, p3, p4, p5] = [0x9e3779b1, 0x85ebca77, 0xc2b2ae3d, 0x27d4eb2f, 0x165667b1]
  const rotate = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits))
  let hash = p5 + bytes.length
  let at = 0
  for (; at + 4 <= bytes.length; at += 4) hash = Math.imul(rotate(hash + Math.imul(bytes.readInt32LE(at), p3), 17), p4)
  for (; at < bytes.length; at++) hash = Math.imul(rotate(hash + Math.imul(bytes[at], p5), 11), p1)
  hash = Math.imul(hash ^ (hash >>> 15), p2)
  hash = Math.imul(hash ^ (hash >>> 13), p3)
  return hash ^ (hash >>> 16)
}

/** Adds up a block's literals and matches without producing them. */
function expandedSize(block: Buffer): number {
  let at = 0
  let size = 0
  const extend = (nibble: number) => {
    let length = nibble
    for (let more = nibble === 15; more && at < block.length; more = block[at++] === 255) length += block[at]
    return length
  }
  while (at < block.length) {
    const token = block[at++]
    const literals = extend(token >> 4)
    size += literals
    at += literals + 2
    if (at <= block.length) size += extend(token & 15) + SHORTEST_MATCH
  }
  return size
}
