import { utimesSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { DAY, systemClock } from '../../../src/core/clock.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { StoreFullError } from '../../../src/store/store.ts'
import { commitPath, LOG_FOLDER } from '../../../src/table/delta/log-files.ts'
import { raiseHorizon } from '../../../src/table/horizon.ts'
import { compactTable } from '../../../src/tasks/compact/compact.ts'
import { vacuumTable } from '../../../src/tasks/vacuum/vacuum.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { compactNow, smallLake } from '../helpers.ts'

const inDays = (days) => ({ ...systemClock, now: () => Date.now() + days * DAY })
const tableIn = (days, lake) =>
  lake
    .at()
    .with({ clock: inDays(days) })
    .open()

const vacuumIn = async (days, lake) =>
  vacuumTable(await tableIn(days, lake), { retention: 7 * DAY, logRetention: 30 * DAY, clock: inDays(days) })

async function commitThrough(table, version) {
  while (table.version < version) await table.commit({ marks: [] })
}

async function leaveOrphan(table) {
  await table.store.put(table.newDataFile({}).path, [Buffer.from('orphan')])
}

it('on a full disk, deletes all that takes no commit', async () => {
  const lake = await smallLake()
  await compactNow(lake)
  await commitThrough(await lake.table(), 10)
  await leaveOrphan(await lake.table())
  const store = new FaultyStore(new LocalStore(lake.path('')), ({ name }) => {
    if (name.startsWith('put')) throw new StoreFullError('no space left')
  })
  const vacuum = vacuumTable(await lake.at().with({ store }).open(), {
    retention: 0,
    logRetention: 0,
    clock: inDays(1),
  })
  await expect(vacuum).rejects.toThrow(StoreFullError)
  const paths = (await store.child('events').list('')).map(({ path }) => path)
  expect([paths.filter((path) => path.startsWith('part-')).length, paths.includes(commitPath(9))]).toEqual([2, false])
})

describe('after a clock that was a year ahead', () => {
  it('files that were removed then go after their retention, and no sooner', async () => {
    const lake = await smallLake()
    const table = await tableIn(365, lake)
    await compactTable(table, { compression: 'snappy' })
    const then = new Date(inDays(365).now())
    utimesSync(join(lake.path(), commitPath(table.version)), then, then)
    await (await lake.table()).commit({ marks: [] })
    expect(await vacuumIn(6, lake)).toMatchObject({ removedFiles: 0, orphans: 0 })
    expect(await vacuumIn(8, lake)).toMatchObject({ orphans: 3 })
    expect(await lake.audit()).toMatchObject({ rows: 3 })
  })

  it('removals that a checkpoint of then took for expired keep their files', async () => {
    const lake = await smallLake()
    await compactTable(await tableIn(10, lake), { compression: 'snappy' })
    const { version } = await lake.table()
    utimesSync(join(lake.path(), commitPath(version)), new Date(), new Date(inDays(10).now()))
    await commitThrough(await tableIn(365, lake), 10)
    expect(await vacuumIn(11, lake)).toMatchObject({ removedFiles: 0, orphans: 0 })
    expect(await vacuumIn(18, lake)).toMatchObject({ orphans: 3 })
  })

  it('a horizon in the future keeps neither orphans nor letter files, and rows still land', async () => {
    const lake = await smallLake()
    await raiseHorizon(await lake.table(), inDays(365).now())
    await compactNow(lake)
    lake.send([Buffer.from('bad')])
    await lake.catchUp()
    await compactNow(lake)
    await leaveOrphan(await lake.table())
    expect(await vacuumIn(6, lake)).toMatchObject({ orphans: 0, letterFiles: 0 })
    expect(await vacuumIn(8, lake)).toMatchObject({ orphans: 1, letterFiles: 6 })
    lake.send(lake.good('new'))
    await lake.catchUp()
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 7 })
  })

  it('a commit that is dated then does not keep the log', async () => {
    const lake = await smallLake()
    await commitThrough(await lake.table(), 10)
    const then = new Date(inDays(365).now())
    utimesSync(join(lake.path(), commitPath(1)), then, then)
    expect(await vacuumIn(29, lake)).toMatchObject({ logEntries: 0 })
    await vacuumIn(31, lake)
    expect((await new LocalStore(lake.path()).list(LOG_FOLDER))[0].path).toContain('10.checkpoint')
  })
})
