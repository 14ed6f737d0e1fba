import { randomUUID } from 'node:crypto'
import { z } from 'zod'
import type { StoreAccess } from '../access.ts'
import { type BucketDriver, type Listing, type ListingPage, vanished } from '../bucket.ts'
import type { Parts } from '../multipart.ts'
import { GcsClient } from './client.ts'
import { describeObject, objectResource, resourceIn } from './objects.ts'
import { ResumableUpload } from './resumable-upload.ts'

/** The metadata by which a conditional put knows its own object. */
const PUT_ID = 'sluice-put'
const BYTES = 'application/octet-stream'
const PAGE_SIZE = 1000

const listingPage = z.object({
  // Without it, any JSON would pass for an empty bucket.
  kind: z.literal('storage#objects'),
  items: z.array(objectResource).nullish(),
  prefixes: z.array(z.string()).nullish(),
  nextPageToken: z.string().optional(),
})

/** A bucket of Google Cloud Storage, through its JSON API: its S3 interface has no conditional puts. */
export class GcsDriver implements BucketDriver {
  readonly url: string
  readonly condition = 'ifGenerationMatch'
  private isBucketSeen = false

  private constructor(private readonly client: GcsClient) {
    this.url = client.url
  }

  static async open(bucket: string, access: StoreAccess): Promise<GcsDriver> {
    return new GcsDriver(await GcsClient.open(bucket, access))
  }

  async get(key: string, range?: { first: number; last: number }): Promise<Buffer | null> {
    const headers = range && { range: `bytes=${range.first}-${range.last}` }
    const { status, body } = await this.client.request('read', key, (send) =>
      send({ key, query: { alt: 'media' }, headers, accepts: [404, 416] }),
    )
    if (status === 416) return Buffer.alloc(0)
    if (status !== 404) return range && status === 200 ? body.subarray(range.first, range.last + 1) : body
    // A missing bucket gives the same answer as a missing object, except to a listing.
    if (!this.isBucketSeen) await this.list({ prefix: key })
    return null
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    const query = { uploadType: 'media', name: key }
    await this.client.request('write', key, (send) =>
      send({ method: 'POST', query, headers: { 'content-type': BYTES }, body: [bytes] }),
    )
  }

  putIfAbsent(key: string, bytes: Uint8Array, putId: string): Promise<string | undefined> {
    const boundary = randomUUID()
    const part = (type: string) => `--${boundary}\r\nContent-Type: ${type}\r\n\r\n`
    const resource = JSON.stringify({ name: key, metadata: { [PUT_ID]: putId } })
    const head = `${part('application/json; charset=UTF-8')}${resource}\r\n${part(BYTES)}`
    return this.client.request('write', key, async (send) => {
      const { status } = await send({
        method: 'POST',
        query: { uploadType: 'multipart', name: key, ifGenerationMatch: '0' },
        headers: { 'content-type': `multipart/related; boundary=${boundary}` },
        body: [Buffer.from(head), bytes, Buffer.from(`\r\n--${boundary}--\r\n`)],
        accepts: [412],
      })
      if (status !== 412) return putId
      const found = await describeObject(send, key)
      if (!found) throw vanished()
      return found.metadata?.[PUT_ID]
    })
  }

  async delete(key: string): Promise<void> {
    await this.client.request('delete', key, (send) => send({ method: 'DELETE', key, accepts: [404] }))
  }

  async list({ prefix, after, byFolder }: Listing, pageToken?: string): Promise<ListingPage> {
    const query = {
      prefix,
      startOffset: after,
      delimiter: byFolder ? '/' : undefined,
      pageToken,
      maxResults: `${PAGE_SIZE}`,
      fields: 'kind,items(name,size,updated),prefixes,nextPageToken',
    }
    const { items, prefixes, nextPageToken } = await this.client.request('list', prefix, async (send) =>
      resourceIn(await send({ query }), listingPage),
    )
    this.isBucketSeen = true
    return {
      objects: (items ?? []).map(({ name, size, updated }) => ({ path: name, size, modifiedAt: updated })),
      folders: prefixes ?? [],
      next: nextPageToken,
    }
  }

  startParts(key: string): Promise<Parts> {
    return ResumableUpload.start(this.client, key)
  }
}
