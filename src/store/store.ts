import { StoreError } from '../core/errors.ts'

export interface StoredObject {
  /** Relative to the store that listed it, with `/` between folders. */
  path: string
  size: number
  modifiedAt: number
}

/** An object written piece by piece. Calls do not overlap, and chunks may be reused once a call has resolved. */
export interface Upload {
  write(chunks: readonly Uint8Array[]): Promise<void>
  /** Resolves once the object is durable. */
  finish(): Promise<void>
  /** Gives the object up. Never rejects. */
  abort(): Promise<void>
}

/**
 * Objects under one root. A write that resolves is durable; one that rejects may or may not have happened.
 * Every failure is a `StoreError`, or a `ConfigError` if the config must change.
 */
export interface Store {
  /** Whether an upload passes on each write, however small. If not, it keeps them in memory until it has a large part. */
  readonly writesThrough?: boolean
  /** For messages. Holds no secret. */
  readonly url: string
  /** Null if there is no such object. */
  get(path: string): Promise<Buffer | null>
  /** The bytes from `start` up to but not including `end`; fewer if the object ends first. Null if there is none. */
  getRange(path: string, start: number, end: number): Promise<Buffer | null>
  /** Creates or replaces an object; readers see the old or the new, never a part. */
  put(path: string, chunks: readonly Uint8Array[]): Promise<void>
  /** Of any number of racing calls for one path, exactly one resolves to true. */
  putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean>
  /** For large objects with unique names. */
  upload(path: string): Promise<Upload>
  /** All objects below a folder ('' for the root), at any depth, sorted by path; only those past `after`, if given. */
  list(folder: string, after?: string): Promise<StoredObject[]>
  /** The objects of `list`, a page at a time and in no fixed order, for folders too large to hold. */
  listPages(folder: string): AsyncIterable<StoredObject[]>
  /** The names of the folders directly in a folder, sorted. One that holds no object may or may not be among them. */
  listFolders(folder: string): Promise<string[]>
  /** The files that `list` hides: those of puts that are under way, or were killed. Only some stores have any. */
  listTemporary?(): Promise<StoredObject[]>
  /** Deleting what is not there succeeds. */
  delete(path: string): Promise<void>
  /** Only where folders outlast their objects. It takes those of partitions, which are named after values. */
  removeEmptyFolders?(): Promise<void>
  /** Rejects if the store cannot be written, and with a `ConfigError` if it cannot keep the promises above. */
  probe(): Promise<void>
  /** The store rooted at a folder of this one. */
  child(folder: string): Store
  /** Only a store that can fill up has this. Callers use the function of the same name. */
  withReserve?(use: ReserveUse): Store
}

/** The disk or the quota is used up. Reads and deletes still work. */
export class StoreFullError extends StoreError {
  override readonly name = 'StoreFullError'
}

/** What a write must be for to go on when the store is full: to tell of trouble, or to free space. */
export type ReserveUse = 'reporting' | 'freeing'

/** The same store, whose writes and whose children's may use up the little room that is kept for them. */
export const withReserve = (store: Store, use: ReserveUse) => store.withReserve?.(use) ?? store

const nothing = async () => {}

/** Reads as the store does, and forgets whatever is written. A preview runs the real writer over it. */
export function dryStore(store: Store): Store {
  const overrides: Partial<Store> = {
    put: nothing,
    delete: nothing,
    probe: nothing,
    putIfAbsent: async () => true,
    upload: async () => ({ write: nothing, finish: nothing, abort: nothing }),
    removeEmptyFolders: undefined,
    withReserve: undefined,
    child: (folder) => dryStore(store.child(folder)),
  }
  return Object.assign(Object.create(store), overrides)
}
