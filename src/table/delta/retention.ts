import { DAY } from '../../core/clock.ts'

export const FILE_RETENTION = 'delta.deletedFileRetentionDuration'
export const LOG_RETENTION = 'delta.logRetentionDuration'

/** Months and years count at their longest. */
const UNITS = new Map(
  Object.entries({
    nanosecond: 1e-6,
    microsecond: 1e-3,
    millisecond: 1,
    second: 1e3,
    minute: 6e4,
    hour: 3.6e6,
    day: DAY,
    week: 7 * DAY,
    month: 31 * DAY,
    year: 366 * DAY,
  }),
)
const TERM = /([+-]?)\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+?)s?(?:\s+|$)/g

/** A table property such as `interval 1 week 12 hours`, in milliseconds. One that cannot be read lasts for ever. */
export function intervalOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined
  const terms = text
    .toLowerCase()
    .replace(/^\s*interval\s/, '')
    .trim()
  let total = terms && terms.replace(TERM, '') === '' ? 0 : Number.NaN
  for (const [, sign, count, unit] of terms.matchAll(TERM))
    total += Number(sign + count) * (UNITS.get(unit) ?? Number.NaN)
  return total >= 0 ? total : Infinity
}

/** How long checkpoints remember a removed file. */
export const tombstoneRetention = (properties: Record<string, string>) =>
  intervalOf(properties[FILE_RETENTION]) ?? 7 * DAY
