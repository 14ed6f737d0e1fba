import { expect } from 'vitest'
import { audit, compact, expire, reload, replayLetters, setOffsets, status } from '../../../src/index.ts'
import { at } from '../../operations/helpers.ts'
import { LOST_ID } from '../../operations/letters/helpers.ts'
import { REC, recLake } from '../../sink/helpers.ts'

export const HOURS = ['09:00', '10:00', '10:30', '11:00', '12:00']

/** Adds the operations that remove rows, and those that must agree with them, to a lake of either format. */
export function withOperations(lake) {
  const scope = () => ({ broker: lake.source, apply: true })
  const first = async (result) => (await result).datasets[0]
  return Object.assign(lake, {
    settings: lake.json.datasets[0],
    reload: (from, to, more?) => first(reload(lake.config(), { ...scope(), from: at(from), to: at(to), ...more })),
    rewind: (to, more?) => first(setOffsets(lake.config(), { ...scope(), to, ...more })),
    audit: (more?) => first(audit(lake.config(), { broker: lake.source, kafka: true, ...more })),
    status: () => first(status(lake.config(), { broker: lake.source })),
    replay: () => replayLetters(lake.config(), { apply: true }),
    compact: () => compact(lake.config(), { apply: true }),
    /** Has the rows from before that time of day expire. */
    async expireBefore(time, more?) {
      // A minute short, as the clock goes on and no event lies so close.
      lake.settings.expireAfter = `${Date.now() - at(time) + 60_000}ms`
      return (await expire(lake.config(), { apply: true, ...more })).tables
    },
    restoreSchema() {
      lake.settings.schemaOverrides = { [LOST_ID]: lake.file('rec.avsc', REC) }
    },
    /** The audit is clean, and it and `status` count these. */
    async expectCounts({ rows, letters = 0, skipped = 0 }) {
      const found = await lake.audit()
      expect(found, JSON.stringify(found)).toMatchObject({ ok: true, rows, letters })
      expect({ skipped: 0, ...(await lake.status()) }).toMatchObject({ state: 'ok', letters, skipped })
    },
  })
}

export async function timedLake(dataset = {}, options = {}) {
  const lake = withOperations(await recLake({ dataset: { maintenance: false, ...dataset }, ...options }))
  return Object.assign(lake, {
    /** Each is a time of day, which is also the event's id, or a time and a value. */
    async land(...events) {
      const pairs = events.map((each) => (Array.isArray(each) ? each : [each, lake.good(each)[0]]))
      lake.send(pairs.map(([time, value]) => ({ value, timestamp: at(time) })))
      await lake.catchUp()
    },
    epochs: async () => (await lake.audit()).partitions[0].epochs,
    /** Takes a file away as no engine would, so that its rows are really lost. */
    async loseFile(index) {
      const table = await lake.table()
      await table.commit({ marks: [], remove: [[...table.files.keys()][index]] })
    },
  })
}

export async function keyedLake() {
  const lake = await timedLake({ key: 'string' })
  return Object.assign(lake, {
    /** Each is a key and a time that is also its row's id, or those and a value. */
    async put(...changes) {
      for (const [change, value] of changes.map((each) => [each].flat())) {
        const [key, time] = change.split(' ')
        lake.send([{ key: Buffer.from(key), value: value ?? lake.good(time)[0], timestamp: at(time) }])
      }
      await lake.catchUp()
    },
    keepCurrent: () => Object.assign(lake.settings, { current: { name: 'now', changes: 'upsert' } }),
    current: async () =>
      (await lake.rows({ table: 'now', reader: 'duckdb' })).map(({ _key, id }) => `${_key} ${id}`).sort(),
  })
}
