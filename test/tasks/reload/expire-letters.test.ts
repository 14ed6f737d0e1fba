import { expect, it } from 'vitest'
import { acceptLostLetters, vacuum, waitThrough } from '../../../src/index.ts'
import { sluice } from '../../operations/helpers.ts'
import { copiesOf, lost } from '../../operations/letters/helpers.ts'
import { keyedLake, timedLake } from './helpers.ts'

it('purges the older letters, also where no row is due, and nothing brings them back', async () => {
  const lake = await timedLake()
  await lake.land(['09:00', lost('old')], ['11:00', lost('new')], '12:00')
  expect(await lake.expireBefore('10:00', { apply: false })).toMatchObject([{ rows: 0, letters: 1 }])
  expect((await sluice(lake, 'expire --yes')).out).toContain('removed 0 rows and 1 letter from before')
  expect(await lake.epochs()).toMatchObject([{ ok: true, rows: 1, letters: 1, discarded: 1 }])
  await lake.reload('08:00', '13:00')
  await lake.expectCounts({ rows: 1, letters: 1 })
  await lake.rewind('earliest')
  await lake.catchUp()
  await lake.expectCounts({ rows: 1, letters: 1 })
  await vacuum(lake.config(), { apply: true, retention: 0 })
  expect(copiesOf(lost('old'), lake.folder)).toEqual([])
})

it.each(['expiry', 'replay'])('leaves a current table stale after the %s, until a person accepts that', async (by) => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', 'b 11:00')
  await lake.expireBefore('10:00')
  await lake.put(['a 09:30', lost('change')])
  await (by === 'expiry' ? lake.expireBefore('10:00') : lake.replay())

  const stale = { code: 'STALE_KEYS', remedy: 'sluice dlq accept-loss --dataset events' }
  expect(await lake.status()).toMatchObject({ state: 'stale', letters: 0, current: { problem: stale } })
  expect(await lake.audit()).toMatchObject({ ok: true, current: { stale } })
  await expect(waitThrough(lake.config(), { broker: lake.source, through: Date.now() })).rejects.toMatchObject(stale)
  expect(await acceptLostLetters(lake.config())).toMatchObject({ tables: [{ letters: 1 }], outdated: ['now'] })
  expect((await lake.status()).state).toBe('stale')
  await acceptLostLetters(lake.config(), { apply: true })
  await lake.expectCounts({ rows: 1 })
})

it("leaves no expired value in a quiet log's files or commits after a vacuum, although no daemon merges", async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put(['a 09:00', lake.good('secret')[0]], 'a 11:00')
  await lake.expireBefore('10:00')
  await vacuum(lake.config(), { apply: true, retention: 0, logRetention: 0 })
  expect(copiesOf(Buffer.from('secret'), lake.folder)).toEqual([])
})
