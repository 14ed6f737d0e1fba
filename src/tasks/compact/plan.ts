import { sumOf } from '../../core/sum.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { isAbsolute } from '../../store/paths.ts'
import type { Table } from '../../table/table.ts'

export interface SmallFile {
  path: string
  size: number
}

export interface PartitionPlan {
  partitionValues: PartitionValues
  /** Oldest first, so that neighbours in time stay neighbours and bounds stay tight. */
  files: SmallFile[]
  bytes: number
}

/** The partitions that have more than one file below half the target size. Reads nothing but the snapshot. */
export function planCompaction(table: Table, targetBytes: number) {
  const small = [...table.files]
    // A shallow clone names other tables' files by their absolute addresses.
    .filter(([path, { size }]) => size < targetBytes / 2 && !isAbsolute(path))
    .filter(([, file]) => !file.isPartitionedOtherwise)
    .sort(([, a], [, b]) => a.modificationTime - b.modificationTime)
  const byValues = new Map<string, PartitionPlan>()
  for (const [path, { size, partitionValues }] of small) {
    const values = table.partitionColumns.map((name) => [name, partitionValues?.[name] || null] as const)
    const key = JSON.stringify(values)
    const partition = byValues.get(key) ?? { partitionValues: Object.fromEntries(values), files: [], bytes: 0 }
    partition.files.push({ path, size })
    partition.bytes += size
    byValues.set(key, partition)
  }
  const partitions = [...byValues.values()].filter(({ files }) => files.length > 1)
  return {
    partitions,
    files: sumOf(partitions, ({ files }) => files.length),
    bytes: sumOf(partitions, ({ bytes }) => bytes),
  }
}
