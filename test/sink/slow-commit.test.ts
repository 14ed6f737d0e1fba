import { expect, it } from 'vitest'
import { FakeClock } from '../support/fake-clock.ts'
import { BAD, eventually, recLake, watchedPolicy } from './helpers.ts'

it.each(['the store', 'the failure policy'])('says that a commit waits for %s, until it lands', async (culprit) => {
  const lake = await recLake({ dataset: { batch: { maxEvents: 1 } } })
  const clock = new FakeClock()
  let release: (() => void) | undefined
  const hangIf = (isDue) => (isDue && !release ? new Promise((resolve) => (release = resolve)) : undefined)
  const policy = watchedPolicy((method) => hangIf(culprit !== 'the store' && method === 'sync'))
  lake.send(lake.good('a'))
  await lake.sink({
    faults: ({ name, path }) => hangIf(name === 'putIfAbsent' && path.includes('_delta_log')),
    change: (options) => ({ ...policy.change(options), clock }),
  })
  await eventually(() => expect(release).toBeDefined())
  await clock.advance(10_000)
  release()
  await eventually(() => expect(lake.logged('committed')).toHaveLength(1))
  await clock.advance(100_000)
  expect(lake.logged('the commit waits')).toMatchObject([{ msg: `the commit waits for ${culprit}`, seconds: 10 }])
})

it('keeps filling a batch whose bad event has waited out a commit slower than maxAge', async () => {
  const lake = await recLake({ dataset: { batch: { maxAge: '1s', maxEvents: 10 } } })
  const clock = new FakeClock()
  let release: (() => void) | undefined
  const hang = () => new Promise((resolve) => (release = resolve))
  lake.send([...lake.good(...'abcdefghijk'), ...Array(9).fill(BAD)])
  await lake.sink({
    faults: ({ name, path }) =>
      !release && name === 'putIfAbsent' && path.includes('_delta_log') ? hang() : undefined,
    change: () => ({ clock }),
  })
  await eventually(() => expect(release).toBeDefined())
  await clock.advance(3000)
  release()
  await eventually(() => expect(lake.logged('committed')).toHaveLength(2))
  expect(lake.logged('committed')).toMatchObject([{ rows: 10 }, { rows: 1, letters: 9 }])
})
