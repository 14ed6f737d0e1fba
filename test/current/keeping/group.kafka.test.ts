import { expect, it, onTestFinished, vi } from 'vitest'
import { startLocalCatalog } from '../../../sandbox/local-catalog.mjs'
import { sluice } from '../../operations/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { describeWithKafka, produce } from '../../support/kafka.ts'
import { CURRENT, withRows } from './helpers.ts'

async function lakeOfTwo(more = {}) {
  const dataset = { key: 'string', current: CURRENT, batch: { maxAge: '100ms' }, ...more }
  const lake = withRows(await kafkaLake({ partitions: 2, dataset }))
  const change = (numbers, partition) =>
    produce(
      lake.name,
      lake.changes(numbers).map((message) => ({ ...message, partition })),
    )
  return Object.assign(lake, { change })
}

describeWithKafka('a current table behind Kafka', () => {
  it('is merged by one of two daemons, and by the other once that is killed', { timeout: 120_000 }, async () => {
    const lake = await lakeOfTwo()
    const daemons = [lake.run(), lake.run()]
    const shares = () => daemons.map(({ log }) => log.match(/"partitions":\d(?=,"msg":"assigned")/g)?.at(-1))
    await vi.waitFor(() => expect(shares()).toEqual(['"partitions":1', '"partitions":1']), { timeout: 50_000 })
    await lake.change({ a: 1, b: 1 }, 0)
    await lake.change({ c: 1, d: 1 }, 1)
    expect((await sluice(lake, 'wait --through now --timeout 50s')).out).toContain('now: merged\n')
    expect(await lake.now()).toEqual({ a: 1, b: 1, c: 1, d: 1 })
    const merging = daemons.filter(({ log }) => log.includes('"msg":"merged"'))
    expect(merging).toHaveLength(1)

    merging[0].kill('SIGKILL')
    await lake.change({ a: 2, b: null }, 0)
    await lake.change({ c: 2 }, 1)
    expect((await sluice(lake, 'wait --through now --timeout 50s')).status).toBe(0)
    expect(await lake.now()).toEqual({ a: 2, c: 2, d: 1 })
    expect((await sluice(lake, 'status')).out).toContain('current table now: ok, up to date')
  })

  describeWithCatalog('in Iceberg', () => {
    it('is up to date when two workers have caught up', { timeout: 180_000 }, async () => {
      const server = await startLocalCatalog()
      onTestFinished(server.stop)
      const iceberg = await createIcebergLake({ server })
      const lake = await lakeOfTwo({ format: 'iceberg' })
      Object.assign(lake.json, { catalog: iceberg.json.catalog, workers: 2 })
      lake.rows = iceberg.rows
      await lake.change({ a: 1, b: 1 }, 0)
      await lake.change({ c: 1, d: 1 }, 1)
      expect(await lake.run('--until-caught-up').status).toBe(0)
      await lake.change({ a: 2, b: null }, 0)
      await lake.change({ c: 2 }, 1)
      expect(await lake.run('--until-caught-up').status).toBe(0)
      expect(await lake.now()).toEqual({ a: 2, c: 2, d: 1 })
      expect((await sluice(lake, 'status --json')).json).toMatchObject({ ok: true })
    })
  })
})
