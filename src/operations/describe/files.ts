import type { Table } from '../../table/table.ts'
import type { LiveFile } from '../../table/table-format.ts'

export interface FileTotals {
  files: number
  bytes: number
  /** Without the deleted ones. Null if another engine has left a file's rows uncounted. */
  rows: number | null
  /** Rows that are deleted by position, and still in the files. */
  deletedRows: number
}

export interface FilesDescription extends FileTotals {
  /** The files by size, smallest first: each class has those below `below` bytes that no earlier one has. */
  sizes: (FileTotals & { below: number | null })[]
  partitionColumns: string[]
  /** 0 for a table without partition columns. */
  partitionCount: number
  /** Those with the most bytes. `values` are in the order of `partitionColumns`. */
  largestPartitions: (FileTotals & { values: (string | null)[] })[]
}

const MEBIBYTE = 1 << 20
const SIZE_CLASSES = [MEBIBYTE / 16, MEBIBYTE, 16 * MEBIBYTE, 64 * MEBIBYTE, 256 * MEBIBYTE, null]
const MOST_PARTITIONS = 10

const noFiles = (): FileTotals => ({ files: 0, bytes: 0, rows: 0, deletedRows: 0 })

function count(totals: FileTotals, { size, rows, deletedRows = 0 }: LiveFile): void {
  totals.files++
  totals.bytes += size
  totals.rows = totals.rows === null || rows === undefined ? null : totals.rows + rows - deletedRows
  totals.deletedRows += deletedRows
}

export function describeFiles({ files, partitionColumns }: Table): FilesDescription {
  const all = noFiles()
  const sizes = SIZE_CLASSES.map((below) => ({ below, ...noFiles() }))
  const partitions = new Map<string, FilesDescription['largestPartitions'][number]>()
  for (const file of files.values()) {
    count(all, file)
    count(sizes.find(({ below }) => file.size < (below ?? Infinity)) as FileTotals, file)
    if (partitionColumns.length === 0 || file.isPartitionedOtherwise) continue
    const values = partitionColumns.map((column) => file.partitionValues[column] ?? null)
    const key = JSON.stringify(values)
    if (!partitions.has(key)) partitions.set(key, { values, ...noFiles() })
    count(partitions.get(key) as FileTotals, file)
  }
  const largestPartitions = [...partitions.values()].sort((a, b) => b.bytes - a.bytes).slice(0, MOST_PARTITIONS)
  return { ...all, sizes, partitionColumns, partitionCount: partitions.size, largestPartitions }
}
