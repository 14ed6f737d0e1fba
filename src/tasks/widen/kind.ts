import { z } from 'zod'
import { type ColumnType, isStorable, type ScalarType, type StructType } from '../../engine/types.ts'
import type { Kind } from '../kind.ts'
import type { RewriteReport } from '../rewrite/report.ts'

const columnType: z.ZodType<ColumnType> = z.lazy(() =>
  z.union([
    z.custom<ScalarType>((type) => typeof type === 'string' && (type === 'void' || isStorable(type as ScalarType))),
    struct,
    z.object({ type: z.literal('array'), elementType: columnType, containsNull: z.boolean() }),
    z.object({ type: z.literal('map'), keyType: columnType, valueType: columnType, valueContainsNull: z.boolean() }),
  ]),
)

const struct: z.ZodType<StructType> = z.object({
  type: z.literal('struct'),
  fields: z.array(
    z.object({
      name: z.string(),
      type: columnType,
      nullable: z.boolean(),
      metadata: z.record(z.string(), z.unknown()),
    }),
  ),
})

const parameters = z.strictObject({ from: struct, to: struct })

/** Rewrites a table with wider types for some columns. */
export const widenKind = {
  name: 'widen' as const,
  command: ['widen'],
  parameters,
  sparesCurrent: true,
  preview: async (site) => (await import('./widen.ts')).previewWiden(site),
  work: async (run) => ({ report: await (await import('./widen.ts')).widen(run) }),
} satisfies Kind<z.output<typeof parameters>, RewriteReport>
