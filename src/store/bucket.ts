import { randomUUID } from 'node:crypto'
import { ConfigError, StoreError } from '../core/errors.ts'
import { type MultipartDriver, MultipartUpload } from './multipart.ts'
import { byPath, checkPath, prefixOf } from './paths.ts'
import type { Store, StoredObject, Upload } from './store.ts'

/** Paths here are whole keys. */
export interface ListingPage {
  objects: StoredObject[]
  /** With `byFolder`, the keys' common prefixes, each with its last `/`. */
  folders: string[]
  /** Absent on the last page. */
  next?: string
}

export interface Listing {
  prefix: string
  /** A key up to which the listing may leave objects out. It need not. */
  after?: string
  byFolder?: boolean
}

/** The listing's `after`, if it is a plain name directly under the prefix. Stores that order by folder disagree on any other. */
export const plainAfter = ({ prefix, after = '' }: Listing) =>
  after.startsWith(prefix) && /^\w{2,}$/.test(after.slice(prefix.length)) ? after : undefined

/** For a driver to throw within a request, which is then repeated: the object that refused a put has been deleted since. */
export const vanished = () => new Error('the object exists for a put, but not for a read')

/**
 * The requests of one cloud's object store, on one bucket. Each method repeats a request that fails in passing, so a
 * request may take effect more than once, and rejects as a `Store` does.
 */
export interface BucketDriver extends MultipartDriver {
  /** Such as `s3://bucket`. */
  readonly url: string
  /** The name of the header or parameter that makes a put conditional, for messages. */
  readonly condition: string
  /** Null if there is no such object; no bytes if the range, which is never empty, starts past its end. */
  get(key: string, range?: { first: number; last: number }): Promise<Buffer | null>
  /** Writes the object with `putId` in its metadata, unless the key is taken. Resolves to the id of the object that is there now. */
  putIfAbsent(key: string, bytes: Uint8Array, putId: string): Promise<string | undefined>
  /** The keys may be in any order. `token` is the previous page's `next`. */
  list(listing: Listing, token?: string): Promise<ListingPage>
}

/** A driver's answer when the server says that it has no conditional puts. */
export class NoConditionalPuts extends StoreError {}

/** The keys below a prefix of a bucket: all that is the same in every cloud. */
export class BucketStore implements Store {
  readonly url: string

  constructor(
    private readonly driver: BucketDriver,
    /** Empty, or ending in `/`. */
    private readonly root: string,
    /** One probe serves a store and all its children. */
    private readonly probing: { done?: Promise<void> } = {},
  ) {
    this.url = `${driver.url}/${root}`.slice(0, -1)
  }

  async get(path: string): Promise<Buffer | null> {
    return this.driver.get(this.keyOf(path))
  }

  async getRange(path: string, start: number, end: number): Promise<Buffer | null> {
    // HTTP has no empty range, and ignores one that runs backwards.
    const last = Math.max(start, Math.min(end, 2 ** 53) - 1)
    const bytes = await this.driver.get(this.keyOf(path), { first: start, last })
    return bytes && end <= start ? Buffer.alloc(0) : bytes
  }

  async put(path: string, chunks: readonly Uint8Array[]): Promise<void> {
    await this.driver.put(this.keyOf(path), Buffer.concat(chunks))
  }

  async putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    const key = this.keyOf(path)
    await this.probe()
    return this.create(key, bytes)
  }

  async upload(path: string): Promise<Upload> {
    return new MultipartUpload(this.driver, this.keyOf(path))
  }

  async list(folder: string, after = ''): Promise<StoredObject[]> {
    const objects: StoredObject[] = []
    for await (const page of this.pages({ prefix: this.root + prefixOf(folder), after: this.root + after }))
      objects.push(...this.objectsOf(page).filter(({ path }) => path > after))
    return objects.sort(byPath)
  }

  async *listPages(folder: string): AsyncIterable<StoredObject[]> {
    for await (const page of this.pages({ prefix: this.root + prefixOf(folder) })) yield this.objectsOf(page)
  }

  async listFolders(folder: string): Promise<string[]> {
    const prefix = this.root + prefixOf(folder)
    const names: string[] = []
    for await (const { folders } of this.pages({ prefix, byFolder: true }))
      names.push(...folders.map((key) => key.slice(prefix.length, -1)))
    return names.filter(Boolean).sort()
  }

  async delete(path: string): Promise<void> {
    await this.driver.delete(this.keyOf(path))
  }

  child(folder: string): Store {
    return new BucketStore(this.driver, this.root + prefixOf(folder), this.probing)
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

  private async *pages(listing: Listing): AsyncIterable<ListingPage> {
    let token: string | undefined
    do {
      const page = await this.driver.list(listing, token)
      yield page
      token = page.next
    } while (token)
  }

  private objectsOf({ objects }: ListingPage): StoredObject[] {
    // Consoles and Hadoop mark a folder with an empty object.
    return objects.flatMap((object) =>
      object.path.endsWith('/') ? [] : { ...object, path: object.path.slice(this.root.length) },
    )
  }

  /**
   * When the reply to a conditional put is lost, the driver repeats the put, and is refused because of its own first try.
   * So each call marks its object with an id, and has won if the object that is there in the end bears it.
   */
  private async create(key: string, bytes: Uint8Array): Promise<boolean> {
    const id = randomUUID()
    return (await this.driver.putIfAbsent(key, bytes, id)) === id
  }

  /** A store that ignores the condition would let two writers both believe that they had committed. */
  private async proveConditionalPuts(): Promise<void> {
    const path = `.sluice-probe-${randomUUID()}`
    const create = () => this.create(this.keyOf(path), Buffer.from('probe'))
    const refuse = (what: string) =>
      new ConfigError(
        `the store ${this.url} ${what} ${this.driver.condition}, without which two writers could overwrite each other's ` +
          'commits: upgrade it, or use one that has conditional puts',
      )
    await create().catch((error) =>
      Promise.reject(error instanceof NoConditionalPuts ? refuse('does not support') : error),
    )
    const isOverwritten = await create().finally(() => this.delete(path).catch(() => {}))
    if (isOverwritten) throw refuse('ignores')
  }
}
