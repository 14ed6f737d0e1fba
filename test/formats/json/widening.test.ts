import { expect, it } from 'vitest'
import { replayLetters, widen } from '../../../src/index.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { bytesOf, jsonLake, land, object, schemaWriter, typesOf } from './helpers.ts'

async function commit(lake, values) {
  lake.send(values.map(bytesOf))
  await lake.catchUp()
}

describeWithPython('the columns of JSON', () => {
  it('replace guesses, and widen where every stored value stays exact', async () => {
    const lake = await jsonLake()
    await commit(lake, [
      { a: null, b: null, text: null, list: [], deep: [[null], []], price: 1, id: 1, inner: { c: null } },
      { list: [null], deep: null },
    ])
    const { fields, causes } = await land(lake, [
      { a: 5, b: { x: [true] }, text: 't', list: [{ n: 1 }], deep: [[1.5]], inner: { c: false } },
      '{"price":2.5,"id":18446744073709551615}',
    ])
    expect(causes).toEqual([])
    expect(await typesOf(lake)).toEqual({
      ...{ a: 'long', b: 'struct<x: array<boolean>>', text: 'string', list: 'array<struct<n: long>>' },
      ...{ deep: 'array<array<double>>', price: 'double', id: 'decimal(20,0)', inner: 'struct<c: boolean>' },
    })
    expect(fields).toMatchObject([
      { a: null, b: null, list: [], deep: [[null], []], price: 1, id: '1', inner: { c: null } },
      { list: [null], deep: null, inner: null },
      { a: '5', b: { x: [true] }, text: 't', list: [{ n: '1' }], deep: [[1.5]], inner: { c: false } },
      { price: 2.5, id: '18446744073709551615' },
    ])
  })

  it('take no other kind in place of a guess that has been confirmed, or of an empty array', async () => {
    const lake = await jsonLake()
    await commit(lake, [{ a: null, list: [] }])
    await commit(lake, [{ a: 'x' }])
    const { letters } = await land(lake, [{ a: 1 }, { list: 'x' }])
    expect(letters.map(({ cause }) => `${cause.path} ${cause.kind}`)).toEqual(['a type-conflict', 'list type-conflict'])
  })

  it.each([
    ['is stored', true],
    ['comes just before', false],
  ])('keep a long that no double holds and that %s, until asked to keep both kinds', async (_, isStored) => {
    const lake = await jsonLake()
    const early = ['{"n":1}', '{"n":9007199254740993}']
    if (isStored) await commit(lake, early)
    const { fields, letters } = await land(lake, [...(isStored ? [] : early), '{"n":0.5}', '{"n":2}'])
    expect(fields).toEqual([{ n: '1' }, { n: '9007199254740993' }, { n: '2' }])
    expect(letters).toMatchObject([{ offset: '2', cause: { path: 'n', kind: 'narrow-column' } }])
    await widen(lake.config(), { apply: true })
    await replayLetters(lake.config(), { apply: true })
    expect((await lake.rows()).map(({ n }) => n.long ?? n.double)).toEqual(['1', '9007199254740993', 0.5, '2'])
  })

  it('get their types from the events at hand, without a rewrite for each', async () => {
    const lake = await jsonLake()
    const keys = Array.from({ length: 200 }, (_, at) => `k${at}`)
    const first = Object.fromEntries(keys.map((key, at) => [key, at % 2 ? null : 1]))
    await commit(lake, [first, '{"bad":1,', ...keys.map((key) => ({ [key]: 0.5 }))])
    expect(await typesOf(lake)).toEqual(Object.fromEntries(keys.map((key) => [key, 'double'])))
    expect((await lake.table()).version).toBeLessThan(3)
  })

  it('follow a JSON Schema from integer to number', async () => {
    const lake = await createLake()
    await commit(lake, [schemaWriter(lake, object({ n: { type: 'integer' } }))({ n: 1 })])
    const { fields } = await land(lake, [schemaWriter(lake, object({ n: { type: 'number' } }))({ n: 1.5 })])
    expect(fields).toEqual([{ n: 1 }, { n: 1.5 }])
  })

  it('feed partitions, though the first events lack the source', async () => {
    const partitionBy = [
      { type: 'date', source: 'at' },
      { type: 'identity', source: 'shop' },
    ]
    const lake = await jsonLake({ partitionBy })
    await commit(lake, [{ id: 1, shop: null }])
    await commit(lake, [{ id: 2, at: '1970-01-03T10:00:00Z', shop: 7 }])
    const { fields, causes } = await land(lake, [{ id: 3, shop: 7.5 }])
    expect(causes).toEqual([])
    expect(fields).toMatchObject([
      { date: null, shop_copy: null },
      { date: 2, shop: 7, shop_copy: '7' },
      { shop: 7.5, shop_copy: '7.5' },
    ])
  })
})
