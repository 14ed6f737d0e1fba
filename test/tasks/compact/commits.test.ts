import { expect, it } from 'vitest'
import { decodeCommit } from '../../../src/table/delta/actions.ts'
import { commitPath } from '../../../src/table/delta/log-files.ts'
import { recLake } from '../../sink/helpers.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { open } from '../../table/helpers.ts'
import { compact, landEach } from './helpers.ts'

const IDS = [...'abcdefghijkl']

/** Twelve files of one row each. */
async function smallFiles(dataset = {}) {
  const lake = await recLake({ dataset: { batch: { maxEvents: 1 }, ...dataset } })
  const table = await landEach(lake, [lake.good(...IDS)])
  const stored = async () => (await table.store.list('')).filter(({ path }) => /part-.*parquet$/.test(path))
  return { lake, table, stored }
}

it('merges within each partition, in a commit that changes no data, and then has nothing to do', async () => {
  const { lake, table } = await smallFiles({ partitionBy: [{ type: 'hash', source: 'id', name: 'b', buckets: 2 }] })
  expect(await compact(table)).toMatchObject({ outcome: 'landed', removedFiles: 12, addedFiles: 2 })
  expect(
    Array.from(table.files, ([path, { partitionValues }]) => `${path.slice(0, 3)} ${partitionValues.b}`).sort(),
  ).toEqual(['b=0 0', 'b=1 1'])
  const { version } = table
  const actions = decodeCommit(await table.store.get(commitPath(version)))
  expect(actions.flatMap(({ add, remove }) => (add ?? remove)?.dataChange ?? [])).toEqual(Array(14).fill(false))
  expect([(await compact(table)).outcome, table.version, await lake.ids()]).toEqual(['nothing', version, IDS])
})

it('commits in steps, of which only the last moves the marks', async () => {
  const { lake, table } = await smallFiles()
  const { version, files } = table
  const marks = { stepMarks: [{ key: 'task' }], lastMarks: [{ key: 'task', next: 1 }] }
  const targetBytes = [...files.values()][0].size * 2.1
  const { outcome } = await compact(table, { targetBytes: Math.ceil(targetBytes), ...marks })
  expect([outcome, table.mark('task'), await lake.ids()]).toEqual(['landed', 1, IDS])
  expect(table.version).toBeGreaterThan(version + 1)
})

it('does not bring back a file that was deleted meanwhile, nor drop one that was added', async () => {
  const { lake, table, stored } = await smallFiles()
  const rivals = [
    async () => {
      const rival = await lake.table()
      await rival.commit({ remove: [[...rival.files.keys()][0]], marks: [] })
    },
    () => landEach(lake, [lake.good('m')]),
  ]
  expect(await compact(table, { beforeLast: () => rivals.shift()() })).toMatchObject({ removedFiles: 11 })
  expect([await lake.ids(), (await stored()).length]).toEqual([[...IDS.slice(1), 'm'], 14])
})

it('leaves nothing behind when it is fenced or aborted', async () => {
  const { lake, table, stored } = await smallFiles()
  const before = await stored()
  const controller = new AbortController()
  const beforeLast = () => controller.abort(new Error('stopped'))
  await expect(compact(table, { signal: controller.signal, beforeLast })).rejects.toThrow('stopped')
  const cancel = async () => (await lake.table()).commit({ marks: [{ key: 'task', next: 1 }] })
  expect((await compact(table, { stepMarks: [{ key: 'task' }], beforeLast: cancel })).outcome).toBe('fenced')
  expect([await stored(), table.files.size]).toEqual([before, 12])
})

it('keeps the merged file of a commit whose outcome it cannot learn', async () => {
  const { lake, table } = await smallFiles()
  const store = new FaultyStore(table.store, ({ name }) => (name === 'putIfAbsent' ? 'lose' : undefined))
  await expect(compact(await open(store))).rejects.toThrow('could not learn')
  expect([(await lake.table()).files.size, await lake.ids()]).toEqual([1, IDS])
})
