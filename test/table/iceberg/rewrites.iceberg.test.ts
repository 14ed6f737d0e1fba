import { expect, it } from 'vitest'
import { repartition, widen } from '../../../src/index.ts'
import { array, decimal, double, float, raw, rawWriter, record, sized, unscaled } from '../../formats/avro/helpers.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { AGREED, auditOf, compactNow, lakeOf, transformsOf } from './helpers.ts'

const pathsOf = async (lake) => [...(await lake.table()).files.keys()]
const valuesOf = async (lake, ...names) => (await lake.python(AGREED)).map((row) => names.map((name) => row[name]))

async function land(lake, fields, ...values) {
  lake.send([rawWriter(lake, record('Event', fields))(...values)])
  await lake.catchUp()
}

describeWithCatalog('an Iceberg table whose writers change', () => {
  it('is promoted without a rewrite, however large, and its narrower files are compacted and rewritten', async () => {
    const dataset = {
      partitionBy: [{ type: 'hash', source: 'k', buckets: 2 }],
      maintenance: { widen: { maxBytes: '1B' } },
    }
    const lake = await createIcebergLake({ dataset })
    const narrow = { k: 'int', n: 'int', x: array('float'), price: decimal(9, 2) }
    await land(lake, narrow, 1, -7, 1, float(0.5), 0, unscaled(-1999n))
    await land(lake, narrow, 2 ** 31 - 1, 8, 0, unscaled(5n))
    await land(lake, narrow, 3, 9, 0, unscaled(5n))
    const before = await pathsOf(lake)
    const wide = { k: 'long', n: 'long', x: array('double'), price: decimal(20, 2) }
    await land(lake, wide, 1, 2 ** 40, 1, double(0.1), 0, unscaled(10n ** 19n))
    expect(await pathsOf(lake)).toEqual(expect.arrayContaining(before))
    expect((await compactNow(lake)).leftAlone).toEqual([])
    // One of the first files is alone in its bucket.
    expect((await pathsOf(lake)).filter((path) => before.includes(path))).toHaveLength(1)

    lake.json.datasets[0].maintenance = false
    await land(lake, { ...wide, n: 'double', price: decimal(22, 4) }, 1, double(0.25), 0, unscaled(1n))
    expect(await valuesOf(lake, 'n', 'x', 'price')).toEqual([
      [-7, [0.5], '-19.9900'],
      [8, [], '0.0500'],
      [9, [], '0.0500'],
      [2 ** 40, [0.1], `1${'0'.repeat(17)}.0000`],
      [0.25, [], '0.0001'],
    ])
    expect(await lake.rows({ filter: 'k = 1' })).toHaveLength(3)
  })

  it('gives a column of another kind a new id, and leaves the old versions readable', async () => {
    const lake = await createIcebergLake({
      dataset: {
        partitionBy: [
          { type: 'identity', source: 's' },
          { type: 'hash', source: 's', buckets: 2 },
        ],
      },
    })
    await land(lake, { s: 'string', guess: 'null', v: 'long' }, 'é', 5)
    const { 'current-snapshot-id': first } = await lake.metadata()
    await land(lake, { s: 'bytes', guess: record('In', { a: 'int' }), v: 'long' }, sized(raw(255)), 1, 6)
    lake.registry.register(
      'events-value',
      record('Event', { s: 'bytes', guess: record('In', { a: 'int' }), v: ['long', 'string'] }),
    )
    await widen(lake.config(), { apply: true })
    expect(await valuesOf(lake, 's', 's_copy', 'guess', 'v')).toEqual([
      ['w6k=', 'c3a9', null, { long: '5', string: null }],
      ['/w==', 'ff', { a: '1' }, { long: '6', string: null }],
    ])
    const old = await lake.python(
      `print(json.dumps(lossless_rows(table.load().scan(snapshot_id=${first}).to_arrow())))`,
    )
    expect(old).toMatchObject([{ s: 'é', s_copy: 'é', guess: null, v: '5' }])
  })

  it('is partitioned anew, and back, with no column left over', async () => {
    const copied = [{ type: 'identity', source: 'note' }]
    const lake = await lakeOf(2, { dataset: { partitionBy: copied } })
    for (const [partitionBy, transforms] of [
      [
        [{ type: 'date' }, { type: 'hash', source: 'id', buckets: 2 }],
        ['day', 'bucket[2]'],
      ],
      [copied, ['identity']],
      [[], []],
    ]) {
      lake.json.datasets[0].partitionBy = partitionBy
      await repartition(lake.config(), { apply: true })
      await lake.land()
      expect(transformsOf(await lake.metadata())).toEqual(transforms)
      const rows = await valuesOf(lake, 'id', 'note_copy')
      expect(rows).toEqual(rows.map((_, id) => [`${id}`, partitionBy === copied ? `note ${id}` : undefined]))
    }
    expect(await auditOf(lake)).toMatchObject({ ok: true, rows: 5 })
  })

  it('partitions by a field that only later events have', async () => {
    const partitionBy = [
      { type: 'identity', source: 'n' },
      { type: 'hash', source: 'n', buckets: 2 },
    ]
    const lake = await createIcebergLake({ dataset: { parser: 'json', partitionBy } })
    for (const text of ['{"_file":"a"}', '{"_file":"b","n":5}']) {
      lake.send([Buffer.from(text)])
      await lake.catchUp()
    }
    expect(await valuesOf(lake, '_file_2', 'n_copy')).toEqual([
      ['a', null],
      ['b', '5'],
    ])
  })
})
