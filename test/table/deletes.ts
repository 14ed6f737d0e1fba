import { expect, it } from 'vitest'
import { audit, repartition, vacuum } from '../../src/index.ts'
import { record } from '../formats/avro/helpers.ts'
import { compact } from '../tasks/compact/helpers.ts'

export const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at)

export const without = (ids, ...gone) => {
  const set = new Set(gone.flat())
  return ids.filter((id) => !set.has(id))
}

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
    expect(await lake.ids()).toEqual(without(range(0, 70_005), scattered, range(65_000, 69_999), 70_001))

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

  it('compacts a large file once a fifth of its rows is deleted, without them', async () => {
    const lake = await newLake()
    const table = await lake.land(100, 100)
    const [sparse, dense] = pathsOf(table)
    await deleteRows(table, { [sparse]: range(0, 19), [dense]: [7] })
    expect(await compact(table, { targetBytes: 100 })).toMatchObject({ outcome: 'nothing' })
    await deleteRows(table, { [sparse]: [99] })
    expect(await compact(table, { targetBytes: 100 })).toMatchObject({ removedFiles: 1, addedFiles: 1 })
    const rows = Array.from(table.files.values(), ({ rows, deletedRows }) => `${rows} ${deletedRows}`)
    expect(rows.sort()).toEqual(['100 1', '80 undefined'])
    expect(new Set(table.format.deleteFiles()).size).toBe(1)
    expect(await lake.ids()).toEqual(without(range(19, 200), 99, 107))
  })

  it('carries over to the copy what is deleted during a compaction, and before each of its tries to commit', async () => {
    const lake = await newLake()
    const [table, rival] = [await lake.land(20, 20, 20), await lake.table()]
    const [first, second, third] = pathsOf(table)
    await deleteRows(rival, { [first]: [0, 5, 19], [second]: [3] })
    const races = range(6, 13).map((at) => ({ [first]: [at], [second]: [at - 6], [third]: [at + 7] }))
    const commit = table.commit.bind(table)
    table.commit = async (change) => {
      if (races.length > 0) await deleteRows(rival, races.shift())
      return commit(change)
    }
    expect(await compact(table)).toMatchObject({ outcome: 'landed', removedFiles: 3 })
    expect([...table.files.values()]).toMatchObject([{ rows: 56, deletedRows: 20 }])
    expect(await lake.ids()).toEqual(without(range(1, 53), range(5, 13), range(19, 27)))
  })

  it('ends a compaction although each commit beside it empties the newest file', async () => {
    const lake = await newLake()
    const table = await lake.land(3, 3, 1)
    async function beforeLast() {
      const rival = await lake.table()
      await deleteRows(rival, { [pathsOf(rival).at(-1)]: [0] })
      await lake.land(1)
    }
    expect(await compact(table, { beforeLast })).toMatchObject({ outcome: 'landed', removedFiles: 2 })
    expect(await lake.ids()).toEqual([...range(0, 6), 8])
  })

  it('leaves deleted rows out of a rewrite', async () => {
    const lake = await newLake()
    const table = await lake.land(10, 10)
    await deleteRows(table, { [pathsOf(table)[1]]: [0, 4] })
    lake.json.datasets[0].partitionBy = [{ type: 'hash', source: 'id', name: 'bucket', buckets: 2 }]
    await repartition(lake.config(), { apply: true })
    const rewritten = await lake.table()
    expect([rewritten.files.size, rewritten.format.deleteFiles()]).toEqual([2, []])
    expect(await lake.ids()).toEqual(without(range(0, 20), 10, 14))

    await deleteRows(rewritten, Object.fromEntries(pathsOf(rewritten).map((path) => [path, [0]])))
    const before = await lake.ids()
    expect(before).toHaveLength(16)
    lake.send([lake.writer(record('Event', { id: 'double', note: 'string' }))({ id: 20.5, note: '' })])
    await lake.catchUp()
    expect(await lake.ids()).toEqual([...before, 20.5])
  })

  it('vacuums the files of replaced deletes after the retention, and of deletes that never landed', async () => {
    const lake = await newLake()
    const table = await lake.land(50, 50)
    const [still, busy] = pathsOf(table)
    const stored = async () => (await table.store.list('')).map(({ path }) => path).filter((path) => /delet/.test(path))
    const vacuumNow = (retention) => vacuum(lake.config(), { apply: true, retention, force: true })
    await deleteRows(table, { [still]: [0], [busy]: [0] })
    for (const position of range(1, 12)) await deleteRows(table, { [busy]: [position] })
    await table.format.writeDeletes([{ path: busy, rows: 50, positions: Uint32Array.of(1) }], table.stamp())
    const before = await stored()
    await vacuumNow(3_600_000)
    expect(await stored()).toEqual(before)
    await vacuumNow(0)
    expect(await stored()).toEqual(table.format.deleteFiles().sort())
    expect(await lake.ids()).toEqual(without(range(1, 100), range(50, 62)))
  })

  it('finds deleted rows missing in an audit, and names a file whose deletes are lost', async () => {
    const lake = await newLake()
    const table = await lake.land(10, 10)
    const [path] = pathsOf(table)
    await deleteRows(table, { [path]: [0, 4, 5] })
    const report = async () => (await audit(lake.config(), { broker: lake.source })).datasets[0]
    expect(await report()).toMatchObject({ ok: false, rows: 17 })

    await table.store.delete(table.format.deleteFiles()[0])
    expect(JSON.stringify(await report())).toMatch(/the deleted rows of \S+ cannot be read: .* is missing/)
    const { outcome, leftAlone } = await compact(await lake.table())
    expect([outcome, leftAlone]).toEqual(['nothing', [{ path, reason: expect.stringContaining('is missing') }]])
  })

  it.each([[[2, 1]], [[1, 1]], [[5]]])('refuses the positions %j in a file of five rows', async (positions) => {
    const table = await (await newLake()).land(5)
    const deleteRows = [{ path: pathsOf(table)[0], positions: Uint32Array.from(positions) }]
    await expect(table.commit({ deleteRows, marks: [] })).rejects.toThrow(RangeError)
  })
}
