import { expect, it } from 'vitest'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { AGREED } from '../../table/iceberg/helpers.ts'
import { withOperations } from './helpers.ts'
import { expectOtherFilesUnread } from './pruning.ts'
import { RACED, race } from './races.ts'

describeWithCatalog('reloads, rewinds and expiries that race on an Iceberg table', () => {
  it('leave each event once, for every reader', { timeout: 180_000 }, async () => {
    const dataset = { ...RACED, partitionBy: [{ type: 'hour' }] }
    const lake = withOperations(await createIcebergLake({ dataset, partitions: 2 }))
    await race(lake, 1, 6, async () => (await lake.python(AGREED)).map(({ id }) => id))
    const { snapshots } = await lake.metadata()
    expect(snapshots.map(({ summary }) => `${summary['sluice.operation']} ${summary.operation}`)).toContain(
      'RELOAD overwrite',
    )
  })
})

describeWithCatalog('reloads and expiries of an Iceberg table', () => {
  it('read no file that its statistics rule out', () => expectOtherFilesUnread(createIcebergLake))
})
