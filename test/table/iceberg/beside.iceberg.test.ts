import { expect, it } from 'vitest'
import { check, repartition, resume } from '../../../src/index.ts'
import { describeWithCatalog } from '../../support/catalog.ts'
import {
  AGREED,
  alter,
  alterColumns,
  auditOf,
  compactNow,
  filesIn,
  lakeOf,
  transformsOf,
  vacuumNow,
} from './helpers.ts'

const problemsOf = async (lake) => {
  const { datasets } = await check(lake.config())
  return datasets
    .flatMap((dataset) => [dataset, ...dataset.tables])
    .flatMap(({ problems }) => problems)
    .join('\n')
}

async function expectParked(lake, reason) {
  const files = filesIn(lake, /\.(parquet|avro)$/)
  await expect(lake.land()).rejects.toThrow(reason)
  expect(await problemsOf(lake)).toMatch(reason)
  expect(filesIn(lake, /\.(parquet|avro)$/)).toEqual(files)
}

const rollBack = (lake, { 'snapshot-id': id }) =>
  alter(lake, [{ action: 'set-snapshot-ref', 'ref-name': 'main', type: 'branch', 'snapshot-id': id }])

describeWithCatalog('beside other engines', () => {
  it("goes on after pyiceberg's delete, added column and expiry, names the deletion, and compacts its files", async () => {
    const lake = await lakeOf(3, {
      dataset: { batch: { maxEvents: 2 }, partitionBy: [{ type: 'identity', source: '_kafka_partition' }] },
    })
    await lake.python(`from pyiceberg.types import TimeType
table.load().update_schema().add_column("later", TimeType()).commit()
table.load().update_schema().delete_column("later").commit()
table.load().delete("id = 1")
table.load().maintenance.expire_snapshots().by_ids([each.snapshot_id for each in table.load().snapshots()[:1]]).commit()`)
    await lake.land()
    expect(await auditOf(lake)).toMatchObject({
      ok: false,
      deletions: [{ operation: 'OVERWRITE', rows: 1, isNamed: true }],
    })
    expect(await auditOf(lake, { acceptDeletions: true, apply: true })).toMatchObject({ ok: true })
    expect(await compactNow(lake)).toMatchObject({ removedFiles: 3, addedFiles: 1, leftAlone: [] })
    await vacuumNow(lake)
    expect(filesIn(lake, /\.parquet$/)).toHaveLength(1)
    expect((await lake.python(AGREED)).map(({ id }) => id)).toEqual(['0', '2', '3'])
  })

  it('never brings back the values of a dropped column, and follows a renamed one by its id', async () => {
    const lake = await lakeOf(2)
    await alterColumns(lake, (fields, id) => [
      ...fields.flatMap((field) =>
        field.name === 'note' ? [] : field.name === 'id' ? { ...field, name: 'old_id' } : field,
      ),
      { id, name: 'theirs', required: false, type: 'uuid' },
    ])
    await lake.land()
    expect(await compactNow(lake)).toMatchObject({ removedFiles: 3, addedFiles: 1 })
    expect(await lake.rows()).toMatchObject([
      { old_id: '0', id: null, note: null },
      { old_id: '1', id: null, note: null },
      { old_id: null, id: '2', note: 'note 2', theirs: null },
    ])
  })

  it('shows no column before its rows, and fences files whose column another engine has added meanwhile', async () => {
    const lake = await lakeOf(1)
    const table = await lake.table()
    const schema = { type: 'struct', fields: [{ name: 'extra', type: 'long', nullable: true, metadata: {} }] }
    const columns = await table.identify(schema)
    expect(await (await lake.table()).identify(schema)).toEqual(columns)
    expect((await lake.table()).schema).toEqual(table.schema)
    expect(table.schema.fields.map(({ name }) => name)).not.toContain('extra')
    await alterColumns(lake, (fields, id) => [...fields, { id, name: 'extra', required: false, type: 'long' }])
    const file = { ...table.newDataFile({}), size: 0, partitionValues: {}, stats: undefined, columns }
    expect(await table.commit({ schema, add: [file], marks: [] })).toBe('fenced')
  })

  it('parks after a rollback, until that is undone or accepted', async () => {
    const lake = await lakeOf(3)
    const { snapshots } = await lake.metadata()
    await rollBack(lake, snapshots[0])
    await expectParked(lake, `make the snapshot ${snapshots[2]['snapshot-id']} the current one`)
    await rollBack(lake, snapshots[2])
    await resume(lake.config())
    await lake.catchUp()
    await rollBack(lake, snapshots[1])
    await expectParked(lake, 'rolled back')
    const { ok, dataset, remedies } = await auditOf(lake)
    expect(ok).toBe(false)
    expect(remedies).toEqual([`sluice audit --dataset ${dataset} --accept-missing --yes`])
    expect(await auditOf(lake, { acceptMissing: true, apply: true })).toMatchObject({ ok: true })
    await lake.land()
    expect(await lake.ids()).toEqual([0, 1, 4, 5])
  })

  it('parks when its marks are taken away', async () => {
    const lake = await lakeOf(1)
    const removals = Object.keys((await lake.metadata()).properties).filter((key) => key.includes('sluice/source/'))
    await alter(lake, [{ action: 'remove-properties', removals }])
    await expectParked(lake, 'has lost marks')
  })

  it('refuses version 3, and a required column, before it writes', async () => {
    const [upgraded, strict] = await Promise.all([lakeOf(1), lakeOf(1)])
    await alter(upgraded, [{ action: 'upgrade-format-version', 'format-version': 3 }])
    await expectParked(upgraded, 'format version 3')
    await alterColumns(strict, (fields) => fields.map((field) => ({ ...field, required: field.name === 'id' })))
    await expectParked(strict, 'the required column id')
  })

  it('takes an empty table that another engine has made, once it is partitioned as the config says, and follows its promotion', async () => {
    const lake = await lakeOf(0, { dataset: { partitionBy: [{ type: 'hash', source: 'id', buckets: 2 }] } })
    await lake.python(`import pyarrow as pa
table.catalog.create_namespace(table.identifier[:-1])
made = table.catalog.create_table(table.identifier, pa.schema([("note", pa.string()), ("id", pa.int32())]))
made.update_spec().add_identity("note").commit()`)
    await expectParked(lake, 'the partition columns identity(note)')
    await repartition(lake.config(), { apply: true })
    await lake.land()
    expect(transformsOf(await lake.metadata())).toEqual(['bucket[2]'])
    await lake.land(2)
    await alterColumns(lake, (fields) =>
      fields.map((field) => (field.name === 'id' ? { ...field, type: 'long' } : field)),
    )
    expect(await compactNow(lake)).toMatchObject({ leftAlone: [], addedFiles: 1 })
    expect(await lake.python(AGREED)).toMatchObject(['0', '1', '2', '3'].map((id) => ({ id, note: `note ${id}` })))
  })

  it('goes on at a new location, and commits no file that it wrote at the old one', async () => {
    const lake = await lakeOf(1)
    const table = await lake.table()
    await table.side.claim()
    const file = { ...table.newDataFile({}), size: 1, partitionValues: {}, stats: undefined }
    await table.store.put(file.path, [Buffer.of(0)])
    await alter(lake, [{ action: 'set-location', location: `file://${lake.location('moved')}` }])
    await expect(table.commit({ add: [file], marks: [] })).rejects.toThrow('has been given a new location')
    await lake.land()
    expect(await lake.ids()).toEqual([0, 1])
  })

  it('begins afresh once the table is dropped', async () => {
    const lake = await lakeOf(2)
    await fetch(`${lake.json.catalog.url}/v1/namespaces/${lake.namespace}/tables/events`, { method: 'DELETE' })
    await lake.land()
    expect(await lake.ids()).toEqual([0, 1, 2])
  })
})
