import { describe, expect, it, vi } from 'vitest'
import { systemClock } from '../../src/core/clock.ts'
import { silentLog } from '../../src/core/log.ts'
import { arrayOf, field, mapOf, structOf } from '../../src/engine/types.ts'
import { describeTable } from '../../src/index.ts'
import { columnHistory } from '../../src/operations/describe/columns.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { checkpointPath, commitPath, versionOf } from '../../src/table/delta/log-files.ts'
import { Table } from '../../src/table/table.ts'
import { createLake } from '../support/lake.ts'
import { expectBusyLakeDescribed } from './describe-scenario.ts'

it('gives a table’s columns and their changes, its commits with their lag, and its files', () =>
  expectBusyLakeDescribed(createLake, 'delta', '_'))

it('describes a table that has yet to be created, and refuses what names no one table', async () => {
  const lake = await createLake({ dataset: { name: 'raw_{topic}' } })
  const config = lake.config()
  const nothing = { version: -1, columns: [], columnChanges: [], commits: [], files: { files: 0 } }
  expect(await describeTable(config, 'raw_events')).toMatchObject(nothing)
  await expect(describeTable(config, 'raw_{topic}')).rejects.toThrow('no single table; name one of raw_events')
  await expect(describeTable(config, 'raw_event')).rejects.toThrow('did you mean "raw_events"')
  await expect(describeTable(config, 'raw_events', { commits: 0 })).rejects.toThrow('commits: must be')
})

it('searches for changes again only once the columns differ from an earlier description’s', async () => {
  const lake = await createLake({ dataset: { parser: 'json' } })
  async function describeAfter(event, earlier?) {
    lake.send([Buffer.from(JSON.stringify(event))])
    await lake.catchUp()
    return describeTable(lake.config(), 'events', { earlier })
  }
  const first = await describeAfter({ a: 1 })
  const second = await describeAfter({ a: 2 }, first)
  expect(second.columnChanges).toBe(first.columnChanges)
  expect(second.files.rows).toBe(2)
  expect((await describeAfter({ b: 1 }, second)).columnChanges).toMatchObject([{ columns: [{ path: 'b' }] }])
})

it('tells added, retyped and dropped columns, and of a struct only the struct', async () => {
  const struct = (types) => structOf(Object.entries(types).map(([name, type]) => field(name, type)))
  const before = struct({ n: 'integer', gone: struct({ a: 'long' }), by: mapOf(arrayOf(struct({ x: 'float' }))) })
  const after = struct({
    n: 'long',
    by: mapOf(arrayOf(struct({ x: 'double' }))),
    come: struct({ b: 'long' }),
    z: 'date',
  })
  const noted = structOf(after.fields.map((each) => ({ ...each, metadata: { comment: 'new' } })))
  const schemas = [noted, after, before].map((schema, at) => ({ version: 2 - at, time: 0, schema }))
  expect((await columnHistory(schemas)).columnChanges).toEqual([
    {
      version: 1,
      time: '1970-01-01T00:00:00.000Z',
      columns: [
        { path: 'come', from: null, to: 'struct' },
        { path: 'z', from: null, to: 'date' },
        { path: 'n', from: 'integer', to: 'long' },
        { path: 'by{}[].x', from: 'float', to: 'double' },
        { path: 'gone', from: 'struct', to: null },
      ],
    },
  ])
})

describe('the changes in a long Delta log', () => {
  async function logOf(commits, isChange) {
    const store = new MemoryStore()
    const table = await Table.open(store, { clock: systemClock, log: silentLog })
    let schema = structOf([field('id', 'long')])
    for (let version = 0; version < commits; version++) {
      if (isChange(version)) schema = structOf([...schema.fields, field(`c${version}`, 'long')])
      await table.commit({ schema, marks: [] })
    }
    async function history() {
      const { columnChanges, changesSince } = await columnHistory(table.format.schemas())
      return { changes: columnChanges.map(({ version, time }) => (time ? version : `by ${version}`)), changesSince }
    }
    const checkpoints = (await store.list('_delta_log')).map(({ path }) => path).filter((path) => /parquet$/.test(path))
    return { store, history, checkpoints: checkpoints.map(versionOf) }
  }

  it('are found in a small part of it', async () => {
    const { store, history } = await logOf(600, (version) => [123, 457].includes(version))
    const reads = vi.spyOn(store, 'get')
    expect(await history()).toEqual({ changes: [457, 123], changesSince: 0 })
    expect(reads.mock.calls.length).toBeLessThan(50)
  })

  it('end after twenty', async () => {
    const { changes, changesSince } = await (await logOf(40, () => true)).history()
    expect([changes.length, changes.at(-1), changesSince]).toEqual([20, 20, 19])
  })

  it('are told as far as it has not expired, and past a damaged checkpoint or a lost commit', async () => {
    const { store, history, checkpoints } = await logOf(60, (version) => [5, 25, 45].includes(version))
    for (let version = 0; version < checkpoints[0]; version++) await store.delete(commitPath(version))
    await store.put(checkpointPath(checkpoints[2]), [Buffer.from('not Parquet')])
    await store.delete(commitPath(45))
    expect(await history()).toEqual({ changes: [`by ${checkpoints[4]}`, 25], changesSince: checkpoints[0] })
  })
})
