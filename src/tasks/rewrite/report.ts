import { sumOf } from '../../core/sum.ts'
import type { Table } from '../../table/table.ts'
import { TaskQueue } from '../queue.ts'

export interface RewriteReport {
  /** In words. None if the table needed no rewrite. */
  changes: string[]
  /** The files that new ones have replaced. A preview counts all, though widening passes over those without the columns. */
  removedFiles: number
  removedBytes: number
  addedFiles: number
}

export const noRewrite = (): RewriteReport => ({ changes: [], removedFiles: 0, removedBytes: 0, addedFiles: 0 })

export const bytesOf = ({ files }: Pick<Table, 'files'>) => sumOf(files.values(), ({ size }) => size)

/** Whether a task that rewrites the table is under way, or waits. Refreshes the table. */
export async function awaitsRewrite(table: Table): Promise<boolean> {
  for (const kind of ['widen', 'repartition']) if ((await new TaskQueue(table, kind).pending()).length > 0) return true
  return false
}
