import { expect, it } from 'vitest'
import { merge } from '../../../src/index.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { keptLake } from './helpers.ts'
import { upkeepOfCurrent, versionsOf } from './upkeep.ts'

describeWithCatalog('a current table in Iceberg', () => {
  upkeepOfCurrent(createIcebergLake)

  it('has commits to the log keep more than maxSnapshots only while those are not merged', async () => {
    const lake = await keptLake({ create: createIcebergLake, catalog: { maxSnapshots: 10 } })
    await lake.land({ a: 1 })
    const { version: applied } = await lake.table()
    const commit = async (count) => {
      const log = await lake.table()
      for (let done = 0; done < count; done++) await log.commit({ marks: [] })
      return versionsOf(log)
    }
    expect((await commit(13))[0]).toBe(applied + 1)
    await merge(lake.config(), { apply: true })
    expect(await commit(1)).toHaveLength(10)
  })
})
