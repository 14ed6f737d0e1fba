import { isUtf8 } from 'node:buffer'
import { NonRecoverableEventError } from '../core/errors.ts'
import { viewOf } from './grow.ts'

/** Room for the largest event and all that it may expand to. Only the pages that are used take memory. */
const CAPACITY = 384 << 20
/** Values are read and copied sixteen bytes at a time, so a little past their end. */
export const SLACK = 16

const bytes = Buffer.allocUnsafeSlow(CAPACITY + SLACK)
const view = viewOf(bytes)

/**
 * The one buffer of a thread from which values enter columns. V8 builds a buffer that never changes into optimised
 * code, which makes each read several times cheaper, and a string can wait as two numbers. What is put here lasts until
 * the next `clear`, so whoever clears it must not await before their columns have absorbed what they noted.
 */
class Stage {
  readonly bytes = bytes
  readonly view = view
  used = 0
  /** Counts the clears, so that a place can be known to be stale. */
  generation = 0
  /** Whether text is checked as it is read. If not, it is checked in bulk when its column absorbs it. */
  checksEachText = false

  clear(): void {
    this.used = 0
    this.generation++
  }

  /** Returns where the room starts. */
  reserve(length: number): number {
    const start = this.used
    if (length > CAPACITY - start) {
      throw new NonRecoverableEventError('LIMIT_EXCEEDED', `the event takes over ${CAPACITY >> 20} MiB once decoded`)
    }
    this.used = start + length
    return start
  }

  put(source: Uint8Array): number {
    const start = this.reserve(source.length)
    bytes.set(source, start)
    return start
  }

  isText(start: number, length: number): boolean {
    let seen = 0
    // For a short value, a loop that shows it to be ASCII is quicker than the call.
    if (length < 128) for (let at = start; at < start + length; at++) seen |= bytes[at]
    return (seen | length) < 128 || isUtf8(bytes.subarray(start, start + length))
  }
}

export const stage = new Stage()

/** Bytes that many rows use, such as a default or an enum's symbols. They are put on the stage when they are needed. */
export class StagedBytes {
  private generation = -1
  private place = 0

  constructor(readonly bytes: Uint8Array) {}

  get start(): number {
    this.put()
    return this.place
  }

  put(): void {
    if (this.generation === stage.generation) return
    this.place = stage.put(this.bytes)
    this.generation = stage.generation
  }
}
