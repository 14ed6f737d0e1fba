import { it } from 'vitest'
import { REC } from '../../sink/helpers.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { withOperations } from '../../tasks/reload/helpers.ts'
import { expectMended } from './lost-files.ts'

describeWithCatalog('a lost data file of an Iceberg table', () => {
  it('is given up, and its events land again', { timeout: 180_000 }, async () => {
    const lake = withOperations(await createIcebergLake({ dataset: { maintenance: false } }))
    const write = lake.writer(REC)
    await expectMended(lake, (id) => write({ id, msg: null }), lake.location())
  })
})
