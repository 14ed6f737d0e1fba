import { expect, it } from 'vitest'
import { record } from '../formats/avro/helpers.ts'

export const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at)

/** Gives a lake the means to land files of the ids 0, 1, 2 and so on, and to delete rows by position. */
export function withDeletes(lake) {
  const event = lake.writer(record('Event', { id: 'int', note: 'string' }))
  let next = 0
  return Object.assign(lake, {
    /** One file of each size. */
    async land(...sizes) {
      for (const size of sizes) {
        lake.send(range(0, size).map(() => event({ id: next, note: `note ${next++}` })))
        await lake.catchUp()
      }
      return lake.table()
    },
  })
}

/** Oldest first. */
export const pathsOf = (table) =>
  [...table.files].sort(([, a], [, b]) => a.modificationTime - b.modificationTime).map(([path]) => path)

/** The change that deletes these positions as well, by the file's path. */
export async function deleting(table, byPath) {
  const deleteRows = []
  for (const [path, more] of Object.entries(byPath)) {
    const was = table.files.get(path)
    const positions = Uint32Array.from(new Set([...(await table.deletedIn(path)), ...more])).sort()
    deleteRows.push({ path, was, positions })
  }
  return { operation: 'MERGE', deleteRows, marks: [] }
}

export async function deleteRows(table, byPath) {
  expect(await table.commit(await deleting(table, byPath))).toBe('landed')
}

/**
 * What every table format must do with rows that are deleted by position.
 * @param newLake gives a lake `withDeletes`, whose `ids` are those on which other people's readers agree, ascending
 */
export function deletesContract(newLake) {
  it('deletes rows of several files, again and again, as other readers and another process see', async () => {
    const lake = await newLake()
    const table = await lake.land(70_000, 5, 3)
    const [large, small, last] = pathsOf(table)
    const scattered = range(0, 20_000).map((at) => at * 3)
    await deleteRows(table, { [large]: scattered, [small]: [1] })
    await deleteRows(table, { [large]: range(65_000, 69_999), [last]: [0, 1, 2] })

    const other = await lake.table()
    expect(pathsOf(other).map((path) => other.files.get(path))).toMatchObject([
      { rows: 70_000, deletedRows: 24_999 },
      { rows: 5, deletedRows: 1 },
    ])
    expect(await other.deletedIn(large)).toEqual(Uint32Array.from([...scattered, ...range(65_000, 69_999)]))
    const gone = new Set([...scattered, ...range(65_000, 69_999), 70_001])
    expect(await lake.ids()).toEqual(range(0, 70_005).filter((id) => !gone.has(id)))

    const commits = []
    for await (const commit of other.history({ since: other.version - 1 })) commits.push(commit)
    expect(commits).toMatchObject([
      { added: [], removed: [], isRearranged: false, thinned: { length: 2 } },
      { added: [], removed: [{ path: last }], thinned: [{ path: large }] },
    ])
    const [{ deletesBefore }] = commits[1].thinned
    expect(await other.deletedIn(large, { deletes: deletesBefore })).toEqual(Uint32Array.from(scattered))
  })

  it('fences a change to a file whose deletes have changed or that is gone, and leaves no file of it', async () => {
    const lake = await newLake()
    const [table, rival] = [await lake.land(5), await lake.table()]
    const [path] = pathsOf(table)
    const [stale, was] = [await deleting(table, { [path]: [0] }), table.files.get(path)]
    await deleteRows(rival, { [path]: [3] })
    const stored = await table.store.list('')
    for (const change of [stale, stale, { remove: [path] }, { remove: [{ path, was }] }])
      expect(await table.commit({ marks: [], ...change })).toBe('fenced')
    expect(await table.store.list('')).toEqual(stored)

    const late = await deleting(rival, { [path]: [4] })
    expect(await table.commit({ marks: [], remove: [{ path, was: table.files.get(path) }] })).toBe('landed')
    expect(await rival.commit(late)).toBe('fenced')
    expect([...rival.format.deleteFiles()]).toEqual([])
  })

  it.each([[[2, 1]], [[1, 1]], [[5]]])('refuses the positions %j in a file of five rows', async (positions) => {
    const table = await (await newLake()).land(5)
    const deleteRows = [{ path: pathsOf(table)[0], positions: Uint32Array.from(positions) }]
    await expect(table.commit({ deleteRows, marks: [] })).rejects.toThrow(RangeError)
  })
}
