import { expect, it, onTestFinished, vi } from 'vitest'
import { Repeats } from '../../src/cli/logger.ts'

function logOf() {
  const summaries = []
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const repeats = new Repeats((...summary) => summaries.push(summary))
  const admits = (partition, code = 'DOWN', waiting = true) =>
    repeats.admits({ waiting, message: 'm', partition, code })
  return { summaries, admits, endMinute: () => vi.advanceTimersByTime(60_000) }
}

it('tells of one wait once a minute, and again after it has ended', () => {
  const { admits, endMinute, summaries } = logOf()
  expect([admits(0), admits(0), admits(1), admits(0, 'OTHER')]).toEqual([true, false, true, true])
  endMinute()
  expect([admits(0), admits(0), admits(0, 'DOWN', false), admits(0)]).toEqual([true, false, true, true])
  expect(summaries).toEqual([])
})

it('sums up the partitions of one cause past the tenth, and hides no other cause', () => {
  const { admits, endMinute, summaries } = logOf()
  const partitions = [...Array(1000).keys()]
  expect([...partitions, ...partitions].filter((each) => admits(each))).toHaveLength(10)
  expect(admits(0, 'OTHER')).toBe(true)
  expect(partitions.filter((each) => admits(each, 'DOWN', false))).toHaveLength(10)
  endMinute()
  expect(summaries).toEqual([['DOWN', 990]])
})
