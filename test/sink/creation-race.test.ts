import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { audit, purgeLetters } from '../../src/index.ts'
import { commitPath } from '../../src/table/delta/log-files.ts'
import { BAD, eventually, recLake } from './helpers.ts'

it('keeps outside letters under the id of the writer that wins the race to create the table', async () => {
  const lake = await recLake({ partitions: 2, dataset: { deadLetters: { url: 'letters' }, batch: { maxEvents: 2 } } })
  lake.send(lake.good('a', 'b'), 0)
  lake.send([...lake.good('c'), BAD], 1)
  let release = () => {}
  let [isHeld, hasSeenTable] = [false, false]
  const gate = new Promise((resolve) => (release = resolve))
  async function faults({ name, path }) {
    // The slow writer's next look at the table comes while its batch is on its way, and finds the rival's commit.
    if (isHeld && name !== 'upload') await eventually(async () => expect((await lake.table()).version).not.toBe(-1))
    hasSeenTable ||= isHeld && path.endsWith(commitPath(0))
    isHeld ||= name === 'upload'
    if (name === 'upload') await gate
  }
  const slow = await lake.sink({ partitions: [lake.topic[1]], faults })
  onTestFinished(() => release())
  await eventually(() => expect(isHeld).toBe(true))
  await lake.sink({ partitions: [lake.topic[0]] })
  await eventually(() => expect(hasSeenTable).toBe(true))
  release()
  await eventually(async () => expect(await lake.ids()).toEqual(['a', 'b', 'c']))
  await slow.close()

  expect(await audit(lake.config())).toMatchObject({ ok: true, datasets: [{ letters: 1 }] })
  await purgeLetters(lake.config(), { filter: { topic: 'events' }, apply: true })
  const left = readdirSync(join(lake.folder, 'letters'), { recursive: true })
  expect(left.filter((path) => path.endsWith('.jsonl'))).toEqual([])
})

it('creates a table that others also write to with its first events, so that a loser reads little again', async () => {
  const lake = await recLake({ partitions: 2, dataset: { batch: { maxAge: '1h', maxEvents: 3 } } })
  const start = { from: 'earliest', partitions: async () => lake.topic }
  lake.send(lake.good('a'), 0)
  await lake.sink({ partitions: [lake.topic[0]], change: () => ({ start }) })
  await eventually(() => expect(lake.logged('committed')).toHaveLength(1))
  for (const id of ['b', 'c', 'd']) lake.send(lake.good(id), 0)
  await eventually(() => expect(lake.logged('committed').map(({ rows }) => rows)).toEqual([1, 3]))
})
