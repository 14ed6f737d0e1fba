import { jsonOf } from '../../core/json.ts'
import { isHidden } from '../../engine/hidden-partitions.ts'
import { mergeSchemas } from '../../engine/merge.ts'
import { sourceType } from '../../engine/partitioning.ts'
import { schemaChanges } from '../../engine/schema-changes.ts'
import { columnTree } from '../../engine/tree.ts'
import { describeType, type StructType } from '../../engine/types.ts'
import { describeRetype, isPromotion, retype } from '../../engine/widening.ts'
import { addedNamesOf } from '../../table/added-prefix.ts'
import { PARTITION_BY_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import { partitionSpecs } from '../repartition/kind.ts'
import type { NewLayout } from '../rewrite/files.ts'

/** New columns that disagree with the table's are left to the writers. */
export function widened(stored: StructType, wider: StructType) {
  const { schema, retypes } = retype(stored, wider)
  return {
    schema: mergeSchemas(schema, wider) ?? schema,
    retypes,
    changes: [...retypes.map(describeRetype), ...schemaChanges(schema, wider)],
  }
}

/** What those columns would do to the table's rows. */
function effectOf(table: Table, narrow: StructType, { schema, retypes }: ReturnType<typeof widened>) {
  const isPromoted = table.format.promotesTypes && retypes.every(({ from, to }) => isPromotion(from, to))
  const partitionBy = partitionSpecs.parse(jsonOf(table.properties[PARTITION_BY_PROPERTY] ?? '[]'))
  // A partition's value follows from its source's type too, except that a promotion keeps a hidden one's.
  const kept = isPromoted ? narrow.fields.filter(isHidden).map(({ name }) => name) : []
  const typesOf = (schema: StructType) => {
    const tree = { ...columnTree(schema), added: addedNamesOf(table) }
    const specs = partitionBy.filter(({ name }) => !kept.includes(name))
    return specs.map((spec) => describeType(sourceType(spec, tree) ?? 'string')).join()
  }
  const movesRows = typesOf(narrow) !== typesOf(schema)
  return { partitionBy, movesRows, keepsFiles: isPromoted && !movesRows }
}

/** Whether the table can get the columns of `wider` without a file being rewritten. */
export function keepsFiles(table: Table, wider: StructType): boolean {
  const { schema, format } = table
  return format.promotesTypes && !!schema && effectOf(table, schema, widened(schema, wider)).keepsFiles
}

/** The table with the columns of `wider`. Undefined if it has those. */
export function widenedLayout(table: Table, wider: StructType): NewLayout | undefined {
  const change = table.schema && widened(table.schema, wider)
  if (!change || change.changes.length === 0) return undefined
  const { partitionBy, movesRows, keepsFiles } = effectOf(table, table.schema, change)
  const layout = { operation: 'WIDEN', changes: change.changes, schema: change.schema, keepsFiles }
  const hasStrays = !keepsFiles && [...table.files.values()].some((file) => file.isPartitionedOtherwise)
  return movesRows || hasStrays ? { ...layout, partitionBy } : layout
}
