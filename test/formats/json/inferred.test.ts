import { expect, it } from 'vitest'
import { INFERRED_FIELDS } from '../../../src/formats/json/keys.ts'
import { describeWithPython } from '../../support/python.ts'
import { land as landMessages } from '../avro/helpers.ts'
import { jsonLake, land, typesOf } from './helpers.ts'

describeWithPython('JSON without a schema', () => {
  it('gives each key a column, in any order and spacing, and keeps all 64 bits', async () => {
    const lake = await jsonLake()
    const { fields, causes, rows } = await land(lake, [
      '{"id":9223372036854775807,"price":0.1,"ok":true,"name":"\\u00e9\\ud83d\\ude00\\n","big":18446744073709551615}',
      '\ufeff { "ok" : false ,\r\n "id" : -9223372036854775808 , "n\\u0061me" : "é" , "price" : 3 }\n',
      '{"items":[{"sku":"a"},null,{"qty":2,"sku":"b"},{}],"id":1.0e3,"mixed":[1,"a"],"none":{},"ID":"x","a b":[[1],[]]}',
    ])
    expect(causes).toEqual([])
    expect(await typesOf(lake)).toEqual({
      ...{ id: 'long', price: 'double', ok: 'boolean', name: 'string', big: 'decimal(20,0)' },
      ...{ items: 'array<struct<sku: string, qty: long>>', mixed: 'array<string>', none: 'struct<_rest: string>' },
      ...{ ID_2: 'string', a_b: 'array<array<long>>' },
    })
    const item = (sku, qty) => ({ sku, qty })
    expect(fields).toMatchObject([
      { id: '9223372036854775807', price: 0.1, ok: true, name: 'é😀\n', big: '18446744073709551615', items: null },
      { id: '-9223372036854775808', price: 3, ok: false, name: 'é', big: null, none: null },
      {
        ...{ id: '1000', ID_2: 'x', mixed: ['1', '"a"'], none: { _rest: null }, a_b: [['1'], []] },
        items: [item('a', null), null, item('b', '2'), item(null, null)],
      },
    ])
    expect(rows[0]._schema_id).toBe('json')
  })

  it('makes one letter of each bad event, with its field and byte, and lands the neighbours', async () => {
    const lake = await jsonLake()
    const bad = [
      ['{"a":"x', 'a', 5, 'cut short'],
      ['{"n":1', undefined, 6, 'cut short'],
      [Buffer.from('{"a":"\xc3("}', 'latin1'), 'a', 5, 'not valid UTF-8'],
      ['{"a":"\\x"}', 'a', 6, 'invalid escape'],
      ['{"a":"\\ud800"}', 'a', 6, 'lone surrogate'],
      ['{"a":"\t"}', 'a', 6, 'control character'],
      ['{"a":"x","\\u0061":"y"}', 'a', 18, 'same key twice'],
      ['{"fresh":{"k":1,"k":1}}', 'fresh.k', 20, 'same key twice'],
      ['{"n":01}', 'n', 5, 'number is malformed'],
      ['{"n":NaN}', 'n', 5, 'where a value belongs'],
      ['{"n":1,}', undefined, 7, 'where a key'],
      ['{"n":1}{"n":2}', undefined, 7, 'more text follows'],
      ['hello', undefined, 0, 'where a value belongs'],
      ['[{"n":1}]', undefined, 0, 'an array does not fit a row, which takes an object'],
      ['{"d":1e999}', 'd', 5, "a number (double) does not fit the table's double column exactly"],
      ['{"d":1e-999}', 'd', 5, 'exactly'],
      ['{"d":9007199254740993}', 'd', 5, "an integer (long) does not fit the table's double column exactly"],
      [`{"huge":${'1'.repeat(50)}}`, 'huge', 8, 'an integer of over 38 digits'],
      ['{"n":"1"}', 'n', 5, `a string does not fit the table's long column; run sluice widen`],
      [`{"deep":${'['.repeat(100_000)}`, expect.stringMatching(/^deep\[]/), expect.any(Number), 'levels deep'],
      [`{"${'k'.repeat(1001)}":1}`, undefined, 1, 'more than 1000 characters'],
    ]
    const good = { a: 'x', n: 1, d: 0.5 }
    const { fields, letters } = await land(lake, [good, ...bad.flatMap(([text]) => [text, good])])
    expect(letters.map(({ cause }) => [cause.path, cause.byte, cause.message])).toEqual(
      bad.map(([, path, byte, words]) => [path, byte, expect.stringContaining(words)]),
    )
    expect(fields).toEqual(Array(bad.length + 1).fill({ a: 'x', n: '1', d: 0.5 }))
  })

  it('keeps a value of another kind in _rest, if the config says so', async () => {
    const lake = await jsonLake({ typeConflicts: 'keep' })
    const { fields, causes } = await land(lake, [
      { n: 1, tags: [['a']], items: [{ qty: 1 }] },
      '{"tags":[["b"],["c",3]], "n": "n/a","items":[{"qty":2},{"qty":[]}]}',
      { n: 3, tags: [['d']], items: [{ qty: 4 }, 5] },
    ])
    expect(causes).toEqual([])
    expect(fields).toEqual([
      { n: '1', tags: [['a']], items: [{ qty: '1', _rest: null }], _rest: null },
      {
        ...{ n: null, tags: null, _rest: '{"tags":[["b"],["c",3]],"n": "n/a"}' },
        items: [
          { qty: '2', _rest: null },
          { qty: null, _rest: '{"qty":[]}' },
        ],
      },
      { n: '3', tags: [['d']], items: null, _rest: '{"items":[{"qty":4},5]}' },
    ])
  })

  it('stops adding columns for an object that is used as a map', async () => {
    const lake = await jsonLake()
    const keys = (from, count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`k${from + at}`, at]))
    const { fields, causes } = await land(lake, [
      { scores: keys(0, INFERRED_FIELDS.nested + 1) },
      { scores: { x: 'y', k1: 7, z: [null] }, later: true },
      '{"scores":{"x":1,"x":2}}',
    ])
    expect(Object.keys(fields[0].scores)).toHaveLength(INFERRED_FIELDS.nested + 1)
    expect(fields).toMatchObject([
      { scores: { k199: '199', _rest: '{"k200":200}' } },
      { scores: { k0: null, k1: '7', _rest: '{"x":"y","z":[null]}' }, later: true },
    ])
    expect(causes).toEqual(['2 MALFORMED_BODY scores: the JSON is invalid: an object has the same key twice'])
  })

  it('reads events that have a schema id by their schema', async () => {
    const lake = await jsonLake()
    const write = lake.writer({ type: 'record', name: 'Order', fields: [{ name: 'id', type: 'long' }] })
    const { fields, causes } = await land(lake, [{ id: 1 }, write({ id: 2 }), { id: 3 }, { id: 4 }, write({ id: 5 })])
    expect(causes).toEqual([])
    expect(fields.map(({ id }) => id)).toEqual(['1', '2', '3', '4', '5'])
  })

  it('decodes keys', async () => {
    const lake = await jsonLake({ key: 'decoded' })
    const keys = ['{"id":1}', null, '{"shop":"a","id":2}', '{"id":', '"text"']
    const events = keys.map((key) => ({ key: key && Buffer.from(key), value: Buffer.from('{}') }))
    const { rows, causes } = await landMessages(lake, events)
    expect(rows.map(({ _key }) => _key)).toEqual([{ id: '1', shop: null }, null, { id: '2', shop: 'a' }])
    expect(causes).toEqual([
      '3 MALFORMED_BODY _key.id: the JSON is invalid: it is cut short',
      expect.stringMatching(/^4 SCHEMA_MISMATCH _key: a string does not fit the table's struct column.* sluice widen$/),
    ])
  })
})
