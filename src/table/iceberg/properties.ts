import { PROPERTY_PREFIX } from '../marks.ts'

// The table properties that only this format has. docs/formats.md describes them.

/** Followed by a mark's name. It holds the value, a space, and when that was set. */
export const MARK_PREFIX = `${PROPERTY_PREFIX}mark.`
const OWN_PREFIX = `${PROPERTY_PREFIX}iceberg.`
/** Sluice's id of the table, which writers use before the catalog has given it one. */
export const TABLE_ID = `${OWN_PREFIX}tableId`
/** Only a table that Sluice has created has it. */
export const CREATED_AT = `${OWN_PREFIX}createdAt`
/** The id of Sluice's newest snapshot, a space, and how many rows that has. */
export const LAST_SNAPSHOT = `${OWN_PREFIX}lastSnapshot`
/** The columns' metadata, by field id, as JSON. */
export const COLUMN_NOTES = `${OWN_PREFIX}columnNotes`
/** Which partition field each of Sluice's partition columns is a part of, as JSON. */
export const PARTITION_COLUMNS = `${OWN_PREFIX}partitionColumns`
/** The field ids that files may have, and that no current schema has had yet, as JSON. */
export const RESERVED_IDS = `${OWN_PREFIX}reservedIds`

/** What `LAST_SNAPSHOT` holds. */
export function lastOwnSnapshot(properties: Record<string, string> = {}): { id: string | undefined; rows: number } {
  const [id, rows] = properties[LAST_SNAPSHOT]?.split(' ') ?? []
  return { id, rows: Number(rows) }
}

export const isInternal = (key: string) => key.startsWith(MARK_PREFIX) || key.startsWith(OWN_PREFIX)

export const MAX_SNAPSHOT_AGE = 'history.expire.max-snapshot-age-ms'
export const MIN_SNAPSHOTS = 'history.expire.min-snapshots-to-keep'
export const GC_ENABLED = 'gc.enabled'

/** Catalogs take these for orders, or refuse them. */
const RESERVED =
  /^(format-version|uuid|snapshot-count|current-(schema|snapshot-\S+)|default-(partition-spec|sort-order))$/

export function icebergPropertyProblem(key: string, value: string): string | undefined {
  if (RESERVED.test(key) || key === 'encryption.key-id') return "Sluice cannot honour this property of Iceberg's"
  if (key === GC_ENABLED && !/^(true|false)$/.test(value)) return 'must be true or false'
  return [MAX_SNAPSHOT_AGE, MIN_SNAPSHOTS].includes(key) && !/^[1-9]\d*$/.test(value)
    ? 'must be a whole number above 0'
    : undefined
}
