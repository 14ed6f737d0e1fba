import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished, vi } from 'vitest'
import { StoreError } from '../../../src/core/errors.ts'
import { acceptLostLetters } from '../../../src/index.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { Table } from '../../../src/table/table.ts'
import { notesFile } from '../../sources/files/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { HOURS, keyedLake, timedLake } from '../../tasks/reload/helpers.ts'
import { sluice } from '../helpers.ts'
import { ACCEPT, expectMended, HARMS, REMEDY } from './lost-files.ts'

async function harmFile(lake, harm, index = 0, table?) {
  const path = join(lake.path(table), [...(await lake.table(table)).files.keys()][index])
  harm(path)
  return path
}

async function landed(dataset = {}) {
  const lake = await timedLake(dataset)
  await lake.land(...HOURS.slice(0, 2))
  await lake.land(...HOURS.slice(2))
  onTestFinished(() => void vi.restoreAllMocks())
  return lake
}

describeWithPython('a lost data file', () => {
  it('is given up, and its events land again', async () => {
    const lake = await timedLake()
    await expectMended(lake, (id) => lake.good(id)[0], lake.path())
  })

  it("is given up in a record's table", async () => {
    const lake = await landed({ name: '{record}', topics: ['events'] })
    await harmFile(lake, HARMS.missing, 1, 'rec')
    expect((await lake.audit()).remedies).toEqual([expect.stringContaining('--accept-missing --yes')])
    expect(await lake.audit(ACCEPT)).toMatchObject({ ok: true, rows: 2 })
    await lake.rewind({ offset: 2 }, { allowDoubles: true })
    await lake.catchUp()
    expect([await lake.ids('rec'), (await lake.audit()).ok]).toEqual([HOURS, true])
  })

  it('has the keys of a current table fall back until its events land again', async () => {
    const lake = await keyedLake()
    lake.keepCurrent()
    await lake.put('a 09:00', 'b 09:10')
    await lake.put('a 10:00', 'c 10:10')
    await harmFile(lake, HARMS.missing, 1)
    expect([(await lake.audit(ACCEPT)).ok, await lake.current()]).toEqual([true, ['a 09:00', 'b 09:10']])
    expect(await sluice(lake, 'status --no-kafka')).toMatchObject({
      status: 3,
      out: expect.stringContaining('lost 2 changes'),
    })
    await lake.reload('10:00', '11:00')
    expect([(await lake.status()).state, await lake.current()]).toEqual(['ok', ['a 10:00', 'b 09:10', 'c 10:10']])
  })

  it('says first what giving a file up does to a current table, which is then stale until that is accepted', async () => {
    const lake = await keyedLake()
    lake.keepCurrent()
    await lake.put('a 09:00')
    await lake.put('a 10:00')
    await harmFile(lake, HARMS.missing, 1)
    expect((await lake.audit()).caution).toContain('copy that table first')
    expect((await lake.audit(ACCEPT)).current.stale).toMatchObject({ code: 'STALE_KEYS' })
    await acceptLostLetters(lake.config(), { apply: true })
    expect((await lake.status()).state).toBe('ok')
  })

  it("says how to go on when a file is the current table's own", async () => {
    const lake = await keyedLake()
    lake.keepCurrent()
    await lake.put('a 09:00')
    rmSync(join(lake.path('now'), [...(await lake.table('now')).files.keys()][0]))
    expect((await lake.audit()).current.problem).toContain('move the table away')
    rmSync(lake.path('now'), { recursive: true })
    await lake.put('b 10:00')
    expect(await lake.current()).toEqual(['a 09:00', 'b 10:00'])
  })
})

it.each(Object.keys(HARMS))('a file that is %s parks a rewind until it is given up', async (harm) => {
  const lake = await landed()
  await harmFile(lake, HARMS[harm], 1)
  await lake.rewind({ offset: 3 })
  await lake.catchUp().catch(() => {})
  expect(await lake.status()).toMatchObject({ state: 'parked', hold: { remedy: REMEDY } })
  await lake.audit(ACCEPT)
  expect((await lake.status()).hold).toBeFalsy()
  await lake.catchUp()
  await lake.expectCounts({ rows: 4 })
})

it.each(['reload', 'rewind'])('a %s counts an event once that has lost only some of its rows', async (how) => {
  const lake = await timedLake({ topics: ['notes'], partitionBy: [{ type: 'hash', source: 'id', buckets: 3 }] })
  lake.topic = lake.source.createTopic('notes')
  await lake.land(['09:00', notesFile(0, 9)])
  await harmFile(lake, HARMS.missing)
  expect((await lake.audit(ACCEPT)).ok).toBe(true)
  await (how === 'reload' ? lake.reload('09:00', '10:00') : lake.rewind('earliest').then(() => lake.catchUp()))
  await lake.expectCounts({ rows: 9 })
})

it('gives nothing up while the store fails', async () => {
  const lake = await landed()
  const { version } = await lake.table()
  const { getRange } = LocalStore.prototype
  vi.spyOn(LocalStore.prototype, 'getRange').mockImplementation(function (path, ...range) {
    return path.endsWith('.parquet') ? Promise.reject(new StoreError('down')) : getRange.call(this, path, ...range)
  })
  await expect(lake.audit(ACCEPT)).rejects.toThrow('down')
  expect((await lake.table()).version).toBe(version)
})

it('gives nothing up that a compaction and a vacuum replace while it is read', async () => {
  const lake = await landed()
  const { getRange } = LocalStore.prototype
  const read = vi.spyOn(LocalStore.prototype, 'getRange').mockImplementation(async function (path, ...range) {
    if (!path.endsWith('.parquet')) return getRange.call(this, path, ...range)
    read.mockRestore()
    await lake.compact()
    rmSync(join(lake.path(), path))
    return null
  })
  const commit = vi.spyOn(Table.prototype, 'commit')
  expect(await lake.audit(ACCEPT)).toMatchObject({ ok: true, rows: 5 })
  expect(commit.mock.calls.filter(([{ operation }]) => operation?.startsWith('ACCEPT'))).toEqual([])
})

it('takes no file out of a table that is append-only', async () => {
  const lake = await landed({ tableProperties: { 'delta.appendOnly': true } })
  await harmFile(lake, HARMS.missing)
  expect(await lake.audit(ACCEPT)).toMatchObject({ ok: false, problems: [expect.stringContaining('append-only')] })
  expect((await lake.table()).files.size).toBe(2)
})
