import { crc32 } from '@node-rs/crc32'
import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, problemOf, SluiceError, type WithProblems, when } from '../core/errors.ts'
import type { PartitionName } from '../core/source.ts'
import { sumOf } from '../core/sum.ts'
import type { Store } from '../store/store.ts'
import { LETTER_LIST_MARK, ledgerKey } from '../table/marks.ts'
import { type Position, partitionKey } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { LargeFile, LargeLetter } from './large-letter.ts'
import {
  filesOf,
  findList,
  type Ledger,
  type LetterList,
  type LetterTotals,
  type ListEntry,
  ledgersOf,
  type Progress,
  parsePath,
  readChain,
  type StoredLetterFile,
} from './ledger.ts'
import { FILE_BYTES } from './lines.ts'
import { StoredLetter } from './stored-letter.ts'

/** A file is gone because a rewrite and a sweep have come between. The table has been refreshed, to be read again. */
export class LettersMovedError extends SluiceError {
  constructor() {
    super('FENCED', 'the dead letters were rewritten while they were being read')
  }
}

/** For `retryFenced`. */
export const fencedIfMoved = when(LettersMovedError, () => 'fenced' as const)

/** Files of one epoch whose offsets overlap. That takes a policy that holds letters back, so it is nearly always one. */
export interface FileGroup {
  epoch: number
  last: number
  files: StoredLetterFile[]
}

/** A partition's live files. */
interface Survey {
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

/** Which files hold a table's live letters, as of one version: those in the letter list, and each chain past it. */
export class LetterIndex {
  readonly ledgers: Ledger[]
  readonly listNumber: number | undefined
  list: { path: string; stamp: number } | undefined
  /** Why the letter list cannot be read. Every partition then has a gap. */
  listError: UnreadableLettersError | undefined
  progress: Progress | undefined
  /** By `ledgerKey`. */
  readonly entries = new Map<string, ListEntry>()

  private constructor(
    readonly table: Table,
    readonly store: Store,
  ) {
    this.ledgers = ledgersOf(table)
    this.listNumber = table.mark(LETTER_LIST_MARK)
  }

  /** Takes the table as it is at the call. This and every method may throw `LettersMovedError`. */
  static async open(table: Table, store: Store): Promise<LetterIndex> {
    const index = new LetterIndex(table, store)
    if (index.listNumber === undefined) return index
    try {
      const file = await findList(store, index.listNumber)
      if ('missing' in file) throw await index.missing(file.missing)
      const list: LetterList = JSON.parse((await index.checked(file, await store.get(file.path))).toString())
      for (const entry of list.partitions) index.entries.set(ledgerKey(entry), entry)
      index.list = file
      index.progress = list.progress
    } catch (error) {
      if (!(error instanceof UnreadableLettersError)) throw error
      index.listError = error
    }
    return index
  }

  /** Does the work on the index, and again on the new one whenever the letters move meanwhile. */
  static async use<Result>(table: Table, store: Store, work: (index: LetterIndex) => Promise<Result>): Promise<Result> {
    for (;;) {
      const result = await LetterIndex.open(table, store).then(work).catch(fencedIfMoved)
      if (result !== 'fenced') return result
    }
  }

  async survey(ledger: Ledger): Promise<Survey> {
    const { store, listError } = this
    if (listError) {
      const strays = withoutOverlaps((await filesOf(store, ledger)).sort(newestFirst), [])
      return { files: [], gap: { error: listError, strays } }
    }
    const entry = this.entries.get(ledgerKey(ledger))
    const folded = entry?.folded ?? 0
    const { chain, broken } = await readChain(store, ledger, ledger.newest, folded)
    const files = [...(entry?.files ?? []).map((path) => parsePath(path) as StoredLetterFile), ...chain]
    if (!broken) return { files }
    const likely = straysOfChain(broken.others, broken.number, folded, entry && this.list?.stamp)
    return { files, gap: { error: await this.missing(broken.path), strays: withoutOverlaps(likely, files) } }
  }

