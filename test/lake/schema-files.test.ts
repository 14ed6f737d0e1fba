import { describe, expect, it } from 'vitest'
import { avro } from '../../src/formats/formats.ts'
import { readSchemaFile, readSchemaFiles } from '../../src/lake/schema-files.ts'
import { logical, record, withDefault } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'

const text = JSON.stringify(record('Order', { city: withDefault('string', 'Zürich') }), null, 2)

describe('a schema file', () => {
  it.each([
    ['a byte order mark and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`],
    ['comments', `/* Licence */\n${text.replace('{', '{ // an order')}`],
    ['a trailing comma', text.replace(/\n}$/, ',\n}')],
  ])('reads like a clean one with %s', async (_, content) => {
    const lake = await createLake()
    expect(await readSchemaFile(lake.file('a.avsc', content), 'schema')).toEqual(avro.parse(text))
  })

  it.each([
    ['is UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le'), /save it as UTF-8/],
    ['is empty', '', /a\.avsc: .*not JSON/],
    ['lacks a comma', text.replace('"Order",', '"Order"'), /a\.avsc: .*CommaExpected on line 4/],
    ['uses an unknown type', text.replace('"string"', '"strnig"'), /"strnig" is not defined/],
  ])('is refused, with the reason, if it %s', async (_, content, message) => {
    const lake = await createLake()
    await expect(readSchemaFile(lake.file('a.avsc', content), 'schema')).rejects.toThrow(message)
  })

  it('may use the names of another in its folder, whatever their order', async () => {
    const lake = await createLake()
    lake.file('a.avsc', record('Order', { to: 'Address' }))
    lake.file('b.AVSC', record('Address', { city: 'string' }))
    const found = await readSchemaFiles([lake.folder], 'schemas.files')
    expect([...found.values()].map(({ name }) => name).sort()).toEqual(['Address', 'Order'])
  })

  it('is refused beside one that has its fingerprint and another unit of time', async () => {
    const lake = await createLake()
    for (const unit of ['millis', 'micros'])
      lake.file(`${unit}.avsc`, record('Order', { at: logical('long', `timestamp-${unit}`) }))
    await expect(readSchemaFiles([lake.folder], 'schemas.files')).rejects.toThrow(/differ only in their logical types/)
  })
})
