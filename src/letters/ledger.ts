import { randomBytes } from 'node:crypto'
import { byPartition, type PartitionName } from '../core/source.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'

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

const LEDGER = 'sluice/ledger/'
const FILE_NAME = /\/t(\d+)-n(\d+)-p(\d+)-e(\d+)-o(\d+)-(\d+)-c(\d+)-x(\d+)\.jsonl$/

/** The mark that holds the number of the partition's newest letter file. */
export const ledgerKey = ({ topic, partition }: PartitionName) => `${LEDGER}${topic}/${partition}`

export const folderOf = ({ topic, partition }: PartitionName) => `topics/${escapeSegment(topic)}/${partition}`

export function letterPath(source: PartitionName, file: LetterFile): string {
  const { stamp, number, previous, epoch, first, last, count, checksum } = file
  return `${folderOf(source)}/t${stamp}-n${number}-p${previous}-e${epoch}-o${first}-${last}-c${count}-x${checksum}.jsonl`
}

/** Random, because rivals that extend one chain at once must not pick the same number. */
export function newFileNumber(): number {
  return Number(randomBytes(8).readBigUInt64BE() % BigInt(Number.MAX_SAFE_INTEGER)) + 1
}

/** The partitions that have had letters, in order, each with the number of its newest file. */
export function ledgersOf(table: Table): (PartitionName & { newest: number })[] {
  return Array.from(table.marks(LEDGER), ([key, newest]) => {
    const slash = key.lastIndexOf('/')
    return { topic: key.slice(LEDGER.length, slash), partition: Number(key.slice(slash + 1)), newest }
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
