import type { RecordSchema } from './avro-files.ts'

// The Avro schemas of version 2, with the names and ids of Iceberg's specification.

const required = (id: number, name: string, type: unknown) => ({ name, 'field-id': id, type })
export const optional = (id: number, name: string, type: unknown) => ({
  ...required(id, name, ['null', type]),
  default: null,
})
export const record = (name: string, fields: RecordSchema['fields']): RecordSchema => ({ type: 'record', name, fields })
const list = (id: number, items: unknown) => ({ type: 'array', 'element-id': id, items })

/** Avro's own maps take only strings as keys. */
const byColumn = (keyId: number, type: string) => ({
  type: 'array',
  logicalType: 'map',
  items: record(`k${keyId}_v${keyId + 1}`, [required(keyId, 'key', 'int'), required(keyId + 1, 'value', type)]),
})

export type ByColumn<Value> = { key: number; value: Value }[] | null

export interface Metrics {
  record_count: bigint | number
  value_counts?: ByColumn<bigint | number>
  null_value_counts?: ByColumn<bigint | number>
  nan_value_counts?: ByColumn<bigint | number>
  lower_bounds?: ByColumn<Buffer>
  upper_bounds?: ByColumn<Buffer>
}

/** What a file holds. */
export const [DATA, POSITION_DELETES, EQUALITY_DELETES] = [0, 1, 2]
/** The columns of a position-delete file. */
export const [PATH_ID, POSITION_ID] = [2147483546, 2147483545]

export interface DataFileRecord extends Metrics {
  /** Version 1 has only data. */
  content?: number
  /** The one data file that a delete file is for, if its writer has said. */
  referenced_data_file?: string | null
  file_path: string
  file_format: string
  partition: Record<string, unknown>
  file_size_in_bytes: bigint | number
}

export const [EXISTING, ADDED, DELETED] = [0, 1, 2]

/** What is null, an entry inherits from the manifest list. */
export interface EntryRecord {
  status: number
  snapshot_id: bigint | null
  sequence_number?: bigint | null
  file_sequence_number?: bigint | null
  data_file: DataFileRecord
}

export const entrySchema = (partition: RecordSchema, holdsDeletes = false) =>
  record('manifest_entry', [
    required(0, 'status', 'int'),
    optional(1, 'snapshot_id', 'long'),
    optional(3, 'sequence_number', 'long'),
    optional(4, 'file_sequence_number', 'long'),
    required(
      2,
      'data_file',
      record('r2', [
        required(134, 'content', 'int'),
        required(100, 'file_path', 'string'),
        required(101, 'file_format', 'string'),
        required(102, 'partition', partition),
        required(103, 'record_count', 'long'),
        required(104, 'file_size_in_bytes', 'long'),
        optional(108, 'column_sizes', byColumn(117, 'long')),
        optional(109, 'value_counts', byColumn(119, 'long')),
        optional(110, 'null_value_counts', byColumn(121, 'long')),
        optional(137, 'nan_value_counts', byColumn(138, 'long')),
        optional(125, 'lower_bounds', byColumn(126, 'bytes')),
        optional(128, 'upper_bounds', byColumn(129, 'bytes')),
        optional(131, 'key_metadata', 'bytes'),
        optional(132, 'split_offsets', list(133, 'long')),
        optional(135, 'equality_ids', list(136, 'int')),
        optional(140, 'sort_order_id', 'int'),
        ...(holdsDeletes ? [optional(143, 'referenced_data_file', 'string')] : []),
      ]),
    ),
  ])

export interface PartitionSummary {
  contains_null: boolean
  contains_nan?: boolean | null
  lower_bound: Buffer | null
  upper_bound: Buffer | null
}

/** What a list says of a manifest, apart from counts. Version 1 has none of the optional ones. */
export interface ListedManifest {
  manifest_path: string
  manifest_length: bigint | number
  partition_spec_id: number
  /** 0 for data files, 1 for delete files. */
  content?: number
  sequence_number?: bigint
  added_snapshot_id: bigint
  partitions: PartitionSummary[] | null
}

export const LIST_SCHEMA = record('manifest_file', [
  required(500, 'manifest_path', 'string'),
  required(501, 'manifest_length', 'long'),
  required(502, 'partition_spec_id', 'int'),
  required(517, 'content', 'int'),
  required(515, 'sequence_number', 'long'),
  required(516, 'min_sequence_number', 'long'),
  required(503, 'added_snapshot_id', 'long'),
  required(504, 'added_files_count', 'int'),
  required(505, 'existing_files_count', 'int'),
  required(506, 'deleted_files_count', 'int'),
  required(512, 'added_rows_count', 'long'),
  required(513, 'existing_rows_count', 'long'),
  required(514, 'deleted_rows_count', 'long'),
  optional(
    507,
    'partitions',
    list(
      508,
      record('r508', [
        required(509, 'contains_null', 'boolean'),
        optional(518, 'contains_nan', 'boolean'),
        optional(510, 'lower_bound', 'bytes'),
        optional(511, 'upper_bound', 'bytes'),
      ]),
    ),
  ),
  optional(519, 'key_metadata', 'bytes'),
])
