// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Spark's and the config's syntax for variables
import { expect, it, onTestFinished, vi } from 'vitest'
import { ddl, parseConfig } from '../../src/index.ts'
import { sluice } from '../docs/project.ts'
import { folderWith } from '../support/folder-with.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython, runPython } from '../support/python.ts'

const record = (name) => ({ type: 'record', name, fields: [{ name: 'id', type: 'int' }] })
const configOf = (url, ...names) =>
  parseConfig(
    { store: { url, region: 'eu-west-1', endpoint: 'http://127.0.0.1:1' }, datasets: names.map((name) => ({ name })) },
    '/',
  )
const sqlOf = async (config, engine) => (await ddl(config, { engine })).statements[0].sql.replace(/\s+/g, ' ')

describeWithPython('in DuckDB', () => {
  async function run(lake, query, ...flags) {
    lake.file('sluice.json', lake.json)
    const { stdout, stderr } = await sluice(['ddl', '--for', 'duckdb', ...flags], lake.folder)
    expect(stderr).toBe('')
    const script = `from readers import *
connection = connect_duckdb()
connection.execute(input[0])
print(json.dumps(connection.execute(input[1]).fetchall()))`
    return runPython(script, [stdout, query])
  }

  it.each(['lake', `it's a "lake"; --`, '50% off #1?', 'la[k]e*'])('registers a table in the store %s', async (url) => {
    const lake = await createLake({ dataset: { name: 'shop/órders-v1.2' }, config: { store: { url } } })
    lake.send([lake.writer(record('Order'))({ id: 7 })])
    await lake.catchUp()
    expect(await run(lake, 'select id from "shop/órders-v1.2"', '--dataset', 'shop/órders-v1.2')).toEqual([[7]])
    const [{ query }] = (await ddl(lake.config(), { engine: 'duckdb' })).statements
    expect(query).toBe('SELECT * FROM "shop/órders-v1.2" LIMIT 10;')
  })

  it("registers each record's table, and not the home table", async () => {
    const lake = await createLake({ dataset: { name: '{record}' } })
    await expect(ddl(lake.config(), { engine: 'duckdb' })).rejects.toThrow('has no table with rows yet')
    lake.send([lake.writer(record('Order'), 'a')({ id: 1 }), lake.writer(record('select'), 'b')({ id: 2 })])
    await lake.catchUp()
    const query = 'select a.id, b.id, (select count(*) from duckdb_views where not internal) from "Order" a, "select" b'
    expect(await run(lake, query)).toEqual([[1, 2, 2]])
  })
})

it.each([
  [
    'trino',
    "CALL system.register_table( schema_name => CURRENT_SCHEMA, table_name => 'shop_orders_v1', table_location => 's3://bucket/it''s ${x}/shop/Orders-v1' );",
  ],
  [
    'athena',
    "CREATE EXTERNAL TABLE `shop_orders_v1` LOCATION 's3://bucket/it\\'s ${x}/shop/Orders-v1/' TBLPROPERTIES ('table_type' = 'DELTA');",
  ],
  ['spark', "CREATE TABLE `shop_orders_v1` USING DELTA LOCATION 's3a://bucket/it\\'s \\u0024{x}/shop/Orders-v1';"],
  [
    'snowflake',
    `CREATE ICEBERG TABLE "SHOP_ORDERS_V1" EXTERNAL_VOLUME = 'sluice_store' CATALOG = 'sluice_delta' BASE_LOCATION = 'shop/Orders-v1/';`,
  ],
])('quotes names and places for %s', async (engine, expected) => {
  expect(await sqlOf(configOf("s3://bucket/it's $${x}", 'shop/Orders-v1'), engine)).toContain(expected)
})

it.each([
  ['spark', 'az://lake/a', "LOCATION 'abfss://lake@acme.dfs.core.windows.net/a/orders'"],
  ['trino', 'https://acme.blob.core.windows.net/lake', "'abfss://lake@acme.dfs.core.windows.net/orders'"],
  ['duckdb', 'gcs://lake/a', "delta_scan('gs://lake/a/orders')"],
  ['athena', 'gs://lake', '-- Athena reads only S3'],
])('gives %s the whole URL of %s', async (engine, url, expected) => {
  vi.stubEnv('AZURE_STORAGE_CONNECTION_STRING', 'BlobEndpoint=http://127.0.0.1:1/acme;SharedAccessSignature=sig=a')
  onTestFinished(() => void vi.unstubAllEnvs())
  expect(await sqlOf(configOf(url, 'orders'), engine)).toContain(expected)
})

it('keeps a backslash from ending a string, and says when an engine cannot reach the disk', async () => {
  expect(await sqlOf(configOf("/a\\'b", 't'), 'spark')).toContain("'file:///a\\\\\\'b/t';")
  expect(await sqlOf(configOf('/lake', 't'), 'athena')).toMatch(/^-- Athena reads no local disk/)
})

it('refuses what would give a wrong statement', async () => {
  await expect(sqlOf(configOf('/lake', 'a-b', 'a.b'), 'trino')).rejects.toThrow('a-b and a.b would both be named a_b')
  await expect(sqlOf(configOf('/la\nke', 'a'), 'duckdb')).rejects.toThrow('store.url: holds a control character')
  const folder = folderWith({ 'sluice.json': JSON.stringify({ store: { url: 'lake' }, datasets: [{ name: 'a' }] }) })
  const stderr = expect.stringContaining('did you mean "trino"?')
  expect(await sluice(['ddl', '--for', 'trinno'], folder)).toMatchObject({ status: 2, stderr })
  expect(await sluice(['ddl'], folder)).toMatchObject({ status: 2 })
})
