import { expect } from 'vitest'
import { compact, describeTable } from '../../src/index.ts'
import { busyLake } from '../console/busy-lake.ts'

/** What holds in every table format. */
export async function expectBusyLakeDescribed(create, format, prefix) {
  const lake = await busyLake(create)
  const events = Array.from({ length: 30 }, (_, minute) => 30 + ((minute * minute) % 17))
  const rows = events.reduce((sum, count) => sum + count)
  const found = await describeTable(lake.config(), 'orders')
  expect(found).toMatchObject({ table: 'orders', format, version: 29, changesSince: 0 })
  expect(found.columns.slice(0, 8)).toEqual([
    { path: 'id', type: 'string', depth: 0, comment: 'As printed on the <receipt>' },
    { path: 'status', type: 'string', depth: 0 },
    { path: 'customer', type: 'struct', depth: 0 },
    { path: 'customer.name', type: 'string', depth: 1 },
    { path: 'customer.tier', type: 'string', depth: 1 },
    { path: 'items', type: 'array<struct>', depth: 0 },
    { path: 'items[].sku', type: 'string', depth: 1 },
    { path: `${prefix}topic`, type: 'string', depth: 0 },
  ])
  expect(found.columnChanges).toEqual([
    { version: 20, time: found.commits[20].time, columns: [{ path: 'customer.tier', from: null, to: 'string' }] },
  ])
  expect(found.commits.map(({ rows }) => rows)).toEqual(events)
  expect(found.commits.slice(9, 16).map(({ lagSeconds }) => lagSeconds)).toEqual([20, 60, 120, 180, 240, 300, 20])
  expect(found.files).toMatchObject({ files: 90, rows, deletedRows: 0, partitionCount: 3 })
  expect(found.files.sizes.map(({ files }) => files)).toEqual([90, 0, 0, 0, 0, 0])

  const current = await describeTable(lake.config(), 'orders_now')
  expect(current.files).toMatchObject({ rows: Math.max(...events), deletedRows: events[29] })
  expect(current.commits.at(-1)).toMatchObject({ operation: 'MERGE', rows: events[29], landsEvents: false })

  await compact(lake.config(), { apply: true })
  const { commits, files } = await describeTable(lake.config(), 'orders', { commits: 4 })
  expect(commits).toHaveLength(4)
  expect(commits.find(({ operation }) => operation === 'OPTIMIZE')).toMatchObject({
    landsEvents: false,
    lagSeconds: null,
  })
  expect(files).toMatchObject({ files: 3, rows })
  expect(files.largestPartitions.map(({ values }) => values[0]).sort()).toEqual(['PAID', 'PLACED', 'SHIPPED'])
}
