import { rmSync } from 'node:fs'
import { expect, it } from 'vitest'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { currentScenarios } from './current-scenarios.ts'
import { ANN, eraseNow, expectAudited, idsIn, othersOf, PERSON, people, tracesOf } from './helpers.ts'
import { leftoverScenarios } from './leftover-scenarios.ts'
import { eraseScenarios } from './scenarios.ts'

describeWithCatalog('an erase in Iceberg', () => {
  eraseScenarios(createIcebergLake, ['pyiceberg', 'duckdb'], ['Avro'])
  currentScenarios(createIcebergLake, 'pyiceberg', 'protobuf')
  leftoverScenarios(createIcebergLake, async (lake, name) => {
    await fetch(`${lake.json.catalog.url}/v1/namespaces/${lake.namespace}/tables/${name}`, { method: 'DELETE' })
    rmSync(lake.location(name), { recursive: true })
  })

  it("names a tag that keeps the rows, and once that is gone deletes another engine's history too", async () => {
    const tableProperties = { 'history.expire.max-snapshot-age-ms': '86400000', 'write.summary.partition-limit': '10' }
    const partitionBy = [{ type: 'identity', source: 'email' }]
    const lake = await createIcebergLake({ dataset: { tableProperties, partitionBy, maintenance: false } })
    lake.send(people(8).map(lake.writer(PERSON)))
    await lake.catchUp()
    await lake.python(`loaded = table.load()
loaded.overwrite(loaded.scan().to_arrow())
loaded.manage_snapshots().create_tag(loaded.current_snapshot().snapshot_id, "year-end").commit()`)
    expect(JSON.stringify(await lake.metadata())).toContain(encodeURIComponent(ANN))

    expect((await eraseNow(lake)).remaining).toMatchObject([{ reason: expect.stringContaining('the tag year-end') }])
    const tagged = 'print(len(table.load().scan().use_ref("year-end").to_arrow()))'
    expect(await lake.python(`${tagged}\ntable.load().manage_snapshots().remove_tag("year-end").commit()`)).toBe(8)
    expect((await eraseNow(lake)).remaining).toEqual([])
    expect(await tracesOf(lake)).toEqual([])
    expect(await idsIn(lake)).toEqual(othersOf(people(8)))
    await expectAudited(lake)
  })
})
