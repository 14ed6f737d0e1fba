import { expect, it } from 'vitest'
import { describeWithPython } from '../../support/python.ts'
import { HOURS, timedLake } from '../../tasks/reload/helpers.ts'
import { catchUpBesideOldCopies, deltaRs } from '../helpers.ts'

async function readAgain(lake, ids) {
  await lake.reload('09:00', '13:00')
  await lake.expectCounts({ rows: ids.length })
  await lake.rewind('earliest')
  await lake.catchUp()
  await lake.expectCounts({ rows: ids.length })
  expect(await lake.ids()).toEqual(ids)
}

describeWithPython('rows that another engine has deleted', () => {
  it.each([
    ['acceptDeletions', 'table.delete("_offset IN (1, 2)")', ['09:00', '11:00', '12:00']],
    ['acceptMissing', 'table.delete("_offset IN (1, 2)")', HOURS],
    ['acceptDeletions', 'table.restore(0)', HOURS],
  ])('stay out only if they were meant to go: %s after %s', async (option, script, ids) => {
    const lake = await timedLake()
    await lake.land(...HOURS.slice(0, 3))
    await lake.land(...HOURS.slice(3))
    await deltaRs(lake, script)
    expect(await lake.audit({ [option]: true, apply: true })).toMatchObject({ ok: true, rows: 3 })
    await readAgain(lake, ids)
  })

  it('do not keep out an event of which another copy is left', async () => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    await lake.rewind({ offset: 3 })
    await catchUpBesideOldCopies(lake)
    await deltaRs(lake, 'table.delete("_epoch = 0 AND _offset = 3 OR _offset = 4")')
    await lake.audit({ acceptDeletions: true, apply: true })
    expect(await lake.reload('09:00', '13:00')).toMatchObject({ rows: 4, erased: 1 })
    await readAgain(lake, HOURS.slice(0, 4))
  })
})
