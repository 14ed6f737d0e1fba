import pLimit from 'p-limit'
import { BufferPool } from '../core/buffer-pool.ts'
import { StoreError } from '../core/errors.ts'
import type { Upload } from './store.ts'

/** The least that S3 takes. Some stores also need all parts but the last to be of one size. */
export const PART_BYTES = 5 << 20
const PARTS_AT_ONCE = 8

/** What an upload needs of a `BucketDriver`. */
export interface MultipartDriver {
  put(key: string, bytes: Uint8Array): Promise<void>
  /** Deleting what is not there succeeds. */
  delete(key: string): Promise<void>
  startParts(key: string): Promise<Parts>
}

/** An object that is being sent in parts. */
export interface Parts {
  /** Parts are numbered from 1, and several are sent at once. The bytes are lent until the promise settles. */
  send(number: number, bytes: Buffer): Promise<void>
  /** Makes the object. Succeeds too if an object of this size is there, as after a try whose reply was lost. */
  complete(size: number): Promise<void>
  abort(): Promise<void>
}

const partBuffers = () => ({ slots: pLimit(PARTS_AT_ONCE), pool: new BufferPool(() => PARTS_AT_ONCE * PART_BYTES) })

/** Bounds the memory of all uploads to one bucket together: beside those with a slot, each has one part at most. */
const buffersByBucket = new WeakMap<MultipartDriver, ReturnType<typeof partBuffers>>()

interface PartBuffer {
  buffer: Buffer
  filled: number
}

/** Sends parts while the caller goes on. A write waits only for a free slot; a small object is one plain put. */
export class MultipartUpload implements Upload {
  private held: Uint8Array[] = []
  /** The next part's buffer, if some of its bytes have come already. They precede those held. */
  private begun: PartBuffer | undefined
  /** Held or begun. */
  private unsentBytes = 0
  private size = 0
  private parts: Promise<Parts> | undefined
  /** They never reject: the first failure is kept for the next call. */
  private readonly sending: Promise<void>[] = []
  private failure: unknown
  private mayExist = false
  private readonly buffers: ReturnType<typeof partBuffers>

  constructor(
    private readonly driver: MultipartDriver,
    private readonly key: string,
  ) {
    this.buffers = buffersByBucket.get(driver) ?? partBuffers()
    buffersByBucket.set(driver, this.buffers)
  }

  async write(chunks: readonly Uint8Array[]): Promise<void> {
    for (const chunk of chunks) {
      this.held.push(chunk)
      this.unsentBytes += chunk.length
      this.size += chunk.length
    }
    while (this.unsentBytes >= PART_BYTES && !this.failure) await this.startPart()
    if (this.failure) throw this.failure
    // The caller may reuse its chunks. In a large object they go straight to the part, so that they are copied only once.
    if (this.parts && this.unsentBytes > 0) this.begun = this.fillPart()
    else this.held.push(Buffer.concat(this.held.splice(Math.max(0, this.held.length - chunks.length))))
  }

  async finish(): Promise<void> {
    this.mayExist = true
    if (!this.parts) return this.driver.put(this.key, Buffer.concat(this.held.splice(0)))
    if (this.unsentBytes > 0) await this.startPart()
    await Promise.all(this.sending)
    if (this.failure) throw this.failure
    await (await this.parts).complete(this.size)
  }

  async abort(): Promise<void> {
    const { driver, key } = this
    this.failure ??= new StoreError(`the upload of ${key} was given up`)
    this.held = []
    this.begun = undefined
    // A part that arrives after the abort would be kept.
    await Promise.all(this.sending)
    await Promise.allSettled([this.parts?.then((parts) => parts.abort()), this.mayExist && driver.delete(key)])
  }

  /** Resolves once the part has a slot, and its bytes are copied. */
  private startPart(): Promise<void> {
    const number = this.sending.length + 1
    const { slots, pool } = this.buffers
    return new Promise((started) => {
      const send = async () => {
        const { buffer, filled } = this.fillPart()
        this.begun = undefined
        this.unsentBytes -= filled
        started()
        await this.sendPart(number, buffer.subarray(0, filled)).catch((error) => {
          this.failure ??= error
        })
        pool.give(buffer)
      }
      this.sending.push(slots(send))
    })
  }

  private async sendPart(number: number, bytes: Buffer): Promise<void> {
    if (this.failure) return
    this.parts ??= this.driver.startParts(this.key)
    await (await this.parts).send(number, bytes)
  }

  /** Moves as many held bytes as fit into the next part. */
  private fillPart(): PartBuffer {
    let { buffer, filled } = this.begun ?? { buffer: this.buffers.pool.take(PART_BYTES), filled: 0 }
    let whole = 0
    while (whole < this.held.length && filled < buffer.length) {
      const chunk = this.held[whole]
      const fitting = Math.min(chunk.length, buffer.length - filled)
      buffer.set(chunk.subarray(0, fitting), filled)
      filled += fitting
      if (fitting === chunk.length) whole++
      else this.held[whole] = chunk.subarray(fitting)
    }
    this.held.splice(0, whole)
    return { buffer, filled }
  }
}
