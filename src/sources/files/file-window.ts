import type { Hash } from 'node:crypto'
import type { Stats } from 'node:fs'
import { type FileHandle, open } from 'node:fs/promises'
import { NeedsAttentionError } from '../../core/errors.ts'
import type { ByteWindow } from '../../formats/container.ts'

const READ_SIZE = 1 << 20

/** Reads a file once, from front to back, holding only the part that is being looked at. */
export class FileWindow implements ByteWindow {
  position = 0
  bytes: Buffer = Buffer.alloc(0)
  private memory: Buffer = this.bytes

  private constructor(
    private readonly handle: FileHandle,
    private readonly stats: Stats,
    private readonly hash: Hash | undefined,
  ) {}

  /** @param stats what the file must still be like; `hash` is given every byte that is read */
  static async open(path: string, stats: Stats, hash?: Hash): Promise<FileWindow> {
    return new FileWindow(await open(path), stats, hash)
  }

  get left(): number {
    return this.stats.size - this.position
  }

  async fill(length: number): Promise<void> {
    const held = this.bytes.length
    if (held >= Math.min(length, this.left)) return
    const size = Math.min(Math.max(length, held + READ_SIZE), this.left)
    if (size > this.memory.length) this.memory = Buffer.allocUnsafe(Math.min(size + READ_SIZE, this.left))
    this.bytes.copy(this.memory)
    this.bytes = this.memory.subarray(0, size)
    await this.read(this.bytes.subarray(held), this.position + held)
    this.hash?.update(this.bytes.subarray(held))
  }

  async peek(at: number, length: number): Promise<Buffer> {
    if (at + length <= this.bytes.length) return this.bytes.subarray(at, at + length)
    const bytes = Buffer.alloc(length)
    await this.read(bytes, this.position + at)
    return bytes
  }

  take(length: number): Buffer {
    const taken = this.bytes.subarray(0, length)
    this.bytes = this.bytes.subarray(length)
    this.position += length
    return taken
  }

  close(): Promise<void> {
    return this.handle.close()
  }

  /** A file is known by its hash, so no byte of other content may be handed out under it. */
  private async read(into: Buffer, position: number): Promise<void> {
    let at = 0
    for (let count = -1; count !== 0 && at < into.length; at += count) {
      count = (await this.handle.read(into, at, into.length - at, position + at)).bytesRead
    }
    const now = await this.handle.stat()
    const { size, mtimeMs, ino } = this.stats
    if (at < into.length || now.size !== size || now.mtimeMs !== mtimeMs || now.ino !== ino) {
      throw new NeedsAttentionError('the file changed while it was being read')
    }
  }
}
