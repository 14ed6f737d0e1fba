import { expect, inject, it } from 'vitest'
import { describeWithCatalog, newNamespace } from '../../support/catalog.ts'
import { simulate } from '../../support/simulation/simulate.ts'

describeWithCatalog("writers that crash, stall, and lose the catalog's replies", () => {
  it.each([0, 1, 2, 3])('land each event once, with seed %i', { timeout: 300_000 }, async (seed) => {
    const catalog = { url: inject('catalog').url, namespace: newNamespace() }
    expect((await simulate(seed, { catalog })).problems).toEqual([])
  })
})
