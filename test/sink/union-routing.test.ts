import { expect, it } from 'vitest'
import { audit } from '../../src/operations/audit/audit.ts'
import { body, rawWriter, record } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'

const A = record('A', { id: 'string' })
const B = record('B', { n: 'long', id: 'string' })

async function routed() {
  const lake = await createLake({ dataset: { name: '{record}' } })
  const rowsOf = async (name) => ((await lake.table(name)).files.size > 0 ? lake.rows({ table: name }) : [])
  return { lake, rowsOf, idsOf: async (name) => (await rowsOf(name)).map(({ id }) => id) }
}

it('gives each record of a top-level union its table', async () => {
  const { lake, rowsOf, idsOf } = await routed()
  const [either, swapped, plain] = [[A, B], [B, A], A].map((schema, index) => rawWriter(lake, schema, `s${index}`))
  lake.send([plain('a'), either(0, 'b'), either(1, 7, 'c'), either(0, 'd'), swapped(0, 8, 'e'), plain('f')])
  lake.send([either(2, 'x'), either(), either(1, 7), either(0, 'g')])
  await lake.catchUp()
  expect(await idsOf('A')).toEqual(['a', 'b', 'd', 'f', 'g'])
  expect(await rowsOf('B')).toMatchObject([
    { n: '7', id: 'c', _schema_id: `${either.id}` },
    { n: '8', id: 'e', _schema_id: `${swapped.id}` },
  ])
  expect(await rowsOf('value')).toEqual([])
  expect((await lake.letters('_home-table')).map(({ offset }) => Number(offset))).toEqual([6, 7, 8])
  expect(await audit(lake.config(), {})).toMatchObject({ ok: true })
})

it('tells apart the records of bare datums, which no prefix sets apart', async () => {
  const { lake, idsOf } = await routed()
  lake.json.datasets[0].parser = { type: 'avro', writerSchema: lake.file('union.avsc', [A, B]) }
  lake.send([body(0, 'a'), body(0, 'b'), body(1, 1, 'c'), body(0, 'd')])
  await lake.catchUp()
  expect([await idsOf('A'), await idsOf('B')]).toEqual([['a', 'b', 'd'], ['c']])
})

it.each([
  ['that union', [A, B, 'string'], [0, 'a'], 2],
  ['that union, in a namespace', [{ ...A, namespace: 'shop' }, B, 'string'], [0, 'a'], 2],
  ['something else', ['string', 'long'], [0, 'a'], 1],
])('keeps to the table value only if it holds the union: %s', async (_, schema, parts, count) => {
  const { lake, rowsOf, idsOf } = await routed()
  lake.send([rawWriter(lake, schema, 'old')(...parts)])
  await lake.catchUp()
  lake.send([rawWriter(lake, [schema[0].name ? schema[0] : A, record('C', { id: 'string' })])(0, 'b')])
  await lake.catchUp()
  expect([(await rowsOf('value')).length, await idsOf('A')]).toEqual([count, count === 2 ? [] : ['b']])
})
