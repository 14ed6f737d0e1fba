import { expect, it } from 'vitest'
import { sumOf } from '../../../src/core/sum.ts'
import { filesInNeed } from '../../../src/tasks/compact/plan.ts'

const MIB = 1 << 20
const TARGET = 128 * MIB

const tableOf = (files) => ({ partitionColumns: [], files: new Map(Object.entries(files)) })
const file = (size, deletedRows = undefined) => ({ size, rows: 100, deletedRows, modificationTime: 0 })

it('needs a compaction for much deleted data, and not for a little or for a file that cannot be merged', () => {
  const table = tableOf({ dense: file(TARGET, 10), sparse: file(TARGET, 30), sparsest: file(TARGET, 60) })
  expect([...filesInNeed(table, TARGET)]).toEqual(['sparsest'])
  expect([...filesInNeed(table, TARGET, new Set(['sparse', 'sparsest']))]).toEqual([])
  expect([...filesInNeed(tableOf({ dense: file(TARGET, 0), sparse: file(TARGET, 50) }), TARGET)]).toEqual([])
  expect([...filesInNeed(tableOf({ tiny: file(10_000, 90) }), TARGET)]).toEqual([])
})

it('keeps the files of many small commits few, and copies each row only a few times', () => {
  const table = tableOf({})
  const [commits, size] = [5000, 10_000]
  let [copied, most] = [0, 0]
  for (let commit = 0; commit < commits; commit++) {
    table.files.set(`${commit}`, file(size))
    most = Math.max(most, table.files.size)
    const chosen = filesInNeed(table, TARGET)
    const bytes = sumOf(chosen, (path) => table.files.get(path).size)
    for (const path of chosen) table.files.delete(path)
    if (bytes > 0) table.files.set(`merged ${commit}`, file(bytes))
    copied += bytes
  }
  expect(most).toBeLessThan(32)
  expect(copied / (commits * size)).toBeLessThan(10)
})
