import { sumOf } from '../../core/sum.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { isAbsolute } from '../../store/paths.ts'
import { partitionOf } from '../../table/live-files.ts'
import type { Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'

/** Readers scan a file's deleted rows too, and then drop them. So a file is copied once this share of its rows is deleted. */
const SPARSE = 0.2

export interface Candidate {
  path: string
  size: number
  /** About what its rows take without the deleted ones. */
  keptSize: number
  /** Whether it is worth copying even alone. */
  isSparse: boolean
}

export const isWorthMerging = (files: Pick<Candidate, 'isSparse'>[]) =>
  files.length > 1 || files.some(({ isSparse }) => isSparse)

function candidateOf(path: string, { size, rows, deletedRows = 0 }: LiveFile): Candidate {
  const share = rows ? deletedRows / rows : 0
  return { path, size, keptSize: Math.round(size * (1 - share)), isSparse: share >= SPARSE }
}

export interface PartitionPlan {
  partitionValues: PartitionValues
  /** Oldest first, so that neighbours in time stay neighbours and bounds stay tight. */
  files: Candidate[]
  keptBytes: number
}

/**
 * The partitions that have a sparse file, or more than one below half the target size. Reads nothing but the snapshot.
 * @param among the paths to choose from, if not all
 */
export function planCompaction(table: Table, targetBytes: number, among?: ReadonlySet<string>) {
  const chosen = [...table.files]
    .filter(([path, file]) => file.size < targetBytes / 2 || candidateOf(path, file).isSparse)
    // A shallow clone names other tables' files by their absolute addresses.
    .filter(([path]) => !isAbsolute(path) && (among?.has(path) ?? true))
    .filter(([, file]) => !file.isPartitionedOtherwise)
    .sort(([, a], [, b]) => a.modificationTime - b.modificationTime)
  const byValues = new Map<string, PartitionPlan>()
  for (const [path, file] of chosen) {
    const partitionValues = partitionOf(table, file)
    const key = JSON.stringify(partitionValues)
    const partition = byValues.get(key) ?? { partitionValues, files: [], keptBytes: 0 }
    const candidate = candidateOf(path, file)
    partition.files.push(candidate)
    partition.keptBytes += candidate.keptSize
    byValues.set(key, partition)
  }
  const partitions = [...byValues.values()].filter(({ files }) => isWorthMerging(files))
  return {
    partitions,
    files: sumOf(partitions, ({ files }) => files.length),
    bytes: sumOf(partitions, ({ files }) => sumOf(files, ({ size }) => size)),
    keptBytes: sumOf(partitions, ({ keptBytes }) => keptBytes),
  }
}

/** Each takes readers a request or two, and each merge a delete file or a vector. */
const MANY_FILES = 16
/** As shares of the target size: a file that counts as one of those, and the least in deleted rows that is worth a commit. */
const TINY = 1 / 16
const MUCH_WASTE = 1 / 128
/**
 * The share of deleted rows at which the sparsest files are copied, and down to which. Waiting lets them get sparser: where
 * changes hit keys at random, a change then costs about one copied row.
 */
const WASTE = { most: 0.3, after: 0.25 }

/**
 * For a table that is compacted whenever it needs to be: the files to take now, if any. A file that outweighs all smaller
 * ones together waits for them to grow, so that a row is copied only a few times however small the commits are.
 * @param leftAlone the paths that earlier compactions could not merge
 */
export function filesInNeed(table: Table, targetBytes: number, leftAlone?: ReadonlySet<string>): Set<string> {
  const partitions = planCompaction(table, targetBytes).partitions.map(({ files }) =>
    files.filter(({ path }) => !leftAlone?.has(path)),
  )
  const chosen = [
    ...partitions.flatMap((files) => tinyFiles(files, targetBytes)),
    ...sparsest(table, partitions.flat(), targetBytes),
  ]
  return new Set(chosen.map(({ path }) => path))
}

function tinyFiles(files: Candidate[], targetBytes: number): Candidate[] {
  const tiny = files.filter(({ size }) => size < targetBytes * TINY).sort((a, b) => a.size - b.size)
  let total = sumOf(tiny, ({ size }) => size)
  while (tiny.length > 0 && tiny[tiny.length - 1].size * 2 > total) total -= tiny.pop()?.size ?? 0
  return tiny.length >= MANY_FILES ? tiny : []
}

function sparsest(table: Table, files: Candidate[], targetBytes: number): Candidate[] {
  const all = Array.from(table.files, ([path, file]) => candidateOf(path, file))
  const kept = sumOf(all, ({ keptSize }) => keptSize)
  let waste = sumOf(all, ({ size }) => size) - kept
  if (waste < targetBytes * MUCH_WASTE || waste < (kept + waste) * WASTE.most) return []
  const chosen = []
  for (const file of files
    .filter(({ isSparse }) => isSparse)
    .sort((a, b) => a.keptSize / a.size - b.keptSize / b.size)) {
    if (waste <= (kept + waste) * WASTE.after) break
    waste -= file.size - file.keptSize
    chosen.push(file)
  }
  return chosen
}
