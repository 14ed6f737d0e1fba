import { expect, it } from 'vitest'
import { array, record } from '../../formats/avro/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { sluice } from '../helpers.ts'

const ORDER = record('Order', { id: 'long', country: ['null', 'string'], tags: array('string') })
const BY_COUNTRY = [{ type: 'identity', source: 'country', name: 'place' }]
const BY_BUCKET = [{ type: 'hash', source: 'id', buckets: 40 }, { type: 'date' }]

const order = (id) => ({ id, country: ['de', 'a/b', null][id % 3], tags: Array(id % 4).fill(`t${id % 7}`) })
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index)

async function orderLake(dataset) {
  const lake = await createLake({ dataset: { batch: { maxEvents: 200 }, ...dataset } })
  const write = lake.writer(ORDER)
  lake.send(range(0, 500).map((id) => write(order(id))))
  await lake.catchUp()
  return Object.assign(lake, {
    write,
    partitionBy: (partitionBy) => Object.assign(lake.json.datasets[0], { partitionBy }),
  })
}

describeWithPython('sluice repartition', () => {
  it('gives the rows that the config would have landed, from none to some to others to none', async () => {
    const lake = await orderLake({})
    for (const [step, partitionBy] of [BY_COUNTRY, BY_BUCKET, []].entries()) {
      lake.partitionBy(partitionBy)
      await expect(lake.catchUp()).rejects.toThrow(/partitionBy: .*sluice repartition/)
      expect((await sluice(lake, ['repartition'])).out).toMatch(/would rewrite.*add --yes/s)
      expect((await sluice(lake, ['repartition', '--yes'])).status).toBe(0)
      lake.send([lake.write(order(500 + step))])
      lake.json.datasets.push({ name: `fresh${step}`, topics: ['events'], partitionBy })
      await lake.catchUp()
      lake.json.datasets.pop()
      for (const reader of ['delta-rs', 'duckdb'])
        expect(await lake.rows({ reader })).toEqual(await lake.rows({ reader, table: `fresh${step}` }))
    }
    expect((await sluice(lake, ['repartition', '--yes'])).out).toContain('already partitioned as the config says')
    await runPython('from deltalake import DeltaTable\nDeltaTable(input).create_checkpoint()', lake.path())
    expect((await sluice(lake, ['vacuum', '--retention', '0s', '--yes'])).status).toBe(0)
    expect((await sluice(lake, ['audit'])).status).toBe(0)
  })

  it("does every record's table", async () => {
    const lake = await orderLake({ name: '{record}', partitionBy: BY_COUNTRY })
    lake.partitionBy(BY_BUCKET)
    expect((await sluice(lake, ['repartition', '--yes'])).status).toBe(0)
    lake.send([lake.write(order(500))])
    await lake.catchUp()
    expect((await lake.table('Order')).partitionColumns).toEqual(['id_hash', 'date'])
    expect((await lake.rows({ table: 'Order' })).map(({ id }) => Number(id))).toEqual(range(0, 501))
  })

  it.each([
    [{ type: 'identity', source: 'nothing' }, 'the schema has no such field'],
    [{ type: 'identity', source: 'id', name: 'Tags' }, 'it has a column Tags'],
    [{ type: 'hash', source: 'tags', buckets: 2 }, 'it is an array'],
  ])('changes nothing for %j', async (spec, why) => {
    const lake = await orderLake({})
    const { version } = await lake.table()
    lake.partitionBy([spec])
    expect(await sluice(lake, ['repartition', '--yes'])).toMatchObject({ status: 3, err: expect.stringContaining(why) })
    expect((await lake.table()).version).toBe(version)
  })

  it("refuses to drop the partition column of another writer's rows", async () => {
    const lake = await createLake()
    await runPython(
      `import pyarrow as pa, deltalake\ndeltalake.write_deltalake(input, pa.table({'id': [1], 'place': ['de']}), partition_by=['place'])`,
      lake.path(),
    )
    expect(await sluice(lake, ['repartition', '--yes'])).toMatchObject({
      status: 3,
      err: expect.stringContaining('another writer, whose place'),
    })
  })
})
