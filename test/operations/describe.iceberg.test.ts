import { expect, it } from 'vitest'
import { describeTable } from '../../src/index.ts'
import { createIcebergLake, describeWithCatalog } from '../support/catalog.ts'
import { alterColumns, lakeOf } from '../table/iceberg/helpers.ts'
import { expectBusyLakeDescribed } from './describe-scenario.ts'

describeWithCatalog('describing an Iceberg table', () => {
  it('gives its columns and their changes, its commits with their lag, and its files', () =>
    expectBusyLakeDescribed(createIcebergLake, 'iceberg', '_kafka_'))

  it('has a change that another engine has made since the last snapshot', async () => {
    const lake = await lakeOf(2)
    await alterColumns(lake, (fields) => fields.filter(({ name }) => name !== 'note'))
    expect((await describeTable(lake.config(), 'events')).columnChanges).toEqual([
      { version: 1, time: null, columns: [{ path: 'note', from: 'string', to: null }] },
    ])
  })
})
