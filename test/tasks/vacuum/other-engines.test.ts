import { utimesSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { DAY, systemClock } from '../../../src/core/clock.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { checkpointPath, commitPath } from '../../../src/table/delta/log-files.ts'
import { vacuumTable } from '../../../src/tasks/vacuum/vacuum.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { alter, append, appendMany, open, putCommit, removalsOf } from '../../table/helpers.ts'
import { compactNow, smallLake } from '../helpers.ts'

const vacuum = (table, retention, logRetention = 30 * DAY) =>
  vacuumTable(table, { retention, logRetention, clock: systemClock })

describe("other engines' removed files", () => {
  const NAMES = ['0-1b2c-0.parquet', '20270102_trino_7f', 'day=1/data_0.parquet', 'Ab/x.parquet', 'part-old.parquet']

  it.each([
    ['remembers', 0],
    ['has forgotten', 10],
  ])('are deleted past retention whatever their names, when the checkpoint %s them', async (_, commits) => {
    const lake = await smallLake()
    const table = await lake.table()
    const { store } = table
    for (const path of [...NAMES, 'export.parquet']) await store.put(path, [Buffer.from('rows')])
    utimesSync(join(store.url, 'part-old.parquet'), 1, 1)
    const deletionTimestamp = Date.now() - 8 * DAY
    const removes = NAMES.map((path) => ({ remove: { path, deletionTimestamp, dataChange: false } }))
    await putCommit(store, table.version + 1, removes)
    for (let done = 0; done < commits; done++) await table.commit({ marks: [] })
    expect(await removalsOf(await lake.table())).toHaveLength(commits ? 0 : NAMES.length)

    expect(await vacuum(table, 9 * DAY)).toMatchObject({ removedFiles: 0, orphans: 0 })
    expect(await vacuum(table, 7 * DAY)).toMatchObject({ removedFiles: NAMES.length, orphans: 0 })
    expect(await Promise.all(NAMES.map((path) => store.get(path)))).toEqual(NAMES.map(() => null))
    expect(await store.get('export.parquet')).not.toBeNull()
  })
})

it('understands a compound retention of the table', async () => {
  const lake = await smallLake()
  await compactNow(lake)
  await alter(await lake.table(), { properties: { 'delta.deletedFileRetentionDuration': 'interval 0 days 0 hours' } })
  expect(await vacuum(await lake.table(), 0)).toMatchObject({ removedFiles: 3 })
})

describe('after DROP FEATURE', () => {
  it('Sluice writes on, and cleans up the protected log only all at once, commits first', async () => {
    const deleted = []
    const store = new FaultyStore(new MemoryStore(), ({ name, path }) => {
      if (name === 'delete' && path.startsWith('_delta_log')) deleted.push(path)
    })
    const table = await open(store)
    await appendMany(table, 24)
    await alter(table, {
      protocol: { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ['appendOnly', 'checkpointProtection'] },
      properties: { 'delta.requireCheckpointProtectionBeforeVersion': '24' },
    })
    expect(await append(table)).toBe('landed')
    expect(await vacuum(table, 0, 0)).toMatchObject({ logEntries: 0 })

    await appendMany(table, 5)
    await vacuum(table, 0, 0)
    const commits = Array.from({ length: 30 }, (_, version) => commitPath(version))
    expect(deleted).toEqual([...commits, checkpointPath(10), checkpointPath(20)])
    expect((await open(store)).mark('n')).toBe(30)
  })
})
