import type { BufferPool } from '../../../core/buffer-pool.ts'

const SMALLEST_POOLED = 64 << 10
/** Only an oversized batch needs more. Such a buffer is never used again. */
export const LARGEST_POOLED = 8 << 20

/** Memory that goes back to its pool when its last holder releases it. One never released is simply collected. */
export class Lease {
  private holders = 1
  private isReusable = true

  constructor(
    readonly bytes: Buffer,
    private readonly recycle?: (isReusable: boolean) => void,
  ) {}

  /** The memory behind the bytes. */
  get capacity(): number {
    return capacityFor(this.bytes.length)
  }

  retain(): this {
    this.holders++
    return this
  }

  /** @param isReusable false if the bytes may still be read, which leaves them to the collector */
  release(isReusable = true): void {
    this.isReusable &&= isReusable
    if (--this.holders === 0) this.recycle?.(this.isReusable)
  }
}

const isPooled = (size: number) => size >= SMALLEST_POOLED && size <= LARGEST_POOLED

export const capacityFor = (size: number) => (isPooled(size) ? 2 ** Math.ceil(Math.log2(size)) : size)

/** Replies' buffers are reused, as the page faults of a fresh one cost more than receiving its bytes. */
export function leaseFrom(pool: BufferPool, size: number): Lease {
  if (!isPooled(size)) return new Lease(Buffer.allocUnsafeSlow(size))
  const buffer = pool.take(capacityFor(size))
  return new Lease(buffer.subarray(0, size), (isReusable) => isReusable && pool.give(buffer))
}
