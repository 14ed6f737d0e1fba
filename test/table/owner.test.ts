import { renameSync } from 'node:fs'
import { expect, it } from 'vitest'
import { Places } from '../../src/lake/places.ts'
import { listTables } from '../../src/lake/tables.ts'
import { audit } from '../../src/operations/audit/audit.ts'
import { compact, vacuum } from '../../src/operations/tasks.ts'
import { LocalStore } from '../../src/store/local.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { eventually, ID, record } from '../sink/helpers.ts'
import { FaultyStore } from '../support/faulty-store.ts'
import { isWrite } from '../tasks/cluster.ts'

const tablesIn = (lake, store = new LocalStore(lake.path(''))) =>
  listTables(lake.config(), new Places(lake.config(), store))

/** The first dataset reads "events", and the second "other". */
async function twoDatasets(first, second) {
  const lake = await dlqLake({ dataset: { name: first, batch: { maxAge: '5ms' } } })
  lake.json.datasets.push({ name: second, topics: ['other'] })
  const [other] = lake.source.createTopic('other', 1)
  const sendOther = (name, id) => other.append([{ value: lake.writer(record(name, ID), name)({ id }) }])
  return Object.assign(lake, { sendOther })
}

const homesOf = async (lake) =>
  (await tablesIn(lake)).flatMap(({ name, home, isHome }) => (isHome ? [] : `${name} of ${home}`))

it('lists, audits and compacts each table under the one dataset that wrote it, whatever its name', async () => {
  const lake = await twoDatasets('ev_{record}', '{record}')
  for (const id of ['a', 'b']) {
    lake.send(lake.good(id))
    lake.sendOther('ev_Other', id)
    await lake.catchUp()
  }
  expect(await homesOf(lake)).toEqual(['ev_rec of ev__home-table', 'ev_Other of _home-table'])
  expect((await audit(lake.config())).datasets).toMatchObject([
    { ok: true, rows: 2 },
    { ok: true, rows: 2 },
  ])
  const { tables } = await compact(lake.config(), { dataset: '{record}' })
  expect(tables.map(({ table }) => table)).toEqual(['_home-table', 'ev_Other'])
})

it.each([
  ['both', 0],
  ['only the other', 1],
])("vacuum with %s in its config spares the file of a dataset's open batch", async (_, from) => {
  const lake = await twoDatasets('ev_{record}', '{record}')
  lake.send(lake.good('a'))
  lake.sendOther('Other', 'x')
  await lake.catchUp()
  let hasRun = false
  async function faults(operation) {
    // The home table has the batch, and the record's table is about to.
    if (hasRun || !isWrite(operation) || !operation.path.startsWith('ev_rec/_delta_log')) return
    hasRun = true
    const config = lake.config()
    await vacuum({ ...config, datasets: config.datasets.slice(from) }, { retention: 0, apply: true })
  }
  lake.send(lake.good('b'))
  await lake.sink({ faults })
  await eventually(async () => expect(await lake.ids('ev_rec')).toEqual(['a', 'b']))
})

it("does not take a record's table for that of a topic", async () => {
  const lake = await dlqLake({ dataset: { name: 't_ev_{record}' } })
  lake.send(lake.good('a'))
  await lake.catchUp()
  lake.json.datasets.push({ name: 't_{topic}', topicPattern: 'ev_r.*' })
  const tables = await tablesIn(lake)
  expect(tables.map(({ name, isHome }) => [name, isHome])).toEqual([
    ['t_ev__home-table', true],
    ['t_ev_rec', false],
  ])
})

it.each(['ev_{record}', 'ev_rec'])('parks a second dataset that would write to a table of %s', async (first) => {
  const lake = await twoDatasets(first, '{record}')
  lake.send(lake.good('a'))
  await lake.catchUp()
  lake.sendOther('ev_rec', 'intruder')
  lake.send(lake.good('b'))
  await expect(lake.catchUp()).rejects.toThrow()
  expect(JSON.stringify(lake.logs)).toContain('ev_rec belongs to another dataset')
  expect(await lake.ids('ev_rec')).toEqual(['a', 'b'])
})

it('lists a table that is out of reach, and the others', async () => {
  const lake = await dlqLake({ dataset: { name: '{record}' } })
  lake.send([...lake.good('a'), null])
  await lake.catchUp()
  const store = new FaultyStore(new LocalStore(lake.path('')), ({ path }) =>
    path.startsWith('rec') ? 'fail' : undefined,
  )
  expect((await tablesIn(lake, store)).map(({ name }) => name)).toEqual(['_home-table', 'null-values', 'rec'])
})

it('goes on in tables whose folder and dataset were renamed', async () => {
  const lake = await dlqLake({ dataset: { name: 'old/{record}' } })
  lake.send(lake.good('a'))
  await lake.catchUp()
  renameSync(lake.path('old'), lake.path('new'))
  lake.json.datasets[0].name = 'new/{record}'
  lake.send(lake.good('b'))
  await lake.catchUp()
  expect([await homesOf(lake), await lake.ids('new/rec')]).toEqual([['new/rec of new/_home-table'], ['a', 'b']])
  await lake.audit()
})

it("lists a record's table while its home table is out of reach, so that it does not pass for dropped", async () => {
  const lake = await twoDatasets('ev_{record}', '{record}')
  lake.send(lake.good('a'))
  await lake.catchUp()
  const tables = await tablesIn(lake)
  const { home } = tables.find(({ isHome }) => !isHome)
  const plan = ({ path }) => (path.startsWith(`${home}/_delta_log`) ? 'fail' : undefined)
  expect(await tablesIn(lake, new FaultyStore(new LocalStore(lake.path('')), plan))).toEqual(tables)
})
