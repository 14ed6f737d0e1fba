import { crc32 } from '@node-rs/crc32'
import { BufferPool } from '../core/buffer-pool.ts'
import type { FileContent } from './ledger.ts'

/** Files up to this size are read whole. A larger one holds one letter, and is read in chunks. */
export const FILE_BYTES = 4 * 2 ** 20
const FIRST_BYTES = 4096
const FULL_BYTES = FILE_BYTES + FIRST_BYTES
const MOST_SPARES = 3

/** In a flood of letters, fresh buffers would cost more in page faults and garbage collections than filling them does. */
const spares = new BufferPool(() => MOST_SPARES * FULL_BYTES)

function grown(size: number, needed: number): Buffer {
  // A file that has got this far is likely to fill up.
  const next = Math.max(needed, size < FILE_BYTES / 16 ? 8 * size : FULL_BYTES)
  return next === FULL_BYTES ? spares.take(next) : Buffer.allocUnsafe(next)
}

/** The content of one letter file as it grows. Lines become bytes at once, which spares the garbage collector. */
export class LetterLines {
  size = 0
  private bytes: Buffer = Buffer.allocUnsafe(FIRST_BYTES)
  private readonly offsets: number[] = []
  private readonly ends: number[] = []
  private inOrder = true

  constructor(readonly epoch: number) {}

  takes(epoch: number, line: string | Uint8Array): boolean {
    return epoch === this.epoch && this.size + line.length <= FILE_BYTES
  }

  /** Returns the number of bytes added. */
  add(offset: number, line: string | Uint8Array): number {
    const isText = typeof line === 'string'
    const mostNeeded = this.size + (isText ? 3 : 1) * line.length
    if (mostNeeded > this.bytes.length) {
      const larger = grown(this.bytes.length, mostNeeded)
      this.bytes.copy(larger, 0, 0, this.size)
      this.bytes = larger
    }
    if (!isText) this.bytes.set(line, this.size)
    const added = isText ? this.bytes.write(line, this.size) : line.length
    this.size += added
    if (this.offsets.length > 0 && offset < this.offsets[this.offsets.length - 1]) this.inOrder = false
    this.offsets.push(offset)
    this.ends.push(this.size)
    return added
  }

  /** The lines in offset order, and what the file's name says of them. */
  content(): FileContent {
    const { offsets, ends, epoch } = this
    const order = offsets.map((_, index) => index)
    let bytes = this.bytes.subarray(0, this.size)
    if (!this.inOrder) {
      order.sort((a, b) => offsets[a] - offsets[b])
      bytes = Buffer.concat(order.map((index) => this.bytes.subarray(ends[index - 1] ?? 0, ends[index])))
    }
    const count = order.length
    const [first, last] = [order[0], order[count - 1]].map((index) => BigInt(offsets[index]))
    return { chunks: () => [bytes], epoch, first, last, count, checksum: crc32(bytes) }
  }

  /** Call once, when the content is stored and nothing reads it any more. */
  recycle(): void {
    if (this.bytes.length === FULL_BYTES) spares.give(this.bytes)
  }
}
