import { expect, it } from 'vitest'
import { exponentialBackoff, noBackoff, periodicBackoff, retryPlan } from '../../src/core/retry.ts'

const waits = (levels, attempts, code = 'EIO') =>
  attempts.map((count) => retryPlan(levels).delay({ code, message: 'failed', attempts: count }))

it('doubles the wait up to its cap, without overflow', () => {
  const backoff = exponentialBackoff({ initial: 1000, factor: 2, max: 10_000 })
  expect(waits([{ backoff }], [1, 2, 3, 4, 5, 6, 10_000])).toEqual([1000, 2000, 4000, 8000, 10_000, 10_000, 10_000])
})

it('waits from a second to a minute, for ever, by default', () => {
  expect(waits([{}], [1, 2, 7, 1e9])).toEqual([1000, 2000, 60_000, 60_000])
})

it('takes at most the jitter off a wait', () => {
  const waitWith = (chance) => exponentialBackoff({ jitter: 0.5, random: () => chance }).delay(3)
  expect([0, 0.5, 1].map(waitWith)).toEqual([4000, 3000, 2000])
})

it('counts the first try among the attempts', () => {
  expect(waits([{ backoff: periodicBackoff({ interval: 5000, attempts: 3 }) }], [1, 2, 3])).toEqual([5000, 5000, null])
  expect(waits([{ backoff: exponentialBackoff({ attempts: 2 }) }], [1, 2])).toEqual([1000, null])
})

it('uses the most specific backoff', () => {
  const outer = [{ backoff: exponentialBackoff() }, { backoff: periodicBackoff({ interval: 5000 }) }]
  expect(waits([...outer, { backoff: noBackoff }], [1])).toEqual([null])
  expect(waits([...outer, {}], [1])).toEqual([5000])
})

it('retries only if the rules of all levels agree', () => {
  const levels = [{ rules: [() => true] }, { rules: [({ code }) => code !== 'EACCES'] }]
  for (const order of [levels, levels.toReversed()]) {
    expect(waits(order, [1], 'EACCES')).toEqual([null])
    expect(waits(order, [1], 'EIO')).toEqual([1000])
  }
})
