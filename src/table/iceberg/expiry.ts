import { ancestry, type SnapshotEntry, sequenceOf, type TableMetadata } from './metadata.ts'
import { GC_ENABLED, lastOwnSnapshot, MAX_SNAPSHOT_AGE, MIN_SNAPSHOTS } from './properties.ts'
import { versionAt } from './snapshot.ts'

// Which snapshots may go. Every commit sends and gets the whole list, so each commit keeps that to a number, and vacuum
// to an age. What a tag, another branch, a follower or the table's own settings hold, stays.

/** So that a table with a long past is brought down in steps. */
const MOST_IN_A_COMMIT = 100

/** How many milliseconds the table's own settings keep a snapshot, or 0. */
export const ownRetention = ({ refs, properties }: TableMetadata) =>
  Number(refs?.main?.['max-snapshot-age-ms'] ?? properties?.[MAX_SNAPSHOT_AGE]) || 0

/** Whether other tables may use its files. */
export const isShared = ({ properties }: TableMetadata) => properties?.[GC_ENABLED]?.toLowerCase() === 'false'

/** The snapshots of each tag, and of each branch but the main one. */
export const heldByRefs = (metadata: TableMetadata) =>
  new Map(
    Object.entries(metadata.refs ?? {})
      .filter(([name]) => name !== 'main')
      .map(([name, { type, 'snapshot-id': id }]) => [
        name,
        ancestry(metadata, id).slice(0, type === 'tag' ? 1 : undefined),
      ]),
  )

/** Oldest first, each with the time until which it was the current one. */
function expendable(
  metadata: TableMetadata,
  now: number,
  heldFrom: number,
): { snapshot: SnapshotEntry; until: number; isAncestor: boolean }[] {
  const { refs = {}, properties = {}, snapshots = [] } = metadata
  if (isShared(metadata)) return []
  const main = ancestry(metadata)
  // A rollback shows only in the snapshots since Sluice's last.
  const { id } = lastOwnSnapshot(properties)
  const sinceOwn = main.findIndex((each) => each['snapshot-id'] === id) + 1
  const least = Math.max(1, sinceOwn, Number(refs.main?.['min-snapshots-to-keep'] ?? properties[MIN_SNAPSHOTS]) || 0)
  const held = new Set(main.filter((each, at) => at < least || versionAt(metadata, sequenceOf(each)) >= heldFrom))
  for (const each of [...heldByRefs(metadata).values()].flat()) held.add(each)
  const successors = new Map(main.map((each, at) => [each, main[at - 1]]))
  const retention = ownRetention(metadata)
  return snapshots
    .filter((snapshot) => !held.has(snapshot))
    .map((snapshot) => ({
      snapshot,
      until: (successors.get(snapshot) ?? snapshot)['timestamp-ms'],
      isAncestor: successors.has(snapshot),
    }))
    .filter(({ until }) => retention === 0 || until <= now - retention)
    .sort((a, b) => a.until - b.until)
}

/** One that is no ancestor may be another writer's, and wait to be published. */
export function beyondCount(metadata: TableMetadata, most: number, now: number, heldFrom = Infinity): SnapshotEntry[] {
  const excess = Math.min((metadata.snapshots?.length ?? 0) - most, MOST_IN_A_COMMIT)
  if (excess <= 0) return []
  return expendable(metadata, now, heldFrom)
    .flatMap(({ snapshot, isAncestor }) => (isAncestor ? snapshot : []))
    .slice(0, excess)
}

/** Those that no reader as of a time after the cutoff needs. */
export const beforeCutoff = (metadata: TableMetadata, cutoff: number, now: number, heldFrom = Infinity) =>
  expendable(metadata, now, heldFrom).flatMap(({ snapshot, until }) => (until <= cutoff ? snapshot : []))

/** Older catalogs take only one in an update. */
export const removing = (snapshots: SnapshotEntry[]) =>
  snapshots.map((snapshot) => ({ action: 'remove-snapshots', 'snapshot-ids': [snapshot['snapshot-id']] }))
