import { mergeSchemas } from '../../engine/merge.ts'
import { type StructType, structOf } from '../../engine/types.ts'
import type { Site, TaskRun } from '../kind.ts'
import type { NewLayout } from '../rewrite/files.ts'
import { previewRewrite } from '../rewrite/preview.ts'
import type { RewriteReport } from '../rewrite/report.ts'
import { rewriteTable } from '../rewrite/rewrite.ts'
import { widened, widenedLayout } from './layout.ts'

/** The top-level columns that change, before and after. */
export interface WidenParameters {
  from: StructType
  to: StructType
}

export const widen = (run: TaskRun<WidenParameters, RewriteReport>) => rewriteTable(run, () => plan(run))

export const previewWiden = (site: Site<WidenParameters>) => previewRewrite(site, plan(site))

/** `wider` has all columns of `from`, and may have new ones. Undefined if it is no different. */
export function widenParameters(from: StructType, wider: StructType): WidenParameters | undefined {
  const to = widened(from, wider).schema
  const changed = (schema: StructType) => structOf(schema.fields.filter((_, at) => from.fields[at] !== to.fields[at]))
  return to === from ? undefined : { from: changed(from), to: changed(to) }
}

function plan({ table, parameters: { from, to } }: Site<WidenParameters>): NewLayout | undefined {
  // Another widening has come first. Whoever still needs this one asks again, from the types that the table has now.
  if (!table.schema || !mergeSchemas(table.schema, from)) return undefined
  return widenedLayout(table, to)
}
