import { byPartition, type PartitionName } from '../core/source.ts'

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
