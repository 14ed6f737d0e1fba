import { expect, it } from 'vitest'
import { decimal, double, logical, rawWriter, record, sized, unscaled } from '../../formats/avro/helpers.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { landEveryType } from '../../support/every-type.ts'
import { AGREED, compactNow, transformsOf } from './helpers.ts'

/** For each filter and reader, the offsets that it finds, beside those that the rows themselves give. */
const FILTERED = `
everything = table.arrow("pyiceberg")
offsets = lambda rows: sorted(rows["_kafka_offset"].to_pylist())
found = {}
for filter in input["filters"]:
    wanted = offsets(table.duckdb.execute(f"select _kafka_offset from everything where {filter}").to_arrow_table())
    # Polars compares no text with a time.
    readers = READERS[:2] if ":" in filter else READERS
    found[filter] = [len(wanted), [reader for reader in readers if offsets(table.arrow(reader, filter)) != wanted]]
plans = {filter: len(list(table.load().scan(row_filter=filter).plan_files())) for filter in input["filters"]}
print(json.dumps({"found": found, "plans": plans}))`

async function expectRightAnswers(lake, counts) {
  const { found, plans } = await lake.python(FILTERED, { filters: Object.keys(counts) })
  expect(found).toEqual(Object.fromEntries(Object.entries(counts).map(([filter, count]) => [filter, [count, []]])))
  return plans
}

const HOUR = 3_600_000_000n

describeWithCatalog("other people's readers", () => {
  it('read every type and every odd partition value as they are in Delta', async () => {
    const [iceberg, delta] = await Promise.all([
      landEveryType({}, createIcebergLake),
      landEveryType({ addedPrefix: '_kafka_' }),
    ])
    const wanted = delta.rows.map(({ date, ...row }) => row).sort((a, b) => a._kafka_offset - b._kafka_offset)
    expect(await iceberg.lake.python(AGREED)).toEqual(wanted)
    expect(transformsOf(await iceberg.lake.metadata())).toEqual(['identity', 'day'])
  })

  it("skip files by their columns' bounds, and lose no row by it", async () => {
    const lake = await createIcebergLake({ dataset: { batch: { maxEvents: 2 } } })
    const fields = {
      n: 'long',
      x: 'double',
      price: decimal(20, 2),
      text: 'string',
      raw: 'bytes',
      inner: record('In', { k: ['null', 'int'] }),
    }
    const event = rawWriter(lake, record('Event', fields))
    const long = 'é'.repeat(200)
    const rows = [
      [-(2n ** 63n), -0, -129n, '', [0]],
      [-1, -1.5, -128n, 'a', [0]],
      [2n ** 53n + 1n, Number.NaN, 127n, `${long}a`, [1, 5]],
      [2n ** 53n + 2n, 7, 128n, `${long}z`, [0]],
      [2n ** 63n - 1n, Infinity, 10n ** 19n, '\u{10FFFF}'.repeat(80), [1, -5]],
      [5, 0, 0n, 'z', [1, 6]],
    ]
    lake.send(
      rows.map(([n, x, price, text, k]) =>
        event(n, double(x), unscaled(price), text, sized(Buffer.alloc(300, 255)), ...k),
      ),
    )
    await lake.catchUp()
    const plans = await expectRightAnswers(lake, {
      'n = 9007199254740993': 1,
      'n < 0': 2,
      'x = 7': 1,
      'x < 0': 1,
      'price < -1.28': 1,
      'price = 1.28': 1,
      [`text = '${long}z'`]: 1,
      "text > 'z'": 3,
      "text = ''": 1,
      '_kafka_offset >= 5': 1,
    })
    expect([plans['n < 0'], plans['price < -1.28'], plans['_kafka_offset >= 5']]).toEqual([1, 1, 1])
  })

  it('find rows by the sources of hidden partitions, also far in time and after compaction', async () => {
    const time = (type) => ({ type, source: 'seen' })
    const partitionBy = [
      ...['year', 'month', 'day', 'hour'].map(time),
      { type: 'hash', source: 'id', buckets: 4 },
      { type: 'hash', source: 'name', buckets: 3 },
    ]
    const lake = await createIcebergLake({ dataset: { partitionBy, maintenance: false } })
    const event = rawWriter(
      lake,
      record('Event', { id: 'int', name: 'string', seen: ['null', logical('long', 'timestamp-micros')] }),
    )
    const noon = BigInt(Date.parse('2026-03-01T12:00Z')) * 1000n
    const times = [noon, noon - 1n, noon + 24n * HOUR, -1n, noon * 1000n, 2n ** 63n - 2n, null]
    for (const _ of [1, 2]) {
      lake.send(times.map((at, id) => event(id - 3, `é${id}`, ...(at === null ? [0] : [1, at]))))
      await lake.catchUp()
    }
    expect(transformsOf(await lake.metadata())).toEqual(['hour', 'bucket[4]', 'bucket[3]'])
    expect(await compactNow(lake)).toMatchObject({ removedFiles: 14, addedFiles: 7 })
    const plans = await expectRightAnswers(lake, {
      "seen = '2026-03-01T12:00:00+00:00'": 2,
      "seen < '2026-03-01T12:00:00+00:00'": 4,
      "seen > '2030-01-01T00:00:00+00:00'": 4,
      'seen is null': 2,
      ...Object.fromEntries(
        times.flatMap((_, id) => [
          [`id = ${id - 3}`, 2],
          [`name = 'é${id}'`, 2],
        ]),
      ),
    })
    expect(plans['seen is null']).toBe(1)
  })

  it('find a column for each partition that no transform gives', async () => {
    const partitionBy = [
      { type: 'year' },
      { type: 'day' },
      { type: 'date', timeZone: 'Asia/Shanghai' },
      { type: 'identity', source: 'ok' },
      { type: 'identity', source: 'n' },
    ]
    const lake = await createIcebergLake({ dataset: { partitionBy } })
    const event = lake.writer(record('Event', { ok: ['null', 'boolean'], n: 'long' }))
    const timestamp = Date.parse('2026-03-01T20:00Z')
    lake.send([true, true, false, null].map((ok) => ({ value: event({ ok, n: -(2 ** 40) }), timestamp })))
    await lake.catchUp()
    expect(transformsOf(await lake.metadata())).toEqual(['year', ...Array(4).fill('identity')])
    const stored = `import pyarrow as pa, pyarrow.parquet as pq
files = [pq.read_table(task.file.file_path, partitioning=None) for task in table.load().scan().plan_files()]
assert lossless_rows(pa.concat_tables(files).sort_by("_kafka_offset")) == table.agreed_rows()
print(json.dumps(table.rows("duckdb", "ok_copy and day = 1")))`
    const row = { day: 1, date: Date.parse('2026-03-02') / 86_400_000, ok_copy: true, n_copy: `${-(2 ** 40)}` }
    expect(await lake.python(stored)).toMatchObject([row, row])
  })
})
