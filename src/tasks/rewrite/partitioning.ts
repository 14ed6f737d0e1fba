import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { isHidden } from '../../engine/hidden-partitions.ts'
import type { PartitionSpec } from '../../engine/partition-parts.ts'
import { partitioningProblem } from '../../engine/partitioning.ts'
import { type StructType, structOf } from '../../engine/types.ts'
import { Layout, type RowShape } from '../../formats/layout.ts'
import { PartitionColumns } from '../../sink/rows/partition-columns.ts'
import { hasSettings, settingsOf } from '../../sink/rows/table-settings.ts'
import { addedPrefixOf } from '../../table/added-prefix.ts'
import { INHERITED_ROWS_MARK, PARTITION_BY_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import { storedSchema } from '../merger.ts'

export const partitionByProperty = (partitionBy: readonly PartitionSpec[]) =>
  settingsOf({ key: 'none', headers: false, partitionBy })[PARTITION_BY_PROPERTY]

/**
 * The table as it would be without its rows and partition columns, and what it becomes once those rows have been written
 * to it under `partitionBy`. Throws if that would lose a value.
 * @param configuredPrefix for a table that has no added columns yet
 */
export function repartitioned(
  table: Table,
  schema: StructType,
  partitionBy: readonly PartitionSpec[],
  configuredPrefix: string,
) {
  const { partitionColumns, store } = table
  const refuse = (why: string) => new NeedsAttentionError(`${store.url} cannot be partitioned anew: ${why}`)
  const hasOwnValues = schema.fields.some((field) => partitionColumns.includes(field.name) && !isHidden(field))
  if (hasOwnValues && (!hasSettings(table) || table.mark(INHERITED_ROWS_MARK)))
    throw refuse(`it has rows of another writer, whose ${partitionColumns.join(', ')} Sluice could not derive again`)
  const stored = storedSchema(schema, partitionColumns)
  for (const [index, { name }] of partitionBy.entries()) {
    if (stored.fields.some((field) => field.name.toLowerCase() === name.toLowerCase()))
      throw refuse(`it has a column ${name}, so give partitionBy[${index}] another name`)
  }

  const { hidesPartitions } = table.traits
  const shape: RowShape = {
    key: 'none',
    headers: false,
    addedPrefix: addedPrefixOf(table) ?? configuredPrefix,
    partitionBy,
    hidesPartitions,
  }
  const view = table.view({ schema: stored, partitionColumns: [], properties: {}, files: new Map() })
  const layout = Layout.open(stored, shape)
  const { tree } = layout.buffer
  // A widening keeps the table's own, whose sources may be yet to come.
  const isNew = table.properties[PARTITION_BY_PROPERTY] !== partitionByProperty(partitionBy)
  const problem = partitioningProblem(partitionBy, tree, layout.hasFields && isNew)
  if (problem && schema === table.schema) throw refuse(problem)
  if (problem)
    throw new NeedsAttentionError(
      `${store.url} cannot be widened, as afterwards ${problem}. Take that out of partitionBy, and repartition first`,
      { remedy: commandLine`repartition` },
    )
  const change = {
    schema: structOf([...layout.schema.fields, ...new PartitionColumns(view, shape).fields(tree, () => tree)]),
    partitionColumns: partitionBy.map(({ name }) => name),
    replaceProperties: { [PARTITION_BY_PROPERTY]: partitionByProperty(partitionBy) },
  }
  return { view, shape, change }
}
