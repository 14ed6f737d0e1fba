import { expect, it } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { field, structOf } from '../../../src/engine/types.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { checkpointPath, commitPath, HINT_PATH, versionPrefix } from '../../../src/table/delta/log-files.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { append, appendMany, checkpointActions, dataFile, open, removalsOf } from '../helpers.ts'

async function tableOf(commits) {
  const table = await open(new MemoryStore())
  await appendMany(table, commits)
  return table
}

async function cleanUp(store, kept) {
  for (const { path } of await store.list('_delta_log')) if (path < versionPrefix(kept)) await store.delete(path)
}

const write = (table, path, text) => table.store.put(path, [Buffer.from(text)])
const checkpointsOf = async ({ store }) =>
  (await store.list('_delta_log')).filter(({ path }) => path.endsWith('parquet'))

it.each(['{"version":10}', '{"version":99}', '{"vers', ''])(
  'opens from a checkpoint, given the hint %j',
  async (hint) => {
    const table = await tableOf(23)
    await cleanUp(table.store, 20)
    await write(table, HINT_PATH, hint)
    const again = await open(table.store)
    expect([again.version, again.mark('n'), [...again.files.keys()]]).toEqual([22, 23, [...table.files.keys()]])
  },
)

it("keeps another engine's 64-bit txn versions through checkpoints", async () => {
  const table = await tableOf(1)
  await write(table, commitPath(1), '{"txn":{"appId":"other","version":9223372036854775807}}\r\n{"unknown":{}}\r\n')
  await appendMany(table, 10)
  await appendMany(await open(table.store), 10)
  const actions = await checkpointActions(table.store, 20)
  expect(actions).toContainEqual({ txn: { appId: 'other', version: 2n ** 63n - 1n } })
})

it('keeps a removed file in checkpoints for a week', async () => {
  let now = Date.now()
  const table = await open(new MemoryStore(), { clock: { ...systemClock, now: () => now } })
  const removes = async (version) => (await checkpointActions(table.store, version)).filter(({ remove }) => remove)
  await append(table)
  await append(table, { remove: [...table.files.keys()] })
  await appendMany(table, 9)
  now += 8 * 86_400_000
  await appendMany(table, 10)
  expect([(await removes(10)).length, (await removes(20)).length]).toEqual([1, 0])
})

it('writes checkpoints less often as the table grows', async () => {
  const table = await tableOf(0)
  await append(table, { add: Array.from({ length: 3000 }, () => dataFile(table)) })
  await appendMany(table, 40)
  expect((await checkpointsOf(table)).map(({ path }) => path)).toEqual([checkpointPath(31)])
})

it('refreshes without a listing when little is new', async () => {
  const table = await tableOf(2)
  const store = new FaultyStore(table.store)
  const reader = await open(store)
  store.plan = ({ name }) => (name === 'list' ? 'fail' : undefined)
  await appendMany(table, 12)
  await reader.refresh()
  expect(reader.version).toBe(13)
})

it('catches up with a log that was cleaned up while it was idle', async () => {
  const table = await tableOf(2)
  const idle = await open(table.store)
  await appendMany(table, 20)
  await cleanUp(table.store, 20)
  expect([await append(idle), idle.version]).toEqual(['fenced', 21])
})

it('does not call a commit landed that won a cleaned-up version', async () => {
  const table = await tableOf(2)
  const stall = async ({ name }) => {
    if (name !== 'putIfAbsent' || table.version > 1) return
    await appendMany(table, 20)
    await cleanUp(table.store, 20)
  }
  const stalled = await open(new FaultyStore(table.store, stall))
  await expect(append(stalled)).rejects.toThrow('cleaned up')
  await stalled.refresh()
  expect(stalled.mark('n')).toBe(22)
})

it.each([
  ['a stalled writer has set the hint back', HINT_PATH, '{"version":1}'],
  ['another stalled writer has won the version before', commitPath(1), '{"commitInfo":{}}'],
])('does not call it landed when %s either', async (_, path, text) => {
  const table = await tableOf(2)
  const stall = async ({ name }) => {
    if (name !== 'putIfAbsent' || table.version > 1) return
    await appendMany(table, 20)
    await cleanUp(table.store, 20)
    await write(table, path, text)
  }
  await expect(append(await open(new FaultyStore(table.store, stall)))).rejects.toThrow('cleaned up')
})

it.each([
  [commitPath(11), ''],
  [commitPath(11), '{"add":{"path":"a'],
  [commitPath(11), '{"txn":{"appId":"n"}}'],
  [commitPath(11), null],
])('names %s when it holds %j', async (path, text) => {
  const table = await tableOf(13)
  await (text === null ? table.store.delete(path) : write(table, path, text))
  await expect(open(table.store)).rejects.toThrow(path)
})

it('reads from a checkpoint the files and properties that were written, in several row groups', async () => {
  const table = await tableOf(0)
  const values = (at) => ({ ['__proto__']: at % 3 ? `\ufeff${at}` : null, b: 'é' })
  await append(table, {
    schema: structOf(['id', '__proto__', 'b'].map((name) => field(name, name === 'id' ? 'timestamp_ntz' : 'string'))),
    partitionColumns: ['__proto__', 'b'],
    properties: { a: '1', empty: '' },
    add: Array.from({ length: 4100 }, (_, at) => dataFile(table, values(at))),
  })
  await table.commit({ remove: [...table.files.keys()].slice(0, 50), marks: [] })
  while (table.version < 50) await table.commit({ marks: [] })
  await cleanUp(table.store, 42)
  const state = async (table) =>
    JSON.parse(
      JSON.stringify(
        [[...table.files], await removalsOf(table), table.properties, table.partitionColumns],
        (key, value) => (key === 'dataChange' ? undefined : value),
      ),
    )
  expect(await state(await open(table.store))).toEqual(await state(table))
  expect(await removalsOf(table)).toHaveLength(50)
})
