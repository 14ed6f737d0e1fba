import { describe, expect, it } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { checkpointPath, commitPath, HINT_PATH, versionPrefix } from '../../../src/table/delta/log-files.ts'
import { vacuumTable } from '../../../src/tasks/vacuum/vacuum.ts'
import { describeWithPython, readTable, runPython } from '../../support/python.ts'
import { append, appendMany, checkpointActions, open, putCommit, removalsOf, tempFolder } from '../helpers.ts'

/** Checkpoints at 10 and 20, which remember a removal. */
async function longTable() {
  const table = await open(new MemoryStore())
  await append(table)
  await append(table, { remove: [...table.files.keys()] })
  await appendMany(table, 21)
  return table
}

const stateOf = async (table) => [
  table.version,
  table.mark('n'),
  [...table.files.keys()],
  (await removalsOf(table)).length,
]

describe('a damaged checkpoint', () => {
  it('is gone round, whichever byte of it is flipped or it ends at', async () => {
    const table = await longTable()
    const { store } = table
    const [whole, expected] = [await store.get(checkpointPath(20)), await stateOf(table)]
    // The last bytes say that there is a checksum, so each of them is tried.
    for (let at = 0; at < whole.length; at += at < whole.length - 250 ? 53 : 1) {
      const flipped = Buffer.from(whole)
      flipped[at] ^= 1
      for (const bytes of [flipped, whole.subarray(0, at)]) {
        await store.put(checkpointPath(20), [bytes])
        expect(await stateOf(await open(store)), `${at}`).toEqual(expected)
      }
    }
  })

  it.each([
    ['an earlier checkpoint', [20], 10],
    ['the commits', [10, 20], 0],
  ])('is stood in for by %s, and followed by a sound one at the next commit', async (_, damaged, first) => {
    const { store } = await longTable()
    for (const version of damaged) await store.put(checkpointPath(version), [Buffer.from('PAR1')])
    for (let version = 0; version < first; version++) await store.delete(commitPath(version))
    const table = await open(store)
    expect([await append(table), table.mark('n')]).toEqual(['landed', 24])
    const actions = await checkpointActions(store, 23)
    expect([actions.filter(({ add }) => add).length, actions.filter(({ remove }) => remove).length]).toEqual([23, 1])
  })

  it('keeps vacuum from deleting the log files before it', async () => {
    const { store } = await longTable()
    await store.put(checkpointPath(20), [Buffer.from('PAR1')])
    await vacuumTable(await open(store), { retention: 0, logRetention: 0, clock: systemClock })
    expect((await store.list('_delta_log'))[0].path).toBe(checkpointPath(10))
    expect((await open(store)).mark('n')).toBe(23)
  })

  it.each([
    [checkpointPath(20), 'PAR1'],
    [`${versionPrefix(22)}.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json`, '{}'],
  ])('is named as %s if the log holds no way round', async (path, text) => {
    const { store } = await longTable()
    await store.put(path, [Buffer.from(text)])
    await store.delete(commitPath(path.endsWith('.json') ? 21 : 15))
    await expect(open(store)).rejects.toThrow(path)
  })

  it.each(['\0\0\0', '[]', '{"version":"x"}', '{"version":15}', '{"version":1e99}'])(
    'hint such as %j is ignored, and written anew',
    async (hint) => {
      const { store } = await longTable()
      await store.put(HINT_PATH, [Buffer.from(hint)])
      const table = await open(store)
      await appendMany(table, 8)
      expect([table.mark('n'), JSON.parse(await store.get(HINT_PATH)).version]).toEqual([31, 30])
    },
  )
})

it('remembers only the last removal of a file, and none of one that is back', async () => {
  const table = await open(new MemoryStore())
  await append(table)
  const add = (path) => ({ add: { path, partitionValues: {}, size: 1, modificationTime: 1, dataChange: true } })
  const now = Date.now()
  const remove = (path, age) => ({ remove: { path, deletionTimestamp: now - age, dataChange: true } })
  await putCommit(table.store, 1, [remove('twice', 9), remove('back', 9)])
  await appendMany(table, 9)
  await putCommit(table.store, 11, [add('twice'), add('back')])
  await putCommit(table.store, 12, [remove('twice', 1)])
  await appendMany(table, 8)
  const removes = (await checkpointActions(table.store, 20)).filter(({ remove }) => remove)
  expect(removes).toMatchObject([{ remove: { path: 'twice', deletionTimestamp: now - 1 } }])
})

describeWithPython('statistics that a checkpoint keeps only as stats_parsed', () => {
  it.each([
    ['as delta-rs writes them', 'pass'],
    [
      'with times as INT96, as Spark writes them',
      'pq.write_table(pq.read_table(file), file, use_deprecated_int96_timestamps=True)',
    ],
  ])('survive the next checkpoint, %s', async (_, rewrite) => {
    const path = tempFolder()
    const written = await runPython(
      `import pyarrow as pa, pyarrow.parquet as pq, deltalake, datetime as dt
from decimal import Decimal
at = lambda day: dt.datetime(1969, 3, day, 1, 2, 3, 4000, dt.timezone.utc)
deltalake.write_deltalake(input, pa.table({
    'id': [-2**63, 2**63 - 1], 'small': pa.array([1, None], pa.int16()), 'text': ['a"', 'é'], 'real': [-1.5, 2.25],
    'money': pa.array([Decimal('-1.50'), Decimal('7.25')], pa.decimal128(30, 2)), 'day': [dt.date(2020, 1, 1), dt.date(2021, 2, 3)],
    'nested': [{'at': at(1)}, {'at': at(2)}]}),
    configuration={'delta.checkpoint.writeStatsAsJson': 'false', 'delta.checkpoint.writeStatsAsStruct': 'true'})
deltalake.DeltaTable(input).create_checkpoint()
file = f'{input}/_delta_log/{0:020}.checkpoint.parquet'
${rewrite}
print(json.dumps([row['add'].get('stats') for row in pq.read_table(file).to_pylist() if row['add']]))`,
      path,
    )
    expect(written).toEqual([null])
    const table = await open(new LocalStore(path))
    while (table.version < 10) await table.commit({ marks: [] })
    const [{ stats }] = (await checkpointActions(table.store, 10)).flatMap(({ add }) => add ?? [])
    expect(stats).toContain('"id":9223372036854775807')
    const bounds = (id, small, text, real, money, day, at) => ({ id, small, text, real, money, day, nested: { at } })
    expect(JSON.parse(stats)).toEqual({
      numRecords: 2,
      minValues: bounds(-(2 ** 63), 1, 'a"', -1.5, -1.5, '2020-01-01', '1969-03-01T01:02:03.004Z'),
      maxValues: bounds(2 ** 63, 1, 'é', 2.25, 7.25, '2021-02-03', '1969-03-02T01:02:03.004Z'),
      nullCount: bounds(0, 1, 0, 0, 0, 0, 0),
    })
    for (const reader of ['delta-rs', 'duckdb'] as const)
      expect(await readTable(path, { reader, filter: 'real > 2' })).toHaveLength(1)
  })
})
