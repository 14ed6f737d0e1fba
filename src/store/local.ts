import { randomUUID } from 'node:crypto'
import { readFile } from 'node:fs'
import {
  type FileHandle,
  link,
  mkdir,
  open,
  opendir,
  readdir,
  rename,
  rmdir,
  stat,
  unlink,
  writeFile,
} from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { forEachLimited } from '../core/concurrency.ts'
import { ConfigError, StoreError } from '../core/errors.ts'
import { cannot, ignore, lacksLinks, nullIfMissing } from './local-errors.ts'
import { RESERVE_FOLDER, Reserve } from './local-reserve.ts'
import { writeAll, writeUncached } from './local-writes.ts'
import { byPath, checkPath, prefixOf } from './paths.ts'
import type { ReserveUse, Store, StoredObject, Upload } from './store.ts'

const TEMPORARY = '.sluice-tmp'
const STATS_AT_ONCE = 256
const PAGE = 1000
const REMEMBERED_FOLDERS = 10_000

/** For small files, it takes less CPU time than the one in `fs/promises`. */
const readWhole = promisify(readFile)

type Place<T> = (temporary: string, file: string) => Promise<T>

/** A folder on a file system that has hard links. */
export class LocalStore implements Store {
  readonly url: string
  readonly writesThrough = true
  private readonly durableFolders = new Set<string>()

  constructor(
    folder: string,
    private readonly reserve?: Reserve,
    private readonly use?: ReserveUse,
  ) {
    this.url = resolve(folder)
  }

  /** The root of a store, which keeps a reserve for itself and its children from the first write on. */
  static open(folder: string): LocalStore {
    return new LocalStore(folder, new Reserve(resolve(folder)))
  }

  async get(path: string): Promise<Buffer | null> {
    const file = this.fileOf(path)
    return readWhole(file).catch(nullIfMissing).catch(cannot('read', file))
  }

  async getRange(path: string, start: number, end: number): Promise<Buffer | null> {
    const file = this.fileOf(path)
    return readRange(file, start, end).catch(cannot('read', file))
  }

  async put(path: string, chunks: readonly Uint8Array[]): Promise<void> {
    await this.publish(this.fileOf(path), chunks, rename)
  }

  async putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    return this.publish(this.fileOf(path), [bytes], linkIfAbsent)
  }

  async upload(path: string): Promise<Upload> {
    const file = this.fileOf(path)
    const fail = cannot('write', file)
    const handle = await this.drawing(() => this.create(file)).catch(fail)
    let size = 0
    return {
      write: async (chunks) => {
        size += await this.drawing(() => writeUncached(file, handle, chunks, size)).catch(fail)
      },
      async finish() {
        await syncAndClose(handle).catch(fail)
        await syncFolder(dirname(file)).catch(fail)
      },
      async abort() {
        await handle.close().catch(ignore)
        await unlink(file).catch(ignore)
      },
    }
  }

  async list(folder: string, after = ''): Promise<StoredObject[]> {
    const paths = await this.walk(prefixOf(folder), after)
    return this.describe(paths.filter((path) => !isTemporary(path)))
  }

  async listTemporary(): Promise<StoredObject[]> {
    const temporary: string[] = []
    for await (const paths of this.pathPages('')) temporary.push(...paths.filter(isTemporary))
    return this.describe(temporary)
  }

  async *listPages(folder: string): AsyncIterable<StoredObject[]> {
    for await (const paths of this.pathPages(prefixOf(folder)))
      yield this.describe(paths.filter((path) => !isTemporary(path)))
  }

  async listFolders(folder: string): Promise<string[]> {
    const entries = await entriesOf(join(this.url, prefixOf(folder)))
    return entries.flatMap((entry) => (entry.isDirectory() ? entry.name : [])).sort()
  }

  async delete(path: string): Promise<void> {
    const file = this.fileOf(path)
    const fail = cannot('delete', file)
    await unlink(file).catch(nullIfMissing).catch(fail)
    await syncFolder(dirname(file)).catch(nullIfMissing).catch(fail)
  }

  async removeEmptyFolders(folder = ''): Promise<void> {
    for (const name of await this.listFolders(folder)) {
      await this.removeEmptyFolders(prefixOf(folder) + name)
      if (!name.includes('=')) continue
      await rmdir(join(this.url, folder, name)).catch((error) => {
        if (!['ENOTEMPTY', 'EEXIST', 'ENOENT'].includes(error.code)) cannot('delete', this.url)(error)
      })
    }
  }

  async probe(): Promise<void> {
    const fail = cannot('write', this.url)
    // What little room the reserve has given up is not there for data.
    if (!this.use && (await this.reserve?.exists())) await this.reserve?.restore().catch(fail)
    await probeFolder(this.url).catch(fail)
  }

  child(folder: string): Store {
    return new LocalStore(join(this.url, prefixOf(folder)), this.reserve, this.use)
  }

  withReserve(use: ReserveUse): Store {
    return new LocalStore(this.url, this.reserve, use)
  }

  private fileOf(path: string): string {
    return join(this.url, checkPath(path))
  }

  private async describe(paths: string[]): Promise<StoredObject[]> {
    const objects: StoredObject[] = []
    await forEachLimited(paths, STATS_AT_ONCE, async (path) => {
      const file = join(this.url, path)
      const found = await stat(file).catch(nullIfMissing).catch(cannot('list', file))
      if (found?.isFile()) objects.push({ path, size: found.size, modifiedAt: Math.floor(found.mtimeMs) })
    })
    return objects.sort(byPath)
  }

  /** Goes by names alone: a `stat` of each entry before `after` would cost most of the listing. */
  private async walk(prefix: string, after: string, paths: string[] = []): Promise<string[]> {
    for (const entry of await entriesOf(join(this.url, prefix))) {
      const path = prefix + entry.name
      if (!entry.isDirectory()) {
        if (path > after) paths.push(path)
      } else if (`${path}/` > after || after.startsWith(`${path}/`)) {
        await this.walk(`${path}/`, after, paths)
      }
    }
    return paths
  }

  /** One folder is open at a time, and no more of its names are held than fill a page. */
  private async *pathPages(prefix: string): AsyncIterable<string[]> {
    const page: string[] = []
    const prefixes = [prefix]
    for (let next = prefixes.pop(); next !== undefined; next = prefixes.pop()) {
      const folder = join(this.url, next)
      try {
        for await (const entry of (await opendir(folder, { bufferSize: PAGE }).catch(nullIfMissing)) ?? []) {
          if (!entry.isDirectory()) page.push(next + entry.name)
          else if (entry.name !== RESERVE_FOLDER) prefixes.push(`${next}${entry.name}/`)
          if (page.length === PAGE) yield page.splice(0)
        }
      } catch (error) {
        cannot('list', folder)(error)
      }
    }
    yield page
  }

  private async publish<T>(file: string, chunks: readonly Uint8Array[], place: Place<T>): Promise<T> {
    const write = async () => {
      const temporary = temporaryIn(dirname(file))
      const handle = await this.create(temporary)
      try {
        await writeAll(handle, chunks, 0)
        await syncAndClose(handle)
        return await place(temporary, file)
      } finally {
        await handle.close()
        await unlink(temporary).catch(ignore)
      }
    }
    const fail = cannot('write', file)
    const placed = await this.drawing(write).catch(fail)
    await syncFolder(dirname(file)).catch(fail)
    return placed
  }

  private drawing<T>(write: () => Promise<T>): Promise<T> {
    return this.reserve && this.use ? this.reserve.drawFor(this.use, write) : write()
  }

  private async create(file: string): Promise<FileHandle> {
    const folder = dirname(file)
    // Another engine's clean-up may have removed a folder that was known.
    const handle = this.durableFolders.has(folder) && (await this.openNew(file).catch(nullIfMissing))
    if (handle) return handle
    const created = await mkdir(folder, { recursive: true })
    // A folder that exists may be one that another process has just made, and not yet synced.
    const top = created !== undefined && created.length < this.url.length ? created : this.url
    for (let child = folder; child.length > top.length; child = dirname(child)) await syncFolder(dirname(child))
    await syncFolder(dirname(top)).catch((error) => {
      if (error.code !== 'EACCES') throw error
    })
    if (this.durableFolders.size >= REMEMBERED_FOLDERS) this.durableFolders.clear()
    this.durableFolders.add(folder)
    return this.openNew(file)
  }

  private async openNew(file: string): Promise<FileHandle> {
    if (!this.use) await this.reserve?.restore()
    return open(file, 'wx')
  }
}

