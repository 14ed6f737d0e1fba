import { expect, it } from 'vitest'
import { parseSchema } from '../../../src/formats/formats.ts'
import { checkTable } from '../../../src/operations/check/check-table.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, decimal, enumOf, logical, map, pin, record, withDefault } from '../avro/helpers.ts'
import { expectAsPythonReads, jsonLake, land, object, schemaWriter, serializedByConfluent, typesOf } from './helpers.ts'

const [string, integer] = [{ type: 'string' }, { type: 'integer' }]

describeWithPython('JSON with a JSON Schema', () => {
  it('takes its columns from the schema and its references, and infers the keys that it lacks', async () => {
    const lake = await createLake()
    schemaWriter(lake, { $defs: { place: object({ city: string }) } }, { subject: 'places' })
    const schema = object(
      {
        id: integer,
        total: { type: ['number', 'null'] },
        at: { type: 'string', format: 'date-time' },
        day: { anyOf: [{ type: 'null' }, { type: 'string', format: 'date' }] },
        kind: { enum: ['a', 'b'] },
        place: { $ref: 'places.json#/$defs/place' },
        counts: { type: 'object', additionalProperties: integer },
        payment: { oneOf: [object({ card: string }), object({ iban: string })] },
        either: { type: ['string', 'integer'] },
        parent: { $ref: '#' },
      },
      { title: 'Order' },
    )
    const write = schemaWriter(lake, schema, { references: [{ name: 'places.json', subject: 'places', version: 1 }] })
    const { fields, causes, rows } = await land(lake, [
      write({ id: 1, total: 2, at: '1970-01-01T01:00:01.000000007+01:00', day: '1970-01-03', place: { city: 'x' } }),
      write({ counts: { a: 1, b: null }, payment: { iban: 'i' }, either: 5, parent: { id: 1 }, place: { zip: 7 } }),
      write({ at: 'noon' }),
    ])
    expect(await typesOf(lake)).toEqual({
      ...{ id: 'long', total: 'double', at: 'timestamp', at_nanos: 'integer', day: 'date', kind: 'string' },
      ...{ place: 'struct<city: string, zip: long>', counts: 'map<string, long>', either: 'string', parent: 'string' },
      payment: 'struct<card: string, iban: string>',
    })
    expect(fields).toMatchObject([
      { id: '1', total: 2, at: '1000000', at_nanos: 7, day: 2, place: { city: 'x', zip: null } },
      {
        ...{ payment: { card: null, iban: 'i' }, either: '5', parent: '{"id":1}', place: { city: null, zip: '7' } },
        counts: Object.entries({ a: '1', b: null }),
      },
    ])
    expect(rows[0]._schema_id).toBe(String(write.id))
    expect(causes).toEqual([expect.stringContaining('at: a string that is not an ISO 8601 time with an offset')])
  })

  it('drops the keys that the schema lacks only when told to, and follows a new version under another title', async () => {
    const lake = await createLake({ dataset: { unknownFields: 'ignore' } })
    const first = schemaWriter(lake, object({ id: integer }, { title: 'Order' }))
    const second = schemaWriter(lake, object({ id: integer, note: string }, { title: 'An order' }))
    const { fields } = await land(lake, [first({ extra: [1], id: 1 }), second({ note: 'n', extra: 2 })])
    expect(fields).toEqual([
      { id: '1', note: null },
      { id: null, note: 'n' },
    ])
  })

  it("reads Confluent's serializer, with ids in headers", async () => {
    const lake = await createLake({ dataset: { key: 'decoded' } })
    lake.registry.behaviour.guids = true
    const messages = await serializedByConfluent(lake.registry.url, 'events', 'header')
    lake.send(messages)
    await lake.catchUp()
    await expectAsPythonReads(lake, messages)
  })

  it('lets check foresee its columns, and a version that does not fit them', async () => {
    const lake = await createLake()
    await land(lake, [schemaWriter(lake, object({ id: integer }))({ id: 1 })])
    const report = async (schema) => {
      const type = parseSchema({ format: 'json', text: JSON.stringify(schema), references: [] })
      const { rows } = await lake.at().sinkOptions()
      return checkTable('events', await lake.table(), rows.shape, [{ source: 'v2', type }])
    }
    expect(await report(object({ id: integer, note: string }))).toMatchObject({
      changes: ['new column note (string)'],
      problems: [],
    })
    expect((await report(object({ id: string }))).problems).toEqual([
      "events written with v2 would fail: id: string does not fit the table's long column",
    ])
  })

  it('names a reference that nothing defines', async () => {
    const lake = await createLake()
    const { letters } = await land(lake, [schemaWriter(lake, object({ a: { $ref: 'lost.json' } }))({})])
    expect(letters[0].cause).toMatchObject({ kind: 'unusable-schema', message: expect.stringContaining('lost.json') })
  })
})

