import { randomUUID } from 'node:crypto'
import type { ListObjectsV2Output } from '@aws-sdk/client-s3'
import { ConfigError } from '../core/errors.ts'
import { byPath, checkPath, prefixOf } from './paths.ts'
import { Bucket, type S3Access } from './s3-bucket.ts'
import { onCode, statusOf } from './s3-errors.ts'
import { S3Upload } from './s3-upload.ts'
import type { Store, StoredObject, Upload } from './store.ts'

/** The metadata by which a conditional put knows its own object. */
const PUT_ID = 'sluice-put'
const NO_BYTES = Buffer.alloc(0)

/** The keys below a prefix of a bucket, on S3 or on a store that has its API and its conditional puts. */
export class S3Store implements Store {
  readonly url: string

  private constructor(
    private readonly bucket: Bucket,
    private readonly root: string,
    /** One probe serves a store and all its children. */
    private readonly probing: { done?: Promise<void> },
  ) {
    this.url = `s3://${bucket.name}/${root}`.slice(0, -1)
  }

  static open(bucket: string, folder: string, access: S3Access): S3Store {
    return new S3Store(Bucket.open(bucket, access), prefixOf(folder), {})
  }

  get(path: string): Promise<Buffer | null> {
    return this.read(path)
  }

  async getRange(path: string, start: number, end: number): Promise<Buffer | null> {
    // HTTP has no empty range, and ignores one that runs backwards.
    const bytes = await this.read(path, `bytes=${start}-${Math.max(start, Math.min(end, 2 ** 53) - 1)}`)
    return bytes && end <= start ? NO_BYTES : bytes
  }

  async put(path: string, chunks: readonly Uint8Array[]): Promise<void> {
    await this.bucket.put(this.keyOf(path), Buffer.concat(chunks))
  }

  async putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    const key = this.keyOf(path)
    await this.probe()
    return this.create(key, bytes)
  }

  async upload(path: string): Promise<Upload> {
    return new S3Upload(this.bucket, this.keyOf(path))
  }

  async list(folder: string, after = ''): Promise<StoredObject[]> {
    const prefix = this.root + prefixOf(folder)
    const start = this.root + after
    // SeaweedFS orders by folder, and skips `a/1` after both `a` and `a-b`. Just short of a plain name, it agrees with S3,
    // so the listing starts one character earlier, and the loop drops what comes too soon.
    const isPlain = start.startsWith(prefix) && /^\w{2,}$/.test(start.slice(prefix.length))
    const StartAfter = isPlain ? start.slice(0, -1) : undefined
    const objects: StoredObject[] = []
    for await (const page of this.bucket.pages(prefix, { StartAfter }))
      objects.push(...this.objectsOf(page).filter(({ path }) => path > after))
    return objects.sort(byPath)
  }

  async *listPages(folder: string): AsyncIterable<StoredObject[]> {
    for await (const page of this.bucket.pages(this.root + prefixOf(folder))) yield this.objectsOf(page)
  }

  async listFolders(folder: string): Promise<string[]> {
    const prefix = this.root + prefixOf(folder)
    const names: string[] = []
    for await (const page of this.bucket.pages(prefix, { Delimiter: '/' })) {
      for (const { Prefix = '' } of page.CommonPrefixes ?? []) names.push(Prefix.slice(prefix.length, -1))
    }
    return names.filter(Boolean).sort()
  }

  async delete(path: string): Promise<void> {
    await this.bucket.request('delete', this.keyOf(path), (s3, at) =>
      s3.deleteObject(at).catch(onCode('NoSuchKey', null)),
    )
  }

  child(folder: string): Store {
    return new S3Store(this.bucket, this.root + prefixOf(folder), this.probing)
  }

  probe(): Promise<void> {
    const { probing } = this
    probing.done ??= this.proveConditionalPuts().catch((error) => {
      probing.done = undefined
      throw error
    })
    return probing.done
  }

  private keyOf(path: string): string {
    return this.root + checkPath(path)
  }

  private objectsOf({ Contents = [] }: ListObjectsV2Output): StoredObject[] {
    return Contents.flatMap(({ Key = '', Size = 0, LastModified }) =>
      // Consoles and Hadoop mark a folder with an empty object.
      Key.endsWith('/') ? [] : { path: Key.slice(this.root.length), size: Size, modifiedAt: Number(LastModified) },
    )
  }

  private async read(path: string, Range?: string): Promise<Buffer | null> {
    const read = this.bucket.request('read', this.keyOf(path), async (s3, at) => {
      const reply = await s3.getObject({ ...at, Range }).catch(onCode('NoSuchKey', null))
      const bytes = await reply?.Body?.transformToByteArray()
      return bytes ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) : null
    })
    return read.catch((error) => (statusOf(error) === 416 ? NO_BYTES : Promise.reject(error)))
  }

  private create(key: string, Body: Uint8Array): Promise<boolean> {
    const id = randomUUID()
    return this.bucket.request('write', key, async (s3, at) => {
      try {
        await this.bucket.withChecksum(Body, (body) =>
          s3.putObject({ ...at, ...body, IfNoneMatch: '*', Metadata: { [PUT_ID]: id } }),
        )
        return true
      } catch (error) {
        if (statusOf(error) !== 412) throw error
        // The object in the way may be that of an earlier try, whose reply was lost.
        const found = await s3.headObject(at).catch(onCode('NotFound', null))
        if (!found) throw new Error('the object exists for a put, but not for a read')
        return found.Metadata?.[PUT_ID] === id
      }
    })
  }

  /** A store that ignores the condition would let two writers both believe that they had committed. */
  private async proveConditionalPuts(): Promise<void> {
    const path = `.sluice-probe-${randomUUID()}`
    const create = () => this.create(this.keyOf(path), Buffer.from('probe'))
    const refuse = (what: string) =>
      new ConfigError(
        `the store ${this.url} ${what} If-None-Match, without which two writers could overwrite each other's ` +
          'commits: upgrade it, or use one that has conditional puts',
      )
    await create().catch((error) => Promise.reject(statusOf(error) === 501 ? refuse('does not support') : error))
    const isOverwritten = await create().finally(() => this.delete(path).catch(() => {}))
    if (isOverwritten) throw refuse('ignores')
  }
}
