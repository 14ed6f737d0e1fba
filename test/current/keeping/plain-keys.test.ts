import { describe, expect, it } from 'vitest'
import { audit, showLetter } from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { bySku } from './helpers.ts'

const JSON_VALUES = { parser: 'json' }
const row = (sku, n) => JSON.stringify({ sku, n })
const SKUS = ['123', 'sku0', '007', '7', '1e3', '1000', 'true', 'null', ' é 😀', '']

describe('keys that are plain text', () => {
  it.each([
    ['JSON', JSON_VALUES],
    ['Avro', {}],
    ['JSON, as strings', { ...JSON_VALUES, key: 'string' }],
    ['JSON, hashed', { ...JSON_VALUES, hashKey: 'one', fields: { sku: 'hash', _key: 'hash' } }],
  ])('each delete their own row, beside %s', async (_, dataset) => {
    const lake = await bySku(dataset)
    const avro = lake.writer(record('Row', { sku: 'string', n: 'int' }))
    await lake.landAll(SKUS.map((sku, n) => [sku, dataset.parser ? row(sku, n) : avro({ sku, n })]))
    await lake.landAll(['123', 'sku0', '007', '1e3', 'true', 'null', ' é 😀', ''].map((sku) => [sku, null]))
    expect([await lake.left(), await lake.letters()]).toEqual([[3, 5], []])
    expect(await audit(lake.config())).toMatchObject({ ok: true })
  })

  it.each([
    [123, 124],
    [1.5, 2],
    [true, false],
  ])('delete the row of the field %j', async (gone, kept) => {
    const lake = await bySku(JSON_VALUES)
    await lake.landAll([[`${gone}`, null], ...[gone, kept].map((sku, n) => [`${sku}`, row(sku, n)]), [`${gone}`, null]])
    expect([await lake.left(), await lake.letters()]).toEqual([[1], []])
  })

  it('are told from JSON, framed keys and bytes, wherever those stand in a run', async () => {
    const lake = await bySku(JSON_VALUES)
    const framed = lake.writer({ type: 'string' }, 'events-key')
    const others = ['"b"', ' "c"', '\ufeff"d"', framed('e'), '{"sku":"f"}', '[1]', '\x02g', Buffer.of(0x61, 0xff)]
    await lake.landAll(others.flatMap((key, n) => ['1', key].map((each) => [each, row('a', n)])))
    const keys = (await lake.rows()).map(({ _key }) => _key)
    expect(keys.join('')).toBe('1b1c1d1e1111')
    expect((await lake.letters()).map(({ offset }) => Number(offset))).toEqual([9, 11, 13, 15])
  })

  it.each([
    [undefined, [1]],
    ['string', [0]],
  ])('stand in quotes for JSON unless key is "string" (%s)', async (key, left) => {
    const lake = await bySku({ ...JSON_VALUES, key })
    await lake.landAll([...['a', '"a"'].map((sku, n) => [sku, row(sku, n)]), ['"a"', null]])
    expect(await lake.left()).toEqual(left)
  })

  it('make a letter of a tombstone whose key is an object, under "string"', async () => {
    const lake = await bySku({ ...JSON_VALUES, key: 'string' })
    const skus = ['a', '{b}', '{"n":1}']
    await lake.landAll(skus.map((sku, n) => [sku, row(sku, n)]))
    await lake.landAll(['{"sku":"a"}', ' {"n":0, "sku":"a"}', '{b}', '{"n":1}'].map((each) => [each, null]))
    expect((await lake.letters()).map(({ offset }) => Number(offset))).toEqual([3, 4])
    expect(await lake.left()).toEqual([0])
    expect((await lake.status()).datasets[0].state).toBe('stale')
  })

  it('go on landing in a table that has them as numbers', async () => {
    const lake = await bySku({ ...JSON_VALUES, key: 'decoded' })
    await lake.withoutCurrent(() =>
      lake.landAll([...['123', '124', '125'].map((sku, n) => [sku, row(sku, n)]), ['123', null]]),
    )
    await lake.landAll([['124', null]])
    expect([await lake.left(), await lake.letters()]).toEqual([[2], []])
    expect((await lake.table()).schema.fields.find(({ name }) => name === '_key').type).toBe('long')
  })

  it('must name no schema under "string", or no tombstone would find its row', async () => {
    const lake = await bySku({ ...JSON_VALUES, key: 'string' })
    await lake.landAll([[lake.writer({ type: 'string' }, 'events-key')('a'), row('a', 0)]]).catch(() => {})
    expect((await lake.status()).datasets[0].state).toBe('parked')
  })
})

it('advises no dropping of keys that tombstones need', async () => {
  const lake = await bySku(JSON_VALUES)
  await lake.landAll([['{a', row('{a', 0)]])
  const remedy = JSON.stringify((await showLetter(lake.config(), 'events/0/0')).remedy)
  expect(remedy).toContain('current table needs them')
  expect(remedy).not.toContain('drop-key')
})

it('advises a plain replay of keys that failed before the dataset read JSON', async () => {
  const lake = await bySku()
  await lake.landAll([['{"sku":"a"}', null]])
  Object.assign(lake.json.datasets[0], JSON_VALUES)
  expect((await showLetter(lake.config(), 'events/0/0')).remedy.advice).toContain('now reads JSON')
})
