import type { CompletedPart } from '@aws-sdk/client-s3'
import { StoreError } from '../../core/errors.ts'
import type { StoreAccess } from '../access.ts'
import {
  type BucketDriver,
  type Listing,
  type ListingPage,
  NoConditionalPuts,
  plainAfter,
  vanished,
} from '../bucket.ts'
import { ifStatus } from '../bucket-client.ts'
import type { Parts } from '../multipart.ts'
import { S3Client } from './client.ts'
import { isUnsupported, nullIf, statusOf } from './errors.ts'

/** The metadata by which a conditional put knows its own object. */
const PUT_ID = 'sluice-put'

/** A bucket on S3, or on a store that has its API and its conditional puts. */
export class S3Driver implements BucketDriver {
  readonly url: string
  readonly condition = 'If-None-Match'
  private readonly client: S3Client
  private takesStartAfter: boolean

  constructor(bucket: string, access: StoreAccess) {
    this.client = new S3Client(bucket, access)
    this.url = this.client.url
    this.takesStartAfter = !this.client.isDirectoryBucket
  }

  get(key: string, range?: { first: number; last: number }): Promise<Buffer | null> {
    const Range = range && `bytes=${range.first}-${range.last}`
    const read = this.client.request('read', key, async (s3, at) => {
      const reply = await s3.getObject({ ...at, Range }).catch(nullIf('NoSuchKey'))
      const bytes = await reply?.Body?.transformToByteArray()
      return bytes ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) : null
    })
    return read.catch(ifStatus(416, () => Buffer.alloc(0)))
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    const { client } = this
    await client.request('write', key, (s3, at) =>
      client.withChecksum(bytes, (body) => s3.putObject({ ...at, ...body })),
    )
  }

  putIfAbsent(key: string, bytes: Uint8Array, putId: string): Promise<string | undefined> {
    const put = this.client.request('write', key, async (s3, at) => {
      try {
        await this.client.withChecksum(bytes, (body) =>
          s3.putObject({ ...at, ...body, IfNoneMatch: '*', Metadata: { [PUT_ID]: putId } }),
        )
        return putId
      } catch (error) {
        if (statusOf(error) !== 412) throw error
        const found = await s3.headObject(at).catch(nullIf('NotFound'))
        if (!found) throw vanished()
        return found.Metadata?.[PUT_ID]
      }
    })
    return put.catch(ifStatus(501, ({ reason }) => Promise.reject(new NoConditionalPuts(reason))))
  }

  async delete(key: string): Promise<void> {
    await this.client.request('delete', key, (s3, at) => s3.deleteObject(at).catch(nullIf('NoSuchKey')))
  }

  async list(listing: Listing, ContinuationToken?: string): Promise<ListingPage> {
    const { prefix, byFolder } = listing
    const listFrom = (StartAfter?: string) =>
      this.client.request('list', prefix, (s3, { Bucket }) =>
        s3.listObjectsV2({
          Bucket,
          Prefix: prefix,
          Delimiter: byFolder ? '/' : undefined,
          StartAfter,
          ContinuationToken,
        }),
      )
    // SeaweedFS orders by folder, and skips `a/1` after both `a` and `a-b`. Just short of a plain name, it agrees with S3,
    // so the listing starts one character earlier.
    const start = this.takesStartAfter ? plainAfter(listing)?.slice(0, -1) : undefined
    const page = await listFrom(start).catch(async (error) => {
      if (!start || ContinuationToken || !isUnsupported(error)) throw error
      const first = await listFrom()
      this.takesStartAfter = false
      return first
    })
    const { Contents = [], CommonPrefixes = [], IsTruncated, NextContinuationToken } = page
    // An incomplete listing would make live files look missing.
    if (IsTruncated && !NextContinuationToken) throw new StoreError(`${this.url}/${prefix} gave only part of a listing`)
    return {
      objects: Contents.map(({ Key = '', Size = 0, LastModified }) => ({
        path: Key,
        size: Size,
        modifiedAt: Number(LastModified),
      })),
      folders: CommonPrefixes.map(({ Prefix = '' }) => Prefix),
      next: IsTruncated ? NextContinuationToken : undefined,
    }
  }

  async startParts(key: string): Promise<Parts> {
    const { client } = this
    const { UploadId } = await client.request('write', key, (s3, at) => s3.createMultipartUpload(at))
    const sent: CompletedPart[] = []
    return {
      async send(PartNumber, bytes) {
        const { ETag } = await client.request('write', key, (s3, at) =>
          client.withChecksum(bytes, (body) => s3.uploadPart({ ...at, ...body, UploadId, PartNumber })),
        )
        sent[PartNumber - 1] = { PartNumber, ETag }
      },
      async complete(size) {
        await client.request('write', key, (s3, at) =>
          s3.completeMultipartUpload({ ...at, UploadId, MultipartUpload: { Parts: sent } }).catch(async (error) => {
            // A try whose reply was lost has used the upload up. The name is unique, so the object can only be this one.
            const found = await s3.headObject(at).catch(nullIf('NotFound'))
            if (found?.ContentLength !== size) throw error
          }),
        )
      },
      async abort() {
        await client.request('abort', key, (s3, at) => s3.abortMultipartUpload({ ...at, UploadId }))
      },
    }
  }
}
