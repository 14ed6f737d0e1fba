import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, vi } from 'vitest'
import { DAY } from '../../../src/core/clock.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { vacuumTable } from '../../../src/tasks/vacuum/vacuum.ts'
import { describeWithCatalog } from '../../support/catalog.ts'
import { alter, auditOf, compactNow, filesIn, lakeOf, vacuumNow } from './helpers.ts'

const range = (count) => Array.from({ length: count }, (_, at) => at)
const dataFiles = (lake) => filesIn(lake, /\.parquet$/)

describeWithCatalog('the upkeep of an Iceberg table', () => {
  it('keeps snapshots and manifests few as commits go on, and an append reads none of them', async () => {
    const lake = await lakeOf(70, { catalog: { maxSnapshots: 10 } })
    const table = await lake.table()
    expect((await lake.metadata()).snapshots).toHaveLength(10)
    expect(table.format.snapshot.manifests.size).toBeLessThan(10)
    expect(filesIn(lake, /metadata\.json$/)).toHaveLength(11)
    const reads = vi.spyOn(LocalStore.prototype, 'get')
    for (const _ of range(9)) await table.commit({ marks: [] })
    expect(reads.mock.calls.filter(([path]) => path.endsWith('.avro'))).toEqual([])
    reads.mockRestore()
    expect(await lake.ids()).toEqual(range(70))
  })

  it('keeps an old file for the retention after its removal, although that snapshot has expired', async () => {
    const lake = await lakeOf(2, { catalog: { maxSnapshots: 10 } })
    const cutoff = Date.now()
    await compactNow(lake)
    await lake.land(11)
    const vacuumUpTo = async (cutoff) =>
      vacuumTable(await lake.table(), { retention: DAY, logRetention: 0, clock: { now: () => cutoff + DAY } })
    expect(await vacuumUpTo(cutoff)).toMatchObject({ removedFiles: 0, orphans: 0 })
    expect(dataFiles(lake)).toHaveLength(14)
    await vacuumUpTo(Date.now())
    expect(dataFiles(lake)).toHaveLength(12)
  })

  it('deletes removed files, orphans and old manifests, but not what a tag holds or another table has', async () => {
    const lake = await lakeOf(2)
    const tagged = (await lake.metadata())['current-snapshot-id']
    await alter(lake, [{ action: 'set-snapshot-ref', 'ref-name': 'kept', type: 'tag', 'snapshot-id': tagged }])
    await lake.land(2)
    await compactNow(lake)
    const table = await lake.table()
    const { path } = table.newDataFile({})
    await table.store.put(path, [Buffer.from('orphan')])
    await table.store.put(path.replace(/\/[^/]+\//, '/other/'), [Buffer.from('of a renamed table')])
    // A commit that is on its way.
    const pending = filesIn(lake, /list\.avro$/)[0].replace(/(?<=\/)\d+(?=-[^/]*$)/, '99')
    writeFileSync(join(lake.location(), pending), '')

    const preview = await vacuumNow(lake, { apply: false })
    expect(await vacuumNow(lake)).toMatchObject({ ...preview, removedFiles: 2, orphans: 1 })
    expect(dataFiles(lake)).toHaveLength(4)
    expect(filesIn(lake, /list\.avro$/)).toHaveLength((await lake.metadata()).snapshots.length + 1)
    const counts = await lake.python(
      `print(json.dumps([len(table.load().scan(snapshot_id=id).to_arrow()) for id in [${tagged}, None]]))`,
    )
    expect(counts).toEqual([2, 4])
    expect(await auditOf(lake)).toMatchObject({ ok: true })
  })

  it.each([
    { 'gc.enabled': false },
    { 'history.expire.max-snapshot-age-ms': DAY },
    { 'history.expire.min-snapshots-to-keep': 50 },
  ])('keeps the history that %o asks for', async (tableProperties) => {
    const lake = await lakeOf(11, { dataset: { tableProperties }, catalog: { maxSnapshots: 10 } })
    await compactNow(lake)
    await vacuumNow(lake)
    expect((await lake.metadata()).snapshots[0]['sequence-number']).toBe(1)
    expect(dataFiles(lake)).toHaveLength(12)
  })
})
