import { expect, it } from 'vitest'
import { TaskQueue } from '../../src/tasks/queue.ts'
import { recLake } from '../sink/helpers.ts'

it("does not hand a dropped table's task to the table that takes its place", async () => {
  const lake = await recLake()
  lake.send(lake.good('a'))
  await lake.catchUp()
  const table = await lake.table()
  const queue = new TaskQueue(table, 'compact')
  await queue.submit({ submittedBy: 'me', submittedAt: '', parameters: {} }, async () => {})
  expect(await queue.pending()).toEqual([1])
  for (const { path } of await table.store.list('')) await table.store.delete(path)
  await lake.catchUp()
  expect(await queue.pending()).toEqual([])
})
