import { mergeSchemas } from '../../engine/merge.ts'
import type { StructType } from '../../engine/types.ts'
import { retype } from '../../engine/widening.ts'
import { nextLayout } from '../../table/layout-marks.ts'
import { liveFiles } from '../../table/live-files.ts'
import type { Change, Table } from '../../table/table.ts'
import { type RewriteTools, type Rewritten, rewriterFor } from '../rewrite/files.ts'
import { widenedLayout } from '../widen/layout.ts'

/**
 * Gives a current table the columns that its log now calls for, and creates it if need be.
 * @param own what each commit of a merge holds
 */
export async function followColumns(
  current: Table,
  wanted: StructType,
  own: Change,
  tools: RewriteTools,
): Promise<'unchanged' | 'landed' | 'fenced'> {
  const { schema } = current
  const layout = schema && retype(schema, wanted).retypes.length > 0 ? widenedLayout(current, wanted) : undefined
  if (!layout) {
    if (schema && mergeSchemas(schema, wanted) === schema) return 'unchanged'
    return current.commit({ ...own, operation: schema ? 'ADD COLUMNS' : 'CREATE TABLE', schema: wanted })
  }
  const rewriter = rewriterFor(current, layout, tools)
  const files = liveFiles(current)
  const marks = [...own.marks, nextLayout(current)]
  const ready: Rewritten[] = []
  const discard = () => Promise.all(ready.map(({ output }) => output?.discard()))
  try {
    for await (const rewritten of rewriter.rewrite(files)) ready.push(rewritten)
  } catch (error) {
    await discard()
    throw error
  }
  const outcome = await current.commit({
    ...own,
    ...rewriter.change,
    operation: layout.operation,
    isRewrite: true,
    dataChange: false,
    add: ready.flatMap(({ output }) => output?.sealed ?? []),
    remove: ready.flatMap(({ inputs, output }) => (output ? inputs.map((was) => ({ path: was.path, was })) : [])),
    marks,
    holds: () => current.files.size === files.length && files.every(({ path }) => current.files.has(path)),
  })
  if (outcome === 'fenced') await discard()
  return outcome
}
