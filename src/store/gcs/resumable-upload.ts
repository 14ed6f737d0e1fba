import { StoreError } from '../../core/errors.ts'
import { PART_BYTES, type Parts } from '../multipart.ts'
import type { Call, GcsClient } from './client.ts'
import { Refusal } from './errors.ts'
import { describeObject, objectResource, resourceIn } from './objects.ts'

const INCOMPLETE = 308
const CANCELLED = 499

/** GCS takes an object's parts only in order, and passes over bytes that it has already, so a part may be repeated. */
export class ResumableUpload implements Parts {
  /** The bytes that GCS has confirmed. */
  private stored = 0
  /** That of the object, once it is made. */
  private size: number | undefined
  private previous = Promise.resolve()

  private constructor(
    private readonly client: GcsClient,
    private readonly key: string,
    private readonly session: Call['query'],
  ) {}

  static start(client: GcsClient, key: string): Promise<ResumableUpload> {
    return client.request('write', key, async (send) => {
      const { headers } = await send({ method: 'POST', query: { uploadType: 'resumable', name: key }, body: [] })
      // Behind a proxy or in a container, the address around the query is not the one that reaches the server.
      const session = Object.fromEntries(new URL(headers.location ?? '').searchParams)
      return new ResumableUpload(client, key, session)
    })
  }

  send(number: number, bytes: Buffer): Promise<void> {
    const start = (number - 1) * PART_BYTES
    // Only the last part is short, and GCS takes a short one only with the object's size.
    const total = bytes.length < PART_BYTES ? start + bytes.length : undefined
    this.previous = this.previous.then(() => this.append(start, bytes, total))
    return this.previous
  }

  async complete(size: number): Promise<void> {
    if (this.size === undefined) await this.append(size, Buffer.alloc(0), size)
    if (this.size !== size)
      throw new StoreError(`${this.client.url}/${this.key} has ${this.size} bytes, though ${size} were sent`)
  }

  async abort(): Promise<void> {
    await this.client.request('abort', this.key, (send) =>
      send({ method: 'DELETE', query: this.session, body: [], accepts: [CANCELLED] }),
    )
  }

  private append(start: number, bytes: Buffer, total: number | undefined): Promise<void> {
    const end = start + bytes.length
    return this.client.request('write', this.key, async (send) => {
      const first = Math.min(Math.max(start, this.stored), end)
      const headers = { 'content-range': `bytes ${first < end ? `${first}-${end - 1}` : '*'}/${total ?? '*'}` }
      const body = [bytes.subarray(first - start)]
      const reply = await send({ method: 'PUT', query: this.session, headers, body, accepts: [INCOMPLETE] }).catch(
        async (error) => {
          // A try whose reply was lost has used the session up. The name is unique, so the object can only be this one.
          if (total !== undefined && error instanceof Refusal) this.size = (await describeObject(send, this.key))?.size
          if (this.size === undefined) throw error
        },
      )
      if (!reply) return
      if (reply.status !== INCOMPLETE) {
        this.size = resourceIn(reply, objectResource).size
        return
      }
      this.stored = Number(/\d+$/.exec(reply.headers.range ?? '') ?? -1) + 1
      if (this.stored < end || total !== undefined) throw new Error('the server keeps only a part of what it is sent')
    })
  }
}
