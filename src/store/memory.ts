import { type Clock, systemClock } from '../core/clock.ts'
import { byPath, checkPath, prefixOf } from './paths.ts'
import type { Store, StoredObject, Upload } from './store.ts'

/** A store that lasts as long as the process, for simulations and tests. */
export class MemoryStore implements Store {
  private objects = new Map<string, { bytes: Buffer; modifiedAt: number }>()
  private root = ''

  constructor(private readonly clock: Pick<Clock, 'now'> = systemClock) {}

  get url(): string {
    return `memory:/${this.root.slice(0, -1)}`
  }

  async get(path: string): Promise<Buffer | null> {
    const object = this.objects.get(this.keyOf(path))
    return object ? Buffer.from(object.bytes) : null
  }

  async getRange(path: string, start: number, end: number): Promise<Buffer | null> {
    const object = this.objects.get(this.keyOf(path))
    return object ? Buffer.from(object.bytes.subarray(start, end)) : null
  }

  async put(path: string, chunks: readonly Uint8Array[]): Promise<void> {
    this.objects.set(this.keyOf(path), { bytes: Buffer.concat(chunks), modifiedAt: this.clock.now() })
  }

  async putIfAbsent(path: string, bytes: Uint8Array): Promise<boolean> {
    if (this.objects.has(this.keyOf(path))) return false
    await this.put(path, [bytes])
    return true
  }

  async upload(path: string): Promise<Upload> {
    checkPath(path)
    const parts: Buffer[] = []
    return {
      write: async (chunks) => void parts.push(Buffer.concat(chunks)),
      finish: () => this.put(path, parts),
      abort: () => this.delete(path),
    }
  }

  async list(folder: string, after = ''): Promise<StoredObject[]> {
    const prefix = this.root + prefixOf(folder)
    const found: StoredObject[] = []
    for (const [key, { bytes, modifiedAt }] of this.objects) {
      const path = key.slice(this.root.length)
      if (key.startsWith(prefix) && path > after) found.push({ path, size: bytes.length, modifiedAt })
    }
    return found.sort(byPath)
  }

  async *listPages(folder: string): AsyncIterable<StoredObject[]> {
    yield this.list(folder)
  }

  async listFolders(folder: string): Promise<string[]> {
    const start = prefixOf(folder).length
    const names = (await this.list(folder)).flatMap(({ path }) => /^[^/]+(?=\/)/.exec(path.slice(start))?.[0] ?? [])
    return [...new Set(names)].sort()
  }

  async delete(path: string): Promise<void> {
    this.objects.delete(this.keyOf(path))
  }

  async probe(): Promise<void> {}

  child(folder: string): Store {
    const child = new MemoryStore(this.clock)
    child.objects = this.objects
    child.root = this.root + prefixOf(folder)
    return child
  }

  private keyOf(path: string): string {
    return this.root + checkPath(path)
  }
}
