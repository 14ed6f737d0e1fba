import { readdirSync } from 'node:fs'
import { expect, it, vi } from 'vitest'
import {
  array,
  columnTypes,
  decimal,
  double,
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
} from '../../formats/avro/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithOlder } from '../../support/older.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { alter } from '../../table/helpers.ts'
import { sluice } from '../helpers.ts'

const event = (fields) => record('Event', fields)
const prices = async (lake) => (await lake.rows()).map(({ price }) => price)

/** A table of two floats, and the writer that has gone on to doubles. */
async function floatLake(dataset = {}) {
  const lake = await createLake({ dataset })
  const v1 = rawWriter(lake, event({ price: 'float' }))
  await land(lake, [v1(float(0.5)), v1(float(1.5))])
  return Object.assign(lake, { v1, v2: rawWriter(lake, event({ price: 'double' })) })
}

describeWithPython('a followed table', () => {
  it.each([
    ['float to double', 'float', [float(1.5)], 'double', [double(19.99)], 'double', [1.5, 19.99]],
    ['int to float', 'int', [16_777_217], 'float', [float(0.5)], 'double', [16_777_217, 0.5]],
    ['long to double', 'long', [-(2 ** 53)], 'double', [double(0.1)], 'double', [-(2 ** 53), 0.1]],
    ['string to bytes', 'string', ['é'], 'bytes', [sized(raw(255))], 'binary', ['w6k=', '/w==']],
    [
      '4 bytes of decimal to 8',
      decimal(9, 2),
      [unscaled(-1999n)],
      decimal(14, 4),
      [unscaled(1n)],
      'decimal(14,4)',
      ['-19.9900', '0.0001'],
    ],
    [
      '8 to 16',
      decimal(18, 0),
      [unscaled(1n - 10n ** 18n)],
      decimal(5, 5),
      [unscaled(1n)],
      'decimal(23,5)',
      [`-${'9'.repeat(18)}.00000`, '0.00001'],
    ],
    ['null to long', 'null', [], ['null', 'long'], [1, 7], 'long', [null, '7']],
    [
      'no fields to some',
      record('R', {}),
      [],
      record('R', { a: 'long' }),
      [7],
      expect.anything(),
      [{ a: null }, { a: '7' }],
    ],
  ])('goes from %s, at any depth', async (_, first, old, second, next, type, values) => {
    const lake = await createLake()
    const writerOf = (type) => {
      const write = rawWriter(
        lake,
        event({ flat: type, deep: map(array(['null', record('Item', { it: type.name ?? type })])) }),
      )
      return (parts) => write(...parts, 1, 'k', 2, 0, 1, ...parts, 0, 0)
    }
    await land(lake, [writerOf(first)(old)])
    const { fields, causes } = await land(lake, [writerOf(second)(next)], { reader: 'duckdb' })
    expect(causes).toEqual([])
    expect(fields).toEqual(values.map((it) => ({ flat: it, deep: [['k', [null, { it }]]] })))
    expect((await columnTypes(lake)).flat).toEqual(type)
  })

  it('stays readable by delta-rs, Polars and DuckDB, also under filters and at the version before', async () => {
    const lake = await floatLake()
    const { version } = await lake.table()
    await land(lake, [lake.v2(double(19.99)), lake.v1(float(2.5))])
    expect(await prices(lake)).toEqual([0.5, 1.5, 19.99, 2.5])
    const found = await runPython(
      `import polars as pl
from readers import read
path, version = input
print(json.dumps([
  sorted(pl.scan_delta(path).filter(pl.col('price') > 1).collect()['price']),
  sorted(read(path, 'duckdb', 'price > 1')['price'].to_pylist()),
  sorted(read(path, 'delta-rs', 'price > 1')['price'].to_pylist()),
  str(pl.read_delta(path, version=version)['price'].dtype),
]))`,
      [lake.path(), version],
    )
    expect(found).toEqual([...Array(3).fill([1.5, 2.5, 19.99]), 'Float32'])
    expect(lake.logs.map(({ msg }) => msg)).toContain("the table's schema has changed: price goes from float to double")
    expect((await sluice(lake, ['audit'])).status).toBe(0)
  })

  it('keeps a long or a string column while the values fit it', async () => {
    const lake = await createLake()
    await land(lake, [rawWriter(lake, event({ n: 'long', text: 'string' }))(1, 'a')])
    const { fields } = await land(lake, [rawWriter(lake, event({ n: 'double', text: 'bytes' }))(double(2), 'b')])
    expect(fields).toEqual([
      { n: '1', text: 'a' },
      { n: '2', text: 'b' },
    ])
  })

  it("starts with the newest schema's types, and so needs no rewrite", async () => {
    const lake = await createLake()
    const [v1, v2] = ['float', 'double'].map((price) => rawWriter(lake, event({ price })))
    await land(lake, [v1(float(0.5)), v2(double(19.99))])
    expect([await prices(lake), (await lake.table()).mark('sluice/layout')]).toEqual([[0.5, 19.99], undefined])
  })

  it('is widened by ingest, between one file and the next', async () => {
    const lake = await createLake()
    await runPython(
      `import fastavro
for name, kind, price in [('a', 'float', 0.5), ('b', 'double', 19.99)]:
    with open(f'{input}/{name}.avro', 'wb') as out:
        fastavro.writer(out, {'type': 'record', 'name': 'Event', 'fields': [{'name': 'price', 'type': kind}]}, [{'price': price}])`,
      lake.folder,
    )
    for (const file of ['a.avro', 'b.avro']) expect((await sluice(lake, ['ingest', file])).status).toBe(0)
    expect((await prices(lake)).sort()).toEqual([0.5, 19.99])
  })

  it("rewrites another engine's files, and passes over those without the column", async () => {
    const lake = await createLake()
    await land(lake, [rawWriter(lake, event({ id: 'long' }))(1)])
    const [without] = (await lake.table()).files.keys()
    await land(lake, [rawWriter(lake, event({ id: 'long', price: 'float' }))(2, float(0.5))])
    await runPython(
      `from deltalake import DeltaTable\nDeltaTable(input).update({'price': 'price + 1'}, predicate='id = 2')`,
      lake.path(),
    )
    await land(lake, [rawWriter(lake, event({ id: 'long', price: 'double' }))(3, double(19.99))])
    expect(await prices(lake)).toEqual([null, 1.5, 19.99])
    expect((await lake.table()).files.has(without)).toBe(true)
  })

  it('changes only metadata where typeWidening is on, and still compacts the older files', async () => {
    const lake = await floatLake({ maintenance: { widen: { maxBytes: '1KiB' } } })
    const features = ['typeWidening']
    const protocol = { minReaderVersion: 3, minWriterVersion: 7, readerFeatures: features, writerFeatures: features }
    await alter(await lake.table(), { protocol, properties: { 'delta.enableTypeWidening': 'true' } })
    const [first] = (await lake.table()).files.keys()
    const expected = [0.5, 1.5, 19.99].map((price) => ({ price }))
    expect((await land(lake, [lake.v2(double(19.99))], { reader: 'duckdb' })).fields).toEqual(expected)
    const { files, schema } = await lake.table()
    expect([files.has(first), schema.fields[0].metadata]).toEqual([
      true,
      { 'delta.typeChanges': [{ fromType: 'float', toType: 'double' }] },
    ])
    expect((await sluice(lake, ['compact', '--yes'])).out).toContain('merged 2 files')
    expect((await land(lake, [], { reader: 'duckdb' })).fields).toEqual(expected)
  })

  it("partitions the rows anew if a partition's source is widened", async () => {
    const lake = await createLake({ dataset: { partitionBy: [{ type: 'identity', source: 'price' }] } })
    await land(lake, [rawWriter(lake, event({ price: decimal(4, 1) }))(unscaled(15n))])
    const { rows } = await land(lake, [rawWriter(lake, event({ price: decimal(6, 3) }))(unscaled(1500n))])
    expect(rows.map(({ price_copy }) => price_copy)).toEqual(['1.500', '1.500'])
  })
})

