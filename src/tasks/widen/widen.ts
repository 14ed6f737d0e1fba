import { jsonOf } from '../../core/json.ts'
import { addedNames } from '../../engine/added-columns.ts'
import { mergeSchemas } from '../../engine/merge.ts'
import { sourceType } from '../../engine/partitioning.ts'
import { schemaChanges } from '../../engine/schema-changes.ts'
import { columnTree } from '../../engine/tree.ts'
import { describeType, type StructType, structOf } from '../../engine/types.ts'
import { describeRetype, retype } from '../../engine/widening.ts'
import { addedPrefixOf } from '../../table/added-prefix.ts'
import { PARTITION_BY_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import type { Site, TaskRun } from '../kind.ts'
import { partitionSpecs } from '../repartition/kind.ts'
import type { NewLayout } from '../rewrite/files.ts'
import { repartitioned } from '../rewrite/partitioning.ts'
import { previewOf, type RewriteReport } from '../rewrite/report.ts'
import { rewriteTable } from '../rewrite/rewrite.ts'

/** The top-level columns that change, before and after. */
export interface WidenParameters {
  from: StructType
  to: StructType
}

export const widen = (run: TaskRun<WidenParameters, RewriteReport>) => rewriteTable(run, () => plan(run))

export function previewWiden(site: Site<WidenParameters>): RewriteReport {
  const layout = plan(site)
  if (layout?.partitionBy) repartitioned(site.table, layout.schema, layout.partitionBy)
  return previewOf(site.table, layout?.changes ?? [])
}

/** `wider` has all columns of `from`, and may have new ones. Undefined if it is no different. */
export function widenParameters(from: StructType, wider: StructType): WidenParameters | undefined {
  const to = widened(from, wider).schema
  const changed = (schema: StructType) => structOf(schema.fields.filter((_, at) => from.fields[at] !== to.fields[at]))
  return to === from ? undefined : { from: changed(from), to: changed(to) }
}

/** New columns that disagree with the table's are left to the writers. */
function widened(stored: StructType, wider: StructType) {
  const { schema, retypes } = retype(stored, wider)
  return {
    schema: mergeSchemas(schema, wider) ?? schema,
    changes: [...retypes.map(describeRetype), ...schemaChanges(schema, wider)],
  }
}

function plan({ table, parameters: { from, to } }: Site<WidenParameters>): NewLayout | undefined {
  // Another widening has come first. Whoever still needs this one asks again, from the types that the table has now.
  if (!table.schema || !mergeSchemas(table.schema, from)) return undefined
  const { schema, changes } = widened(table.schema, to)
  if (changes.length === 0) return undefined
  const partitionBy = specsOf(table)
  const typesOf = (schema: StructType) => {
    const tree = { ...columnTree(schema), added: addedNames(addedPrefixOf(table)) }
    return partitionBy.map((spec) => describeType(sourceType(spec, tree) ?? 'string')).join()
  }
  // A partition's value follows from its source's type too.
  const movesRows = typesOf(table.schema) !== typesOf(schema)
  return { operation: 'WIDEN', changes, schema, ...(movesRows && { partitionBy }) }
}

const specsOf = ({ properties }: Table) => partitionSpecs.parse(jsonOf(properties[PARTITION_BY_PROPERTY] ?? '[]'))
