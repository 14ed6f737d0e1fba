import { renameSync } from 'node:fs'
import { expect, it } from 'vitest'
import { check } from '../../src/operations/check/check.ts'
import { createLake } from '../support/lake.ts'

const ORDER = { type: 'record', name: 'Order', fields: [{ name: 'id', type: 'int' }] }

async function landed(dataset = {}) {
  const lake = await createLake({ dataset })
  lake.send([lake.writer(ORDER)({ id: 1 })])
  await lake.catchUp()
  const notes = async () => (await check(lake.config())).datasets.flatMap(({ notes }) => notes).filter(isAboutRename)
  const warnings = () => lake.logs.filter(({ level, msg }) => level === 40 && isAboutRename(msg))
  return Object.assign(lake, { notes, warnings })
}
const isAboutRename = (text) => text.includes('was renamed')

it.each([
  [{ name: 'events' }, 'orders', 'events'],
  [{ name: 'a/{record}' }, 'b/{record}', 'a/_home-table'],
  [{ name: 'a/{topic}', topicPattern: 'ev.*' }, 'b/{topic}', 'a/events'],
])('tells when %j gets a new name, until it has its table', async (dataset, name, old) => {
  const lake = await landed(dataset)
  expect(await lake.notes()).toEqual([])
  lake.json.datasets[0].name = name
  const text = expect.stringContaining(`the table ${old}, which is not in the config, has read events`)
  expect(await lake.notes()).toEqual([text])
  await lake.catchUp()
  await lake.catchUp()
  expect(lake.warnings()).toMatchObject([{ dataset: name, msg: text }])
})

it('says nothing of a folder that was renamed too, or of a dataset with other topics', async () => {
  const lake = await landed()
  lake.json.datasets = [{ name: 'refunds', topics: ['refunds'] }]
  expect(await lake.notes()).toEqual([])
  lake.json.datasets = [{ name: 'orders', topics: ['events'] }]
  renameSync(lake.path('events'), lake.path('orders'))
  expect(await lake.notes()).toEqual([])
  await lake.catchUp()
  expect(lake.warnings()).toEqual([])
})

it("names the records' tables, also once only the home table has been moved", async () => {
  const lake = await landed({ name: 'a_{record}' })
  lake.json.datasets[0].name = 'b_{record}'
  expect(await lake.notes()).toEqual([expect.stringContaining('and likewise a_Order')])
  renameSync(lake.path('a__home-table'), lake.path('b__home-table'))
  expect(await lake.notes()).toEqual([expect.stringContaining('rows of b_{record} are in a_Order')])
  renameSync(lake.path('a_Order'), lake.path('b_Order'))
  expect(await lake.notes()).toEqual([])
})
