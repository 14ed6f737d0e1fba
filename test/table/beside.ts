import { readdirSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { expect } from 'vitest'
import { audit } from '../../src/operations/audit/audit.ts'
import { LocalStore } from '../../src/store/local.ts'
import { commitPath, LOG_FOLDER } from '../../src/table/delta/log-files.ts'
import { sluice, span } from '../operations/helpers.ts'
import { BAD, eventually, ID, recLake, record } from '../sink/helpers.ts'
import { compactExactly } from '../tasks/compact/helpers.ts'

const PARTITIONS = [0, 1]

export const logFiles = (lake) => readdirSync(join(lake.path(), LOG_FOLDER))

/** Puts every file of the log past its retention. */
export function ageLog(lake) {
  for (const [at, name] of logFiles(lake).sort().entries())
    utimesSync(join(lake.path(), LOG_FOLDER, name), 1e9, 1e9 + at)
}

/**
 * Has another engine maintain a table, both while Sluice runs and between runs. `engineFor(lake)` gives its `optimize`,
 * `vacuum`, `cleanLog` (with a checkpoint), `addColumn(name)`, `deleteWhere(condition)` and `rows`.
 */
export async function liveBeside(engineFor) {
  const dataset = { partitionBy: [{ type: 'hash', source: 'id', name: 'b', buckets: 2 }], batch: { maxAge: '20ms' } }
  const lake = await recLake({ partitions: PARTITIONS.length, dataset })
  const engine = engineFor(lake)
  const sent = { rows: [], letters: [] }
  let next = 0
  function send(write = (id) => lake.good(id)[0]) {
    for (const partition of PARTITIONS) {
      const ids = [0, 1, 2, 3].map((step) => `${partition}/${next + step}`)
      lake.send([...ids.map(write), BAD], partition)
      sent.rows.push(...ids)
      sent.letters.push(`events/${partition}/${next + 4}`)
    }
    next += 5
  }
  const landed = () =>
    eventually(async () => {
      for (const partition of PARTITIONS) expect((await lake.position(partition))?.next).toBe(next)
    })
  async function maintain() {
    await engine.optimize()
    await engine.vacuum()
    const { version, store } = await lake.table()
    ageLog(lake)
    await engine.cleanLog()
    expect(await store.get(commitPath(version - 1))).toBeNull()
  }
  async function expectAllThere() {
    const rows = await engine.rows()
    expect(rows.map(({ _partition, _offset }) => `${_partition}/${_offset}`).sort()).toEqual(sent.rows.toSorted())
    expect(rows.map(({ id }) => id).sort()).toEqual(sent.rows.toSorted())
    expect((await lake.letterIds()).sort()).toEqual(sent.letters.toSorted())
    expect((await sluice(lake, 'audit')).status).toBe(0)
    expect((await audit(lake.config(), { broker: lake.source, kafka: true })).ok).toBe(true)
    return rows
  }

  const daemon = lake.start()
  for (let round = 0; round < 3; round++) {
    send()
    await landed()
  }
  await maintain()
  await engine.addColumn('note')
  send()
  await landed()
  await daemon.stop()

  await maintain()
  const withNote = lake.writer(record('rec', ID, { name: 'note', type: 'string' }))
  send((id) => withNote({ id, note: id }))
  await lake.catchUp()
  expect((await expectAllThere()).filter(({ id, note }) => note === id)).toHaveLength(8)

  await engine.deleteWhere('_partition = 0 and _offset = 6')
  sent.rows.splice(sent.rows.indexOf('0/6'), 1)
  send()
  await lake.catchUp()
  const { status, json } = await sluice(lake, 'audit --json')
  expect(status).toBe(3)
  expect(json.datasets[0].partitions[0].epochs[0]).toMatchObject({
    deleted: { offsets: [span(6)] },
    missing: { count: 0 },
  })
  expect((await sluice(lake, 'audit --accept-deletions --yes')).status).toBe(0)

  expect(await compactExactly([await lake.table()])).toMatchObject([{ addedFiles: 2, leftAlone: [] }])
  await expectAllThere()
  expect(lake.logs.filter(({ level }) => level >= 50)).toEqual([])
}

/** Once `change(lake)` has run, Sluice must name what it cannot honour, and write neither a commit nor a data file. */
export async function expectRefusal(change, name) {
  const lake = await recLake()
  lake.send(lake.good('a'))
  await lake.catchUp()
  const store = new LocalStore(lake.path(''))
  await change(lake)
  const stored = async () => (await store.list('')).filter(({ path }) => !path.includes('/attempts/'))
  const before = await stored()
  lake.send([...lake.good('b'), BAD])
  await expect(lake.catchUp()).rejects.toThrow(name)
  expect(await stored()).toEqual(before)
}
