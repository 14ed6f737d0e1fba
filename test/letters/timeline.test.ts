import { expect, it } from 'vitest'
import { digestOf, MINUTE } from '../../src/letters/digest.ts'
import { Timeline } from '../../src/letters/timeline.ts'

const DAY = 1440 * MINUTE
const NOON = Math.floor(Date.now() / DAY) * DAY - DAY / 2
const cause = { code: 'MALFORMED_BODY', message: 'cut short' }
const series = (count, step = MINUTE) => Array.from({ length: count }, (_, index) => NOON + index * step)

function timelineOf(times) {
  const timeline = new Timeline()
  for (const timestamp of times) timeline.add(digestOf([{ sharedCause: cause, offset: 0, timestamp }])[0])
  const result = timeline.result()
  const charted = result.buckets.reduce((sum, { counts }) => sum + counts[cause.code], 0)
  expect(charted + result.earlier + result.later + result.untimed).toBe(times.length)
  return { ...result, buckets: result.buckets.length }
}

it.each([
  ['one of 1970', [0, ...series(60)], { buckets: 60, earlier: 1, later: 0 }],
  ['one far ahead', [...series(60), NOON * 1000], { buckets: 60, earlier: 0, later: 1 }],
  ['one that no date can hold', [...series(60), 9e18, null], { buckets: 60, later: 1, untimed: 1 }],
  ['one at either end of two', [0, ...series(2), NOON * 1000], { buckets: 2, earlier: 1, later: 1 }],
  ['one beside one', [0, NOON], { buckets: 1, earlier: 1 }],
  ['most of them at zero', [...Array(500).fill(0), ...series(30)], { buckets: 30, earlier: 500 }],
  ['one of last month', [NOON - 30 * DAY, ...series(10)], { buckets: 10, earlier: 1 }],
])('keeps the minutes apart despite stray letters: %s', (_, times, expected) => {
  expect(timelineOf(times)).toMatchObject({ interval: MINUTE, ...expected })
})

it.each([
  ['a letter each day', series(100, DAY), DAY],
  ['two bursts', [...series(20), ...series(20).map((time) => time - DAY)], 15 * MINUTE],
  ['more minutes than are kept', series(60_000), DAY / 2],
])('charts all of %s', (_, times, interval) => {
  expect(timelineOf(times)).toMatchObject({ interval, earlier: 0, later: 0 })
})
