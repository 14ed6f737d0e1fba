import { randomBytes } from 'node:crypto'
import { crc32 } from '@node-rs/crc32'
import { byPartition, type PartitionName } from '../core/source.ts'
import { jsonBytes } from '../store/json.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import { LEDGER_MARK } from '../table/marks.ts'
import type { Table } from '../table/table.ts'

// The ledger decides which letter files count. Letters are no rows, so the table's log does not list their files, yet
// they must appear and go in the same commits as rows and offsets do. Marks are what ties them to those commits.
//
// Chains. A writer first stores its letters in new files, which are never changed. Each file has a random number, and
// its name also holds the number of the partition's file before it. The commit then moves the partition's ledger mark
// from the newest number that the writer knew to that of its own last file. A reader starts at the mark and follows
// the numbers back. So a file counts exactly when its commit has landed: no chain reaches the files of a writer that
// died or was fenced, and of two rivals only one can move the mark. Adding letters reads nothing (batch.ts).
//
// The letter list. A replay, a purge or a fold changes letters by copying those that stay into new files. It then
// writes a letter list, which names all live files of each partition that was ever rewritten, and the chain's newest
// file that they stand in for (`folded`). Its commit moves the list's mark from the number of the list that it began
// with, together with the rows that letters have become. Of two rewrites only one lands, so a letter becomes a row
// once. A writer moves other marks, and so goes on meanwhile: the live files are those in the list, and those in the
// chain after `folded` (letter-index.ts). The list also counts the letters that have left, for the audit, and says how
// far a replay task has come (rewrite.ts, revise.ts). The store calls it a manifest.
//
// The sweep. Every other file was superseded or never committed, but the last may also be a commit that is still on
// its way. So a file's name holds a stamp, and a sweep first raises the table's horizon past the stamps of the files
// that it found, after which no commit can land them. It then looks again which are live, and deletes the rest
// (sweep.ts). A reader that finds a file gone checks the list's mark. If that has moved, it reads on from the new
// list. If not, the file is lost: the chain has a gap, and nothing in that partition is rewritten or swept until a
// person restores the file or accepts the loss (operations/letters/accept-loss.ts).

/** What a letter file's name tells. With it a reader can find, count and check letters before parsing any. */
export interface LetterFile {
  stamp: number
  number: number
  /** The number of the file before it in the partition's chain; 0 for the first, and for a rewritten file. */
  previous: number
  epoch: number
  /** The lowest and highest offset. Letters are in offset order. */
  first: bigint
  last: bigint
  count: number
  /** CRC-32 of the whole file. */
  checksum: number
}

export type StoredLetterFile = LetterFile & { path: string }

/** A file that has yet to be written. */
export interface FileContent extends Omit<LetterFile, 'stamp' | 'number' | 'previous'> {
  chunks(): Iterable<Buffer> | AsyncIterable<Buffer>
}

const FILE_NAME = /\/t(\d+)-n(\d+)-p(\d+)-e(\d+)-o(\d+)-(\d+)-c(\d+)-x(\d+)\.jsonl$/

export const TOPICS_FOLDER = 'topics'
export const folderOf = ({ topic, partition }: PartitionName) => `${TOPICS_FOLDER}/${escapeSegment(topic)}/${partition}`

export function letterPath(source: PartitionName, file: LetterFile): string {
  const { stamp, number, previous, epoch, first, last, count, checksum } = file
  return `${folderOf(source)}/t${stamp}-n${number}-p${previous}-e${epoch}-o${first}-${last}-c${count}-x${checksum}.jsonl`
}

/** Random, because rivals that extend one chain at once must not pick the same number. */
export function newFileNumber(): number {
  return Number(randomBytes(8).readBigUInt64BE() % BigInt(Number.MAX_SAFE_INTEGER)) + 1
}

/** A partition that has had letters, and the number of its chain's newest file. */
export type Ledger = PartitionName & { newest: number }

/** In order. */
export function ledgersOf(table: Table): Ledger[] {
  return Array.from(table.marks(LEDGER_MARK), ([key, newest]) => {
    const slash = key.lastIndexOf('/')
    return { topic: key.slice(LEDGER_MARK.length, slash), partition: Number(key.slice(slash + 1)), newest }
  }).sort(byPartition)
}

