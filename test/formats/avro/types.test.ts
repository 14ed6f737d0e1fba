import { expect, it } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import {
  array,
  body,
  columnTypes,
  connect,
  debezium,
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
      [logical('long', 'timestamp-nanos'), [-3000], 'timestamp', '-3'],
      [logical('long', 'time-micros'), [LONGS[0]], 'long', String(LONGS[0])],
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
      [debezium('string', 'ZonedTimestamp'), ['2026-03-01T10:00:00+01:00'], 'timestamp', '1772355600000000'],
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
    expect((await lake.table()).schema.fields[3].metadata).toEqual({ 'sluice.logicalType': 'time-micros' })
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

describeWithPython('a big-decimal', () => {
  const row = record('Row', { big: BIG_DECIMAL })

  it('lands exactly, or not at all', async () => {
    const lake = await createLake()
    const values = [bigDecimal(5n, -2), bigDecimal(10n ** 50n + 1n, 50), bigDecimal(1n), bigDecimal(1n, 0, 0)]
    const write = rawWriter(lake, row)
    const { fields, letters } = await land(
      lake,
      values.map((value) => write(value)),
    )
    expect(fields).toEqual([{ big: '500' }, { big: `1.${'0'.repeat(49)}1` }])
    expect(letters.map(({ cause }) => cause.path)).toEqual(['big', 'big'])
  })

  it.each([false, true])('stays as written in a column of bytes (pinned: %s)', async (isPinned) => {
    const lake = await createLake()
    const plain = record('Row', { big: 'bytes' })
    if (isPinned) pin(lake, plain)
    const { fields } = await land(
      lake,
      [plain, row].map((schema) => rawWriter(lake, schema)(sized(raw(2, 1, 0)))),
    )
    expect(fields).toEqual(Array(2).fill({ big: 'AgEA' }))
  })
})
