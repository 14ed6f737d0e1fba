import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { createServer } from 'node:http'
import { expect, it, onTestFinished } from 'vitest'
import { DAY, systemClock } from '../../../src/core/clock.ts'
import * as sluice from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { HEALTHY, healthOf, UNHEALTHY } from '../../operations/helpers.ts'
import { BAD } from '../../sink/helpers.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { framed } from '../../support/lake.ts'
import { startGateway } from './gateway.ts'
import { auditOf, lakeOf } from './helpers.ts'

describeWithCatalog('on Iceberg', () => {
  it('check previews the columns, probes the catalog, and leaves nothing behind', async () => {
    const lake = await lakeOf(0, { dataset: { partitionBy: [{ type: 'date' }] } })
    const { ok, services, datasets } = await sluice.check(lake.config())
    expect([ok, services.at(-1)]).toEqual([true, { name: 'catalog', address: lake.json.catalog.url }])
    const { columns } = datasets[0].tables[0]
    expect([columns[2].name, columns.at(-1).kind]).toEqual(['_kafka_topic', 'hidden partition'])
    expect((await fetch(`${lake.json.catalog.url}/v1/namespaces/${lake.namespace}`)).status).toBe(404)
  })

  it('letters are kept in the store, previewed, replayed and purged, and every report reads the table', async () => {
    const lake = await lakeOf(2)
    const mendable = framed(77, Buffer.of(14, 0))
    lake.send([mendable, framed(77, Buffer.of(255))])
    await lake.catchUp()
    const [config, broker] = [lake.config(), lake.source]
    const writerSchema = lake.file('event.avsc', record('Event', { id: 'int', added: 'string' }))
    const before = await lake.metadata()
    await sluice.replayLetters(config, { writerSchema })
    expect(await lake.metadata()).toEqual(before)
    await sluice.replayLetters(config, { writerSchema, apply: true })
    expect(await lake.rows()).toMatchObject([{ id: '0' }, { id: '1' }, { id: '7', added: '' }])
    expect(await lake.letters()).toHaveLength(1)
    await sluice.purgeLetters(config, { all: true, apply: true })

    expect((await sluice.status(config, { broker })).datasets).toMatchObject([{ state: 'ok' }])
    expect(await sluice.waitThrough(config, { broker, through: 0 })).toMatchObject({ partitions: 1 })
    expect(await auditOf(lake, { kafka: true })).toMatchObject({
      ok: true,
      rows: 3,
      letters: 0,
      url: `${lake.namespace}.events`,
    })
    expect(await sluice.repair(config)).toMatchObject({ tables: [], failed: [] })
    await sluice.setOffsets(config, { broker, to: 'earliest', apply: true })
    expect((await sluice.showOffsets(config, { broker })).datasets[0].partitions).toMatchObject([{ offset: '0' }])
    expect(existsSync(lake.path())).toBe(false)

    const server = createServer(sluice.createConsole(config, { broker })).listen(0, '127.0.0.1')
    onTestFinished(() => server.close().closeAllConnections())
    await once(server, 'listening')
    const page = await fetch(`http://127.0.0.1:${server.address().port}/parts/health`)
    expect([page.status, await page.text()]).toEqual([200, expect.stringContaining('events')])
  })

  it('{topic} and {record} give tables that the catalog lists, beside a Delta table', async () => {
    const lake = await createIcebergLake({ dataset: { name: '{topic}/{record}', topicPattern: 'events' } })
    lake.json.datasets.push({ name: 'plain', topics: ['events'] })
    const [order, refund] = ['Order', 'Refund'].map((name) => lake.writer(record(name, { n: 'int' }), name))
    lake.send([order({ n: 1 }), refund({ n: 2 }), order({ n: 3 })])
    await lake.catchUp()
    lake.send([lake.writer(record('Order', { n: 'long' }), 'Order')({ n: 2 ** 40 })])
    await lake.catchUp()
    const { tables } = await sluice.compact(lake.config(), { apply: true })
    expect(tables.map(({ table }) => table)).toEqual(['events/_home-table', 'events/Order', 'events/Refund', 'plain'])
    await sluice.vacuum(lake.config(), { apply: true, retention: 0 })
    expect(await auditOf(lake)).toMatchObject({ ok: true, rows: 4 })
    expect((await lake.rows({ table: 'events/Order' })).map(({ n }) => n)).toEqual(['1', '3', `${2 ** 40}`])
  })

  it('a new table goes below catalog.location, if that is set', async () => {
    const lake = await lakeOf(1, { catalog: { location: 'my tables' } })
    expect((await lake.metadata()).location).toBe(`file://${lake.folder}/my tables/${lake.namespace}/events`)
    expect(await lake.ids()).toEqual([0])
  })

  it("ddl prints what DuckDB needs to query the catalog's table", async () => {
    const lake = await lakeOf(1)
    const { statements } = await sluice.ddl(lake.config(), { engine: 'duckdb' })
    const script = 'print(json.dumps(connect_duckdb().execute(input["sql"] + "select note from events").fetchall()))'
    expect(await lake.python(script, statements[0])).toEqual([['note 0']])
  })

  it("a record's dropped table is logged, and nothing reports health until its rows are given up", async () => {
    const lake = await lakeOf(1, { dataset: { name: '{record}', batch: { maxAge: '20ms' } } })
    const isThere = () => sluice.waitThrough(lake.config(), { broker: lake.source, through: Date.now() })
    const write = lake.writer(record('Refund', { id: 'int' }), 'Refund')
    lake.start()
    lake.send([write({ id: 1 })])
    await isThere()
    await fetch(`${lake.json.catalog.url}/v1/namespaces/${lake.namespace}/tables/Refund`, { method: 'DELETE' })
    expect(await healthOf(lake)).toEqual(UNHEALTHY)
    lake.send([write({ id: 2 })])
    await expect(isThere()).rejects.toThrow('of the record Refund has been dropped or replaced')
    expect(lake.logs.map(({ msg }) => msg)).toContain('another engine has dropped the table, and its rows with it')
    await sluice.audit(lake.config(), { acceptMissing: true, apply: true })
    expect(await healthOf(lake)).toEqual(HEALTHY)
  })

  it("rows that were given up with a record's table do not come back into its successor", async () => {
    const lake = await lakeOf(1, { dataset: { name: '{record}' } })
    const write = lake.writer(record('Refund', { id: 'int' }), 'Refund')
    lake.send([write({ id: 1 })])
    await lake.catchUp()
    const place = await lake.at('Refund')
    const { schema } = await place.open()
    await fetch(`${lake.json.catalog.url}/v1/namespaces/${lake.namespace}/tables/Refund`, { method: 'DELETE' })
    await sluice.audit(lake.config(), { acceptMissing: true, apply: true })
    // As another writer does, whose outbox is in another slot.
    await (await place.open()).commit({ schema, home: await place.dataset.open(), marks: [] })
    lake.send([write({ id: 2 })])
    await lake.catchUp()
    expect(await healthOf(lake)).toEqual(HEALTHY)
    expect((await lake.rows({ table: 'Refund' })).map(({ id }) => id)).toEqual(['2'])
  })

  it('a commit by a clock that is a year ahead leaves the table open to changes of its columns', async () => {
    const lake = await lakeOf(1)
    const clock = { ...systemClock, now: () => Date.now() + 366 * DAY }
    const table = await (await lake.at()).with({ clock }).open()
    expect(await table.commit({ marks: [] })).toBe('landed')
    lake.send([lake.writer(record('Event', { id: 'int', added: 'string' }))({ id: 1, added: 'new' })])
    await lake.catchUp()
    expect((await lake.rows()).map(({ added }) => added)).toEqual([null, 'new'])
  })

  it('wait outlasts a catalog that is down as it begins', async () => {
    const lake = await lakeOf(1, { dataset: { name: '{record}' } })
    lake.json.catalog.url = (await startGateway(() => (isWaiting() ? undefined : [503, {}]))).url
    const isWaiting = () => lake.logs.some(({ msg }) => msg === 'cannot tell how far the tables are')
    const options = { broker: lake.source, through: Date.now(), log: lake.log }
    expect(await sluice.waitThrough(lake.config(), options)).toMatchObject({ partitions: 1 })
  })

  it('side state follows a renamed table, and is abandoned only by a dropped one', async () => {
    const lake = await lakeOf(1)
    lake.send([BAD])
    await lake.catchUp()
    const { url, namespace } = lake.json.catalog
    const [source, destination] = ['events', 'renamed'].map((name) => ({ namespace: [namespace], name }))
    await fetch(`${url}/v1/tables/rename`, { method: 'POST', body: JSON.stringify({ source, destination }) })
    expect((await sluice.deleteAbandonedState(lake.config())).states).toEqual([])
    const { catalog, ...without } = lake.json
    const delta = sluice.parseConfig({ ...without, datasets: [{ name: 'events', topics: ['events'] }] }, lake.folder)
    await expect(sluice.deleteAbandonedState(delta)).rejects.toThrow('this needs its catalog')
    lake.json.datasets[0].name = 'renamed'
    await lake.land()
    expect(await lake.letters('renamed')).toHaveLength(1)
    await fetch(`${url}/v1/namespaces/${namespace}/tables/renamed`, { method: 'DELETE' })
    expect((await sluice.deleteAbandonedState(lake.config(), { table: 'renamed' })).states).toHaveLength(1)
  })
})