/** All in the partition's folder, live or not. */
export async function filesOf(letters: Store, source: PartitionName): Promise<StoredLetterFile[]> {
  return (await letters.list(folderOf(source))).flatMap(({ path }) => parsePath(path) ?? [])
}

/**
 * The files that `newest` reaches before it comes to `folded`, newest first. No other file in the folder belongs to the
 * chain, unless it is `broken` at one that is missing.
 */
export async function readChain(letters: Store, source: PartitionName, newest: number, folded: number) {
  const chain: StoredLetterFile[] = []
  if (newest === folded) return { chain }
  const unvisited = new Map((await filesOf(letters, source)).map((file) => [file.number, file]))
  for (let number = newest; number !== folded; ) {
    const file = unvisited.get(number)
    if (!file) {
      const path = `${folderOf(source)}/*-n${number}-*.jsonl`
      return { chain, broken: { number, path, others: [...unvisited.values()] } }
    }
    unvisited.delete(number)
    chain.push(file)
    number = file.previous
  }
  return { chain }
}

/** An upload leaves no temporary copy, which a purge could not find. */
export async function writeFile(store: Store, path: string, chunks: ReturnType<FileContent['chunks']>) {
  const upload = await store.upload(path)
  let size = 0
  try {
    for await (const chunk of chunks) {
      await upload.write([chunk])
      size += chunk.length
    }
    await upload.finish()
  } catch (error) {
    await upload.abort()
    throw error
  }
  return { store, path, size }
}

export function parsePath(path: string): StoredLetterFile | undefined {
  const match = FILE_NAME.exec(path)
  if (!match) return undefined
  const [, stamp, number, previous, epoch, , , count, checksum] = match.map(Number)
  return { path, stamp, number, previous, epoch, first: BigInt(match[5]), last: BigInt(match[6]), count, checksum }
}

/** How many of an epoch's letters have since become rows, been erased, or turned out to be tombstones to skip. */
export type LetterTotals = Record<'replayed' | 'purged' | 'skipped', number>

export const noTotals = (): LetterTotals => ({ replayed: 0, purged: 0, skipped: 0 })

export interface ListEntry extends PartitionName {
  /** The number of the newest file of the partition's chain that `files` stands in for. */
  folded: number
  /** Paths in the letter store. */
  files: string[]
  /** By epoch. */
  totals: Record<string, LetterTotals>
}

/** A letter list, as it is stored. It has an entry for each partition whose letters were ever rewritten. */
export interface LetterList {
  partitions: ListEntry[]
  /** How far the latest named revision has come, so that whoever takes it over repeats nothing. */
  progress?: Progress
}

export interface Progress<Report = unknown> {
  id?: string
  place?: Place
  report: Report
}

const LIST_FOLDER = 'manifests'
const LIST_NAME = /^manifests\/t(\d+)-n(\d+)-x(\d+)\.json$/

export function parseListPath(path: string) {
  const [, stamp, number, checksum] = LIST_NAME.exec(path)?.map(Number) ?? []
  return stamp === undefined ? undefined : { path, stamp, number, checksum }
}

export async function findList(letters: Store, number: number) {
  const files = (await letters.list(LIST_FOLDER)).map(({ path }) => parseListPath(path))
  return files.find((file) => file?.number === number) ?? { missing: `${LIST_FOLDER}/*-n${number}-*.json` }
}

export function newList(list: LetterList, stamp: number) {
  const bytes = jsonBytes(list)
  const number = newFileNumber()
  return { number, bytes, path: `${LIST_FOLDER}/t${stamp}-n${number}-x${crc32(bytes)}.json` }
}

/** A place in the order in which letters are read. It stays good when their files are rewritten. */
export interface Place extends PartitionName {
  epoch: number
  offset: number
}

/** The highest offset of this epoch that lies at or before the place. */
export function offsetReached(place: Place | undefined, source: PartitionName, epoch: number): number {
  if (!place) return -Infinity
  const order = byPartition(source, place) || epoch - place.epoch
  return order === 0 ? place.offset : -order * Infinity
}

/** Whether all of the partition lies before the place. */
export const isPast = (place: Place | undefined, source: PartitionName) => !!place && byPartition(source, place) < 0
