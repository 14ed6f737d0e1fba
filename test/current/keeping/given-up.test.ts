import { rmSync } from 'node:fs'
import { expect, it } from 'vitest'
import { acceptLostLetters, purgeLetters } from '../../../src/index.ts'
import { sluice } from '../../operations/helpers.ts'
import { lost } from '../../operations/letters/helpers.ts'
import { keyedLake } from '../../tasks/reload/helpers.ts'
import { CURRENT, keptLake } from './helpers.ts'

async function staleLake() {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', ['a 09:30', lost('change')], 'b 11:00')
  return lake
}

it('is called stale by the audit while a change is a letter, and a purge says what it accepts', async () => {
  const lake = await staleLake()
  expect((await lake.audit()).current).toMatchObject({ stale: { code: 'STALE_KEYS' } })
  expect(await sluice(lake, 'audit')).toMatchObject({
    status: 3,
    out: expect.stringMatching(/^events: accounted for .* is STALE\n.*STALE: 1 change is a dead letter/s),
  })
  expect(await purgeLetters(lake.config(), { filter: { key: 'b' } })).not.toHaveProperty('outdated')
  for (const words of ['dlq purge --key a', 'dlq purge --key a --yes'])
    expect((await sluice(lake, words)).out).toContain('In the current table now, ')
  expect((await lake.audit()).current.stale).toBeUndefined()
})

it('is named when lost letters are given up', async () => {
  const lake = await staleLake()
  rmSync(lake.statePath('letters'), { recursive: true })
  expect(await acceptLostLetters(lake.config())).toMatchObject({ outdated: ['now'] })
})

it('is stale for offsets that were skipped, until they are read or given up', async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', 'b 09:30')
  async function skipDelete(key) {
    lake.send([{ key: Buffer.from(key), value: null }])
    expect(await lake.rewind('latest')).toMatchObject({ outdated: 'now' })
    await lake.catchUp()
  }
  async function expectStale(offset) {
    const stale = { code: 'STALE_KEYS', reason: expect.stringContaining(`offsets ${offset}-${offset} of`) }
    expect(await lake.status()).toMatchObject({ state: 'stale', current: { problem: stale } })
    expect((await lake.audit()).current).toMatchObject({ stale })
  }

  await skipDelete('a')
  await expectStale(2)
  expect((await lake.rewind({ offset: 2 })).moves).toMatchObject([{ unread: [{ first: '2', last: '2' }] }])
  await lake.catchUp()
  expect(await lake.current()).toEqual(['b 09:30'])
  expect(await lake.status()).toMatchObject({ state: 'ok' })

  await skipDelete('b')
  expect((await sluice(lake, 'dlq accept-loss')).out).toContain('events: would accept that\n  offsets 3-3')
  await expectStale(3)
  await acceptLostLetters(lake.config(), { apply: true })
  await lake.put('c 10:00')
  expect(await lake.status()).toMatchObject({ state: 'ok' })
  await skipDelete('c')
  await expectStale(5)
})

it('is not called stale by a move over offsets that have been given up', async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00')
  lake.send([{ key: Buffer.from('a'), value: null }])
  await lake.rewind('latest')
  await acceptLostLetters(lake.config(), { apply: true })
  await lake.rewind('earliest')
  const report = await lake.rewind('latest')
  expect([report.moves[0].skipped, report.outdated]).toEqual([{ first: '1', last: '1' }, undefined])
  expect(await lake.status()).toMatchObject({ state: 'ok' })
})

it('is stale once a recreated topic is accepted, as a delete may have gone unread', async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', 'b 09:30')
  for (const time of ['10:00', '11:00']) {
    lake.topic = lake.source.createTopic('events')
    expect(await lake.rewind('earliest', { ifLost: true })).toMatchObject({ outdated: 'now' })
    await lake.put(`b ${time}`)
    const stale = { code: 'STALE_KEYS', reason: expect.stringContaining('events/0 was recreated') }
    expect(await lake.status()).toMatchObject({ state: 'stale', current: { problem: stale } })
    expect((await lake.audit()).current).toMatchObject({ stale })
    await acceptLostLetters(lake.config(), { apply: true })
    expect(await lake.status()).toMatchObject({ state: 'ok' })
  }
})

it('is stale once a cut log is accepted', async () => {
  const lake = await keyedLake()
  lake.keepCurrent()
  await lake.put('a 09:00', 'b 09:30')
  lake.topic[0].keep(0, 1)
  expect(await lake.rewind({ offset: 1 }, { topic: 'events', partition: 0, ifLost: true })).toMatchObject({
    outdated: 'now',
  })
  await lake.put('c 10:00')
  expect((await lake.status()).current.problem.reason).toContain('events/0 was cut')
  await acceptLostLetters(lake.config(), { apply: true })
  expect(await lake.status()).toMatchObject({ state: 'ok' })
})

it('keeps its letters from a replay under another order than it was built with', async () => {
  const lake = await staleLake()
  lake.restoreSchema()
  lake.settings.current.orderBy = ['id']
  await expect(lake.replay()).rejects.toThrow('give current.name another value')
  expect(await lake.letters()).toHaveLength(1)
  lake.settings.current.name = 'anew'
  expect(await lake.replay()).toMatchObject({ landed: 1 })
})

it('lands nothing in the log under another order than the table was built with', async () => {
  const lake = await keptLake()
  await lake.land({ a: 1 })
  const { version } = await lake.table()
  lake.json.datasets[0].current = { ...CURRENT, orderBy: ['n'] }
  await expect(lake.land({ a: 2 })).rejects.toThrow('give current.name another value')
  expect((await lake.table()).version).toBe(version)
})
