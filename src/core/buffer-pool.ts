import { whenUnused } from './garbage.ts'

/** Keeps large buffers for reuse. A fresh one costs page faults, and every few of them set off a full garbage collection. */
export class BufferPool {
  private readonly idle: Buffer[] = []
  private idleBytes = 0
  private readonly noteUse = whenUnused(() => {
    const dropped = this.idleBytes
    this.trim(0)
    return dropped
  })

  /** @param room how many bytes may lie idle; the longest idle buffers go first */
  constructor(public room = () => 0) {}

  /** A buffer of exactly this size, which may hold anything. */
  take(size: number): Buffer {
    const index = this.idle.findLastIndex((buffer) => buffer.length === size)
    if (index >= 0) this.idleBytes -= size
    const buffer = index >= 0 ? this.idle.splice(index, 1)[0] : Buffer.allocUnsafeSlow(size)
    this.trim()
    return buffer
  }

  /** Nothing may read or write the buffer afterwards. */
  give(buffer: Buffer): void {
    this.idle.push(buffer)
    this.idleBytes += buffer.length
    this.noteUse()
    this.trim()
  }

  private trim(room = this.room()): void {
    while (this.idleBytes > Math.max(room, 0)) this.idleBytes -= this.idle.splice(0, 1)[0].length
  }
}
