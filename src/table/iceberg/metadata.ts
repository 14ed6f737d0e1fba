// A table's metadata, as the REST protocol spells it. Only the parts that Sluice uses are here.

export interface NestedField {
  id: number
  name: string
  required: boolean
  type: IcebergType
  doc?: string
}

export interface Struct {
  type: 'struct'
  fields: NestedField[]
}

export type IcebergType =
  | string
  | Struct
  | { type: 'list'; 'element-id': number; element: IcebergType; 'element-required': boolean }
  | {
      type: 'map'
      'key-id': number
      key: IcebergType
      'value-id': number
      value: IcebergType
      'value-required': boolean
    }

export type Schema = Struct & { 'schema-id': number }

export interface PartitionField {
  'source-id': number
  'field-id': number
  name: string
  transform: string
}

export interface PartitionSpec {
  'spec-id': number
  fields: PartitionField[]
}

/** All 64 bits, as decimal text. */
export type SnapshotId = string

export interface SnapshotEntry {
  'snapshot-id': SnapshotId
  'parent-snapshot-id'?: SnapshotId | null
  /** Absent from before the table was upgraded to version 2. */
  'sequence-number'?: number
  'timestamp-ms': number
  'manifest-list': string
  'schema-id'?: number
  summary?: Record<string, string>
}

interface Ref {
  type: 'branch' | 'tag'
  'snapshot-id': SnapshotId
  'min-snapshots-to-keep'?: number
  'max-snapshot-age-ms'?: number
}

export interface TableMetadata {
  'format-version': number
  'table-uuid': string
  location: string
  'last-sequence-number'?: number
  'last-updated-ms': number
  'last-column-id': number
  'last-partition-id'?: number
  schemas: Schema[]
  'current-schema-id': number
  'partition-specs': PartitionSpec[]
  'default-spec-id': number
  properties?: Record<string, string>
  'current-snapshot-id'?: SnapshotId | null
  snapshots?: SnapshotEntry[]
  refs?: Record<string, Ref>
  statistics?: StatisticsFile[]
  'partition-statistics'?: StatisticsFile[]
}

interface StatisticsFile {
  'snapshot-id': SnapshotId
  'statistics-path': string
}

/** A commit, which lands whole if every requirement holds. */
export interface TableUpdate {
  requirements: ({ type: string } & Record<string, unknown>)[]
  updates: ({ action: string } & Record<string, unknown>)[]
}

// JSON.parse would round the ids, and a parser that does not takes ten times as long over a thousand snapshots. Inside
// a string every quote is escaped, so these patterns meet only keys.

export const quoteSnapshotIds = (json: string) => json.replace(/(snapshot-id"\s*:\s*)(-?\d+)/g, '$1"$2"')

export const withExactIds = (value: unknown) =>
  JSON.stringify(value).replace(/([{,]"(?:parent-)?snapshot-id":)"(-?\d+)"|("snapshot-ids":\[)"(-?\d+)"/g, '$1$2$3$4')

export const currentSchema = ({ schemas, 'current-schema-id': id }: TableMetadata) =>
  schemas.find((schema) => schema['schema-id'] === id) as Schema

export const defaultSpec = ({ 'partition-specs': specs, 'default-spec-id': id }: TableMetadata) =>
  specs.find((spec) => spec['spec-id'] === id) as PartitionSpec

export const lastSequence = (metadata: TableMetadata) => metadata['last-sequence-number'] ?? 0
export const sequenceOf = (snapshot: SnapshotEntry) => snapshot['sequence-number'] ?? 0

export const currentSnapshot = ({ snapshots, 'current-snapshot-id': id }: TableMetadata) =>
  snapshots?.findLast((snapshot) => snapshot['snapshot-id'] === id)

/** The snapshot of this id and those before it, newest first, as far as they have not expired. */
export function ancestry({ snapshots = [], ...metadata }: TableMetadata, from = metadata['current-snapshot-id']) {
  const byId = new Map(snapshots.map((snapshot) => [snapshot['snapshot-id'], snapshot]))
  const line: SnapshotEntry[] = []
  for (let each = byId.get(from ?? ''); each; each = byId.get(each['parent-snapshot-id'] ?? '')) {
    line.push(each)
    byId.delete(each['snapshot-id'])
  }
  return line
}

export const sameTable = (metadata: TableMetadata) => ({ type: 'assert-table-uuid', uuid: metadata['table-uuid'] })

export const sameFieldIds = (metadata: TableMetadata) => ({
  type: 'assert-last-assigned-field-id',
  'last-assigned-field-id': metadata['last-column-id'],
})

export const sameSchema = (metadata: TableMetadata) => ({
  type: 'assert-current-schema-id',
  'current-schema-id': metadata['current-schema-id'],
})

/** Null requires that there is no such ref. */
export const refAt = (ref: string, id: SnapshotId | null) => ({
  type: 'assert-ref-snapshot-id',
  ref,
  'snapshot-id': id,
})
