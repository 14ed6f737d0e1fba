import type { PartitionSpec } from '../../engine/partition-parts.ts'
import { PARTITION_BY_PROPERTY } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import type { Site, TaskRun } from '../kind.ts'
import type { NewLayout } from '../rewrite/files.ts'
import { partitionByProperty } from '../rewrite/partitioning.ts'
import { previewRewrite } from '../rewrite/preview.ts'
import type { RewriteReport } from '../rewrite/report.ts'
import { rewriteTable } from '../rewrite/rewrite.ts'

interface Parameters {
  partitionBy: PartitionSpec[]
}

export const repartition = (run: TaskRun<Parameters, RewriteReport>) => rewriteTable(run, () => plan(run))

export const previewRepartition = (site: Site<Parameters>) => previewRewrite(site, plan(site))

function plan({ table, target, parameters: { partitionBy } }: Site<Parameters>): NewLayout | undefined {
  const { schema, files } = table
  const recorded = table.properties[PARTITION_BY_PROPERTY]
  const wanted = partitionByProperty(partitionBy)
  const columns = partitionBy.map(({ name }) => name).join(', ')
  // A table that records none takes any, if its rows have those columns. Another engine may have given it others.
  const isFree = columns === table.partitionColumns.join(', ') || (files.size === 0 && !isPartitioned(table))
  if (!schema || ((recorded ?? wanted) === wanted && isFree)) return undefined
  const changes = [columns ? `partitioned by ${columns}` : 'not partitioned']
  const layout = { operation: 'REPARTITION', changes, schema }
  const holdsNoRows = target.isHome && target.dataset.isByRecord
  return holdsNoRows ? { ...layout, properties: { [PARTITION_BY_PROPERTY]: wanted } } : { ...layout, partitionBy }
}

const isPartitioned = ({ partitionColumns }: Table) => partitionColumns.length > 0
