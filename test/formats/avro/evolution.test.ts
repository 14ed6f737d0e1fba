import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, vi } from 'vitest'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import {
  array,
  columnTypes,
  decimal,
  double,
  enumOf,
  float,
  land,
  logical,
  map,
  pin,
  raw,
  rawWriter,
  record,
  sized,
  unscaled,
  withDefault,
} from './helpers.ts'

const event = (fields) => record('Event', fields)

describeWithPython('a followed dataset', () => {
  it('gains columns at any depth while it runs, and older rows read null', async () => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 1 } } })
    const version = (more) =>
      event({
        items: array(record('Item', { sku: 'string', ...more })),
        byName: map(record('Entry', { inner: record('Inner', { a: 'string', ...more }) })),
        either: ['string', 'boolean', ...Object.values(more)],
        ...more,
      })
    const [v1, v2] = [{}, { qty: 'int' }].map((more) => rawWriter(lake, version(more)))
    const old = v1(1, 's', 0, 1, 'k', 'a', 0, 0, 'x')
    const daemon = lake.start()
    lake.send([old])
    await vi.waitFor(async () => expect((await lake.table()).files.size).toBe(1), 30_000)
    lake.send([v2(1, 's', 1, 0, 1, 'k', 'a', 2, 0, 2, 3, 4), old])
    await vi.waitFor(async () => expect((await lake.table()).files.size).toBe(3), 30_000)
    await daemon.stop()

    const row = (string, [first, second, int, qty]) => ({
      items: [{ sku: 's', qty: first }],
      byName: [['k', { inner: { a: 'a', qty: second } }]],
      either: { string, boolean: null, int },
      qty,
    })
    const oldRow = row('x', [null, null, null, null])
    const rows = [oldRow, row(null, ['1', '2', '3', '4']), oldRow]
    expect(await lake.rows({ reader: 'duckdb' })).toMatchObject(rows)
    // DataFusion cannot add a field to a map's values, not even in tables that delta-rs wrote.
    const columns = ['_partition', '_epoch', '_offset', 'items', 'either', 'qty']
    expect(await lake.rows({ columns })).toMatchObject(rows.map(({ byName, ...rest }) => rest))
  })

  it('keeps the rows of a batch in one file as their structs gain fields', async () => {
    const lake = await createLake()
    const version = (more) =>
      event({
        items: ['null', array(['null', record('Item', { tags: array('string'), ...more })])],
        inner: ['null', record('Inner', { tags: array('string'), ...more })],
        ...more,
      })
    const [v1, v2] = [{}, { qty: 'int', sizes: array('int') }].map((more) => rawWriter(lake, version(more)))
    const added = [7, 1, 8, 0]
    const { fields } = await land(lake, [
      v1(1, 3, 1, 2, 'a', 'b', 0, 0, 1, 0, 0, 1, 2, 'c', 'd', 0),
      v1(0, 0),
      v1(1, 0, 1, 0),
      v2(1, 1, 1, 0, ...added, 0, 1, 0, ...added, ...added),
    ])
    const [old, now] = [
      { qty: null, sizes: null },
      { qty: '7', sizes: ['8'] },
    ]
    const tagged = (tags, more) => ({ tags: [...tags], ...more })
    expect(fields).toEqual([
      { items: [tagged('ab', old), null, tagged('', old)], inner: tagged('cd', old), ...old },
      { items: null, inner: null, ...old },
      { items: [], inner: tagged('', old), ...old },
      { items: [tagged('', now)], inner: tagged('', now), ...now },
    ])
    expect((await lake.table()).files.size).toBe(1)
  })

  it('changes its schema once when two versions alternate, and lets them share a file', async () => {
    const lake = await createLake()
    const v1 = rawWriter(lake, event({ a: 'long' }))
    const v2 = rawWriter(lake, event({ b: 'string', a: 'long' }))
    await land(lake, [v1(0)])
    const events = Array.from({ length: 1000 }, (_, at) => (at % 2 ? v2('b', at) : v1(at)))
    const { rows } = await land(lake, events)
    expect(rows.slice(1).map(({ a, b, _schema_id }) => [a, b, _schema_id])).toEqual(
      events.map((_, at) => [String(at), at % 2 ? 'b' : null, String(at % 2 ? v2.id : v1.id)]),
    )
    expect((await lake.table()).files.size).toBeLessThanOrEqual(3)
    const log = join(lake.path(), '_delta_log')
    const withB = readdirSync(log).filter((name) => /"metaData".*\\"b\\"/.test(readFileSync(join(log, name), 'utf8')))
    expect(withB).toHaveLength(1)
  })

  it('takes a changed type where the column holds the value exactly, if it may not be widened', async () => {
    const lake = await createLake({ dataset: { maintenance: { widen: false } } })
    const first = {
      n: 'int',
      real: 'double',
      at: logical('long', 'timestamp-millis'),
      price: decimal(6, 2),
      kind: enumOf('ABC'),
    }
    const v1 = rawWriter(lake, event(first))
    await land(lake, [v1(1, double(0.5), 1, unscaled(1n), 2)])
    const v2 = rawWriter(
      lake,
      event({
        n: ['null', 'long', 'string'],
        real: 'long',
        at: logical('long', 'timestamp-nanos'),
        price: decimal(9, 3),
        kind: enumOf('BA'),
      }),
    )
    const { fields, causes } = await land(lake, [
      v2(1, 2n ** 62n, 2 ** 53, 7000, unscaled(1230n), 0),
      v2(2, 'text', 0, 0, unscaled(0n), 0),
      v2(0, 2n ** 53n + 1n, 0, unscaled(0n), 0),
      v2(0, 0, 0, unscaled(1231n), 0),
    ])
    expect(fields).toEqual([
      { n: '1', real: 0.5, at: '1000', price: '0.01', kind: 'C' },
      { n: String(2n ** 62n), real: 2 ** 53, at: '7', price: '1.23', kind: 'B' },
    ])
    expect(causes).toEqual([
      expect.stringMatching(/^2 SCHEMA_MISMATCH n: string does not fit the table's long column/),
      expect.stringMatching(/^3 SCHEMA_MISMATCH real: long does not fit its double column exactly/),
      expect.stringMatching(/^4 SCHEMA_MISMATCH price: .*decimal\(6,2\).*maintenance.widen is off/),
    ])
  })

  it('keeps each clashing name in its own column, across versions and restarts', async () => {
    const lake = await createLake({ dataset: { partitionBy: [{ type: 'year' }] } })
    const strings = (names) => event(Object.fromEntries(names.map((name) => [name, 'string'])))
    const send = (names) => land(lake, [rawWriter(lake, strings(names))(...names)])
    await send(['id', 'ID', '_offset', '_Key', 'a b', 'year'])
    const { fields } = await send(['ID_2', 'a_b', 'year', 'a b', '_Key', '_offset', 'ID', 'id'])
    const shared = { id: 'id', ID_2: 'ID', _offset_2: '_offset', _Key_2: '_Key', a_b: 'a b', year_2: 'year' }
    expect(fields).toMatchObject([
      { ...shared, ID_2_2: null, a_b_2: null },
      { ...shared, ID_2_2: 'ID_2', a_b_2: 'a_b' },
    ])
  })
})

