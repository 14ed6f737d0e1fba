import { expect, inject, it } from 'vitest'
import { describeWithCatalog, newNamespace } from '../../support/catalog.ts'
import { check } from '../../support/simulation/check.ts'
import { play } from '../../support/simulation/simulate.ts'

const schedules = Number(process.env.SLUICE_SCHEDULES ?? 6)
const firstSeed = Number(process.env.SLUICE_FIRST_SEED ?? 0)

describeWithCatalog("writers that crash, stall, and lose the catalog's replies", () => {
  it.each(Array.from({ length: schedules }, (_, at) => firstSeed + at))(
    'land each event once, with seed %i',
    async (seed) => {
      const world = await play(seed, { catalog: { url: inject('catalog').url, namespace: newNamespace() } })
      expect(await check(world)).toEqual([])
    },
  )
})
