import { expect, it } from 'vitest'
import { audit, repair, vacuum } from '../../../src/index.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { compact } from '../../tasks/compact/helpers.ts'
import { deleteRows, deletesContract, pathsOf, range, withDeletes, without } from '../deletes.ts'
import { checkpointActions, open, putCommit, removalsOf } from '../helpers.ts'

const IDS = `from readers import *
print(json.dumps([sorted(read(input, reader, columns=["id"])["id"].to_pylist()) for reader in ["delta-rs", "duckdb"]]))`

const FEATURES = ['deletionVectors']
const WITH_VECTORS = { minReaderVersion: 3, minWriterVersion: 7, readerFeatures: FEATURES, writerFeatures: FEATURES }

async function newLake() {
  const lake = withDeletes(await createLake({ dataset: { maintenance: false } }))
  async function ids() {
    const [first, second] = await runPython(IDS, lake.path())
    expect(first).toEqual(second)
    return first
  }
  return Object.assign(lake, { ids })
}

describeWithPython('deletion vectors', () => {
  deletesContract(newLake)

  it("reads another engine's inline, relative and absolute vectors, which the audit names and vacuum keeps", async () => {
    const lake = await newLake()
    const table = await lake.land(30, 30, 30)
    const { store } = table
    const paths = pathsOf(table)
    const [{ file, deletes }] = await table.format.writeDeletes([{ positions: Uint32Array.of(2, 29) }], 0)
    const { pathOrInlineDv: _, ...place } = JSON.parse(deletes)
    // The first two are the examples in Delta's protocol.
    const vectors = [
      {
        storageType: 'i',
        pathOrInlineDv: 'wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L',
        sizeInBytes: 40,
        cardinality: 6,
      },
      { ...place, storageType: 'u', pathOrInlineDv: 'ab^-aqEH.-t@S}K{vb[*k^' },
      { ...place, storageType: 'p', pathOrInlineDv: `file://${lake.path()}/some%20vectors.bin` },
    ]
    const bytes = await store.get(file)
    await store.put('ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin', [bytes])
    await store.put('some vectors.bin', [bytes])
    const actions = paths.flatMap((path, at) => [
      { remove: { path, dataChange: true, size: table.files.get(path).size } },
      { add: { ...table.files.get(path), deletionVector: vectors[at] } },
    ])
    await putCommit(store, table.version + 1, [{ protocol: WITH_VECTORS }, ...actions])
    await table.refresh()
    while (table.version % 10 !== 0) await table.commit({ marks: [] })
    await vacuum(lake.config(), { apply: true, retention: 0, force: true })

    const [{ deletions, rows }] = (await audit(lake.config())).datasets
    expect([rows, deletions]).toMatchObject([80, [{ rows: 10, isNamed: true }]])
    expect((await audit(lake.config(), { acceptDeletions: true, apply: true })).ok).toBe(true)
    expect(await compact(await lake.table())).toMatchObject({ removedFiles: 3 })
    expect(await lake.ids()).toEqual(without(range(0, 90), [3, 4, 7, 11, 18, 29], [32, 59, 62, 89]))
  })

  it('takes one file for the vectors of a commit, which is all that a checkpoint remembers of it', async () => {
    const lake = await newLake()
    const table = await lake.land(40, 40, 40, 40, 40, 40)
    let commits = 0
    for (; table.version < 30; commits++)
      await deleteRows(table, Object.fromEntries(pathsOf(table).map((path) => [path, [commits]])))
    const removals = (await checkpointActions(table.store, 30)).filter(({ remove }) => remove)
    const stored = (await table.store.list('')).filter(({ path }) => path.endsWith('.bin'))
    expect(stored).toHaveLength(commits)
    expect(removals.length).toBeLessThan(commits + table.files.size)
    const removed = new Set((await removalsOf(table)).map(({ path }) => path))
    expect(stored.flatMap(({ path }) => (removed.has(path) ? [] : path))).toEqual([table.format.deleteFiles()[0]])
    expect(await lake.ids()).toEqual(range(0, 240).filter((id) => id % 40 >= commits))
  })

  it('fetches no vector that it has written or read, and notices a flipped bit', async () => {
    const table = await (await newLake()).land(5)
    const [path] = pathsOf(table)
    await deleteRows(table, { [path]: [1, 2] })
    const [reader, late] = [await open(table.store), await open(table.store)]
    await reader.deletedIn(path)
    const [file] = table.format.deleteFiles()
    const bytes = await table.store.get(file)
    bytes[bytes.length - 6] ^= 1
    await table.store.put(file, [bytes])
    for (const each of [table, reader]) expect([...(await each.deletedIn(path))]).toEqual([1, 2])
    await expect(late.deletedIn(path)).rejects.toThrow(`${file} is damaged`)
  })

  it('repairs the deletes and removals of an overwritten commit, unless the other engine changed those files', async () => {
    const lake = await newLake()
    const table = await lake.land(3, 3, 1)
    const [first, second, last] = pathsOf(table)
    await deleteRows(table, { [first]: [1], [last]: [0] })
    await putCommit(table.store, table.version, [])
    await repair(lake.config(), { apply: true })
    expect(await lake.ids()).toEqual([0, 2, 3, 4, 5])

    const mended = await lake.table()
    await deleteRows(mended, { [second]: [1] })
    await putCommit(table.store, mended.version, [{ remove: { path: second, dataChange: true } }])
    const { failed } = await repair(lake.config(), { apply: true })
    expect(failed).toMatchObject([{ reason: expect.stringContaining('put the commit back from a backup') }])
  })
})
