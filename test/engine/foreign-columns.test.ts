import { expect, it } from 'vitest'
import { NeedsAttentionError } from '../../src/core/errors.ts'
import { setOffsets } from '../../src/operations/offsets/set-offsets.ts'
import { checkColumns } from '../../src/sink/rows/table-rows.ts'
import { array, columnTypes, land, logical, rawWriter, record } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { compact } from '../tasks/compact/helpers.ts'

const event = (fields) => record('Event', fields)
const MARCH = Date.UTC(2026, 2, 5, 7)
const millis = logical('long', 'timestamp-millis')

/** Has delta-rs append columns, which are given as Python. */
const append = (lake, columns, partitionBy = null) =>
  runPython(
    `import pyarrow as pa, datetime as dt
from deltalake import write_deltalake
write_deltalake(input[0], pa.table(${columns}), mode='append', schema_mode='merge', partition_by=input[1])`,
    [lake.path(), partitionBy],
  )

describeWithPython('a column of a type that Sluice cannot write', () => {
  const item = record('Item', { x: 'long' })
  const schema = event({ id: 'long', inner: item, items: array('Item') })

  it('is left out of the files at any depth, by compaction too', async () => {
    const lake = await createLake()
    const write = rawWriter(lake, schema)
    await land(lake, [write(1, 1, 1, 1, 0)])
    await append(lake, "{'id': [2], 'top': [None], 'inner': [{'x': 2, 'v': None}], 'items': [[{'x': 2, 'v': None}]]}")
    await append(lake, "{'id': [3], 'only': [{'v': None}], 'list': [[None]]}")
    await land(lake, [write(4, 4, 1, 4, 0)])
    const read = async () => (await lake.rows()).sort((a, b) => a.id - b.id)
    const rows = await read()
    const inner = { x: '4', v: null }
    expect(rows[3]).toMatchObject({ id: '4', top: null, inner, items: [inner], only: null, list: null })

    const { removedFiles, leftAlone } = await compact(await lake.table())
    expect([removedFiles, leftAlone.map(({ reason }) => reason)]).toEqual([
      3,
      [expect.stringMatching(/^it has the column (only|list), of type .*<.*void>, which Sluice cannot write$/)],
    ])
    expect(await read()).toEqual(rows)
  })

  it('takes the nulls of a field of its name, and refuses the values', async () => {
    const lake = await createLake()
    await land(lake, [rawWriter(lake, event({ id: 'long' }))(1)])
    await append(lake, "{'id': [2], 'note': [None], 'tags': [[None]]}")
    const write = rawWriter(lake, event({ note: ['null', 'long'], tags: ['null', array('long')], id: 'long' }))
    const { rows, causes } = await land(lake, [write(0, 0, 3), write(1, 7, 0, 4), write(0, 1, 1, 7, 0, 5)])
    expect(rows.map(({ id }) => id).sort()).toEqual(['1', '2', '3'])
    expect(causes).toEqual([
      "2 SCHEMA_MISMATCH note: long does not fit the table's void column",
      "3 SCHEMA_MISMATCH tags: array does not fit the table's array<void> column",
    ])
  })

  it.each(['interval day', 'decimal(50,2)', { type: 'udt', class: 'Vector' }])('may be %j', async (type) => {
    const lake = await createLake()
    const write = rawWriter(lake, event({ id: 'long' }))
    await land(lake, [write(1)])
    const odd = { type: 'struct', fields: [{ name: 'odd', type, nullable: true, metadata: {} }] }
    await (await lake.table()).commit({ schema: odd, marks: [] })
    lake.send([write(2)])
    await lake.catchUp()
    const table = await lake.table()
    expect(await compact(table)).toMatchObject({ removedFiles: 2, leftAlone: [] })
    const script = `import pyarrow.parquet as pq
table = pq.read_table(input)
print(json.dumps([table['id'].to_pylist(), 'odd' in table.column_names]))`
    expect(await runPython(script, `${lake.path()}/${[...table.files.keys()][0]}`)).toEqual([[1, 2], false])
  })
})