/** A folder that does not exist yet will be made, if the nearest one that does allows it. */
async function probeFolder(folder: string): Promise<void> {
  const stats = await stat(folder).catch(nullIfMissing)
  if (!stats && dirname(folder) !== folder) return probeFolder(dirname(folder))
  if (!stats?.isDirectory()) throw new StoreError(`${folder} is not a folder`)
  const [file, twin] = [temporaryIn(folder), temporaryIn(folder)]
  try {
    await writeFile(file, 'probe')
    await linkIfAbsent(file, twin)
    if (await linkIfAbsent(file, twin)) throw unfitForCommits(folder, 'lets a hard link replace a file')
    await syncFolder(folder)
  } finally {
    await Promise.all([file, twin].map((each) => unlink(each).catch(ignore)))
  }
}

const isTemporary = (path: string) => path.endsWith(TEMPORARY)
const temporaryIn = (folder: string) => join(folder, `.${randomUUID()}${TEMPORARY}`)

/** Unlike a rename, a link never replaces what is there. */
async function linkIfAbsent(from: string, to: string): Promise<boolean> {
  try {
    await link(from, to)
    return true
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    if (code === 'EEXIST') return false
    throw lacksLinks(error) ? unfitForCommits(dirname(to), `has no hard links (${code})`) : error
  }
}

const unfitForCommits = (folder: string, defect: string) =>
  new ConfigError(
    `the file system of ${folder} ${defect}, so two writers could overwrite each other's commits: ` +
      'use a local disk or NFS, and for a bucket its s3://, abfss:// or gs:// URL in place of a mount',
  )

async function entriesOf(folder: string) {
  const entries = await readdir(folder, { withFileTypes: true }).catch(nullIfMissing).catch(cannot('list', folder))
  return entries?.filter(({ name }) => name !== RESERVE_FOLDER) ?? []
}

async function readRange(file: string, start: number, end: number): Promise<Buffer | null> {
  const handle = await open(file, 'r').catch(nullIfMissing)
  if (!handle) return null
  try {
    const bytes = Buffer.allocUnsafeSlow(Math.max(0, Math.min(end, (await handle.stat()).size) - start))
    let filled = 0
    while (filled < bytes.length) {
      const { bytesRead } = await handle.read(bytes, filled, bytes.length - filled, start + filled)
      if (bytesRead === 0) break
      filled += bytesRead
    }
    return bytes.subarray(0, filled)
  } finally {
    await handle.close()
  }
}

async function syncAndClose(handle: FileHandle): Promise<void> {
  try {
    await handle.sync()
  } finally {
    await handle.close()
  }
}

async function syncFolder(folder: string): Promise<void> {
  await syncAndClose(await open(folder, 'r'))
}
