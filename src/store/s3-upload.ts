import type { CompletedPart } from '@aws-sdk/client-s3'
import { StoreError } from '../core/errors.ts'
import { type Bucket, PART_BYTES } from './s3-bucket.ts'
import { onCode } from './s3-errors.ts'
import type { Upload } from './store.ts'

/** Sends parts while the caller goes on. A write waits only for a free slot; a small object is one plain put. */
export class S3Upload implements Upload {
  private held: Uint8Array[] = []
  private heldBytes = 0
  private size = 0
  private id: Promise<string | undefined> | undefined
  /** They never reject: the first failure is kept for the next call. */
  private readonly sending: Promise<void>[] = []
  private readonly parts: CompletedPart[] = []
  private failure: unknown
  private mayExist = false

  constructor(
    private readonly bucket: Bucket,
    private readonly key: string,
  ) {}

  async write(chunks: readonly Uint8Array[]): Promise<void> {
    for (const chunk of chunks) {
      this.held.push(chunk)
      this.heldBytes += chunk.length
      this.size += chunk.length
    }
    while (this.heldBytes >= PART_BYTES && !this.failure) await this.startPart()
    if (this.failure) throw this.failure
    // The caller may reuse its chunks.
    this.held.push(Buffer.concat(this.held.splice(Math.max(0, this.held.length - chunks.length))))
  }

  async finish(): Promise<void> {
    const { bucket, key } = this
    this.mayExist = true
    if (!this.id) return bucket.put(key, Buffer.concat(this.held.splice(0)))
    if (this.heldBytes > 0) await this.startPart()
    await Promise.all(this.sending)
    if (this.failure) throw this.failure
    const upload = { UploadId: await this.id, MultipartUpload: { Parts: this.parts } }
    await bucket.request('write', key, (s3, at) =>
      s3.completeMultipartUpload({ ...at, ...upload }).catch(async (error) => {
        // A try whose reply was lost has used the upload up. The name is unique, so the object can only be this one.
        const found = await s3.headObject(at).catch(onCode('NotFound', null))
        if (found?.ContentLength !== this.size) throw error
      }),
    )
  }

  async abort(): Promise<void> {
    const { bucket, key } = this
    this.failure ??= new StoreError(`the upload of ${key} was given up`)
    this.held = []
    // A part that arrives after the abort would be kept.
    await Promise.all(this.sending)
    const UploadId = await this.id?.catch(() => undefined)
    await Promise.allSettled([
      UploadId && bucket.request('abort', key, (s3, at) => s3.abortMultipartUpload({ ...at, UploadId })),
      this.mayExist && bucket.request('delete', key, (s3, at) => s3.deleteObject(at)),
    ])
  }

  /** Resolves once the part has a slot, and its bytes are copied. */
  private startPart(): Promise<void> {
    const PartNumber = this.sending.length + 1
    return new Promise((started) => {
      const send = (room: Buffer) => {
        started()
        return this.sendPart(PartNumber, this.moveInto(room)).catch((error) => {
          this.failure ??= error
        })
      }
      this.sending.push(this.bucket.withPartRoom(send))
    })
  }

  private async sendPart(PartNumber: number, Body: Buffer): Promise<void> {
    const { bucket, key } = this
    if (this.failure) return
    this.id ??= bucket.request('write', key, async (s3, at) => (await s3.createMultipartUpload(at)).UploadId)
    const part = { UploadId: await this.id, PartNumber }
    const { ETag } = await bucket.request('write', key, (s3, at) =>
      bucket.withChecksum(Body, (body) => s3.uploadPart({ ...at, ...part, ...body })),
    )
    this.parts[PartNumber - 1] = { PartNumber, ETag }
  }

  /** Moves as many held bytes as fit, and returns the filled stretch. */
  private moveInto(room: Buffer): Buffer {
    let filled = 0
    let whole = 0
    while (whole < this.held.length && filled < room.length) {
      const chunk = this.held[whole]
      const fitting = Math.min(chunk.length, room.length - filled)
      room.set(chunk.subarray(0, fitting), filled)
      filled += fitting
      if (fitting === chunk.length) whole++
      else this.held[whole] = chunk.subarray(fitting)
    }
    this.held.splice(0, whole)
    this.heldBytes -= filled
    return room.subarray(0, filled)
  }
}
