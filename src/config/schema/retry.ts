import { z } from 'zod'
import { CAUSE_CODES } from '../../core/errors.ts'
import { count, duration, oneOrMany, plugin, regex, section } from './values.ts'

export const attempts = count.optional().describe('How many tries in all, the first included. Default: no limit.')

const builtInBackoff = z.discriminatedUnion('type', [
  section({
    type: z.literal('exponential').describe('Each wait is longer than the last.'),
    initial: duration.prefault('1s').describe('The first wait.'),
    factor: z.number().min(1).default(2).describe('What each wait is multiplied by.'),
    max: duration.prefault('1m').describe('The longest wait.'),
    jitter: z.number().min(0).max(1).default(0).describe('The largest share of a wait that is taken off at random.'),
    attempts,
  }),
  section({
    type: z.literal('periodic').describe('Every wait is the same.'),
    interval: duration.prefault('1s').describe('The wait.'),
    attempts,
  }),
  section({ type: z.literal('none').describe('The first try is the only one.') }),
])

/** The codes of failures that no event is to blame for. */
const OUTAGE_CODES = [
  'POLICY_FAILED',
  'STORE_FAILED',
  'SOURCE_FAILED',
  'SCHEMA_UNAVAILABLE',
  'FENCED',
  'TASK_FAILED',
] as const

const declaredRule = section({
  code: oneOrMany(z.enum([...CAUSE_CODES, ...OUTAGE_CODES]))
    .optional()
    .describe('The rule covers only failures with this code, or one of these.'),
  message: regex.optional().describe('The rule covers only failures whose message holds this regular expression.'),
  attempts: count.describe('How many tries a covered failure gets in all; 1 means no retry.'),
}).transform((rule) => ({ type: 'limit' as const, ...rule }))

export function retry(baseDir: string) {
  return section({
    backoff: z
      .union([plugin(baseDir), builtInBackoff])
      .optional()
      .describe('When to try again. The most specific level that has one wins. Default: exponential, 1s to 1m.'),
    rules: z
      .array(z.union([plugin(baseDir), declaredRule]))
      .default([])
      .describe('Whether to try again. The rules of all levels must agree.'),
  })
}

export type RetryConfig = z.output<ReturnType<typeof retry>>
