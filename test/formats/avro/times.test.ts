import { expect, it } from 'vitest'
import { between, pick, seeded } from '../../../bench/workloads/values.mjs'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { sluice } from '../../tasks/helpers.ts'
import {
  array,
  columnTypes,
  debezium,
  double,
  float,
  land,
  logical,
  map,
  pin,
  raw,
  rawWriter,
  record,
} from './helpers.ts'

const ZONED = debezium('string', 'ZonedTimestamp')
const NANOS = logical('long', 'timestamp-nanos')
const INFINITY = 2n ** 63n - 1n

describeWithPython("Postgres's infinite timestamps", () => {
  it.each(['delta-rs', 'duckdb'])('are read in order by %s, in any unit and as text', async (reader) => {
    const lake = await createLake()
    const [millis, micros, nanos] = ['', 'Micro', 'Nano'].map((unit) => debezium('long', `${unit}Timestamp`))
    const write = rawWriter(lake, record('Row', { millis, micros, nanos, text: ZONED }))
    const written = [
      [-9223372036832400000n, '-infinity'],
      [-INFINITY - 1n, '-Infinity'],
      [0, '1970-01-01T00:00:00Z'],
      [9223372036825200000n, 'infinity'],
      [INFINITY, 'Infinity'],
    ].map(([count, text]) => write(count, count, count, text))
    const times = [-INFINITY, -INFINITY, 0, INFINITY, INFINITY]
      .map(String)
      .map((at) => ({ millis: at, micros: at, nanos: at, text: at }))
    expect((await land(lake, written, { reader })).fields).toEqual(times)
  })
})

describeWithPython('a time as ISO text', () => {
  it('lands as the instant that Python reads', async () => {
    const random = seeded(16)
    const digits = (low, high, length = 2) => String(between(random, low, high)).padStart(length, '0')
    const texts = Array.from({ length: 2000 }, () => {
      const year = pick(random, [digits(2, 9998, 4), '1900', '2000', '2024'])
      const clock = [digits(0, 24), digits(0, 60), digits(0, 60)].join(':')
      const fraction = pick(random, ['', '.5', `.${digits(0, 999, 3)}`, `.${digits(0, 999_999, 6)}`])
      const offset = pick(random, ['Z', `+${digits(0, 23)}:${digits(0, 59)}`, `-${digits(0, 23)}`, '-00:25:21'])
      return `${year}-${digits(0, 13)}-${pick(random, [digits(0, 28), digits(28, 32)])}T${clock}${fraction}${offset}`
    })
    const wanted = await runPython(
      `from datetime import *
def micros(text):
    form = '%Y-%m-%dT%H:%M:%S' + '.%f' * ('.' in text) + '%z'
    try: time = datetime.strptime(text + '00' * (text[-3] == '-'), form)
    except ValueError: return None
    return str((time - datetime(1970, 1, 1, tzinfo=timezone.utc)) // timedelta(microseconds=1))
print(json.dumps([micros(text) for text in input]))`,
      texts,
    )
    const lake = await createLake()
    const write = rawWriter(lake, record('Row', { at: ZONED }))
    const { fields, letters } = await land(
      lake,
      texts.map((text) => write(text)),
    )
    expect(fields.map(({ at }) => at)).toEqual(wanted.filter(Boolean))
    expect(letters.length).toBeGreaterThan(100)
  })

  it('lands from any year that a timestamp holds, and is a letter unless it is exact', async () => {
    const good = ['-004712-01-01T00:00:00Z', '0000-02-29T00:00:00Z', '+275000-12-31T23:59:59.999Z']
    const bad = ['', 'soon', '2026-03-01', '2026-03-01T10:00:00', '2026-03-01T10:00:00Z ', '2026-03-01T10:00:00.Z']
    bad.push('2026-03-01T10:00:00.0000000001Z', '+294276-01-01T00:00:00Z', '+infinity', 'infinity ')
    const lake = await createLake()
    const write = rawWriter(lake, record('Row', { at: ZONED }))
    const { fields, causes } = await land(
      lake,
      [...good, ...bad].map((text) => write(text)),
    )
    expect(fields).toEqual(good.map((text) => ({ at: `${Date.parse(text)}000` })))
    const why = 'zoned-timestamp is not an ISO 8601 time with an offset that its timestamp column holds'
    expect(causes).toEqual(bad.map((_, at) => `${good.length + at} SCHEMA_MISMATCH at: ${why}`))
  })
})

