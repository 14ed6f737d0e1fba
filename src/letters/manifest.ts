import { crc32 } from '@node-rs/crc32'
import type { PartitionName } from '../core/source.ts'
import { jsonBytes } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import { newFileNumber } from './ledger.ts'
import type { Place } from './place.ts'

/** How many of an epoch's letters have since become rows, been erased, or turned out to be tombstones to skip. */
export type LetterTotals = Record<'replayed' | 'purged' | 'skipped', number>

export const noTotals = (): LetterTotals => ({ replayed: 0, purged: 0, skipped: 0 })

export interface ManifestEntry extends PartitionName {
  /** The number of the newest file of the partition's chain that `files` stands in for. */
  folded: number
  /** Paths in the letter store. */
  files: string[]
  /** By epoch. */
  totals: Record<string, LetterTotals>
}

/** The stored form. It has an entry for each partition whose letters were ever rewritten. */
export interface Manifest {
  partitions: ManifestEntry[]
  /** How far the latest named revision has come, so that whoever takes it over repeats nothing. */
  progress?: Progress
}

export interface Progress<Report = unknown> {
  id?: string
  place?: Place
  report: Report
}

/** The mark that holds the number of the newest manifest. */
export const MANIFEST_MARK = 'sluice/manifest'

const FOLDER = 'manifests'
const FILE_NAME = /^manifests\/t(\d+)-n(\d+)-x(\d+)\.json$/

export function parseManifestPath(path: string) {
  const [, stamp, number, checksum] = FILE_NAME.exec(path)?.map(Number) ?? []
  return stamp === undefined ? undefined : { path, stamp, number, checksum }
}

export async function findManifest(letters: Store, number: number) {
  const files = (await letters.list(FOLDER)).map(({ path }) => parseManifestPath(path))
  return files.find((file) => file?.number === number) ?? { missing: `${FOLDER}/*-n${number}-*.json` }
}

export function newManifest(manifest: Manifest, stamp: number) {
  const bytes = jsonBytes(manifest)
  const number = newFileNumber()
  return { number, bytes, path: `${FOLDER}/t${stamp}-n${number}-x${crc32(bytes)}.json` }
}
