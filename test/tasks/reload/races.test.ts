import { it } from 'vitest'
import { describeWithPython } from '../../support/python.ts'
import { timedLake } from './helpers.ts'
import { RACED, race } from './races.ts'

const SEEDS = Array.from({ length: Number(process.env.SLUICE_SCHEDULES ?? 2) }, (_, seed) => seed + 1)

describeWithPython('reloads, rewinds and expiries that race each other and a daemon', () => {
  it.each(SEEDS)('leave each event once, for DuckDB: seed %i', { timeout: 120_000 }, async (seed) => {
    const lake = await timedLake(RACED, { partitions: 2 })
    await race(lake, seed, 10, async () => (await lake.rows({ reader: 'duckdb' })).map(({ id }) => id))
  })
})
