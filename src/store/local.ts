import { randomUUID } from 'node:crypto'
import { readFile } from 'node:fs'
import { access, constants, type FileHandle, link, mkdir, open, readdir, rename, stat, unlink } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { messageOf, SluiceError, StoreError } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import { byPath, checkPath, prefixOf } from './paths.ts'
import type { Store, StoredObject, Upload } from './store.ts'

const TEMPORARY = '.sluice-tmp'
const STATS_AT_ONCE = 256
const REMEMBERED_FOLDERS = 10_000

/** For small files, it takes less CPU time than the one in `fs/promises`. */
const readWhole = promisify(readFile)

/** A folder on a file system that has hard links. */
export class LocalStore implements Store {
  readonly url: string
  private readonly durableFolders = new Set<string>()

  constructor(folder: string) {
    this.url = resolve(folder)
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
    const file = this.fileOf(path)
    await this.publish(file, chunks, rename).catch(cannot('write', file))
  }

  async putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    const file = this.fileOf(path)
    let created = true
    // Unlike a rename, a link never replaces what is there.
    await this.publish(file, [bytes], (from, to) =>
      link(from, to).catch((error) => {
        if (error.code !== 'EEXIST') throw error
        created = false
      }),
    ).catch(cannot('write', file))
    return created
  }

  async upload(path: string): Promise<Upload> {
    const file = this.fileOf(path)
    const fail = cannot('write', file)
    const handle = await this.create(file).catch(fail)
    return {
      write: (chunks) => writeAll(handle, chunks).catch(fail),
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
    return this.describe(paths.filter((path) => !path.endsWith(TEMPORARY)))
  }

  async listTemporary(): Promise<StoredObject[]> {
    return this.describe((await this.walk('', '')).filter((path) => path.endsWith(TEMPORARY)))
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

  probe(): Promise<void> {
    return probeFolder(this.url).catch(cannot('write', this.url))
  }

  child(folder: string): Store {
    return new LocalStore(join(this.url, prefixOf(folder)))
  }

  private fileOf(path: string): string {
    return join(this.url, checkPath(path))
  }

  private async describe(paths: string[]): Promise<StoredObject[]> {
    const objects: StoredObject[] = []
    for (let start = 0; start < paths.length; start += STATS_AT_ONCE) {
      await Promise.all(
        paths.slice(start, start + STATS_AT_ONCE).map(async (path) => {
          const file = join(this.url, path)
          const found = await stat(file).catch(nullIfMissing).catch(cannot('list', file))
          if (found?.isFile()) objects.push({ path, size: found.size, modifiedAt: Math.floor(found.mtimeMs) })
        }),
      )
    }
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

  private async publish(file: string, chunks: readonly Uint8Array[], place: typeof link): Promise<void> {
    const temporary = join(dirname(file), `.${randomUUID()}${TEMPORARY}`)
    const handle = await this.create(temporary)
    try {
      await writeAll(handle, chunks)
      await syncAndClose(handle)
      await place(temporary, file)
    } finally {
      await handle.close()
      await unlink(temporary).catch(ignore)
    }
    await syncFolder(dirname(file))
  }

  private async create(file: string): Promise<FileHandle> {
    const folder = dirname(file)
    // Another engine's clean-up may have removed a folder that was known.
    const handle = this.durableFolders.has(folder) && (await open(file, 'wx').catch(nullIfMissing))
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
    return open(file, 'wx')
  }
}

/** A folder that does not exist yet will be made, if the nearest one that does allows it. */
async function probeFolder(folder: string): Promise<void> {
  const stats = await stat(folder).catch((error) => (error.code === 'ENOENT' ? null : Promise.reject(error)))
  if (!stats && dirname(folder) !== folder) return probeFolder(dirname(folder))
  if (!stats?.isDirectory()) throw new StoreError(`${folder} is not a folder`)
  await access(folder, constants.R_OK | constants.W_OK | constants.X_OK)
}

async function entriesOf(folder: string) {
  return (await readdir(folder, { withFileTypes: true }).catch(nullIfMissing).catch(cannot('list', folder))) ?? []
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

async function writeAll(handle: FileHandle, chunks: readonly Uint8Array[]): Promise<void> {
  const size = sumOf(chunks, (chunk) => chunk.length)
  if (size === 0) return
  const { bytesWritten } = await handle.writev(chunks as Uint8Array[])
  // A disk that fills up gives a short count, and its error only on the next write.
  if (bytesWritten < size) await handle.writeFile(Buffer.concat(chunks).subarray(bytesWritten))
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

function nullIfMissing(error: NodeJS.ErrnoException): null {
  if (error.code === 'ENOENT') return null
  throw error
}

const cannot =
  (verb: string, file: string) =>
  (cause: unknown): never => {
    throw cause instanceof SluiceError
      ? cause
      : new StoreError(`cannot ${verb} ${file}: ${messageOf(cause)}`, { cause })
  }

function ignore() {}
