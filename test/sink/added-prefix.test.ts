import { expect, it } from 'vitest'
import { setOffsets, TestSink } from '../../src/index.ts'
import { at, catchUpBesideOldCopies, mendAsShown, sluice } from '../operations/helpers.ts'
import { LOST_ID, lost } from '../operations/letters/helpers.ts'
import { describeWithPython } from '../support/python.ts'
import { REC, recLake } from './helpers.ts'

const ADDED = ['topic', 'partition', 'offset', 'epoch', 'timestamp', 'key', 'schema_id', 'tombstone', 'headers']

describeWithPython('addedPrefix', () => {
  it('names the added columns, and leaves the default names to the events', async () => {
    const partitionBy = [{ type: 'year' }, { type: 'identity', source: 'k_key.shop' }]
    const lake = await recLake({ dataset: { addedPrefix: 'k_', key: 'avro', headers: true, partitionBy } })
    const text = (name) => ({ name, type: 'string' })
    const value = lake.writer({ ...REC, fields: ['_offset', '_key', 'k_offset'].map(text) })
    const key = lake.writer({ type: 'record', name: 'Key', fields: [text('shop')] }, 'events-key')
    lake.send([
      { key: key({ shop: 's' }), value: value({ _offset: 'a', _key: 'b', k_offset: 'c' }), timestamp: at('09:00') },
    ])
    await lake.catchUp()
    const [row] = await lake.rows()
    const own = ['_offset', '_key', 'k_offset_2', 'year', 'k_key_shop_copy']
    expect(Object.keys(row).sort()).toEqual([...own, ...ADDED.map((name) => `k_${name}`)].sort())
    expect(row).toMatchObject({ _offset: 'a', _key: 'b', k_offset_2: 'c', k_offset: '0', k_key: { shop: 's' } })
    expect(row).toMatchObject({ year: 2026, k_key_shop_copy: 's' })
    const { json } = await sluice(lake, 'check --json')
    const added = json.datasets[0].tables[0].columns.filter(({ kind }) => kind === 'added')
    expect(added.map(({ name }) => name).sort()).toEqual(ADDED.map((name) => `k_${name}`).sort())
  })

  it.each([
    ['events', 'events'],
    ['{record}', 'rec'],
  ])('holds through replay, compaction and audit in %s, and parks under another', async (name, table) => {
    const lake = await recLake({ dataset: { name, addedPrefix: '_kafka_' } })
    lake.send([...lake.good('a'), lost('b')])
    await lake.catchUp()
    lake.json.datasets[0].schemaOverrides = { [LOST_ID]: lake.file('rec.avsc', REC) }
    expect((await sluice(lake, 'dlq replay --yes')).status).toBe(0)
    await setOffsets(lake.config(), { broker: lake.source, apply: true, allowDoubles: true, to: { offset: 1 } })
    await (name === 'events' ? catchUpBesideOldCopies(lake) : lake.catchUp())
    expect((await sluice(lake, 'compact --yes')).status).toBe(0)

    lake.json.datasets[0].addedPrefix = '_'
    const { out } = await sluice(lake, 'audit')
    expect(out).toContain('DOUBLED: 1 offset: 1')
    expect((await mendAsShown(out)).status).toBe(0)
    lake.send(lake.good('c'))
    await expect(lake.catchUp()).rejects.toThrow(/addedPrefix: the table .* was written with "_kafka_"; keep that/)

    lake.json.datasets[0].addedPrefix = '_kafka_'
    await lake.catchUp()
    const rows = await lake.rows({ table })
    expect(rows.map((row) => [row.id, row._kafka_offset]).sort()).toEqual([
      ['a', '0'],
      ['b', '1'],
      ['c', '2'],
    ])
    expect((await sluice(lake, 'audit')).status).toBe(0)
  })
})

it('leaves the default prefix to a table that has it, even without rows', async () => {
  const lake = await recLake({ dataset: { startFrom: 'latest' } })
  await lake.catchUp()
  lake.json.datasets[0].addedPrefix = 'k_'
  lake.send(lake.good('a'))
  await expect(lake.catchUp()).rejects.toThrow('was written with "_"')
})

it('tells of names that the prefix takes or moves', async () => {
  const partitionBy = [{ type: 'date', name: 'K_Timestamp' }]
  const lake = await recLake({ dataset: { addedPrefix: 'k_', partitionBy } })
  expect(lake.config).toThrow('partitionBy[0].name: "K_Timestamp" is already the name of an added column')
  lake.json.datasets[0].partitionBy = [{ type: 'date', source: '_timestamp' }]
  lake.send(lake.good('a'))
  await expect(lake.catchUp()).rejects.toThrow('under this addedPrefix that column is "k_timestamp"')
})

it('is an option of the test kit', async () => {
  const sink = new TestSink({ addedPrefix: 'k_', maxEvents: 1 })
  const write = sink.writer(REC)
  sink.send(write({ id: 'a', msg: null }), write({ id: 'b', msg: null }))
  await sink.commit()
  expect((await sink.rows()).map((row) => row.k_offset)).toEqual([0n, 1n])
})