describeWithPython('sluice widen', () => {
  /** Runs the commands that the letters' remedy gives. */
  async function followRemedy(lake, home?) {
    const [
      {
        groups: [{ remedy }],
      },
    ] = (await sluice(lake, ['dlq', 'summary', '--json'])).json
    const outputs = []
    for (const command of [remedy.command, remedy.otherwise.command]) {
      const words = command
        .match(/'[^']*'|\S+/g)
        .slice(1)
        .map((word) => word.replaceAll("'", ''))
      const { status, out, err } = await sluice(lake, [...words, '--yes'])
      expect([status, err]).toEqual([0, expect.any(String)])
      outputs.push(out)
    }
    expect(await lake.letters(home)).toEqual([])
    return outputs
  }

  it.each([
    [{ maxBytes: '1KiB' }, 'the table is larger than maintenance.widen.maxBytes'],
    [false, 'maintenance.widen is off'],
  ])('is the way out where maintenance.widen is %j', async (widen, why) => {
    const lake = await floatLake({ maintenance: { widen } })
    const { causes } = await land(lake, [lake.v2(double(2.5)), lake.v2(double(19.99))])
    expect(causes).toEqual([expect.stringMatching(`^3 SCHEMA_MISMATCH price: double .* float .*${why}.*sluice widen`)])
    const { version } = await lake.table()
    expect((await sluice(lake, ['widen'])).out).toMatch(
      /would rewrite up to 2 files.*price goes from float to double.*add --yes/s,
    )
    expect((await lake.table()).version).toBe(version)
    expect((await followRemedy(lake))[0]).toMatch(/rewrote 2 files.*dlq replay/s)
    expect(await prices(lake)).toEqual([0.5, 1.5, 2.5, 19.99])
    expect((await sluice(lake, ['widen', '--yes'])).out).toBe('events: nothing to widen\n')
  })

  const millis = logical('int', 'time-millis')
  it.each([
    [
      'a union',
      'long',
      [1],
      ['long', 'string'],
      [1, 'a'],
      [
        { long: '1', string: null },
        { long: null, string: 'a' },
      ],
    ],
    [
      'a type with nothing in common',
      array('long'),
      [1, 1, 0],
      'boolean',
      [raw(1)],
      [
        { array: ['1'], boolean: null },
        { array: null, boolean: true },
      ],
    ],
    ['a finer unit', millis, [1], logical('long', 'time-micros'), [1], ['1000', '1']],
    [
      'decimals that no one holds',
      decimal(38, 2),
      [unscaled(150n)],
      decimal(38, 9),
      [unscaled(1n)],
      ['1.50', '0.000000001'],
    ],
    [
      'a decimal beyond 38 digits',
      decimal(4, 2),
      [unscaled(-150n)],
      decimal(50, 3),
      [unscaled(1n)],
      ['-1.50', '0.001'],
    ],
    [
      'a double beside a large long',
      'long',
      [2n ** 53n + 1n],
      'double',
      [double(0.5)],
      [
        { long: '9007199254740993', double: null },
        { long: null, double: 0.5 },
      ],
    ],
  ])('makes room for %s, which would break queries', async (_, first, old, second, next, values) => {
    const lake = await createLake()
    await land(lake, [rawWriter(lake, event({ price: first }))(...old)])
    const { letters } = await land(lake, [rawWriter(lake, event({ price: second }))(...next)])
    expect(letters).toMatchObject([{ cause: { kind: 'narrow-column', path: 'price' } }])
    await followRemedy(lake)
    expect(await prices(lake)).toEqual(values)
  })

  it('is not tried again unasked once a stored value has stopped it, by name', async () => {
    const lake = await createLake()
    await land(lake, [rawWriter(lake, event({ ids: array('long') }))(1, 2n ** 53n + 1n, 0)])
    const v2 = rawWriter(lake, event({ ids: array('double') }))
    for (const _ of [1, 2]) await land(lake, [v2(1, double(0.5), 0)])
    expect(await lake.letters()).toHaveLength(2)
    const { json } = await sluice(lake, ['tasks', 'list', '--json'])
    expect(json.filter(({ kind }) => kind === 'widen')).toMatchObject([
      {
        state: 'failed',
        error: expect.stringMatching(/parquet has a long in ids\[\] that no double holds exactly/),
        remedy: expect.stringContaining('--split'),
      },
    ])
    expect(readdirSync(lake.path()).filter((name) => name.endsWith('.parquet'))).toHaveLength(1)
  })

  it("changes a pinned dataset's types, and frees one that they had parked", async () => {
    const lake = await createLake()
    pin(lake, event({ price: 'int' }))
    await land(lake, [rawWriter(lake, event({ price: 'int' }))(1)])
    pin(lake, event({ price: 'long' }))
    await land(lake, [rawWriter(lake, event({ price: 'long' }))(2 ** 40)])
    await followRemedy(lake)
    expect(await prices(lake)).toEqual(['1', String(2 ** 40)])

    pin(lake, event({ price: ['long', 'string'] }))
    await expect(land(lake, [rawWriter(lake, event({ price: 'string' }))('a')])).rejects.toThrow(
      /at price.*sluice widen/,
    )
    expect((await sluice(lake, ['widen', '--yes'])).status).toBe(0)
    await lake.catchUp()
    expect((await prices(lake)).at(-1)).toEqual({ long: null, string: 'a' })
  })

  it('gives a column that only letters have the type that all of them need', async () => {
    const lake = await floatLake({ maintenance: { widen: false } })
    const version = (note) => rawWriter(lake, event({ price: 'double', note }))
    await land(lake, [version('long')(double(0.1), 7), version(['long', 'string'])(double(0.1), 1, 'a')])
    await sluice(lake, ['widen', '--yes'])
    expect((await sluice(lake, ['dlq', 'replay', '--yes', '--json'])).json).toMatchObject([{ landed: 2 }])
  })

  it("widens a record's table by the commands that are printed", async () => {
    const lake = await createLake({ dataset: { name: '{record}' } })
    for (const [price, ...parts] of [
      ['long', 1],
      [['long', 'string'], 1, 'a'],
    ]) {
      lake.send([rawWriter(lake, event({ price }))(...parts)])
      await lake.catchUp()
    }
    expect((await followRemedy(lake, '_home-table'))[0]).toContain('dlq replay --dataset _home-table')
    expect(await lake.rows({ table: 'Event' })).toHaveLength(2)
  })

  it("names the way out where a partition's source would become a struct", async () => {
    const lake = await floatLake({ partitionBy: [{ type: 'identity', source: 'price' }] })
    rawWriter(lake, event({ price: ['float', 'string'] }))
    expect(await sluice(lake, ['widen'])).toMatchObject({
      status: 3,
      err: expect.stringMatching(/Take that out of partitionBy.*sluice repartition/s),
    })
  })

  it('is named by check and the log where the table is too large', async () => {
    const lake = await floatLake({ maintenance: { widen: { maxBytes: '1KiB' } } })
    expect((await sluice(lake, ['check'])).out).toMatch(
      /larger than maintenance.widen.maxBytes.*sluice widen --dataset events/,
    )
    await land(lake, Array(3).fill(lake.v2(double(19.99))))
    expect(lake.logs.filter(({ msg }) => msg === 'the table is not widened unasked')).toHaveLength(1)
  })

  it('is foretold by check', async () => {
    const lake = await floatLake()
    expect((await sluice(lake, ['check'])).out).toContain('would change: price goes from float to double')
    rawWriter(lake, event({ price: ['double', 'string'] }))
    expect((await sluice(lake, ['check'])).out).toMatch(/would fail: price: string.*sluice widen --dataset events/s)
  })

  it('fences a daemon that has rows of the old types, which then lands them in the new', async () => {
    const lake = await floatLake({ batch: { maxAge: '1h' } })
    const daemon = lake.start()
    const isRead = vi.spyOn(lake.topic[0], 'read')
    lake.send([lake.v1(float(2.5))])
    await vi.waitFor(() => expect(isRead).toHaveBeenCalled())
    expect((await sluice(lake, ['widen', '--yes'])).status).toBe(0)
    await daemon.stop()
    await lake.catchUp()
    expect(await prices(lake)).toEqual([0.5, 1.5, 2.5])
  })
})