describeWithPython('nanoseconds', () => {
  it.each([false, true])('get a sibling with the first good event that has any (pinned: %s)', async (isPinned) => {
    const lake = await createLake({ dataset: { partitionBy: [{ type: 'hash', source: '_offset', buckets: 2 }] } })
    const row = record('Row', { at: NANOS, text: ZONED, ok: 'boolean' })
    if (isPinned) pin(lake, row)
    const write = rawWriter(lake, row)
    const text = '1970-01-01T01:00:00.000002+01:00'
    await land(lake, [write(1000, text, raw(1)), write(1001, text, raw(2))])
    expect(await columnTypes(lake)).not.toHaveProperty('at_nanos')

    const later = [2000, -1, 3000, INFINITY, -INFINITY - 1n].map((at) => write(at, text, raw(1)))
    later.push(write(4, text, raw(2)), write(0, '1969-12-31T23:59:59.999999998Z', raw(1)))
    const { fields, letters } = await land(lake, later)
    expect(fields.map(({ at, at_nanos, text, text_nanos }) => [at, at_nanos, text, text_nanos])).toEqual([
      ['1', null, '2', null],
      ['2', null, '2', null],
      ['-1', 999, '2', null],
      ['3', null, '2', null],
      ['9223372036854775', 807, '2', null],
      ['-9223372036854776', 192, '2', null],
      ['0', null, '-1', 998],
    ])
    expect(letters.map(({ cause }) => cause.path)).toEqual(['ok', 'ok'])
  })

  it.each(['delta-rs', 'duckdb'])('keep their places in arrays, maps, unions and keys, for %s', async (reader) => {
    const lake = await createLake({ dataset: { key: 'avro' } })
    const items = array(record('Item', { at: ['null', NANOS] }))
    const write = rawWriter(lake, record('Row', { items, lists: map(array(['null', NANOS])), any: ['string', NANOS] }))
    const key = rawWriter(lake, NANOS, 'events-key')
    const whole = { key: key(1000), value: write(1, 1, 1000, 0, 1, 'a', 1, 1, 1000, 0, 0, 0, 'text') }
    const fine = {
      key: key(9009),
      value: write(3, 1, 1001, 0, 1, 2000, 0, 2, 'b', 0, 'c', 3, 1, 3000, 0, 1, 4004, 0, 0, 1, 5005),
    }
    const { rows } = await land(lake, [whole, fine, whole, fine], { reader })
    const pair = [
      {
        _key: '1',
        _key_nanos: null,
        items: [{ at: '1', at_nanos: null }],
        lists: [['a', ['1']]],
        lists_nanos: null,
        any: { string: 'text', long: null, long_nanos: null },
      },
      {
        _key: '9',
        _key_nanos: 9,
        items: [
          { at: '1', at_nanos: 1 },
          { at: null, at_nanos: null },
          { at: '2', at_nanos: 0 },
        ],
        lists: Object.entries({ b: [], c: ['3', null, '4'] }),
        lists_nanos: Object.entries({ b: [], c: [0, null, 4] }),
        any: { string: null, long: '5', long_nanos: 5 },
      },
    ]
    expect(rows).toMatchObject([...pair, ...pair])
  })

  it('get no sibling from a field that is dropped, or from an event that is skipped', async () => {
    const lake = await createLake({
      dataset: { fields: { at: 'drop', born: 'drop', _key: 'keep' }, skip: [{ field: 'n', equals: 1 }] },
    })
    const write = rawWriter(lake, record('Row', { at: NANOS, born: ZONED, seen: NANOS, n: 'long' }))
    const text = '2026-03-01T10:00:00.123456789Z'
    const { fields } = await land(lake, [write(1, text, 1000, 0), write(1, text, 1, 1)])
    expect(fields).toEqual([{ seen: '1', n: '0' }])
  })

  it('stay beside their times when a column of the table is widened', async () => {
    const lake = await createLake()
    const writer = (price) => rawWriter(lake, record('Row', { at: NANOS, price }))
    await land(lake, [writer('float')(1001, float(0.5))])
    const { fields } = await land(lake, [writer('double')(2002, double(0.1))])
    expect(fields).toEqual([
      { at: '1', at_nanos: 1, price: 0.5 },
      { at: '2', at_nanos: 2, price: 0.1 },
    ])
  })

  it.each([{}, { fields: { '*': 'drop', m: 'keep' } }])(
    "have their sibling from the start in a map's records, which keeps it readable (%j)",
    async (dataset) => {
      const lake = await createLake({ dataset })
      const write = rawWriter(lake, record('Row', { m: map(record('Value', { at: NANOS })) }))
      await land(lake, [write(1, 'k', 1000, 0)])
      const { fields } = await land(lake, [write(1, 'k', 1001, 0)])
      expect(fields).toEqual([null, 1].map((nanos) => ({ m: [['k', { at: '1', at_nanos: nanos }]] })))
    },
  )

  it("never share a column with a field of their sibling's name", async () => {
    const lake = await createLake()
    const first = { a: NANOS, a_nanos: 'long', b: NANOS }
    await land(lake, [rawWriter(lake, record('Row', first))(1, 20, 3)])
    const { fields } = await land(lake, [rawWriter(lake, record('Row', { ...first, b_nanos: 'long' }))(4, 50, 6, 70)])
    expect(fields).toMatchObject([
      { a_nanos_2: 1, a_nanos: '20', b_nanos: 3, b_nanos_2: null },
      { a_nanos_2: 4, a_nanos: '50', b_nanos: 6, b_nanos_2: '70' },
    ])
  })
})

describeWithPython('the columns that earlier releases made for times', () => {
  it('go on taking text and counts', async () => {
    const lake = await createLake()
    await runPython(
      `import deltalake, pyarrow as pa
count = pa.field('count', pa.int64(), metadata={'sluice.logicalType': 'timestamp-nanos'})
deltalake.DeltaTable.create(input, pa.schema([pa.field('text', pa.string()), count]))`,
      lake.path(),
    )
    const text = '2026-03-01T10:00:00.123456789+01:00'
    const { fields } = await land(lake, [rawWriter(lake, record('Row', { text: ZONED, count: NANOS }))(text, 1001)])
    expect(fields).toEqual([{ text, count: '1001' }])
    expect((await sluice(lake, ['widen', '--dataset', 'events', '--yes'])).status).toBe(0)
    expect(await columnTypes(lake)).toMatchObject({ text: 'string', count: 'long' })
  })
})
