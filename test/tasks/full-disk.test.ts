import { existsSync, rmSync } from 'node:fs'
import { expect, it } from 'vitest'
import { status } from '../../src/index.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { eventually } from '../sink/helpers.ts'
import { describeWithSmallDisk, smallDisk } from '../support/small-disk.ts'
import { compactNow, filesUnder, sluice } from './helpers.ts'

const holdsOf = async (lake) => JSON.stringify(await status(lake.config(), { source: lake.source }))
const dataFiles = (lake) => filesUnder(lake.path()).filter((file) => file.includes('part-'))

/** One live file, three that a compaction has removed, and an orphan, whose deletion needs a commit. */
async function lakeWithWaste(dataset = {}) {
  const lake = await dlqLake({ dataset: { batch: { maxAge: '50ms' }, ...dataset } })
  const disk = smallDisk(lake.path(''))
  for (const id of 'abc') {
    lake.send(lake.good(id))
    await lake.catchUp()
  }
  await compactNow(lake)
  const table = await lake.table()
  await table.store.put(table.newDataFile({}).path, [Buffer.alloc(100_000)])
  return { lake, disk }
}

describeWithSmallDisk('on a full disk', () => {
  it.each(['with', 'without'])('vacuum frees space %s a reserve', async (word) => {
    const { lake, disk } = await lakeWithWaste()
    if (word === 'without') rmSync(lake.path('.sluice-reserve'), { recursive: true })
    disk.fill()
    expect(await sluice(lake, 'vacuum --retention 0s --yes')).toMatchObject({
      status: 0,
      out: expect.stringContaining('deleted 3 removed files, 1 orphan'),
    })
    expect(dataFiles(lake)).toHaveLength(1)
    expect(await lake.audit()).toMatchObject({ rows: 3 })
  })

  it('check and compact fail and name the cause', async () => {
    const { lake, disk } = await lakeWithWaste()
    disk.fill()
    expect(await sluice(lake, 'check')).toMatchObject({ status: 1, out: expect.stringContaining('ENOSPC') })
    expect(await sluice(lake, 'compact --yes')).toMatchObject({ status: 1, err: expect.stringContaining('ENOSPC') })
  })

  it.each(['before', 'after'])(
    'a daemon that started %s it filled says why it waits, and goes on once there is room',
    async (when) => {
      const { lake, disk } = await lakeWithWaste()
      if (when === 'after') disk.fill()
      const daemon = lake.start()
      await eventually(() => expect(existsSync(lake.path('_sluice/tasks/groups/sole.json'))).toBe(true))
      disk.fill()
      lake.send(lake.good('d'))
      await eventually(async () => expect(await holdsOf(lake)).toContain('ENOSPC'))
      expect(await sluice(lake, 'vacuum --retention 0s --yes')).toMatchObject({ status: 0 })
      disk.clear()
      await eventually(async () => expect(await lake.ids()).toEqual([...'abcd']))
      await eventually(async () => expect(await holdsOf(lake)).not.toContain('ENOSPC'))
      await daemon.stop()
      expect(await lake.audit()).toMatchObject({ rows: 4 })
    },
  )

  it('a daemon vacuums by itself', async () => {
    const { lake, disk } = await lakeWithWaste({ maintenance: { vacuum: { every: '200ms', retention: '0s' } } })
    disk.fill()
    lake.start()
    await eventually(() => expect(dataFiles(lake)).toHaveLength(1))
  })
})
