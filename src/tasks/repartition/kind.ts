import { z } from 'zod'
import type { PartitionSpec } from '../../engine/partition-parts.ts'
import type { Kind } from '../kind.ts'
import type { RewriteReport } from '../rewrite/report.ts'

const named = { name: z.string().regex(/^[A-Za-z]\w*$/), source: z.string() }

/** As the config gives them, and a table records them. */
export const partitionSpecs: z.ZodType<PartitionSpec[]> = z.array(
  z.discriminatedUnion('type', [
    z.strictObject({
      ...named,
      type: z.enum(['year', 'month', 'day', 'hour', 'minute', 'date']),
      timeZone: z.string(),
      unit: z.enum(['s', 'ms', 'us', 'ns']).optional(),
    }),
    z.strictObject({ ...named, type: z.literal('identity') }),
    z.strictObject({ ...named, type: z.literal('hash'), buckets: z.int().min(1) }),
  ]),
)

const parameters = z.strictObject({ partitionBy: partitionSpecs })

/** Rewrites a table under another `partitionBy`. */
export const repartitionKind = {
  name: 'repartition' as const,
  command: ['repartition'],
  parameters,
  sparesCurrent: true,
  defaults: ({ partitionBy }) => ({ partitionBy }),
  preview: async (site) => (await import('./repartition.ts')).previewRepartition(site),
  work: async (run) => ({ report: await (await import('./repartition.ts')).repartition(run) }),
} satisfies Kind<z.output<typeof parameters>, RewriteReport>