describeWithPython('a pinned dataset', () => {
  it('resolves aliases, promotions, unions and enum defaults', async () => {
    const lake = await createLake()
    const fields = {
      name: { field: { type: 'string', aliases: ['label'] } },
      count: 'int',
      wide: 'long',
      real: 'double',
      blob: 'bytes',
      either: ['null', 'double', 'long'],
      kind: enumOf('AB', { default: 'A' }),
      strict: enumOf('AB', { name: 'Strict' }),
    }
    pin(lake, record('Event', fields, { namespace: 'now', aliases: ['Old'] }))
    const old = rawWriter(
      lake,
      record('before.Old', {
        label: 'bytes',
        count: ['null', 'int'],
        wide: 'int',
        real: 'float',
        blob: 'string',
        either: ['long', 'int'],
        kind: enumOf('CB'),
        strict: enumOf('CB', { name: 'Strict' }),
      }),
    )
    const other = rawWriter(lake, record('Other', fields), 'other-value')
    const rest = [2, float(0.5), 'hi']
    const { fields: rows, causes } = await land(lake, [
      old('a', 1, 1, ...rest, 0, 2n ** 60n, 0, 1),
      old('b', 1, 1, ...rest, 1, 3, 1, 1),
      old('c', 0, ...rest, 0, 0, 0, 1),
      old('d', 1, 1, ...rest, 0, 0, 0, 0),
      old(sized(raw(0xff)), 1, 1, ...rest, 0, 0, 0, 1),
      other('e'),
    ])
    const same = { count: 1, wide: '2', real: 0.5, blob: 'aGk=', strict: 'B' }
    expect(rows).toEqual([
      { ...same, name: 'a', either: { double: null, long: String(2n ** 60n) }, kind: 'A' },
      { ...same, name: 'b', either: { double: 3, long: null }, kind: 'B' },
    ])
    expect(causes).toEqual([
      "2 SCHEMA_MISMATCH count: null does not resolve to the dataset's int",
      expect.stringMatching(/^3 SCHEMA_MISMATCH strict: enum before.Strict has a symbol that/),
      expect.stringMatching(/^4 SCHEMA_MISMATCH name: bytes is not valid UTF-8/),
      "5 SCHEMA_MISMATCH -: the event's type is record Other, but the dataset holds record now.Event",
    ])
  })

  it('fills in defaults of every kind, also inside arrays', async () => {
    const lake = await createLake()
    const item = record('Item', { sku: 'string', tags: withDefault(array('string'), ['x', 'y']) })
    const schema = event({
      items: array(item),
      big: withDefault('long', 'BIG'),
      none: withDefault(['null', 'string'], null),
      second: withDefault(['null', 'string'], 'two'),
      real: withDefault(['float', 'double'], 1.5),
      blob: withDefault('bytes', '\u00ff'),
      price: withDefault(decimal(4, 2), '\u0004\u00d2'),
      kind: withDefault(enumOf('AB'), 'B'),
      inner: withDefault(record('Inner', { m: map('int'), d: withDefault('boolean', true) }), { m: { k: 1 } }),
    })
    pin(lake, JSON.stringify(schema).replace('"BIG"', '9007199254740993'))
    const old = rawWriter(lake, event({ items: array(record('Item', { sku: 'string' })) }))
    const { fields, causes } = await land(lake, [old(2, 'a', 'b', 0), rawWriter(lake, event({}))()])
    expect(fields).toEqual([
      {
        items: ['a', 'b'].map((sku) => ({ sku, tags: ['x', 'y'] })),
        big: '9007199254740993',
        none: null,
        second: 'two',
        real: { float: 1.5, double: null },
        blob: '/w==',
        price: '12.34',
        kind: 'B',
        inner: { m: [['k', 1]], d: true },
      },
    ])
    expect(causes).toEqual([expect.stringMatching(/^1 SCHEMA_MISMATCH items: the event lacks this field/)])
  })

  it('refuses an unknown field, or drops it if asked to, and gains a column when its schema does', async () => {
    const lake = await createLake()
    pin(lake, event({ id: 'long' }))
    const wider = rawWriter(lake, event({ extra: map(array(['null', 'Event'])), n: 'int', id: 'long' }))
    const value = wider(1, 'k', 1, 1, 0, 8, 9, 0, 0, 3, 7)
    lake.send([value])
    await lake.catchUp()
    pin(lake, event({ id: 'long' }), { unknownFields: 'ignore' })
    lake.send([value])
    await lake.catchUp()
    pin(lake, event({ id: 'long', n: 'int' }))
    const { fields, causes } = await land(lake, [value])
    expect(fields).toEqual([
      { id: '7', n: null },
      { id: '7', n: 3 },
    ])
    expect(causes).toEqual([expect.stringMatching(/^0 SCHEMA_MISMATCH extra: .* set unknownFields to "ignore"/)])
    expect(await columnTypes(lake)).toMatchObject({ id: 'long', n: 'integer' })
  })

  it('takes narrower decimals, as bytes or fixed, and no wider ones', async () => {
    const lake = await createLake()
    pin(lake, event({ price: ['null', decimal(14, 4)] }))
    const fixed = { ...decimal(4, 2), type: 'fixed', name: 'Price', size: 2 }
    const write = (price, value) => rawWriter(lake, event({ price }))(value)
    const { fields, causes } = await land(lake, [
      write(decimal(10, 2), unscaled(-9999999999n)),
      write(fixed, raw(7, 207)),
      write(decimal(14, 2), unscaled(1n)),
      write(decimal(10, 5), unscaled(10n)),
    ])
    expect(fields).toEqual([{ price: '-99999999.9900' }, { price: '19.9900' }])
    expect(causes).toEqual([2, 3].map((offset) => expect.stringMatching(`^${offset} SCHEMA_MISMATCH price`)))
  })

  it('keeps the column of a renamed field', async () => {
    const lake = await createLake()
    pin(lake, event({ label: 'string' }))
    const value = rawWriter(lake, event({ label: 'string' }))('a')
    lake.send([value])
    await lake.catchUp()
    pin(lake, event({ name: { field: { type: 'string', aliases: ['label'] } } }))
    expect((await land(lake, [value])).fields).toEqual([{ label: 'a' }, { label: 'a' }])
  })
})
