import { isHidden } from '../../engine/hidden-partitions.ts'
import { storedValue } from '../../engine/partition-forms.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { columnTree } from '../../engine/tree.ts'
import { type Field, type ScalarType, type StructType, storablePart, structOf } from '../../engine/types.ts'
import type { RowGroup } from '../../parquet/write/chunk.ts'
import { constantChunk } from '../../parquet/write/constant-chunk.ts'
import { type FileFormat, fileFormat } from '../../parquet/write/file.ts'
import type { Table } from '../../table/table.ts'

/** For a table whose readers find columns by their ids. Its files also hold the partition columns that it does not hide. */
export interface IdentifiedFormat extends FileFormat {
  /** Adds the partition columns' chunks. */
  complete(group: RowGroup, values: PartitionValues): RowGroup
}

const known = new WeakMap<FileFormat, Promise<IdentifiedFormat>>()

/** Asks the table once for each format. */
export function identified(table: Table, format: FileFormat): Promise<IdentifiedFormat> {
  const result = known.get(format) ?? identify(table, format)
  known.set(format, result)
  return result
}

async function identify(table: Table, { schema, compressor, partitionFields }: FileFormat): Promise<IdentifiedFormat> {
  const partitions = partitionFields().filter((field) => !isHidden(field))
  const columns = await table.identify(storablePart(structOf([...schema.fields, ...partitions])) as StructType)
  const chunkOf = ({ name, type }: Field, rows: number, values: PartitionValues) =>
    constantChunk(type as ScalarType, storedValue(type as ScalarType, values[name]), rows, compressor)
  return {
    ...fileFormat(columns, columnTree(columns).leaves, compressor),
    complete: ({ rows, chunks }, values) => ({
      rows,
      chunks: [...chunks, ...partitions.map((field) => chunkOf(field, rows, values))],
    }),
  }
}
