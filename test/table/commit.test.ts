import { expect, it } from 'vitest'
import { MemoryStore } from '../../src/store/memory.ts'
import { commitAll } from '../../src/table/commit.ts'
import { append, open } from './helpers.ts'

async function commitOf(...changes) {
  const table = await open(new MemoryStore())
  await append(table)
  const parts = changes.map((change) => ({ prepare: () => ({ marks: [], ...change }) }))
  return { table, outcome: await commitAll(table, parts) }
}

it.each([
  [false, true, 'fenced'],
  [true, false, 'fenced'],
  [true, true, 'landed'],
])('asks the precondition of every part of a commit: %s and %s', async (first, second, expected) => {
  expect((await commitOf({ holds: () => first }, {}, { holds: () => second })).outcome).toBe(expected)
})

it('replaces the properties of every part', async () => {
  const { table } = await commitOf({ replaceProperties: { a: '1' } }, { replaceProperties: { b: '2' } })
  expect(table.properties).toMatchObject({ a: '1', b: '2' })
})
