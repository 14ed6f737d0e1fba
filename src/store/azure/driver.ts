import type { BlobItem, BlockBlobClient } from '@azure/storage-blob'
import { StoreError } from '../../core/errors.ts'
import type { StoreAccess } from '../access.ts'
import { type BucketDriver, type Listing, type ListingPage, plainAfter, vanished } from '../bucket.ts'
import { ifStatus } from '../bucket-client.ts'
import type { Parts } from '../multipart.ts'
import type { BucketPlace } from '../urls.ts'
import { findAccount, orInstall } from './account.ts'
import { AzureClient } from './client.ts'
import { codeOf, nullIf } from './errors.ts'

/** The metadata by which a conditional put knows its own blob. Azure allows no dash in the name. */
const PUT_ID = 'sluiceput'
/** The SDK parses a page without a pause, and Azure's own would be five times as long. */
const PAGE_SIZE = 1000

/** A container of Azure Blob Storage, with or without the hierarchical namespace of ADLS. */
export class AzureDriver implements BucketDriver {
  readonly url: string
  readonly condition = 'If-None-Match'

  private constructor(private readonly client: AzureClient) {
    this.url = client.url
  }

  static async open(place: BucketPlace, access: StoreAccess): Promise<AzureDriver> {
    const sdk = await import('@azure/storage-blob').catch(orInstall)
    return new AzureDriver(new AzureClient(sdk, place.bucket, await findAccount(sdk, place, access), access))
  }

  get(key: string, range?: { first: number; last: number }): Promise<Buffer | null> {
    const read = this.request('read', key, async (blob) => {
      const count = range && range.last - range.first + 1
      const reply = await blob.download(range?.first, count).catch(nullIf('BlobNotFound'))
      if (!reply?.readableStreamBody) return null
      const chunks: Buffer[] = []
      for await (const chunk of reply.readableStreamBody) chunks.push(chunk as Buffer)
      return Buffer.concat(chunks)
    })
    return read.catch(ifStatus(416, () => Buffer.alloc(0)))
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.write(key, (blob) => blob.upload(bytes, bytes.length))
  }

  putIfAbsent(key: string, bytes: Uint8Array, putId: string): Promise<string | undefined> {
    return this.write(key, async (blob) => {
      try {
        await blob.upload(bytes, bytes.length, { conditions: { ifNoneMatch: '*' }, metadata: { [PUT_ID]: putId } })
        return putId
      } catch (error) {
        if (codeOf(error) !== 'BlobAlreadyExists' && codeOf(error) !== 'ConditionNotMet') throw error
        const found = await blob.getProperties().catch(nullIf('BlobNotFound'))
        if (!found) throw vanished()
        return found.metadata?.[PUT_ID]
      }
    })
  }

  async delete(key: string): Promise<void> {
    await this.request('delete', key, (blob) => blob.delete().catch(nullIf('BlobNotFound')))
  }

  list(listing: Listing, continuationToken?: string): Promise<ListingPage> {
    const { prefix, byFolder } = listing
    // OneLake may answer a listing that has a start with no blobs at all.
    const startFrom = continuationToken || this.url.endsWith('.fabric.microsoft.com') ? undefined : plainAfter(listing)
    const options = { prefix, startFrom, includeMetadata: true }
    return this.client.request('list', prefix, async (container) => {
      const blobs = byFolder ? container.listBlobsByHierarchy('/', options) : container.listBlobsFlat(options)
      const { value: page } = await blobs.byPage({ continuationToken, maxPageSize: PAGE_SIZE }).next()
      const { blobItems, blobPrefixes = [] }: { blobItems: BlobItem[]; blobPrefixes?: { name: string }[] } =
        page.segment
      return {
        objects: blobItems
          .filter((blob) => !isFolder(blob))
          .map(({ name, properties: { contentLength = 0, lastModified } }) => ({
            path: name,
            size: contentLength,
            modifiedAt: Number(lastModified),
          })),
        folders: blobPrefixes.map(({ name }) => name),
        next: page.continuationToken || undefined,
      }
    })
  }

  /** Blocks need no session, and to commit the same list twice makes the same blob. */
  async startParts(key: string): Promise<Parts> {
    const ids: string[] = []
    return {
      send: async (number, bytes) => {
        // A blob's ids must be of one length.
        const id = btoa(`${number}`.padStart(6, '0'))
        ids[number - 1] = id
        await this.write(key, (blob) => blob.stageBlock(id, bytes, bytes.length))
      },
      complete: async () => {
        await this.write(key, (blob) => blob.commitBlockList(ids))
      },
      // Azure has no request for it, and drops uncommitted blocks after a week.
      abort: async () => {},
    }
  }

  private async write<T>(key: string, send: (blob: BlockBlobClient) => Promise<T>): Promise<T> {
    // The blob would be listed under another name, and so be taken for an orphan.
    if (/\.(\/|$)/.test(key))
      throw new StoreError(`cannot write ${this.url}/${key}: Azure drops the dot at the end of a name`)
    return this.request('write', key, send)
  }

  private request<T>(verb: string, key: string, send: (blob: BlockBlobClient) => Promise<T>): Promise<T> {
    return this.client.request(verb, key, (container) => send(container.getBlockBlobClient(key)))
  }
}

/** ADLS and Hadoop list a folder as an empty blob with this mark, in either case. */
const isFolder = ({ metadata = {} }: BlobItem) =>
  Object.entries(metadata).some(([name, value]) => name.toLowerCase() === 'hdi_isfolder' && value === 'true')
