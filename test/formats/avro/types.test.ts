import { expect, it } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import {
  array,
  body,
  columnTypes,
  decimal,
  land,
  logical,
  map,
  pin,
  raw,
  rawWriter,
  record,
  sized,
  unscaled,
} from './helpers.ts'

const connect = (type, name, more = {}) => ({ type, 'connect.name': name, ...more })
const debezium = (type, name) => connect(type, `io.debezium.time.${name}`)
const connectDecimal = (parameters, more = {}) =>
  connect('bytes', 'org.apache.kafka.connect.data.Decimal', { 'connect.parameters': parameters, ...more })
const BIG_DECIMAL = logical('bytes', 'big-decimal')
const bigDecimal = (digits, ...scale) => sized(body(unscaled(digits), ...scale))
const LONGS = [9007199254740993n, -4503599627370497n, 2n ** 63n - 1n, -(2n ** 63n)]

describeWithPython('values that other sinks get wrong', () => {
  it.each(['delta-rs', 'duckdb'])('read back as written in %s', async (reader) => {
    const lake = await createLake()
    const node = rawWriter(
      lake,
      record('Node', {
        list: ['null', array(['null', 'string'])],
        mark: ['null', record('Mark', {})],
        prices: map(decimal(9, 2)),
        next: ['null', record('Link', { n: 'long', next: ['null', 'Link'] })],
        big: 'long',
      }),
    )
    const { fields } = await land(
      lake,
      [
        node(1, 2, 1, 'a', 0, 0, 1, 1, 'k', unscaled(-5n), 0, 1, 1, 1, LONGS[0], 1, 3, 0, LONGS[0]),
        node(1, 0, 0, 0, 0, LONGS[1]),
        node(0, 0, 0, 0, LONGS[2]),
        node(1, -1, 1, 0, 1, 0, 0, 0, 0, 0, LONGS[3]),
      ],
      { reader },
    )
    const next = { n: '1', next: '{"n":9007199254740993,"next":{"Link":{"n":3,"next":null}}}' }
    const rest = { mark: null, prices: [], next: null }
    expect(fields).toEqual([
      { list: ['a', null], mark: true, prices: [['k', '-0.05']], next, big: String(LONGS[0]) },
      { ...rest, list: [], big: String(LONGS[1]) },
      { ...rest, list: null, big: String(LONGS[2]) },
      { ...rest, list: [null, null], big: String(LONGS[3]) },
    ])
    const [{ stats }] = (await lake.table()).files.values()
    expect(stats).toMatch(new RegExp(`"minValues".*"big":${LONGS[3]},.*"maxValues".*"big":${LONGS[2]},`))
  })

  it('get the column that their logical, Connect or Debezium type calls for', async () => {
    const variable = record('io.debezium.data.VariableScaleDecimal', { scale: 'int', value: 'bytes' })
    const cases = [
      [logical('long', 'timestamp-millis'), [1643631507020], 'timestamp', '1643631507020000'],
      [logical('long', 'local-timestamp-millis'), [-1], 'timestamp_ntz', '-1000'],
      [logical('long', 'timestamp-nanos'), [LONGS[0]], 'long', String(LONGS[0])],
      [decimal(64, 2), [unscaled(1234n)], 'string', '12.34'],
      [logical('string', 'uuid'), ['as written'], 'string', 'as written'],
      [logical('string', 'timestamp-millis'), ['invalid'], 'string', 'invalid'],
      [logical('long', 'unheard-of'), [1], 'long', '1'],
      [decimal(2, 3), [1, raw(1)], 'binary', 'AQ=='],
      [connect('int', 'org.apache.kafka.connect.data.Date'), [3], 'date', 3],
      [connect('long', 'org.apache.kafka.connect.data.Timestamp'), [3], 'timestamp', '3000'],
      [connectDecimal({ scale: '2', 'connect.decimal.precision': '10' }), [unscaled(5n)], 'decimal(10,2)', '0.05'],
      [connectDecimal({ scale: '2' }), [unscaled(5n)], 'string', '0.05'],
      [connectDecimal({ scale: '-2' }), [unscaled(5n)], 'string', '500'],
      [connectDecimal({ scale: '-2' }, decimal(5, -2)), [unscaled(5n)], 'string', '500'],
      [debezium('int', 'Date'), [-3], 'date', -3],
      [debezium('long', 'Timestamp'), [3], 'timestamp_ntz', '3000'],
      [debezium('long', 'MicroTimestamp'), [3], 'timestamp_ntz', '3'],
      [debezium('long', 'NanoTimestamp'), [3000], 'timestamp_ntz', '3'],
      [debezium('long', 'MicroTime'), [3], 'long', '3'],
      [debezium('string', 'ZonedTimestamp'), ['1970-01-01T01:00:00.25+01:00'], 'timestamp', '250000'],
      [BIG_DECIMAL, [bigDecimal(-12345n, 3)], 'string', '-12.345'],
      [variable, [3, unscaled(-12345n)], 'string', '-12.345'],
    ]
    const lake = await createLake()
    const byField = (pick) => Object.fromEntries(cases.map((each, at) => [`f${at}`, each[pick]]))
    const { fields } = await land(lake, [
      rawWriter(lake, record('Row', byField(0)))(...cases.flatMap(([, parts]) => parts)),
    ])
    expect(await columnTypes(lake)).toMatchObject(byField(2))
    expect(fields).toEqual([byField(3)])
    expect((await lake.table()).schema.fields[2].metadata).toEqual({ 'sluice.logicalType': 'timestamp-nanos' })
  })

  it('land with schemas that a registry serves and stricter parsers refuse', async () => {
    const lake = await createLake()
    const fields = [
      { name: 'first-name', type: ['string', 'null'], default: null },
      { name: '1st', type: { type: 'int' }, default: 'none' },
      { name: 'größe', type: { type: { type: 'enum', name: 'my-enum', symbols: ['a-b', ''] } } },
    ]
    const event = rawWriter(lake, { type: 'record', name: 'Value', namespace: 'my-server.db', fields })
    expect((await land(lake, [event(0, 'x', 1, 0)])).fields).toEqual([{ 'first-name': 'x', '1st': '1', größe: 'a-b' }])
  })
})

