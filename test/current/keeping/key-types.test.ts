import { describe, expect, it } from 'vitest'
import { audit } from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { CONVERTERS, change, converterFor, envelopeOf, keyOf } from '../../support/change-events.ts'
import { bySku } from './helpers.ts'

const DATE = { type: 'int', logicalType: 'date' }
const TIME = { type: 'long', logicalType: 'timestamp-millis' }
const decimal = (precision, scale) => ({ type: 'bytes', logicalType: 'decimal', precision, scale })

/** Lands two rows, and then a tombstone. */
async function deleting(keyType, key, fieldType, skus) {
  const lake = await bySku()
  const [writeKey, write] = [
    lake.writer(keyType.type ? keyType : { type: keyType }, 'events-key'),
    lake.writer(record('Row', { sku: fieldType, n: 'int' })),
  ]
  await lake.landAll(skus.map((sku, n) => [null, write({ sku, n })]))
  await lake.landAll([[writeKey(key), null]])
  return lake
}

describe('a key of another type than its field', () => {
  it.each([
    ['long', 123, 'string', ['123', '0123']],
    ['int', -5, 'string', ['-5', '5']],
    ['boolean', true, 'string', ['true', 'false']],
    ['string', '007', 'int', [7, 8]],
    ['string', '1e3', 'long', [1000, 1]],
    ['string', '1.5', 'double', [1.5, 15]],
    ['string', 'false', 'boolean', [false, true]],
    ['string', '1970-01-03', DATE, [2, 3]],
    ['string', '1.2', decimal(9, 2), [Buffer.of(120), Buffer.of(12)]],
    ['long', 12, decimal(38, 0), [Buffer.of(12), Buffer.of(13)]],
    [{ ...decimal(2, 0), type: 'fixed', name: 'Id', size: 1 }, Buffer.of(12), 'int', [12, 13]],
    ['double', 12, 'long', [12, 13]],
  ])('deletes its row: %j %j for %j', async (...types) => {
    const lake = await deleting(...types)
    expect([await lake.left(), await lake.letters()]).toEqual([[1], []])
    expect(await audit(lake.config())).toMatchObject({ ok: true })
  })

  it.each([
    ['string', 'sku0', 'long', [0, 1], 'string cannot be read as the long'],
    ['string', '1.5', 'int', [1, 2], 'string cannot be read as the long'],
    ['string', '1970-02-30', DATE, [60, 61], 'string cannot be read as the date'],
    ['double', 1.5, 'string', ['1.5', '1.50'], 'double cannot be read as the string'],
    ['long', 1, TIME, [1, 2], 'long cannot be read as the timestamp'],
  ])('makes a letter of a tombstone that names no row: %j %j for %j', async (keyType, key, type, skus, mismatch) => {
    const lake = await deleting(keyType, key, type, skus)
    expect(await lake.letters()).toMatchObject([
      { cause: { kind: 'no-key', message: expect.stringContaining(mismatch) } },
    ])
    expect(await lake.left()).toEqual([0, 1])
  })

  it.each(CONVERTERS)('deletes its row as one of several fields, in %s', async (converter) => {
    const lake = await bySku({ parser: 'json' }, { keyFields: ['sku', 'shop'] })
    const convert = converterFor(lake, converter)
    const key = convert('events-key', keyOf({ sku: 'int64', shop: 'string' }))
    const row = convert('events-value', { name: 'Row', fields: { sku: 'string', shop: 'int32', n: 'int32' } })
    await lake.landAll([1, 2].map((n) => [key({ sku: 123, shop: `${n}` }), row({ sku: '123', shop: n, n })]))
    await lake.landAll([[key({ sku: 123, shop: '1' }), null]])
    expect(await lake.left()).toEqual([2])
  })

  it("deletes its row by Debezium's key, or by before where that names none", async () => {
    const lake = await bySku({}, { changes: 'debezium' })
    const convert = converterFor(lake, 'avro')
    const key = convert('events-key', keyOf({ sku: 'string' }))
    const envelope = convert('events-value', envelopeOf({ sku: 'int64', n: 'int32' }))
    await lake.landAll([
      ...[1, 2, 3].map((n) => [null, envelope(change('c', { sku: n, n }, { lsn: n }))]),
      [key({ sku: '1' }), envelope(change('d', null, { lsn: 4 }))],
      [key({ sku: 'two' }), envelope(change('d', null, { lsn: 5 }, { sku: 2, n: 2 }))],
      [key({ sku: 'three' }), envelope(change('d', null, { lsn: 6 }))],
    ])
    expect([await lake.left(), await lake.letters()]).toMatchObject([[3], [{ cause: { kind: 'no-key' } }]])
  })
})
