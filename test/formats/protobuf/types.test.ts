import { expect, it } from 'vitest'
import { describeType } from '../../../src/engine/types.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { columnTypes, land, pin, record } from '../avro/helpers.ts'
import { sluice } from '../registry/helpers.ts'
import { message, proto3, protoWriter, tag } from './helpers.ts'

const base64 = (fields) => message(fields).toString('base64')

async function described(lake) {
  const columns = Object.entries(await columnTypes(lake)).filter(([name]) => !name.startsWith('_'))
  return Object.fromEntries(columns.map(([name, type]) => [name, describeType(type)]))
}

describeWithPython('Protobuf', () => {
  it('has a column for each type, which DuckDB and delta-rs read', async () => {
    const lake = await createLake()
    const write = protoWriter(
      lake,
      proto3(`message All {
        // How many.
        uint32 count = 1; uint64 big = 2; Kind kind = 3; optional int32 maybe = 4;
        oneof choice { string text = 5; All again = 6; }
        map<int32, string> names = 7; repeated sint64 list = 8;
        google.protobuf.Timestamp at = 9; google.protobuf.StringValue note = 10; google.protobuf.Struct extra = 11;
        google.protobuf.Any any = 12; google.type.Date day = 13; google.type.Money cost = 14;
        confluent.type.Decimal price = 15 [(confluent.field_meta) = { params: [{ key: "precision", value: "6" }, { key: "scale", value: "2" }] }];
        confluent.type.Decimal free = 16; google.protobuf.Empty flag = 17;
        enum Kind { NONE = 0; SOME = 1; }
      }`),
    )
    const decimal = { 1: Buffer.of(0xfe, 0xd4), 3: 1 }
    const full = write({
      ...{ 1: 2 ** 32 - 1, 2: 2n ** 64n - 1n, 3: 9, 4: 0, 6: { 2: 5, 3: 1, 6: { 5: 'in' } } },
      ...{ 7: [{ 1: -1, 2: 'a' }, { 2: 'b' }, { 1: -1, 2: 'c' }], 8: [Buffer.of(1, 2), 3] },
      ...{ 9: { 1: -1, 2: 1002 }, 10: {}, 11: { 1: { 1: 'k', 2: { 6: { 1: [{ 4: 1 }, { 1: 0 }] } } } } },
      ...{
        12: { 1: 'u', 2: 'v' },
        13: { 1: 1970, 2: 2, 3: 1 },
        14: { 1: 'EUR', 2: 3 },
        15: decimal,
        16: decimal,
        17: {},
      },
    })
    const { fields, causes } = await land(lake, [full, write()])
    expect(causes).toEqual([])
    expect(await described(lake)).toMatchObject({
      ...{ count: 'long', big: 'decimal(20,0)', kind: 'string', again: 'string', names: 'map<long, string>' },
      ...{ at: 'timestamp', note: 'string', day: 'date', price: 'decimal(6,2)', free: 'string' },
    })
    expect((await lake.table()).schema.fields[0].metadata).toEqual({ 'sluice.fieldNumber': 1, comment: 'How many.' })
    const absent = Object.fromEntries(Object.keys(fields[0]).map((name) => [name, null]))
    expect(fields).toEqual([
      {
        ...{ count: '4294967295', big: '18446744073709551615', kind: '9', maybe: '0', text: null },
        again: '{"big":"5","kind":"SOME","again":{"text":"in"}}',
        names: [
          ['-1', 'c'],
          ['0', 'b'],
        ],
        ...{ list: ['-1', '1', '-2'], at: '-999999', at_nanos: 2, note: '', extra: '{"k":[true,null]}', day: 31 },
        ...{ any: { type_url: 'u', value: 'dg==' }, cost: { currency_code: 'EUR', units: '3', nanos: '0' } },
        ...{ price: '-30.00', free: '-30.0', flag: { _unknown: null } },
      },
      { ...absent, count: '0', big: '0', kind: 'NONE', names: [], list: [] },
    ])
    expect(await lake.rows({ reader: 'duckdb' })).toMatchObject(fields)
  })

  it("reads proto2's groups, extensions and closed enums", async () => {
    const lake = await createLake()
    const write = protoWriter(
      lake,
      `message Old {
        required int32 id = 1; optional string name = 2 [default = "x"]; optional Kind kind = 3;
        repeated group LineItem = 4 { optional int32 constructor = 1; }
        extensions 100 to 200;
      }
      enum Kind { FIRST = 4; }
      extend Old { optional string name = 100; }`,
    )
    const { fields, causes } = await land(lake, [
      write({ 1: 7, 3: 5, 100: 'more' }, tag(4, 3), { 1: 8 }, tag(4, 4), tag(4, 3), tag(4, 4)),
      write({ 2: 'no id' }),
    ])
    const lineitem = [{ constructor: '8' }, { constructor: null }]
    expect(fields).toEqual([{ id: '7', name: null, kind: '5', lineitem, name_100: 'more' }])
    expect(causes).toEqual(['1 MALFORMED_BODY id: the event lacks this field, which its schema requires'])
  })

  it('follows fields by number, widens their types, and lets an empty message gain fields', async () => {
    const lake = await createLake()
    const first = protoWriter(
      lake,
      proto3('message E { string a = 1; string b = 2; float f = 3; M m = 4; message M {} }'),
    )
    await land(lake, [first({ 1: 'one', 2: 'two', 4: {} }, tag(3, 5), Buffer.from(Float32Array.of(1.5).buffer))])
    const second = protoWriter(
      lake,
      proto3('message E { string b = 1; int32 a = 5; double f = 3; M m = 4; message M { bool on = 1; } }'),
    )
    const third = protoWriter(lake, proto3('message E { int64 b = 1; }'), { subject: 'other' })
    const { fields, causes } = await land(lake, [
      second({ 1: 'uno', 4: { 1: 1 }, 5: 5 }, tag(3, 1), Buffer.from(Float64Array.of(0.1).buffer)),
      third(),
    ])
    expect(fields).toEqual([
      { a: 'one', b: 'two', f: 1.5, m: { _unknown: null, on: null }, a_2: null },
      { a: 'uno', b: null, f: 0.1, m: { _unknown: null, on: true }, a_2: '5' },
    ])
    expect(causes).toEqual(["2 SCHEMA_MISMATCH b: int64 does not fit the table's string column"])
  })

  it('keeps unknown fields in the struct that had them, from the first good event that has any', async () => {
    const lake = await createLake()
    const write = protoWriter(
      lake,
      proto3('message E { string id = 2; repeated P ps = 4; P p = 5; message P { int32 n = 1; } }'),
    )
    await land(lake, [write({ 2: 'a' }), write({ 9: 1 }, Buffer.of(0x12, 1, 0xff))])
    expect(await columnTypes(lake)).not.toHaveProperty('_unknown')
    const { fields } = await land(lake, [write({ 2: 'b' }), write({ 1: 1, 2: 'c', 3: 'x', 4: [{ 1: 1 }, { 7: 7 }] })])
    expect(fields.slice(1)).toEqual([
      { id: 'b', ps: [], p: null, _unknown: null },
      {
        id: 'c',
        ps: [
          { n: '1', _unknown: null },
          { n: '0', _unknown: base64({ 7: 7 }) },
        ],
        p: null,
        _unknown: base64({ 1: 1, 3: 'x' }),
      },
    ])
  })

  it("keeps them in a map's values too, in a table that delta-rs still reads", async () => {
    const lake = await createLake()
    const write = protoWriter(lake, proto3('message E { map<string, P> ps = 1; message P { int32 n = 1; } }'))
    await land(lake, [write({ 1: { 1: 'a', 2: { 1: 1 } } })])
    const { fields } = await land(lake, [write({ 1: { 1: 'b', 2: { 7: 7 } } })])
    expect(fields).toEqual([
      { ps: [['a', { n: '1', _unknown: null }]] },
      { ps: [['b', { n: '0', _unknown: base64({ 7: 7 }) }]] },
    ])
  })

  it('compacts maps whose keys are not strings', async () => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 1 } } })
    const write = protoWriter(lake, proto3('message E { map<uint64, bool> a = 1; map<bool, string> b = 2; }'))
    const { fields } = await land(lake, [
      write({ 1: { 1: 2n ** 63n }, 2: { 1: 1 } }),
      write({ 1: [{ 1: 1 }, { 2: 1 }] }),
    ])
    expect(fields[0]).toEqual({ a: [[`${2n ** 63n}`, false]], b: [[true, '']] })
    expect(await sluice(lake, 'compact --yes')).toMatchObject({ status: 0 })
    expect((await lake.table()).files.size).toBe(1)
    expect(await lake.rows()).toMatchObject(fields)
  })

  it("fills a pinned schema's columns by name", async () => {
    const lake = await createLake()
    pin(lake, record('E', { id: 'string', n: 'int', gone: ['null', 'long'] }))
    const write = protoWriter(lake, proto3('message E { int64 n = 1; string id = 2; string secret = 3; }'))
    const events = [write({ 1: 5, 2: 'a' }), write({ 2: 'b', 3: 's' }), write({ 2: 'c', 9: 1 }), write({ 1: 2 ** 40 })]
    const { fields, letters } = await land(lake, events)
    expect(fields).toEqual([{ id: 'a', n: 5, gone: null }])
    expect(letters.map(({ cause }) => [cause.kind, cause.path])).toEqual([
      ['unknown-field', 'secret'],
      ['unknown-number', undefined],
      ['type-mismatch', 'n'],
    ])
    lake.json.datasets[0].unknownFields = 'ignore'
    expect((await land(lake, events.slice(1, 3))).fields.map(({ id }) => id)).toEqual(['a', 'b', 'c'])
  })

  it('partitions by a field, and by a timestamp', async () => {
    const partitionBy = [
      { type: 'identity', source: 'p.country' },
      { type: 'year', source: 'at' },
    ]
    const lake = await createLake({ dataset: { partitionBy } })
    const write = protoWriter(
      lake,
      proto3('message E { P p = 1; google.protobuf.Timestamp at = 2; } message P { string country = 1; }'),
    )
    await land(lake, [write({ 1: { 1: 'SE' }, 2: { 1: 1_750_000_000 } }), write({ 2: {} })])
    const files = [...(await lake.table()).files.values()]
    expect(files.map(({ partitionValues }) => Object.values(partitionValues)).sort()).toEqual([
      [null, '1970'],
      ['SE', '2025'],
    ])
  })
})