  /** Each group with its letters, in offset order. The next few files are fetched meanwhile. */
  async *read(
    source: PartitionName,
    groups: FileGroup[],
    onUnreadable: OnUnreadable = stopAtUnreadable,
  ): AsyncGenerator<[FileGroup, StoredLetter[] | undefined]> {
    const fetches: Promise<(Buffer | LargeLetter)[]>[] = []
    let next = 0
    for (const [at, group] of groups.entries()) {
      const ahead = countOf(group) > SMALL_COUNT ? 1 : Math.min(at, MOST_AHEAD)
      for (; next <= at + ahead && next < groups.length; next++) {
        const fetch = Promise.all(groups[next].files.map((file) => this.fetch(source, file)))
        // The reader may stop before it gets there.
        fetch.catch(() => {})
        fetches.push(fetch)
      }
      const contents = await fetches.shift()?.catch(when(UnreadableLettersError, (error) => void onUnreadable(error)))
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

  /** A live file may be swept only after a newer letter list has replaced it. Otherwise it is lost. */
  private async missing(path: string): Promise<UnreadableLettersError> {
    await this.table.refresh()
    if (this.table.mark(LETTER_LIST_MARK) !== this.listNumber) throw new LettersMovedError()
    return new UnreadableLettersError(`${this.store.url}/${path}`, 'missing')
  }

  private damaged(path: string): UnreadableLettersError {
    return new UnreadableLettersError(`${this.store.url}/${path}`, 'damaged')
  }
}

/** What has become of the letters that are no longer live, by `<partitionKey>/<epoch>`, at the table's version. */
export async function readLetterTotals(table: Table, letters: Store): Promise<Map<string, LetterTotals>> {
  const { entries, listError } = await LetterIndex.open(table, letters)
  if (listError) throw listError
  return new Map(
    [...entries.values()].flatMap((entry) =>
      Object.entries(entry.totals).map(([epoch, totals]) => [`${partitionKey(entry)}/${epoch}`, totals] as const),
    ),
  )
}

/** How many of an epoch's letters have not left it. The epoch comes from `withReloads`. */
export const liveCount = ({ tallies }: Position, { replayed, purged, skipped }: LetterTotals) =>
  tallies.letters - replayed - purged - skipped

/** A letter file or a letter list is missing or damaged. */
export class UnreadableLettersError extends NeedsAttentionError {
  constructor(url: string, state: 'missing' | 'damaged') {
    const what = state === 'missing' ? state : 'damaged: its content does not match the checksum in its name'
    super(`the letter file ${url} is ${what}`, { remedy: commandLine`dlq accept-loss` })
  }
}

/** With one of these, work goes on past what cannot be read. */
export type OnUnreadable = (error: UnreadableLettersError) => void

export const stopAtUnreadable: OnUnreadable = (error) => {
  throw error
}

/** A store that has lost all of its letters would otherwise fill the report. */
const MOST_PROBLEMS = 100

export const noteIn =
  (report: WithProblems): OnUnreadable =>
  (error) => {
    const { problems = [] } = report
    if (problems.length < MOST_PROBLEMS && !problems.some(({ reason }) => reason === error.reason))
      report.problems = [...problems, problemOf(error)]
  }

// A chain's links are in the names of its files. When one is missing, those before it look like the files of writers
// that never committed, so which of them are live can only be guessed until they are checked against the rows.

/**
 * The files that most likely lie between the one numbered `missing` and `folded`.
 * @param others the folder's files that the chain has not reached
 * @param foldedAt the letter list's stamp, if the partition is in it
 */
function straysOfChain(others: StoredLetterFile[], missing: number, folded: number, foldedAt = -Infinity) {
  const byNumber = new Map(others.map((file) => [file.number, file]))
  const verdicts = new Map<StoredLetterFile, boolean>()
  function isLikely(file: StoredLetterFile): boolean {
    const line = new Set([file])
    let root = file
    while (!verdicts.has(root) && root.previous !== folded) {
      const before = byNumber.get(root.previous)
      if (!before || line.has(before)) break
      root = before
      line.add(root)
    }
    // A line that ends at no file may lie past a second gap, unless it is old enough to have been rewritten.
    const isPastGap = root.previous !== 0 && root.previous !== missing && root.stamp > foldedAt
    const verdict = verdicts.get(root) ?? (root.previous === folded || isPastGap)
    for (const each of line) verdicts.set(each, verdict)
    return verdict
  }
  const extended = new Set(others.map(({ previous }) => previous))
  const rank = ({ number }: StoredLetterFile) => Number(extended.has(number))
  return others.filter(isLikely).sort((a, b) => rank(b) - rank(a) || newestFirst(a, b))
}

/** A rewritten file is newer than those that it replaces, and a writer newer than the one whose work it has redone. */
const newestFirst = (a: StoredLetterFile, b: StoredLetterFile) => b.stamp - a.stamp

/** Those of the candidates that share no offset with a file that is certain, or with an earlier candidate. */
function withoutOverlaps(candidates: StoredLetterFile[], certain: StoredLetterFile[]): StoredLetterFile[] {
  const taken = [...certain]
  for (const file of candidates) {
    if (!taken.some(({ epoch, first, last }) => epoch === file.epoch && first <= file.last && file.first <= last))
      taken.push(file)
  }
  return taken.slice(certain.length)
}
