import { expect, it } from 'vitest'
import { DAY } from '../../../src/core/clock.ts'
import { REC } from '../../sink/helpers.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { expireAhead } from './wrong-clock.ts'

describeWithCatalog('expiry in Iceberg', () => {
  it("removes nothing while its clock and the store's are far ahead of the catalog's", async () => {
    const lake = await createIcebergLake({ dataset: { expireAfter: '1d', maintenance: false } })
    lake.send([{ value: lake.writer(REC)({ id: 'row' }), timestamp: Date.now() }])
    await lake.catchUp()
    await expect(expireAhead(lake, 365 * DAY, { withStore: true })).rejects.toThrow("ahead of the catalog's")
    expect((await lake.table()).files.size).toBe(1)
  })
})