describeWithPython("a database's times and decimals", () => {
  const [zoned, nano] = [debezium('string', 'ZonedTimestamp'), debezium('long', 'NanoTimestamp')]
  const row = record('Row', { zoned, nano, big: BIG_DECIMAL })
  const EPOCH = '1970-01-01T00:00:00Z'

  it('land exactly, or not at all', async () => {
    const lake = await createLake()
    const write = rawWriter(lake, row)
    const one = bigDecimal(1n, 0)
    const { fields, letters } = await land(lake, [
      write('1969-12-31T18:59:59.999999000-05:00', -1000, bigDecimal(5n, -2)),
      write('+10000-01-01T00:00:00Z', 0, bigDecimal(10n ** 50n + 1n, 50)),
      write('1970-01-01T00:00:00.0000001Z', 0, one),
      write('1970-01-01T00:00:00', 0, one),
      write('1970-02-30T00:00:00Z', 0, one),
      write(EPOCH, 100, one),
      write(EPOCH, 0, bigDecimal(1n)),
      write(EPOCH, 0, bigDecimal(1n, 0, 0)),
    ])
    expect(fields).toEqual([
      { zoned: '-1', nano: '-1', big: '500' },
      { zoned: '253402300800000000', nano: '0', big: `1.${'0'.repeat(49)}1` },
    ])
    expect(letters.map(({ cause }) => cause.path)).toEqual(['zoned', 'zoned', 'zoned', 'nano', 'big', 'big'])
  })

  it.each(['delta-rs', 'duckdb'])('may be infinite text, which %s reads in order', async (reader) => {
    const lake = await createLake()
    const write = rawWriter(lake, record('Row', { zoned }))
    const { fields } = await land(
      lake,
      ['-infinity', EPOCH, 'infinity'].map((text) => write(text)),
      { reader },
    )
    expect(fields.map(({ zoned }) => zoned)).toEqual([1n - 2n ** 63n, 0, 2n ** 63n - 1n].map(String))
  })

  it.each([false, true])('stay as written in columns of their underlying types (pinned: %s)', async (isPinned) => {
    const lake = await createLake()
    const plain = record('Row', { zoned: 'string', nano: logical('long', 'local-timestamp-nanos'), big: 'bytes' })
    if (isPinned) pin(lake, plain)
    const values = ['1970-01-01T00:00:00.0000001Z', 100, sized(raw(2, 1, 0))]
    const { fields } = await land(
      lake,
      [plain, row].map((schema) => rawWriter(lake, schema)(...values)),
    )
    expect(fields).toEqual(Array(2).fill({ zoned: values[0], nano: '100', big: 'AgEA' }))
  })
})
