import { StoreError } from '../../core/errors.ts'
import { prefixOf } from '../../store/paths.ts'
import type { Store, StoredObject } from '../../store/store.ts'
import type { CatalogTable } from './catalog-table.ts'

/** A table's files, at the location that its catalog gave last. Until the table exists, it is empty and takes nothing. */
export class TableStore implements Store {
  constructor(
    private readonly table: CatalogTable,
    readonly probe: () => Promise<void>,
    private readonly folder = '',
  ) {}

  get url(): string {
    return this.folder ? `${this.table.name}/${this.folder}` : this.table.name
  }

  get writesThrough(): boolean | undefined {
    return this.table.store?.writesThrough
  }

  async get(path: string) {
    return (await this.located())?.get(path) ?? null
  }

  async getRange(path: string, start: number, end: number) {
    return (await this.located())?.getRange(path, start, end) ?? null
  }

  async put(path: string, chunks: readonly Uint8Array[]) {
    return (await this.writable()).put(path, chunks)
  }

  async putIfAbsent(path: string, bytes: Uint8Array) {
    return (await this.writable()).putIfAbsent(path, bytes)
  }

  async upload(path: string) {
    return (await this.writable()).upload(path)
  }

  async list(folder: string, after?: string) {
    return (await this.located())?.list(folder, after) ?? []
  }

  async *listPages(folder: string): AsyncIterable<StoredObject[]> {
    yield* (await this.located())?.listPages(folder) ?? []
  }

  async listFolders(folder: string) {
    return (await this.located())?.listFolders(folder) ?? []
  }

  async listTemporary() {
    return (await this.located())?.listTemporary?.() ?? []
  }

  async removeEmptyFolders() {
    await (await this.located())?.removeEmptyFolders?.()
  }

  async delete(path: string) {
    await (await this.located())?.delete(path)
  }

  child(folder: string): Store {
    return new TableStore(this.table, this.probe, prefixOf(this.folder) + folder)
  }

  private async located(): Promise<Store | undefined> {
    if (!this.table.store) await this.table.load()
    return this.folder ? this.table.store?.child(this.folder) : this.table.store
  }

  private async writable(): Promise<Store> {
    return (await this.located()) ?? Promise.reject(new StoreError(`the table ${this.table.name} does not exist`))
  }
}
