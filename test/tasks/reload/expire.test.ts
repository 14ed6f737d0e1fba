import { expect, it } from 'vitest'
import { DAY, HOUR } from '../../../src/core/clock.ts'
import { at, sluice } from '../../operations/helpers.ts'
import { lost } from '../../operations/letters/helpers.ts'
import { eventually } from '../../sink/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { HOURS, timedLake } from './helpers.ts'
import { expectOtherFilesUnread } from './pruning.ts'
import { expireAhead } from './wrong-clock.ts'

it('removes the rows that are older, wherever their offsets lie, as its preview says', async () => {
  const lake = await timedLake({ batch: { maxEvents: 2 } })
  await lake.land('08:00', '08:30', '11:00', '09:00', '12:00', '13:00')
  const { version } = await lake.table()
  expect(await lake.expireBefore('10:00', { apply: false })).toMatchObject([{ rows: 3, files: 2 }])
  expect((await lake.table()).version).toBe(version)
  expect(await lake.expireBefore('10:00')).toMatchObject([{ rows: 3, files: 2 }])
  expect(await lake.ids()).toEqual(['11:00', '12:00', '13:00'])
  expect(await lake.epochs()).toMatchObject([{ ok: true, rows: 3, expired: 3 }])
  expect((await sluice(lake, 'audit')).out).toContain('3 rows, 0 letters, 3 expired')

  await lake.land('07:00')
  await lake.expectCounts({ rows: 4 })
  expect((await sluice(lake, 'expire --yes')).out).toMatch(/^events: removed 1 row from before 2026-03-01T09:59/)
  await lake.loseFile(0)
  expect(await lake.epochs()).toMatchObject([
    { ok: false, missing: { count: 2, offsets: [{ first: '4', last: '5' }] } },
  ])
})

it('counts what a replay or a rewind would land below the floor as expired, and a reload leaves it out', async () => {
  const lake = await timedLake()
  await lake.land('08:00')
  await lake.expireBefore('10:00')
  await lake.land(['09:00', lost('old')], ['11:00', lost('new')], '12:00')
  await lake.expectCounts({ rows: 1, letters: 2 })
  lake.restoreSchema()
  expect(await lake.replay()).toMatchObject({ matched: 2, landed: 1, expired: 1 })
  expect(await lake.reload('07:00', '13:00')).toMatchObject({ rows: 2, expired: 2 })
  await lake.rewind('earliest')
  await lake.catchUp()
  expect(await lake.ids()).toEqual(['12:00', 'new'])
  expect(await lake.epochs()).toMatchObject([
    { ok: true, expired: 2, replaced: 2 },
    { ok: true, expired: 2, rows: 2 },
  ])
})

it("covers the tables of a {record} dataset, and its home table's letters", async () => {
  const lake = await timedLake({ name: '{record}', topics: ['events'] })
  await lake.land(...HOURS, ['09:30', lost('old')], ['09:40', null])
  await lake.expireBefore('10:15')
  expect([await lake.ids('rec'), await lake.ids('null-values')]).toEqual([HOURS.slice(2), []])
  await lake.land(['09:50', lost('late')])
  lake.restoreSchema()
  expect(await lake.replay()).toMatchObject({ landed: 0, expired: 1 })
  expect(await lake.epochs()).toMatchObject([{ ok: true, rows: 3, discarded: 1, expired: 4 }])
})

it("removes nothing while its clock is far ahead of the store's", async () => {
  const lake = await timedLake({ expireAfter: '1d' })
  lake.send([lake.good('row')[0], lost('letter')].map((value) => ({ value, timestamp: Date.now() })))
  await lake.catchUp()
  await expect(expireAhead(lake, 365 * DAY)).rejects.toThrow(/clock is 36\d d ahead/)
  await lake.expectCounts({ rows: 1, letters: 1 })
  expect([...(await lake.table()).marks('sluice/floor/')]).toEqual([])
  expect(await expireAhead(lake, HOUR / 2)).toMatchObject({ tables: [{ rows: 0, letters: 0 }] })
})

it.each([
  ['reload', 365],
  ['reload', 3],
  ['rewind', 365],
])('lets a %s bring back what a clock that was %d days ahead has expired, and no more', async (way, days) => {
  const lake = await timedLake({ expireAfter: '10d' })
  const aged = (value, age) => ({ value, timestamp: Date.now() - age * DAY })
  lake.send([aged(lake.good('old')[0], 11), aged(lake.good('young')[0], 9), aged(lost('letter'), 9)])
  await lake.catchUp()
  await expireAhead(lake, days * DAY, { withStore: true })
  await lake.expectCounts({ rows: 0 })
  if (way === 'reload') await lake.reload('', '', { from: 0, to: Date.now() })
  else await lake.rewind('earliest').then(lake.catchUp)
  expect(await lake.ids()).toEqual(['young'])
  await lake.expectCounts({ rows: 1, letters: 1 })
})

it('reads no file that its statistics rule out, and nor does a reload', () => expectOtherFilesUnread(createLake))

it('removes nothing without expireAfter, nor from a table that is append-only', async () => {
  const lake = await timedLake({ tableProperties: { 'delta.appendOnly': true } })
  await lake.land(...HOURS)
  expect((await sluice(lake, 'expire --yes')).out).toContain('its rows do not expire')
  await expect(lake.expireBefore('10:15')).rejects.toThrow('append-only')
  expect(await lake.ids()).toEqual(HOURS)
})

it('takes a table for append-only in any case of letters, as Spark does', async () => {
  const lake = await timedLake()
  await lake.land(...HOURS)
  await (await lake.table()).commit({ marks: [], replaceProperties: { 'delta.appendOnly': 'True' } })
  await expect(lake.expireBefore('10:15')).rejects.toThrow('append-only')
  expect(await lake.ids()).toEqual(HOURS)
})

describeWithPython('a daemon', () => {
  it('expires rows by itself, also with maintenance off', async () => {
    const lake = await timedLake({ expireAfter: '2s', batch: { maxAge: '20ms' } })
    lake.send([
      { value: lake.good('old')[0], timestamp: at('09:00') },
      { value: lake.good('to come')[0], timestamp: Date.now() + 3_600_000 },
    ])
    const daemon = lake.start()
    await eventually(async () => expect(await lake.ids()).toEqual(['to come']))
    await daemon.stop()
    expect(await lake.rows({ reader: 'duckdb' })).toMatchObject([{ id: 'to come' }])
    await lake.expectCounts({ rows: 1 })
  })
})
