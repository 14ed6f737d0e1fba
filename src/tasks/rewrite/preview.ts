import type { Site } from '../kind.ts'
import type { NewLayout } from './files.ts'
import { repartitioned } from './partitioning.ts'
import { bytesOf, noRewrite, type RewriteReport } from './report.ts'

/** What a rewrite to this layout would do. Throws where the rewrite would, if the rows cannot be partitioned so. */
export function previewRewrite({ table, target }: Site<unknown>, layout: NewLayout | undefined): RewriteReport {
  if (!layout) return noRewrite()
  const { schema, partitionBy, changes, keepsFiles } = layout
  if (partitionBy) repartitioned(table, schema, partitionBy, target.dataset.config.addedPrefix)
  const replaced =
    keepsFiles || changes.length === 0 ? {} : { removedFiles: table.files.size, removedBytes: bytesOf(table) }
  return { ...noRewrite(), changes, ...replaced }
}