describeWithOlder('letters that the last release made of wider types', (load) => {
  describeWithPython('beside rows', () => {
    it('land by a replay', async () => {
      const lake = await createLake()
      const v1 = rawWriter(lake, event({ price: 'float', note: 'null' }))
      const v2 = rawWriter(lake, event({ price: 'double', note: ['null', 'long'] }))
      const [older, { MemorySource }] = await Promise.all([load('index.ts'), load('sandbox/memory-source.ts')])
      const source = new MemorySource()
      const values = [v1(float(0.5)), v2(double(19.99), 0), v2(double(1), 1, 7)]
      source.createTopic('events', 1)[0].append(values.map((value) => ({ value })))
      const { signal } = new AbortController()
      await older.runDaemon(older.parseConfig(lake.json, lake.folder), {
        log: lake.log,
        source,
        signal,
        untilCaughtUp: true,
      })
      expect(await lake.letters()).toHaveLength(2)
      expect((await sluice(lake, ['dlq', 'replay', '--json'])).json).toMatchObject([{ landed: 2, applied: false }])
      expect((await sluice(lake, ['dlq', 'replay', '--yes', '--json'])).json).toMatchObject([{ landed: 2, failed: 0 }])
      expect((await lake.rows()).map(({ price, note }) => [price, note])).toEqual([
        [0.5, null],
        [19.99, null],
        [1, '7'],
      ])
    })
  })
})
