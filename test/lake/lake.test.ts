import { mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'
import { openLake } from '../../src/lake/lake.ts'
import { folderWith } from '../support/folder-with.ts'

async function lakeOf(datasets, { files = {}, dryRun = false } = {}) {
  const folder = folderWith(files)
  return { folder, lake: await openLake(parseConfig({ store: { url: 'lake' }, datasets }, folder), { dryRun }) }
}

it('has a dataset for each topic under {topic}, and each knows its own topics and tables', async () => {
  const { lake } = await lakeOf([{ name: '{topic}/{record}', topics: ['a', 'b'] }])
  const [a, b] = await lake.datasets()
  expect([a.name, b.name]).toEqual(['a/_home-table', 'b/_home-table'])
  expect([a.topics, a.reads('a'), a.reads('b')]).toEqual([['a'], true, false])
  expect(b.recordTable('shop.Order')).toMatchObject({ name: 'b/shop.Order', isHome: false })
  expect(await b.sinkOptions()).toMatchObject({ name: 'b/_home-table' })
})

it('forgets what a preview writes, beside the letters too', async () => {
  const { lake, folder } = await lakeOf([{ name: 'a', deadLetters: { url: 'letters' } }], { dryRun: true })
  const [dataset] = await lake.datasets()
  for (const store of [dataset.store, dataset.state, await dataset.externalStore()]) await store.put('file', [])
  expect(readdirSync(folder)).toEqual([])
})

it('loads no plugin to open a table', async () => {
  const { lake } = await lakeOf([{ name: 'a', parser: './p.mjs' }], { files: { 'p.mjs': 'throw new Error("loaded")' } })
  const [dataset] = await lake.datasets()
  expect((await dataset.open()).version).toBe(-1)
  await expect(dataset.sinkOptions()).rejects.toThrow('datasets[0].parser: cannot load')
})

it.skipIf(process.platform === 'win32')('lists the other tables beside a folder that no store can name', async () => {
  const { lake, folder } = await lakeOf([{ name: '{topic}', topicPattern: '.*' }])
  for (const name of ['a', 'b\\c']) mkdirSync(join(folder, 'lake', name, '_delta_log'), { recursive: true })
  const [good, bad] = await lake.tables()
  expect((await good.open()).version).toBe(-1)
  await expect(bad.open()).rejects.toThrow('is not a path inside the store')
})
