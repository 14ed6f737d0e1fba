import { isDeepStrictEqual } from 'node:util'
import { BoundedPool } from '../../core/bounded-pool.ts'
import { forEachLimited, mapLimited } from '../../core/concurrency.ts'
import { messageOf, SluiceError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { Store } from '../../store/store.ts'
import { unionOf } from '../deleted-rows.ts'
import type { EncodedDeletes, StoredDeletes, Thinning } from '../table-format.ts'
import type { CatalogTable } from './catalog-table.ts'
import { POSITION_DELETES } from './manifest-schemas.ts'
import {
  type Entry,
  entriesOf,
  holdsData,
  type Listed,
  type Manifest,
  type ManifestReader,
  READS_AT_ONCE,
} from './manifests.ts'
import { OWN_DELETES } from './own-files.ts'

// A position-delete file applies to the data files that it names, unless they have a higher sequence number. Sluice
// writes one for each data file, with all of that file's deletes, and its manifest entry says so. Other engines may write
// one for a whole partition, and only reading it tells which files it names.

/** What deletes rows of one live data file. */
export interface FileDeletes {
  files: Entry[]
  deletes: EncodedDeletes
  deletedRows: number
}

export const encodeDeletes = (files: { path: string }[]): EncodedDeletes =>
  JSON.stringify(files.map(({ path }) => path).sort())

export const filesIn = (deletes: EncodedDeletes): string[] => JSON.parse(deletes)

type Contents = Map<string, Uint32Array[]>

/** Files that serve several data files stay decoded, as each of those would otherwise fetch them again. */
const SHARED_BYTES = 16 << 20
const shared = new Map<string, Contents>()
const pool = new BoundedPool<string>(SHARED_BYTES, (key) => shared.delete(key))

/** Reads and writes one table's position deletes. */
export class PositionDeletes {
  private readonly fetching = new Map<string, Promise<Contents>>()
  /** The data files that a delete file names, or undefined if it cannot be read. */
  private named = new Map<string, string[] | undefined>()

  constructor(
    private readonly table: CatalogTable,
    private readonly reader: ManifestReader,
  ) {}

  /** @param placed each with its data file's location as the manifest spells it, and a new path for its deletes */
  async write(placed: (Thinning & { location: string; file: string })[], dryRun = false): Promise<StoredDeletes[]> {
    const { encodeDeleteFile } = await import('./delete-files.ts')
    return mapLimited(placed, READS_AT_ONCE, async ({ path, rows, positions, location, file }) => {
      const bytes = await encodeDeleteFile(location, positions)
      if (!dryRun) await (this.table.store as Store).put(file, [bytes])
      const deletes = encodeDeletes([{ path: file }])
      return { path, rows, deletedRows: positions.length, deletes, file, size: bytes.length }
    })
  }

  async read(path: string, deletes: EncodedDeletes): Promise<Uint32Array> {
    const contents = await mapLimited(filesIn(deletes), READS_AT_ONCE, (file) => this.contentsOf(file))
    return unionOf(contents.flatMap((each) => each.get(path) ?? []))
  }

  /** By the data file's path. It reads only what neither the manifests nor `known` tell. */
  async resolve(manifests: Manifest[], known: ReadonlyMap<string, FileDeletes>): Promise<Map<string, FileDeletes>> {
    const resolved = new Map<string, FileDeletes>()
    if (manifests.every(holdsData)) return resolved
    const live = entriesOf(manifests, 'live')
    await forEachLimited(await this.applying(live), READS_AT_ONCE, async ([path, files]) => {
      const deletes = encodeDeletes(files)
      const before = known.get(path)
      const deletedRows = before?.deletes === deletes ? before.deletedRows : await this.count(path, files)
      if (deletedRows > 0) resolved.set(path, { files, deletes, deletedRows })
    })
    return resolved
  }

  /** Among the entries of one snapshot, the delete files of each data file that has any. */
  async applying(entries: Listed[]): Promise<Map<string, Entry[]>> {
    const data = new Map(entries.flatMap((each) => (holdsData(each.manifest) ? [[each.entry.path, each]] : [])))
    const deleting = entries.filter(({ entry }) => entry.content === POSITION_DELETES && entry.isParquet)
    const named = await this.namedBy(deleting.flatMap(({ entry }) => (entry.target ? [] : entry.path)))
    const applying = new Map<string, Entry[]>()
    for (const deletes of deleting) {
      const { entry } = deletes
      for (const path of entry.target ? [entry.target] : (named.get(entry.path) ?? data.keys())) {
        const file = data.get(path)
        if (!file || file.entry.sequence > entry.sequence || !(entry.target || inOnePartition(file, deletes))) continue
        applying.set(path, [...(applying.get(path) ?? []), entry])
      }
    }
    return new Map(Array.from(applying, ([path, files]) => [path, withoutSuperseded(files)]))
  }

  private async count(path: string, files: Entry[]): Promise<number> {
    if (files.length === 1 && files[0].target) return files[0].rows
    try {
      return (await this.read(path, encodeDeletes(files))).length
    } catch (error) {
      throw error instanceof SluiceError ? error : this.reader.damage(path, error)
    }
  }

  private async namedBy(files: string[]): Promise<Map<string, string[] | undefined>> {
    const named = await mapLimited(files, READS_AT_ONCE, async (file) => {
      try {
        return [file, this.named.get(file) ?? [...(await this.contentsOf(file)).keys()]] as const
      } catch (error) {
        if (error instanceof SluiceError) throw error
        return [file, undefined] as const
      }
    })
    this.named = new Map(named)
    return this.named
  }

  private async contentsOf(file: string): Promise<Contents> {
    const known = shared.get(this.keyOf(file)) ?? this.fetching.get(file)
    if (known) return known
    const contents = this.fetch(file).finally(() => this.fetching.delete(file))
    this.fetching.set(file, contents)
    return contents
  }

  private async fetch(file: string): Promise<Contents> {
    const { decodeDeleteFile } = await import('./delete-files.ts')
    const bytes = await this.table.read(file)
    if (!bytes) throw new Error(`its delete file ${file} is missing`)
    const byLocation = await decodeDeleteFile(bytes).catch((error) => {
      throw new Error(`its delete file ${file} is damaged: ${messageOf(error)}`)
    })
    const contents: Contents = new Map(
      Array.from(byLocation, ([location, runs]) => [this.table.pathOf(location), runs]),
    )
    if (contents.size > 1) {
      const bytesOf = ([path, runs]: [string, Uint32Array[]]) => path.length + sumOf(runs, (run) => run.byteLength)
      shared.set(this.keyOf(file), contents)
      pool.add(this.keyOf(file), sumOf(contents, bytesOf))
    }
    return contents
  }

  private keyOf(file: string): string {
    return `${this.table.store?.url}/${file}`
  }
}

/** Sluice's file has all of the deletes that came before it. */
function withoutSuperseded(files: Entry[]): Entry[] {
  const own = files.find(({ path }) => OWN_DELETES.test(path))
  return own ? files.filter(({ sequence }) => sequence >= own.sequence) : files
}

const inOnePartition = (one: Listed, other: Listed) =>
  one.manifest.specId === other.manifest.specId && isDeepStrictEqual(one.entry.partition, other.entry.partition)
