import { mergeCurrent } from '../../../src/tasks/current/merge.ts'
import { change, converterFor, envelopeOf, keyOf } from '../../support/change-events.ts'
import { createLake } from '../../support/lake.ts'
import { readTable } from '../../support/python.ts'

export const PLACEHOLDER = '__debezium_unavailable_value'

/** A log that lands without a current table, which `merge` then keeps by hand. */
export async function logged(current, { dataset = {}, partitions = 2 } = {}) {
  const lake = await createLake({ dataset: { key: 'decoded', ...dataset }, partitions })
  const convert = converterFor(lake, 'avro')
  const key = convert('events-key', keyOf({ id: 'int64' }))
  const config = { name: 'now', deletes: 'vectors', keyless: 'refuse', compression: 'snappy', ...current }
  let timestamp = 1_700_000_000_000
  const self = {
    lake,
    convert,
    config,
    send: (id, value, partition = 0, more = {}) =>
      lake.send([{ key: id === null ? null : key({ id }), value, timestamp: ++timestamp, ...more }], partition),
    async merge(options = {}) {
      await lake.catchUp()
      const current = await lake.table('now')
      return mergeCurrent({ config, current, log: await lake.table(), logger: lake.log, dataset: 'events', ...options })
    },
    /** As DuckDB reads them, each as its values with spaces between. */
    async rows(...columns) {
      const rows = await readTable(lake.path('now'), { reader: 'duckdb', columns })
      return rows.map((row) => columns.map((column) => String(row[column])).join(' ')).sort()
    },
    async merged(...columns) {
      await self.merge()
      return self.rows(...columns)
    },
  }
  return self
}

export async function upserts(current = {}, options = {}) {
  const log = await logged({ changes: 'upsert', ...current }, options)
  const write = log.convert('events-value', { name: 'Row', fields: { id: 'int32', name: 'string', v: 'int64?' } })
  const put = (id, name, { partition = 0, v = null, ...more } = {}) =>
    log.send(id, name === null ? null : write({ id, name, v }), partition, more)
  return { ...log, put }
}

export async function debezium(current = {}, options = {}) {
  const log = await logged({ changes: 'debezium', ...current }, options)
  const write = log.convert('events-value', envelopeOf({ id: 'int64', name: 'string', text: 'string?' }))
  /** Each key has a partition of its own, unless one is given. */
  const emit = (op, lsn, id = null, name = '', text = null, partition = (id ?? 0) % 2) =>
    log.send(id, write(change(op, 'cru'.includes(op) ? { id, name, text } : null, { lsn })), partition)
  return { ...log, emit }
}
