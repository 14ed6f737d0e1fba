import { crc32 } from '@node-rs/crc32'
import { NeedsAttentionError } from '../core/errors.ts'
import type { PartitionName } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'
import { ledgerKey, ledgersOf, parsePath, readChain, type StoredLetterFile } from './ledger.ts'
import { findManifest, MANIFEST_MARK, type Manifest, type ManifestEntry, type Progress } from './manifest.ts'
import { StoredLetter } from './stored-letter.ts'

/** A file is gone because a rewrite and a sweep have come between. The table has been refreshed; read again from what it now says. */
export class LettersMovedError extends Error {
  constructor() {
    super('the dead letters were rewritten while they were being read')
  }
}

export type Ledger = PartitionName & { newest: number }

/** Files of one epoch whose offsets overlap. That takes a policy that holds letters back, so it is nearly always one. */
export interface FileGroup {
  epoch: number
  last: number
  files: StoredLetterFile[]
}

const countOf = ({ files }: FileGroup) => sumOf(files, ({ count }) => count)

/** With few letters in each file, a store's latency counts for more than its throughput. */
const SMALL_COUNT = 1000
const MOST_AHEAD = 6

/** Which files hold a table's live letters, as of one version: the manifest's, and each chain past it. */
export class Catalog {
  readonly ledgers: Ledger[]
  readonly manifestNumber: number | undefined
  manifestPath: string | undefined
  progress: Progress | undefined
  /** By `ledgerKey`. */
  readonly entries = new Map<string, ManifestEntry>()

  private constructor(
    readonly table: Table,
    readonly store: Store,
  ) {
    this.ledgers = ledgersOf(table)
    this.manifestNumber = table.mark(MANIFEST_MARK)
  }

  /** Takes the table as it is at the call. This and every method may throw `LettersMovedError`. */
  static async open(table: Table, store: Store): Promise<Catalog> {
    const catalog = new Catalog(table, store)
    if (catalog.manifestNumber === undefined) return catalog
    const file = await findManifest(store, catalog.manifestNumber)
    if ('missing' in file) return catalog.missing(file.missing)
    const manifest: Manifest = JSON.parse((await catalog.get(file)).toString())
    for (const entry of manifest.partitions) catalog.entries.set(ledgerKey(entry), entry)
    catalog.manifestPath = file.path
    catalog.progress = manifest.progress
    return catalog
  }

  /** The partition's live files, by epoch and offset. */
  async groups(ledger: Ledger): Promise<FileGroup[]> {
    const entry = this.entries.get(ledgerKey(ledger))
    const chain = await readChain(this.store, ledger, ledger.newest, entry?.folded ?? 0)
    if ('missing' in chain) return this.missing(chain.missing)
    const files = [...(entry?.files ?? []).map((path) => parsePath(path) as StoredLetterFile), ...chain]
    const groups: FileGroup[] = []
    for (const file of files.sort((a, b) => a.epoch - b.epoch || Number(a.first - b.first))) {
      const previous = groups.at(-1)
      if (previous?.epoch === file.epoch && file.first <= previous.last) {
        previous.files.push(file)
        previous.last = Math.max(previous.last, Number(file.last))
      } else groups.push({ epoch: file.epoch, last: Number(file.last), files: [file] })
    }
    return groups
  }

  /** Each group with its letters, in offset order. The next few files are fetched meanwhile. */
  async *read(source: PartitionName, groups: FileGroup[]): AsyncGenerator<[FileGroup, StoredLetter[]]> {
    const fetches: Promise<Buffer[]>[] = []
    for (let index = 0, next = 0; index < groups.length; index++) {
      const group = groups[index]
      const ahead = countOf(group) > SMALL_COUNT ? 1 : Math.min(index, MOST_AHEAD)
      for (; next <= index + ahead && next < groups.length; next++) {
        const fetch = Promise.all(groups[next].files.map((file) => this.get(file)))
        // The reader may stop before it gets there.
        fetch.catch(() => {})
        fetches.push(fetch)
      }
      const files = (await (fetches.shift() as Promise<Buffer[]>)).map((bytes) =>
        StoredLetter.allIn(bytes, source, group.epoch),
      )
      yield [group, files.length === 1 ? files[0] : files.flat().sort((a, b) => a.offset - b.offset)]
    }
  }

  private async get({ path, checksum }: { path: string; checksum: number }): Promise<Buffer> {
    const bytes = await this.store.get(path)
    if (!bytes) return this.missing(path)
    if (crc32(bytes) === checksum) return bytes
    throw this.fault(path, 'damaged: its content does not match the checksum in its name')
  }

  /** Only a newer manifest lets go of a file. */
  private async missing(path: string): Promise<never> {
    await this.table.refresh()
    throw this.table.mark(MANIFEST_MARK) === this.manifestNumber ? this.fault(path, 'missing') : new LettersMovedError()
  }

  private fault(path: string, what: string): Error {
    return new NeedsAttentionError(`the letter file ${this.store.url}/${path} is ${what}`)
  }
}
