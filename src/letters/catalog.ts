import { crc32 } from '@node-rs/crc32'
import { SluiceError } from '../core/errors.ts'
import type { PartitionName } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'
import { LargeFile } from './large-file.ts'
import { LargeLetter } from './large-letter.ts'
import { filesOf, ledgerKey, ledgersOf, parsePath, readChain, type StoredLetterFile } from './ledger.ts'
import { FILE_BYTES } from './lines.ts'
import { findManifest, MANIFEST_MARK, type Manifest, type ManifestEntry, type Progress } from './manifest.ts'
import { StoredLetter } from './stored-letter.ts'
import { newestFirst, straysOfChain, withoutOverlaps } from './strays.ts'
import { type OnUnreadable, stopAtUnreadable, UnreadableLettersError } from './unreadable.ts'

/** A file is gone because a rewrite and a sweep have come between. The table has been refreshed; read again from what it now says. */
export class LettersMovedError extends SluiceError {
  constructor() {
    super('FENCED', 'the dead letters were rewritten while they were being read')
  }
}

/** For `retryFenced`. */
export const fencedIfMoved = (error: unknown) =>
  error instanceof LettersMovedError ? ('fenced' as const) : Promise.reject(error)

export type Ledger = PartitionName & { newest: number }

/** Files of one epoch whose offsets overlap. That takes a policy that holds letters back, so it is nearly always one. */
export interface FileGroup {
  epoch: number
  last: number
  files: StoredLetterFile[]
}

/** A partition's live files. */
export interface Survey {
  files: StoredLetterFile[]
  /** A file that leads to others is lost. The `strays` are most likely those others: fit to show, but not to replay. */
  gap?: { error: UnreadableLettersError; strays: StoredLetterFile[] }
}

/** By epoch and offset. */
export function groupsOf(files: StoredLetterFile[]): FileGroup[] {
  const groups: FileGroup[] = []
  for (const file of files.toSorted((a, b) => a.epoch - b.epoch || Number(a.first - b.first))) {
    const previous = groups.at(-1)
    if (previous?.epoch === file.epoch && file.first <= previous.last) {
      previous.files.push(file)
      previous.last = Math.max(previous.last, Number(file.last))
    } else groups.push({ epoch: file.epoch, last: Number(file.last), files: [file] })
  }
  return groups
}

const countOf = ({ files }: FileGroup) => sumOf(files, ({ count }) => count)

/** With few letters in each file, a store's latency counts for more than its throughput. */
const SMALL_COUNT = 1000
const MOST_AHEAD = 6

/** Which files hold a table's live letters, as of one version: the manifest's, and each chain past it. */
export class Catalog {
  readonly ledgers: Ledger[]
  readonly manifestNumber: number | undefined
  manifest: { path: string; stamp: number } | undefined
  /** Why the manifest cannot be read. Every partition then has a gap. */
  manifestError: UnreadableLettersError | undefined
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
    try {
      const file = await findManifest(store, catalog.manifestNumber)
      if ('missing' in file) throw await catalog.missing(file.missing)
      const manifest: Manifest = JSON.parse((await catalog.checked(file, await store.get(file.path))).toString())
      for (const entry of manifest.partitions) catalog.entries.set(ledgerKey(entry), entry)
      catalog.manifest = file
      catalog.progress = manifest.progress
    } catch (error) {
      if (!(error instanceof UnreadableLettersError)) throw error
      catalog.manifestError = error
    }
    return catalog
  }

  async survey(ledger: Ledger): Promise<Survey> {
    const { store, manifestError } = this
    if (manifestError) {
      const strays = withoutOverlaps((await filesOf(store, ledger)).sort(newestFirst), [])
      return { files: [], gap: { error: manifestError, strays } }
    }
    const entry = this.entries.get(ledgerKey(ledger))
    const folded = entry?.folded ?? 0
    const { chain, broken } = await readChain(store, ledger, ledger.newest, folded)
    const files = [...(entry?.files ?? []).map((path) => parsePath(path) as StoredLetterFile), ...chain]
    if (!broken) return { files }
    const likely = straysOfChain(broken.others, broken.number, folded, entry && this.manifest?.stamp)
    return { files, gap: { error: await this.missing(broken.path), strays: withoutOverlaps(likely, files) } }
  }

  /** Each group with its letters, in offset order. The next few files are fetched meanwhile. */
  async *read(
    source: PartitionName,
    groups: FileGroup[],
    onUnreadable: OnUnreadable = stopAtUnreadable,
  ): AsyncGenerator<[FileGroup, StoredLetter[] | undefined]> {
    const fetches: Promise<(Buffer | LargeLetter)[]>[] = []
    for (let index = 0, next = 0; index < groups.length; index++) {
      const group = groups[index]
      const ahead = countOf(group) > SMALL_COUNT ? 1 : Math.min(index, MOST_AHEAD)
      for (; next <= index + ahead && next < groups.length; next++) {
        const fetch = Promise.all(groups[next].files.map((file) => this.fetch(source, file)))
        // The reader may stop before it gets there.
        fetch.catch(() => {})
        fetches.push(fetch)
      }
      const contents = await fetches.shift()?.catch((error) => {
        if (!(error instanceof UnreadableLettersError)) throw error
        onUnreadable(error)
        return undefined
      })
      const files = contents?.map((each) =>
        each instanceof LargeLetter ? [each] : StoredLetter.allIn(each, source, group.epoch),
      )
      yield [group, files?.length === 1 ? files[0] : files?.flat().sort((a, b) => a.offset - b.offset)]
    }
  }

  /** Only a file of one letter can be too large to hold. */
  private async fetch(source: PartitionName, file: StoredLetterFile): Promise<Buffer | LargeLetter> {
    const { store } = this
    const { path } = file
    if (file.count > 1) return this.checked(file, await store.get(path))
    const start = await store.getRange(path, 0, FILE_BYTES + 1)
    if (!start || start.length <= FILE_BYTES) return this.checked(file, start)
    const large = new LargeFile(
      async (from, to) => (await store.getRange(path, from, to)) ?? Promise.reject(await this.missing(path)),
    )
    return (await LargeLetter.open(large, source, file)) ?? Promise.reject(this.damaged(path))
  }

  private async checked({ path, checksum }: { path: string; checksum: number }, bytes: Buffer | null) {
    if (!bytes) throw await this.missing(path)
    if (crc32(bytes) !== checksum) throw this.damaged(path)
    return bytes
  }

  /** Only a newer manifest lets go of a file. */
  private async missing(path: string): Promise<UnreadableLettersError> {
    await this.table.refresh()
    if (this.table.mark(MANIFEST_MARK) !== this.manifestNumber) throw new LettersMovedError()
    return new UnreadableLettersError(`${this.store.url}/${path}`, 'missing')
  }

  private damaged(path: string): UnreadableLettersError {
    return new UnreadableLettersError(`${this.store.url}/${path}`, 'damaged')
  }
}
