import { expect, it } from 'vitest'
import { intervalOf } from '../../../src/table/delta/protocol.ts'

const HOUR = 3_600_000

it.each([
  ['interval 0 days 0 hours', 0],
  ['INTERVAL 1 WEEK 2 days  12 Hours', 228 * HOUR],
  [' 36 hours ', 36 * HOUR],
  ['interval 1 day -1 hour', 23 * HOUR],
  ['interval 1 minute 1.5 seconds 250 milliseconds 1000 microseconds', 61_751],
])('reads the retention %j', (text, milliseconds) => expect(intervalOf(text)).toBe(milliseconds))

it.each(['', 'interval', 'a while', '7', 'interval 1 day and more', 'interval 1 constructor', 'interval -1 day'])(
  'keeps for ever under %j',
  (text) => expect(intervalOf(text)).toBe(Infinity),
)