describeWithPython("another writer's partition column", () => {
  async function takenOver(spec, values) {
    const lake = await createLake({ dataset: { partitionBy: [{ source: 'at', name: 'p', ...spec }] } })
    await append(lake, `{'id': [0] * len(${values}), 'p': ${values}}`, ['p'])
    await setOffsets(lake.config(), { to: 'earliest', apply: true, broker: lake.source })
    return lake
  }

  it.each([
    ['month', "['03', '11']", millis, '03'],
    ['month', "['3', '11']", millis, '3'],
    ['hour', "['11']", millis, '07'],
    ['day', 'pa.array([9], pa.int8())', millis, 5],
    ['date', "['2025-01-01']", millis, '2026-03-05'],
    ['identity', "['00000000000042']", 'long', `0${MARCH}`],
    ['identity', '[dt.datetime(2020, 1, 1, tzinfo=dt.timezone.utc)]', millis, `${MARCH}000`],
    ['identity', '[dt.datetime(2020, 1, 1)]', logical('long', 'local-timestamp-millis'), `${MARCH}000`],
  ])('of %s is written in the form of %s', async (type, values, at, wanted) => {
    const lake = await takenOver({ type }, values)
    await land(lake, [rawWriter(lake, event({ id: 'long', at }))(1, MARCH)])
    for (const reader of ['delta-rs', 'duckdb'])
      expect(await lake.rows({ reader, filter: 'id = 1' })).toMatchObject([{ p: wanted }])
  })

  it('keeps its form when the values that showed it are gone', async () => {
    const lake = await takenOver({ type: 'month' }, "['3']")
    const write = rawWriter(lake, event({ id: 'long', at: millis }))
    await land(lake, [write(1, Date.UTC(2025, 11))])
    await runPython("from deltalake import DeltaTable\nDeltaTable(input).delete('id = 0')", lake.path())
    expect((await land(lake, [write(2, MARCH)])).rows.map(({ p }) => p)).toEqual(['12', '3'])
  })

  it.each([
    ['date', '[20260305]', /its type is long, which does not hold dates/],
    ['date', "['20260305']", /other values than dates as YYYY-MM-DD/],
    ['month', '[202603]', /other values than months/],
    ['month', "['2026-03']", /other values than months/],
    ['day', '[dt.date(2026, 3, 5)]', /its type is date/],
    ['year', 'pa.array([26], pa.int8())', /its type is byte/],
  ])('of %s is refused by name if it holds %s', async (type, values, why) => {
    const lake = await takenOver({ type }, values)
    const refusal = await land(lake, [rawWriter(lake, event({ at: millis }))(MARCH)]).catch((error) => error)
    expect(refusal).toBeInstanceOf(NeedsAttentionError)
    expect(refusal.message).toMatch(/the column p of .* cannot take partitionBy\[0\]/)
    const table = await lake.table()
    expect(() => checkColumns(table, lake.config().datasets[0])).toThrow(why)
    expect(table.files.size).toBe(1)
  })

  it('is refused once the source of its copies turns out not to fit', async () => {
    const lake = await takenOver({ type: 'identity' }, '[7]')
    await expect(land(lake, [rawWriter(lake, event({ at: 'string' }))('x')])).rejects.toThrow(
      /column p .* its type is long, which does not hold string values/,
    )
  })
})

describeWithPython('a partition whose source comes later', () => {
  const partitionBy = [{ type: 'identity', source: 'shop', name: 'p' }]

  it.each([
    ['tombstones', () => null],
    ['letters', () => Buffer.from('junk')],
    ['events that lack it', (lake) => rawWriter(lake, event({ id: 'long' }))(0)],
  ])('takes its type from it after a batch of only %s', async (_, first) => {
    const lake = await createLake({ dataset: { partitionBy } })
    lake.send([first(lake)])
    // The subject's newest version suggests another type than the first to come.
    const [write] = ['long', 'boolean'].map((shop) => rawWriter(lake, event({ id: 'long', shop })))
    await lake.catchUp()
    await land(lake, [write(1, 10), write(2, 9), null])
    expect(await columnTypes(lake)).toMatchObject({ p: 'long' })
    for (const reader of ['delta-rs', 'duckdb'])
      expect(await lake.rows({ reader, filter: 'p > 9' })).toMatchObject([{ id: '1', p: '10' }])
  })

  it('does so within one run, and for a field of the key', async () => {
    const dataset = { key: 'avro', batch: { maxEvents: 1 }, partitionBy: [{ ...partitionBy[0], source: '_key.on' }] }
    const lake = await createLake({ dataset })
    const key = rawWriter(lake, record('Key', { on: logical('int', 'date') }), 'events-key')(3)
    const { rows } = await land(lake, [null, { key, value: null }])
    expect([rows.map(({ p }) => p), (await columnTypes(lake)).p]).toEqual([[null, 3], 'date'])
  })
})
