import { mkdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { paste } from '../../operations/letters/helpers.ts'
import { createLake, framed } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { land, raw, record } from '../avro/helpers.ts'
import { checkReport } from '../registry/helpers.ts'
import { message, proto3, protoWriter, serializedByConfluent, unlikePython } from './helpers.ts'

const SEVERAL = proto3(
  'message A { string a = 1; } enum Skipped { S = 0; } message B { string b = 1; message C { string c = 1; } }',
)

describeWithPython('Protobuf from the registry', () => {
  it("reads Confluent's serializer, with descriptors in the registry, and ids and indexes in headers", async () => {
    const lake = await createLake({ dataset: { key: 'decoded' } })
    lake.registry.behaviour.guids = true
    lake.send(await serializedByConfluent(lake.registry.url, 'events', 'header'))
    await lake.catchUp()
    expect(await unlikePython(lake)).toEqual([])
  })

  it('gives each message its table under {record}, by its indexes', async () => {
    const lake = await createLake({ dataset: { name: 'events/{record}' } })
    const { indexed } = protoWriter(lake, SEVERAL)
    const [a, b, c, oldB] = [[0], [2, 2], [4, 2, 0], [1, 1]]
    lake.send(
      [a, a, b, b, c, a, oldB, c, [2, 4], [0x80]].map((indexes, at) => indexed(indexes, at < 9 ? { 1: `${at}` } : {})),
    )
    await lake.catchUp()
    const values = async (name) =>
      (await lake.rows({ table: `events/shop.${name}` })).map((row) => row[name.at(-1).toLowerCase()])
    expect(await Promise.all(['A', 'B', 'B.C'].map(values))).toEqual([
      ['0', '1', '5'],
      ['2', '3', '6'],
      ['4', '7'],
    ])
    expect((await lake.letters('events/_home-table')).map(({ cause }) => cause.message)).toEqual([
      expect.stringContaining("no message has the event's message indexes"),
      expect.stringContaining('its id is not followed by the indexes of a message'),
    ])
  })

  it("keeps to the table's message among versions, formats and other messages", async () => {
    const lake = await createLake()
    const avro = lake.writer(record('B', { b: 'string' }), 'other')
    const first = protoWriter(lake, SEVERAL)
    const second = protoWriter(lake, proto3('message Z {} message B { string b = 1; int32 n = 2; }'))
    const { fields, causes } = await land(lake, [
      first.indexed([2, 2], { 1: 'p' }),
      avro({ b: 'q' }),
      second.indexed([2, 2], { 1: 'r', 2: 1 }),
      first.indexed([2, 2], { 1: 's' }),
      first({ 1: 'other' }),
      avro({ b: 't' }),
      first.indexed([2, 2], { 1: 'u' }),
    ])
    expect(fields.map(({ b, n }) => b + (n ?? ''))).toEqual(['p', 'q', 'r1', 's', 't', 'u'])
    expect(causes).toEqual([expect.stringContaining("4 SCHEMA_MISMATCH -: the event's type is message shop.A")])
  })

  it("reads the names that Apicurio's serializers write in place of indexes", async () => {
    const lake = await createLake()
    lake.json.schemaRegistry.flavor = 'apicurio'
    lake.json.datasets[0].schemaOverrides = { 7: lake.file('several.proto', SEVERAL) }
    lake.registry.intercept(() => ({ status: 404, body: { name: 'ArtifactNotFoundException' } }))
    const headers = [{ key: 'apicurio.protobuf.type', value: Buffer.from('B') }]
    const { fields, causes } = await land(lake, [
      framed(7, Buffer.concat([raw(3), message({ 1: 'B' }), message({ 1: 'ref' })])),
      { value: framed(7, message({ 1: 'header' })), headers },
      framed(7, Buffer.concat([raw(2, 2), message({ 1: 'indexes' })])),
      framed(7, message({ 1: 'nothing' })),
    ])
    expect(fields).toEqual([{ b: 'ref' }, { b: 'header' }, { b: 'indexes' }])
    expect(causes).toEqual([expect.stringContaining('nothing says which of its messages is meant')])
  })

  it('lets a plugin decode, change and return a value', async () => {
    const parser = `export default () => ({ parse(event, { decode }) {
      const { schema, value } = decode(event)
      if (value.id === 'bad') return { schema, value: { ...value, extra: 1 } }
      return { schema, value: { ...value, id: JSON.stringify([value.kind, value.note, typeof value.big]), at: new Date(1) } }
    } })`
    const lake = await createLake()
    lake.json.datasets[0].parser = { module: lake.file('parser.mjs', parser) }
    const write = protoWriter(
      lake,
      proto3(`message E { string id = 1; uint64 big = 2; K kind = 3; google.protobuf.StringValue note = 4;
        map<bool, bytes> m = 5; google.protobuf.Timestamp at = 6; enum K { Z = 0; } }`),
    )
    const { fields, causes } = await land(lake, [
      write({ 2: 2n ** 63n, 4: { 1: 'n' }, 5: { 1: 1, 2: 'v' }, 9: 1 }),
      write({ 1: 'bad' }),
    ])
    expect(fields).toEqual([
      {
        id: '["Z","n","bigint"]',
        big: `${2n ** 63n}`,
        kind: 'Z',
        note: 'n',
        m: [[true, 'dg==']],
        at: '1000',
        _unknown: 'SAE=',
      },
    ])
    expect(causes).toEqual(['1 SCHEMA_MISMATCH -: the value has a key that the schema lacks'])
  })

  it("replays JSON by Protobuf's mapping", async () => {
    const lake = await createLake()
    const write = protoWriter(
      lake,
      proto3('message E { int64 order_id = 1; google.protobuf.Timestamp at = 2; google.protobuf.Value any = 3; }'),
    )
    await land(lake, [
      write({ 1: 1 }),
      Buffer.from('{"orderId": "9007199254740993", "at": "1970-01-01T01:00:00.5+01:00", "any": {"a": [null, 1]}}'),
    ])
    expect((await paste(lake, 'sluice dlq replay --transform builtin:json --yes')).out).toContain('1 landed')
    expect((await lake.rows())[1]).toMatchObject({ order_id: '9007199254740993', at: '500000', any: '{"a":[null,1]}' })
  })
})

describeWithPython('Protobuf from files', () => {
  async function lakeWithFiles(parser) {
    const lake = await createLake({
      dataset: { key: 'decoded', parser: { type: 'protobuf', file: 'protos/shop/order.proto', ...parser } },
    })
    mkdirSync(join(lake.folder, 'protos/shop'), { recursive: true })
    lake.file('protos/shop/item.proto', proto3('message Item { string sku = 1; }'))
    const imports = 'import "shop/item.proto"; import "validate/validate.proto";'
    lake.file(
      'protos/shop/order.proto',
      proto3(
        `${imports} message Key { int32 id = 1; } message Order { Item item = 1 [(validate.rules).message.required = true]; }`,
      ),
    )
    return lake
  }

  it('lands bare keys and values beside those with an id, and makes a letter of what only looks like one', async () => {
    const lake = await lakeWithFiles({ message: 'shop.Order', keyMessage: 'Key' })
    const bare = (sku) => message({ 1: { 1: sku } })
    const { rows, letters } = await land(lake, [
      { key: message({ 1: 5 }), value: bare('a') },
      Buffer.alloc(0),
      Buffer.from('\0garbage'),
    ])
    expect(rows.map(({ _key, item }) => [_key, item])).toEqual([
      [{ id: '5' }, { sku: 'a' }],
      [null, null],
    ])
    expect(letters.map(({ cause }) => cause.kind)).toEqual(['unknown-schema-id'])

    lake.json.datasets[0].key = 'none'
    const write = protoWriter(lake, proto3('message Order { string note = 2; }'))
    const inHeader = { value: message({ 2: 'header' }), headers: [{ key: '__value_schema_id', value: write() }] }
    const { fields } = await land(lake, [bare('b'), write({ 2: 'prefix' }), bare('c'), inHeader])
    expect(fields.slice(2).map(({ item, note }) => item?.sku ?? note)).toEqual(['b', 'prefix', 'c', 'header'])
  })

  it.each([
    [{}, 'parser.message: ', 'has several messages'],
    [{ message: 'Ordr' }, 'parser.message: ', 'no message has the name Ordr; there are shop.Key, shop.Order'],
    [{ message: 'Order', keyMessage: 'K' }, 'parser.keyMessage: ', 'no message has'],
    [{ file: 'none.proto' }, 'parser.file: ', 'there is no such file'],
  ])('refuses %j', async (parser, key, reason) => {
    await expect((await lakeWithFiles(parser)).catchUp()).rejects.toThrow(new RegExp(`${key}.*${reason}`))
  })

  it('is set up by init, and check shows the columns', async () => {
    const lake = await lakeWithFiles({})
    const unnamed = await paste(lake, 'sluice init --no-kafka --force --proto protos/shop/order.proto')
    expect(unnamed).toMatchObject({ status: 2, err: expect.stringContaining('--message: ') })
    await paste(lake, 'sluice init --no-kafka --force --proto protos/shop/order.proto --message Order')
    lake.json = JSON.parse(readFileSync(join(lake.folder, 'sluice.json'), 'utf8'))
    const { status, datasets } = await checkReport(lake)
    expect([status, datasets[0].tables[0].columns[0].name]).toEqual([0, 'item'])
  })
})