describeWithPython("Connect's envelope", () => {
  const struct = (fields) => ({
    type: 'struct',
    name: 'shop.Order',
    fields: Object.entries(fields).map(([field, type]) => ({ field, optional: true, ...type })),
  })
  const named = (type, name, parameters?) => ({ type, name, parameters })
  const DECIMAL = 'org.apache.kafka.connect.data.Decimal'

  it('lands the payload with the types that Connect and Debezium mean', async () => {
    const lake = await jsonLake()
    const schema = struct({
      id: { type: 'int32' },
      ratio: { type: 'float' },
      blob: { type: 'bytes' },
      price: named('bytes', DECIMAL, { scale: '2', 'connect.decimal.precision': '9' }),
      amount: named('bytes', DECIMAL, { scale: '1' }),
      at: named('int64', 'org.apache.kafka.connect.data.Timestamp'),
      local: named('int64', 'io.debezium.time.MicroTimestamp'),
      day: named('int32', 'io.debezium.time.Date'),
      tags: { type: 'map', keys: string, values: { type: 'int8' } },
      pairs: { type: 'map', keys: { type: 'int32' }, values: string },
    })
    const payloads = [
      { id: 1, ratio: 0.5, blob: 'AQI=', price: '/2o=', amount: 'AQA=', at: 1000, local: 5, day: 3, tags: { a: 1 } },
      { id: 2, ratio: 'NaN', price: 12.5, amount: 0.5, pairs: [[1, 'a']] },
      { id: 3, price: 0.001 },
    ]
    const { fields, causes } = await land(lake, [
      ...payloads.map((payload) => ({ schema, payload })),
      { payload: { id: 4 }, schema },
      { id: 5 },
      { schema: null, payload: { id: 6 } },
      { id: 7 },
      { payload: { id: 8 }, schema: null },
      { schema: 'v1', payload: 'p', id: 9 },
      { schema, payload: { id: 10 } },
      { id: 11 },
      { schema, payload: { id: 12 } },
    ])
    expect(await typesOf(lake)).toEqual({
      ...{ id: 'long', ratio: 'float', blob: 'binary', price: 'decimal(9,2)', amount: 'string', at: 'timestamp' },
      ...{ local: 'timestamp_ntz', day: 'date', tags: 'map<string, long>', pairs: 'string' },
      ...{ schema: 'string', payload: 'string' },
    })
    expect(fields.map(({ id }) => Number(id))).toEqual([1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12])
    expect(fields.slice(0, 2)).toMatchObject([
      { ratio: 0.5, blob: 'AQI=', price: '-1.50', amount: '25.6', at: '1000000', local: '5', day: 3 },
      { ratio: 'NaN', price: '12.50', amount: '0.5', pairs: '[[1,"a"]]' },
    ])
    expect(causes).toEqual([expect.stringMatching(/^2 SCHEMA_MISMATCH price: .* decimal\(9,2\) column exactly/)])
  })
})

describeWithPython('JSON under a pinned Avro schema', () => {
  const schema = record('Order', {
    id: 'int',
    note: ['null', 'string'],
    tags: withDefault(array('string'), ['new']),
    blob: withDefault('bytes', '\u00ff'),
    kind: withDefault(enumOf('AB'), 'A', { aliases: ['sort'] }),
    price: ['null', decimal(30, 2)],
    at: ['null', logical('long', 'timestamp-millis')],
    either: ['null', 'long', 'string', map('int')],
  })

  it('follows its types, defaults and aliases, and refuses what it does not allow', async () => {
    const lake = await jsonLake()
    pin(lake, schema)
    const { fields, letters } = await land(lake, [
      { id: 1 },
      '{"id":2,"tags":[],"sort":"B","price":-12345678901234567890.5,"at":1500,"either":"x","blob":"AQ=="}',
      { id: 3, price: -0.25, at: '1970-01-01T00:00:02Z', either: { k: 1 } },
      ...[{}, { id: null }, { id: 2 ** 31 }, { id: 1, kind: 'C' }, { id: 1, more: 1 }, { id: 1, either: true }],
    ])
    const either = (branch) => ({ long: null, string: null, map: null, ...branch })
    expect(fields).toMatchObject([
      { id: 1, note: null, tags: ['new'], blob: '/w==', kind: 'A', price: null, either: null },
      { tags: [], kind: 'B', price: '-12345678901234567890.50', at: '1500000', either: either({ string: 'x' }) },
      { price: '-0.25', at: '2000000', either: either({ map: [['k', 1]] }) },
    ])
    expect(letters.map(({ cause }) => `${cause.path} ${cause.kind}`)).toEqual([
      ...['id missing-field', 'id type-mismatch', 'id type-mismatch', 'kind unknown-symbol'],
      ...['more unknown-field', 'either type-mismatch'],
    ])
  })

  it('drops unknown keys when told to', async () => {
    const lake = await jsonLake()
    pin(lake, record('Order', { id: 'int' }), { unknownFields: 'ignore' })
    const { fields, causes } = await land(lake, ['{"a":{"b":[1]},"id":1,"c":2}', '{"a":1 "id":2}', '{"a":1,"id":3}'])
    expect(fields).toEqual([{ id: 1 }, { id: 3 }])
    expect(causes).toHaveLength(1)
  })
})
