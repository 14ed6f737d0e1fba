import { utimesSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, it } from 'vitest'
import { startLocalCatalog } from '../../sandbox/local-catalog.mjs'
import { ddl, repartition } from '../../src/index.ts'
import { double, float, rawWriter, record, sized } from '../formats/avro/helpers.ts'
import { createIcebergLake } from '../support/catalog.ts'
import { landEveryType, ODD_VALUES } from '../support/every-type.ts'
import { withDeletes } from '../table/deletes.ts'
import { auditOf, compactNow, filesIn, lakeOf, vacuumNow } from '../table/iceberg/helpers.ts'
import { deleteInTurns } from './deletes.ts'
import { useSpark } from './spark.ts'

const server = {}
beforeAll(async () => void Object.assign(server, await startLocalCatalog()))
afterAll(() => server.stop?.())

const spark = useSpark('iceberg')

/** Has Spark attach the catalog as `ddl` says, and gives the table's name. */
async function attach(lake) {
  const { statements } = await ddl(lake.config(), { engine: 'spark' })
  for (const line of statements[0].sql.split('\n')) if (!line.startsWith('--')) await spark(line.slice(0, -1))
  return `sluice.${lake.namespace}.events`
}

/** Spark would keep what it has loaded. */
async function select(columns, table, condition = 'true') {
  await spark(`refresh table ${table}`)
  return spark(`select ${columns} from ${table} where ${condition} order by _kafka_offset`)
}

const idsIn = async (table) => (await select('id', table)).map(({ id }) => Number(id))

it('Spark reads a table of every type with odd partition values, whole and filtered', async () => {
  const partitionBy = [
    { type: 'identity', source: 'odd' },
    { type: 'date', source: 'timestamp_micros', name: 'on' },
    { type: 'hash', source: 'long', buckets: 2 },
  ]
  const { lake, rows } = await landEveryType({ partitionBy }, (options) => createIcebergLake({ ...options, server }))
  const table = await attach(lake)
  expect(await select('*', table)).toEqual(rows)
  const conditions = [
    ...ODD_VALUES.filter(Boolean).map(
      (value) => `odd_copy = decode(X'${Buffer.from(value).toString('hex')}', 'UTF-8')`,
    ),
    'odd_copy is null',
    "date < date '1970-01-01'",
    'long = 9223372036854775807',
    'isnan(double)',
    'float < -1',
    "string > '日'",
    "bytes > X'80'",
    'decimal38 < -1000',
    "timestamp_micros > timestamp '2000-01-01'",
    "local_timestamp_millis < timestamp_ntz '1970-01-01'",
    'either.long is not null',
  ]
  // As a column, a condition skips nothing.
  const truths = await select(`_kafka_offset, array(${conditions}) as holds`, table)
  for (const [at, condition] of conditions.entries()) {
    const wanted = truths.flatMap(({ _kafka_offset, holds }) => (holds[at] ? [{ _kafka_offset }] : []))
    expect(wanted, condition).not.toEqual([])
    expect(await select('_kafka_offset', table, condition), condition).toEqual(wanted)
  }
})

it('Spark reads a table whose types and partitions have changed', async () => {
  const lake = await createIcebergLake({ server, dataset: { partitionBy: [{ type: 'identity', source: 's' }] } })
  lake.send([rawWriter(lake, record('Event', { x: 'float', s: 'string' }))(float(0.5), 'a')])
  await lake.catchUp()
  lake.send([rawWriter(lake, record('Event', { x: 'double', s: 'string' }))(double(0.1), 'b')])
  await lake.catchUp()
  const table = await attach(lake)
  expect(await select('x', table, 'x > 0.2')).toEqual([{ x: 0.5 }])
  lake.send([rawWriter(lake, record('Event', { x: 'double', s: 'bytes' }))(double(2), sized(Buffer.of(255)))])
  await lake.catchUp()
  lake.json.datasets[0].partitionBy = [{ type: 'date' }]
  await repartition(lake.config(), { apply: true })
  expect(await select('*', table)).toEqual(await lake.rows())
  await spark(`call sluice.system.expire_snapshots(table => '${table}', older_than => timestamp '2999-01-01')`)
  expect(await select('x', table)).toHaveLength(3)
})

it("Sluice goes on beside Spark's upkeep, deletes and added columns", async () => {
  const lake = await lakeOf(10, { server, dataset: { partitionBy: [{ type: 'hash', source: 'id', buckets: 2 }] } })
  const table = await attach(lake)
  const call = (procedure, more = '') => spark(`call sluice.system.${procedure}(table => '${table}'${more})`)
  await call('rewrite_data_files', ", options => map('rewrite-all', 'true')")
  await call('rewrite_manifests')
  await call('expire_snapshots', ", older_than => timestamp '2999-01-01'")
  await spark(`alter table ${table} add column extra int`)
  await lake.land()
  await spark(`refresh table ${table}`)
  await spark(`delete from ${table} where id = 3`)
  await lake.land()
  // Spark spares what is younger than three days.
  for (const path of filesIn(lake, /\.(parquet|avro)$/)) utimesSync(join(lake.location(), path), 1, 1)
  await spark(`refresh table ${table}`)
  await call('remove_orphan_files')
  const audit = await auditOf(lake)
  expect(audit, JSON.stringify(audit)).toMatchObject({ deletions: [{ rows: 1, isNamed: true }] })
  expect(await auditOf(lake, { acceptDeletions: true, apply: true })).toMatchObject({ ok: true })
  expect(await compactNow(lake)).toMatchObject({ leftAlone: [] })
  await vacuumNow(lake)
  expect(filesIn(lake, /\.parquet$/)).toHaveLength(2)
  expect(await idsIn(table)).toEqual([0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11])
})

it.each(['file', 'partition'])(
  "Spark and Sluice read and add to each other's position deletes, by %s",
  async (unit) => {
    const lake = withDeletes(await createIcebergLake({ server, dataset: { maintenance: false } }))
    await lake.land(1)
    const table = await attach(lake)
    const settings = `'write.delete.mode' = 'merge-on-read', 'write.delete.granularity' = '${unit}'`
    await spark(`alter table ${table} set tblproperties (${settings})`)
    async function run(statement) {
      await spark(`refresh table ${table}`)
      return spark(statement.replace('$table', table))
    }
    const call = (name, option) => run(`call sluice.system.${name}(table => '$table', options => map(${option}))`)
    await deleteInTurns(lake, {
      run,
      maintain: () => call('rewrite_position_delete_files', "'rewrite-all', 'true'"),
      applyDeletes: () => call('rewrite_data_files', "'delete-file-threshold', '1'"),
    })
  },
)

it('Sluice parks at a replaced table', async () => {
  const lake = await lakeOf(3, { server })
  const table = await attach(lake)
  await spark(`create or replace table ${table} using iceberg as select * from ${table} where id = 2`)
  await expect(lake.land()).rejects.toThrow('rolled back or replaced')
})
