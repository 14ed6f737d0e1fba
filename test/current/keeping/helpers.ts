import { expect } from 'vitest'
import { status } from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { createLake } from '../../support/lake.ts'

export const ROW = record('Row', { id: 'string', n: 'int' })
export const CURRENT = { name: 'now', changes: 'upsert' }

/** What a lake whose table "now" follows "events" needs, whatever fills it. */
export function withRows(lake) {
  const write = lake.writer(ROW)
  return Object.assign(lake, {
    /** From key to number, or to null for a tombstone. */
    changes: (numbers: object) =>
      Object.entries(numbers).map(([id, n]) => ({ key: Buffer.from(id), value: n === null ? null : write({ id, n }) })),
    /** The same of the current table, as DuckDB reads it. */
    async now(table = 'now') {
      const rows = await lake.rows({ table, reader: 'duckdb' })
      const numbers = Object.fromEntries(rows.map(({ id, n }) => [id, Number(n)]))
      expect(Object.keys(numbers)).toHaveLength(rows.length)
      return numbers
    },
  })
}

export async function keptLake({ dataset = {}, create = createLake, ...options } = {}) {
  const settings = { key: 'string', current: CURRENT, batch: { maxAge: '20ms' }, maintenance: false, ...dataset }
  const lake = withRows(await create({ dataset: settings, ...options }))
  return Object.assign(lake, {
    logged: (text) => lake.logs.filter(({ msg }) => msg === text),
    status: async (more = {}) => status(lake.config(), { broker: lake.source, ...more }),
    land(numbers) {
      lake.send(lake.changes(numbers))
      return lake.catchUp()
    },
    /** As a process whose config has no `current` would, so that only the log moves. */
    async withoutCurrent(work) {
      const [{ current, ...rest }] = lake.json.datasets
      lake.json.datasets[0] = rest
      await work().finally(() => {
        lake.json.datasets[0] = { ...rest, current }
      })
    },
  })
}

/** A lake whose current table goes by the rows' field `sku`. */
export async function bySku(dataset = {}, current = {}) {
  const lake = await keptLake({
    dataset: { key: undefined, current: { ...CURRENT, keyFields: 'sku', ...current }, ...dataset },
  })
  const bytes = (part) => (typeof part === 'string' ? Buffer.from(part) : part)
  return Object.assign(lake, {
    /** Takes pairs of a key and a value. */
    landAll(events) {
      lake.send(events.map(([key, value]) => ({ key: bytes(key), value: bytes(value) })))
      return lake.catchUp()
    },
    /** The field `n` of the current table's rows. */
    async left() {
      const rows = await lake.rows({ table: 'now', reader: 'duckdb', columns: ['n'] })
      return rows.map(({ n }) => Number(n)).sort((a, b) => a - b)
    },
  })
}
