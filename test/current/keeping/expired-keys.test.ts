import { expect, it } from 'vitest'
import { merge } from '../../../src/index.ts'
import { CurrentPair } from '../../../src/lake/current-pair.ts'
import { keyedLake } from '../../tasks/reload/helpers.ts'

const mergeNow = (lake) => merge(lake.config(), { apply: true })

it('is not built anew over a log whose rows have expired, unless that is meant', async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', 'b 11:00')
  await lake.expireBefore('10:00')
  await lake.expectCounts({ rows: 1 })

  lake.settings.current.name = 'anew'
  await expect(mergeNow(lake)).rejects.toThrow(/have expired.*current\.expiredKeys/)
  expect([(await lake.status()).state, (await lake.audit()).ok]).toEqual(['parked', false])
  lake.settings.current.expiredKeys = 'skip'
  await mergeNow(lake)
  delete lake.settings.current.expiredKeys
  await lake.expectCounts({ rows: 1 })
})

it('does not go on past rows that expired while it was not kept', async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00')
  delete lake.settings.current
  await lake.put('a 09:30', 'b 11:00')
  await lake.expireBefore('10:00')
  lake.keepCurrent()
  await expect(mergeNow(lake)).rejects.toThrow('have expired')
})

it('is not refused for a merge and an expiry between the looks at its two tables', async () => {
  const lake = await keyedLake()
  await lake.put('a 09:00', 'b 11:00')
  lake.keepCurrent()
  const { current } = lake.at()
  const early = await current.inspect()
  await lake.expireBefore('10:00')
  current.inspect = async () => early
  expect((await CurrentPair.open(current)).refusal).toBeUndefined()
})
