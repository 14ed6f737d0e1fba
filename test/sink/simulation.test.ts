import { describe, expect, it } from 'vitest'
import { check, openTable } from '../support/simulation/check.ts'
import { play, simulate } from '../support/simulation/simulate.ts'

const schedules = Number(process.env.SLUICE_SCHEDULES ?? 60)
const firstSeed = Number(process.env.SLUICE_FIRST_SEED ?? 0)

it(`lands each event once in ${schedules} random schedules`, { timeout: 60_000 + schedules * 2000 }, async () => {
  expect(await simulate({ schedules, firstSeed })).toEqual([])
})

describe.each([
  ['a plain dataset', 2],
  ['a table for each record', 3],
])('%s', (_, seed) => {
  it.each(['fail', 'lose'])('lands each event once whichever store operation meets the fault "%s"', async (fault) => {
    const withFaultAt = (index) => play(seed, { steps: 6, faultAt: { index, fault } })
    const { operations } = (await withFaultAt(-1)).store
    expect(operations).toBeGreaterThan(20)
    for (let index = 0; index < operations; index++)
      expect(await check(await withFaultAt(index)), `${index}`).toEqual([])
  })

  it('is caught losing a file', async () => {
    const world = await play(seed)
    const table = await openTable(world, 'Order')
    await table.commit({ remove: [...table.files.keys()].slice(0, 1), marks: [] })
    expect(await check(world)).toContainEqual(expect.stringMatching(/^\d+\/\d+ is lost/))
  })

  it('is caught holding a file twice', async () => {
    const world = await play(seed)
    const table = await openTable(world, 'Order')
    const [[path, { size, stats }]] = table.files
    const copy = { ...table.newDataFile({}), size, stats, partitionValues: {} }
    await table.store.put(copy.path, [await table.store.get(path)])
    await table.commit({ add: [copy], marks: [] })
    expect(await check(world)).toContainEqual(expect.stringContaining('is doubled'))
  })
})

it.each([210_542, 215_132])(
  'stops a member whose last commit waits behind a dead one, with seed %i',
  async (firstSeed) => {
    expect(await simulate({ schedules: 1, firstSeed })).toEqual([])
  },
)
