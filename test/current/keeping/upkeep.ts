import { expect, it } from 'vitest'
import { compact, listTasks, merge, vacuum } from '../../../src/index.ts'
import { keptLake } from './helpers.ts'

const AT_ONCE = { apply: true, retention: 0, logRetention: 0 }

export async function versionsOf(table) {
  const versions = []
  for await (const { version } of table.history()) versions.push(version)
  return versions
}

/** What must hold in each table format. */
export function upkeepOfCurrent(create) {
  it('compacts and vacuums the current table with its log, and merges on afterwards', async () => {
    const lake = await keptLake({ create, dataset: { batch: {} } })
    for (const changes of [
      { a: 1, b: 1, c: 1 },
      { a: 2, d: 1 },
      { b: null, e: 1 },
    ])
      await lake.land(changes)
    const compacted = await compact(lake.config(), { apply: true, dataset: 'events' })
    expect(compacted.tables).toMatchObject([
      { table: 'events', removedFiles: 3, addedFiles: 1 },
      { table: 'now', removedFiles: 3, addedFiles: 1 },
    ])
    // The compaction is a commit of the log that no merge has seen.
    expect((await lake.status()).datasets[0].current).toMatchObject({ state: 'ok', lagSeconds: 0 })
    const vacuumed = await vacuum(lake.config(), AT_ONCE)
    expect(vacuumed.tables.map(({ table, removedFiles }) => [table, removedFiles >= 3])).toEqual([
      ['events', true],
      ['now', true],
    ])
    expect((await listTasks(lake.config())).map(({ id }) => id)).toContain('now/compact/1')
    await lake.land({ a: 3 })
    expect(await lake.now()).toEqual({ a: 3, c: 1, d: 1, e: 1 })
  })

  it("keeps the log's commits and files until they are merged", async () => {
    const lake = await keptLake({ create, dataset: { batch: {} } })
    await lake.land({ a: 1, b: 1 })
    const { version: applied } = await lake.table()
    await lake.withoutCurrent(async () => {
      await lake.land({ a: 2 })
      await lake.land({ b: null, c: 1 })
      // Enough for a checkpoint, before which Delta's log could go.
      const log = await lake.table()
      while (log.version < 12) await log.commit({ marks: [] })
    })
    const log = await lake.table()
    const unmerged = []
    for await (const { added } of log.history({ since: applied + 1 })) unmerged.push(...added)
    const stored = async () => (await Promise.all(unmerged.map(({ path }) => log.store.get(path)))).filter(Boolean)
    await compact(lake.config(), { apply: true })
    await vacuum(lake.config(), AT_ONCE)
    expect(await versionsOf(await lake.table())).toContain(applied + 1)
    expect(await stored()).toHaveLength(2)

    await merge(lake.config(), { apply: true })
    expect(await lake.now()).toEqual({ a: 2, c: 1 })
    await vacuum(lake.config(), AT_ONCE)
    expect((await versionsOf(await lake.table()))[0]).toBeGreaterThan(applied + 2)
    expect(await stored()).toEqual([])
  })
}
