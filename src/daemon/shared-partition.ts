import { type SourcePartition, withOverrides } from '../core/source.ts'

/**
 * One partition for each of so many datasets, which read it at their own pace. The source is told the offset of the one
 * that is furthest behind, so that a lag monitor never shows less than there is.
 */
export function sharePartition(partition: SourcePartition, datasets: number): SourcePartition[] {
  if (datasets === 1) return [partition]
  const offsets = new Map<number, number>()
  return Array.from({ length: datasets }, (_, index) =>
    withOverrides(partition, {
      landed(next) {
        offsets.set(index, next)
        if (offsets.size === datasets) partition.landed?.(Math.min(...offsets.values()))
      },
    }),
  )
}
