import { expect, it } from 'vitest'
import { unionOf, withoutDeleted } from '../../src/table/deleted-rows.ts'
import { decodeDeleteFile, encodeDeleteFile } from '../../src/table/iceberg/delete-files.ts'
import { range } from './deletes.ts'

it.each([
  [[], []],
  [[[], []], []],
  [
    [
      [0, 4, 9],
      [9, 0, 2],
      [2, 12],
    ],
    [0, 2, 4, 9, 12],
  ],
  [
    [[7, 7, 1], [3]],
    [1, 3, 7],
  ],
  [
    [[5, 6, 2 ** 32 - 1], [0]],
    [0, 5, 6, 2 ** 32 - 1],
  ],
])('joins the positions %j', (lists, union) => {
  expect([...unionOf(lists.map((list) => Uint32Array.from(list)))]).toEqual(union)
})

it("counts each row group's kept rows from its first, and leaves out one that has none", () => {
  const groups = [3, 0, 2, 2, 3].map((rows, id) => ({ rows, id }))
  const found = withoutDeleted(groups, Uint32Array.of(0, 3, 4, 9))
  expect(found.map(({ group, kept }) => [group.id, kept && [...kept]])).toEqual([
    [0, [1, 2]],
    [3, undefined],
    [4, [0, 1]],
  ])
})

it('packs steps of every width into a position-delete file, wherever a block or a page ends', async () => {
  const wide = range(0, 32).map((bits) => [...range(0, 40), 40 + 2 ** bits, 42 + 2 ** bits])
  const long = [1, 2, 33, 129, 130, 2 ** 17 + 1].map((length) => range(0, length).map((at) => at * 5 + (at % 3)))
  for (const list of [...wide, ...long, [0, 2 ** 32 - 1], [2 ** 32 - 1]]) {
    const positions = Uint32Array.from(list)
    const runs = (await decodeDeleteFile(await encodeDeleteFile('/é.parquet', positions))).get('/é.parquet')
    expect(runs.flatMap((run) => [...run]).join()).toBe(list.join())
  }
})
