import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { LIMITS } from '../../../src/engine/limits.ts'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, body, decimal, enumOf, land, logical, map, raw, rawWriter, record, sized, unscaled } from './helpers.ts'

describeWithPython('a bad event', () => {
  it('becomes one letter with its bytes, its cause and its field, and its neighbours land', async () => {
    const lake = await createLake()
    const refund = rawWriter(lake, record('Refund', { id: 'long' }), 'refunds-value')
    const order = rawWriter(
      lake,
      record('Order', {
        customer: record('Customer', { name: 'string' }),
        items: array(record('Item', { qty: 'int', gift: 'boolean' })),
        tags: map(['null', enumOf('AB')]),
        gaps: array('null'),
        price: decimal(4, 2),
        at: logical('long', 'timestamp-millis'),
      }),
    )
    const good = (name) => order(name, 1, 7, raw(1), 0, 1, 'k', 1, 1, 0, 0, unscaled(1234n), 5)
    const runsPast = 'MALFORMED_BODY customer.name: string runs past the end of the event'
    const notUtf8 = 'MALFORMED_BODY customer.name: string is not valid UTF-8'
    const bad = [
      [order(9, raw(97)), runsPast],
      [order(), runsPast],
      [order(-1), 'MALFORMED_BODY customer.name: string has a negative length'],
      [order(sized(raw(0xff))), notUtf8],
      [order(sized(raw(0xed, 0xa0, 0x80))), notUtf8],
      [order(sized(raw(0xc0, 0x80))), notUtf8],
      [Buffer.concat([good('x'), raw(0, 0)]), "MALFORMED_BODY -: 2 bytes are left over after the value's last field"],
      [order('x', 2 ** 31), 'MALFORMED_BODY items: array declares more items than the event has bytes left'],
      [order('x', 1, 2 ** 31), 'MALFORMED_BODY items[].qty: int holds an integer that is too long for its type'],
      [order('x', 1, 1, raw(7)), 'MALFORMED_BODY items[].gift: boolean is neither 0 nor 1'],
      [order('x', 0, 1, 'k', 2), 'MALFORMED_BODY tags{}: union has an index that is out of range'],
      [order('x', 0, 1, 'k', 1, 2), 'MALFORMED_BODY tags{}: enum Kind has an index that is out of range'],
      [order('x', 0, 2, 'k', 0, 'k', 0, 0), 'MALFORMED_BODY tags: map has the same key twice'],
      [order('x', 0, 0, 2 ** 31), 'LIMIT_EXCEEDED gaps: array has too many items'],
      [order('x', 0, 0, LIMITS.emptyItems + 1), 'LIMIT_EXCEEDED gaps: array has too many items'],
      [order('x', 0, 0, 0, unscaled(10_000n), 5), 'SCHEMA_MISMATCH price: this decimal(4,2) value has more digits'],
      [order('x', 0, 0, 0, '', 5), 'MALFORMED_BODY price: decimal(4,2) has no digits'],
      [
        order('x', 0, 0, 0, sized(Buffer.alloc(LIMITS.decimalBytes + 1)), 5),
        'LIMIT_EXCEEDED price: decimal(4,2) is larger',
      ],
      [order('x', 0, 0, 0, unscaled(1n), 2n ** 62n), 'SCHEMA_MISMATCH at: timestamp-millis does not fit'],
      [Buffer.from('{"id": 1}'), 'MISSING_SCHEMA -: the value is JSON text, not Avro'],
      [raw(), 'MALFORMED_BODY -: the value is empty'],
      [raw(0, 0), 'MALFORMED_BODY -: the value is truncated'],
      [raw(9, 0, 0, 0, 1, 0), 'MISSING_SCHEMA -: the value starts with an unknown magic byte'],
      [framed(999, body(1)), 'MISSING_SCHEMA -: the registry has no schema with the id 999'],
      [refund(1), "SCHEMA_MISMATCH -: the event's type is record Refund, but the dataset holds Order records"],
    ]
    const { fields, letters, causes } = await land(
      lake,
      bad.flatMap(([value], at) => [value, good(`n${at}`)]),
    )

    expect(causes).toEqual(bad.map(([, cause], at) => expect.stringContaining(`${at * 2} ${cause}`)))
    expect(letters.map(({ value }) => value)).toEqual(bad.map(([value]) => value.toString('base64')))
    expect(letters[0].cause).toMatchObject({ schemaId: String(order.id), byte: 5 })
    const rest = { items: [{ qty: '7', gift: true }], tags: [['k', 'B']], gaps: [], price: '12.34', at: '5000' }
    expect(fields).toEqual(bad.map((_, at) => ({ customer: { name: `n${at}` }, ...rest })))
  })

  it('leaves nothing in a dictionary, a bound or the schema', async () => {
    const lake = await createLake({ dataset: { compression: 'none' } })
    const fields = { name: 'string', tags: array('string'), n: 'long', ok: 'boolean' }
    const wider = rawWriter(lake, record('Event', { ...fields, extra: 'long' }))
    const event = rawWriter(lake, record('Event', fields))
    const good = event('m', 1, 'm', 0, 5, raw(1))
    const bad = ['a-secret', 'z-secret'].map((text, at) => event(text, 2, text, text, 0, at * 1000, raw(9)))
    const { rows } = await land(lake, [good, bad[0], good, good, wider('m', 0, 5, raw(1)), bad[1]])

    const table = await lake.table()
    const [file, ...others] = table.files.values()
    expect([rows.length, others.length, 'extra' in rows[0]]).toEqual([3, 0, false])
    expect(readFileSync(join(lake.path(), file.path), 'latin1')).not.toContain('secret')
    const bounds = { name: 'm', n: 5 }
    expect(JSON.parse(file.stats)).toMatchObject({ minValues: bounds, maxValues: bounds })
  })

  it('is blamed on its own schema and field, among events of other schemas', async () => {
    const lake = await createLake()
    const older = rawWriter(lake, record('Event', { name: 'string' }))
    const newer = rawWriter(lake, record('Event', { ok: 'boolean', name: 'string' }))
    const good = [older('a'), newer(raw(1), 'b'), older('c'), newer(raw(0), 'd'), older('e')]
    const { rows, letters } = await land(lake, [...good, newer(raw(7), 'f'), ...good, older(9), ...good])

    const causes = letters.map(({ offset, cause }) => [Number(offset), cause.schemaId, cause.path, cause.byte])
    expect(causes).toEqual([
      [5, `${newer.id}`, 'ok', 5],
      [11, `${older.id}`, 'name', 5],
    ])
    const expected = [...'abcde'].map((name, at) => [name, `${(at % 2 ? newer : older).id}`])
    expect(rows.map(({ name, _schema_id }) => [name, _schema_id])).toEqual([...expected, ...expected, ...expected])
  })

  it('is one with the same key twice in a map that lands as JSON', async () => {
    const lake = await createLake()
    const node = rawWriter(lake, record('Node', { counts: map('int'), next: ['null', 'Node'] }))
    const { fields, causes } = await land(
      lake,
      [...'ab'].map((key) => node(0, 1, 2, 'a', 1, key, 2, 0, 0)),
    )
    expect(causes).toEqual(['0 MALFORMED_BODY next: map has the same key twice'])
    expect(fields).toEqual([{ counts: [], next: '{"counts":{"a":1,"b":2},"next":null}' }])
  })

  it('is one that is too large or too deep, and not one just inside the limits', async () => {
    const lake = await createLake()
    const node = rawWriter(lake, record('Node', { gaps: array('null'), next: ['null', 'Node'] }))
    const chain = (length) => node(Buffer.alloc(length * 2, raw(0, 2)), 0, 0)
    const { rows, causes } = await land(
      lake,
      [
        chain(LIMITS.valueDepth - 1),
        chain(1_000_000),
        node(Buffer.alloc(LIMITS.eventBytes)),
        node(LIMITS.emptyItems, 0, 0),
      ],
      { columns: ['_offset'] },
    )
    expect(rows).toEqual([{ _offset: '0' }, { _offset: '3' }])
    expect(causes).toEqual([
      '1 LIMIT_EXCEEDED next: record Node nests more than 1000 levels deep',
      '2 LIMIT_EXCEEDED -: the value is larger than 64 MiB',
    ])
  })
})
