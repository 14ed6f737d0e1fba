import { z } from 'zod'
import type { DatasetConfig } from '../../config/load.ts'
import { HOUR } from '../../core/clock.ts'
import type { Kind } from '../kind.ts'
import type { ExpiryReport } from './expire.ts'

/** `after` is the dataset's `expireAfter`, if it has one. */
const parameters = z.strictObject({ after: z.int().min(1).optional() })

const SECOND = 1000

/** Rows outlive their time by a tenth at most, and expiry is never rarer than the dataset's other upkeep. */
function every({ expireAfter, maintenance }: DatasetConfig): number | undefined {
  if (expireAfter === undefined) return undefined
  const others = maintenance ? [maintenance.compact, maintenance.vacuum] : []
  const own = Math.max(Math.round(expireAfter / 10), SECOND)
  return Math.min(own, HOUR, ...others.flatMap((task) => (task ? task.every : [])))
}

/** Removes the rows and letters that are older than `expireAfter`. */
export const expireKind = {
  name: 'expire' as const,
  command: ['expire'],
  parameters,
  defaults: ({ expireAfter }) => ({ after: expireAfter }),
  every,
  sparesCurrent: true,
  preview: async (site) => (await import('./expire.ts')).previewExpiry(site),
  work: async (run) => (await import('./expire.ts')).expireRows(run),
} satisfies Kind<z.output<typeof parameters>, ExpiryReport>
