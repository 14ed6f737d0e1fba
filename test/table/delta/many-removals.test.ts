import { execFile } from 'node:child_process'
import { resolve } from 'node:path'
import { promisify } from 'node:util'
import { expect, it } from 'vitest'
import { DAY, systemClock } from '../../../src/core/clock.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { checkpointPath, readHint } from '../../../src/table/delta/log-files.ts'
import { PathSet } from '../../../src/table/path-set.ts'
import { vacuumTable } from '../../../src/tasks/vacuum/vacuum.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { smallLake } from '../../tasks/helpers.ts'
import { append, open, putCommit } from '../helpers.ts'

const pathOf = (number) =>
  `day=${number % 50}/part-1798884806380-${String(number).padStart(8, '0')}-7026-4e79-81be-64bd76c43a11.parquet`

const removesOf = (first, count) =>
  Array.from({ length: count }, (_, at) => ({
    remove: {
      path: pathOf(first + at),
      deletionTimestamp: Date.now() - DAY,
      dataChange: false,
      partitionValues: { day: `${at % 50}` },
      size: at,
    },
  }))

it('commands read, checkpoint and vacuum a log of 200,000 removals in a heap of 64 MiB', {
  timeout: 120_000,
}, async () => {
  const lake = await smallLake()
  const { store, version } = await lake.table()
  for (let at = 0; at < 10; at++) await putCommit(store, version + 1 + at, removesOf(at * 20_000, 20_000))
  await store.put(pathOf(123_456), [Buffer.from('rows')])
  const command = ['--max-old-space-size=64', resolve('dist/cli/main.js'), '-c', lake.file('sluice.json', lake.json)]
  const sluice = async (words) =>
    JSON.parse((await promisify(execFile)(process.execPath, [...command, ...words.split(' '), '--json'])).stdout)

  expect((await sluice('vacuum --yes')).tables).toMatchObject([{ removedFiles: 0, orphans: 0 }])
  expect(await readHint(store)).toBeGreaterThanOrEqual(version + 10)
  expect(await sluice('audit')).toMatchObject({ ok: true })
  expect((await sluice('vacuum --retention 1h')).tables).toMatchObject([{ removedFiles: 1, orphans: 0 }])
})

it('commits go on while a large checkpoint is written', async () => {
  let letGo = () => {}
  const isLetGo = new Promise((resolve) => (letGo = resolve))
  const store = new FaultyStore(new MemoryStore(), ({ path }) => (path === checkpointPath(2) ? isLetGo : undefined))
  const table = await open(store)
  await append(table)
  await putCommit(store, 1, removesOf(0, 50_000))
  expect([await append(table), await append(table), await readHint(store)]).toEqual(['landed', 'landed', 0])
  letGo()
  await vacuumTable(table, { retention: 7 * DAY, logRetention: 30 * DAY, clock: systemClock })
  expect([await readHint(store), (await open(store)).files.size]).toEqual([2, 3])
})

it('a set of paths tells 200,000 that differ in one place apart', () => {
  const set = new PathSet()
  const paths = Array.from({ length: 200_000 }, (_, at) => pathOf(at))
  const even = paths.filter((_, at) => at % 2 === 0)
  expect(even.every((path) => set.add(path) && !set.add(path))).toBe(true)
  expect(paths.filter((path) => set.has(path))).toEqual(even)
})
