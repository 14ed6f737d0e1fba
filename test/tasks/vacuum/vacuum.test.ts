import { existsSync, readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { NeedsAttentionError } from '../../../src/core/errors.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { compactTable } from '../../../src/tasks/compact/compact.ts'
import { emptyVacuumReport, vacuumTable } from '../../../src/tasks/vacuum/vacuum.ts'
import { dlqLake } from '../../operations/letters/helpers.ts'
import { BAD, eventually } from '../../sink/helpers.ts'
import { FaultyStore } from '../../support/faulty-store.ts'
import { folderWith } from '../../support/folder-with.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { removalsOf } from '../../table/helpers.ts'
import { isWrite } from '../cluster.ts'
import { compactNow, filesUnder, smallLake } from '../helpers.ts'

const DAY = 86_400_000
const GOOD = ['good0', 'good1', 'good2']

const inDays = (days) => ({ ...systemClock, now: () => Date.now() + days * DAY })
const open = (lake, name, days = 0) =>
  lake
    .at(name)
    .with({ clock: inDays(days) })
    .open()

async function vacuumIn(days, lake, { name = undefined, ...options } = {}) {
  const defaults = { retention: 7 * DAY, logRetention: 30 * DAY, clock: inDays(days) }
  return vacuumTable(await open(lake, name, days), { ...defaults, ...options })
}

const vacuumAll = (lake, options = {}) => vacuumIn(0, lake, { retention: 0, ...options })

async function commitUntilCheckpoint(table, properties = {}) {
  do await table.commit({ marks: [], properties })
  while (table.version % 10 !== 0)
}

/** A sink that stops before the first write that matches, until it is let go. */
async function heldSink(lake, matches) {
  let [release, isHeld] = [() => {}, false]
  const released = new Promise((resolve) => (release = resolve))
  async function faults(operation) {
    if (isHeld || !isWrite(operation) || !matches(operation.path)) return
    isHeld = true
    await released
  }
  await lake.sink({ faults })
  await eventually(() => expect(isHeld).toBe(true))
  return release
}

describe('vacuum', () => {
  it('deletes removed files once they are past retention, and a preview counts the same', async () => {
    const lake = await smallLake()
    await compactNow(lake)
    const before = filesUnder(lake.path(''))
    expect(await vacuumIn(6.9, lake)).toEqual(emptyVacuumReport())
    const preview = await vacuumIn(7.1, lake, { preview: true })
    expect(filesUnder(lake.path(''))).toEqual(before)
    expect(preview).toMatchObject({ removedFiles: 3, orphans: 0, letterFiles: 3, logEntries: 0 })
    expect(await vacuumIn(7.1, lake)).toEqual(preview)
    // The commit that raises the horizon, and its copy.
    expect(filesUnder(lake.path(''))).toHaveLength(before.length - 6 + 2)
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 6 })
  })

  it('deletes the temporary files of killed writes after an hour', async () => {
    const lake = await smallLake()
    const file = join(lake.path(), '_delta_log/.killed.sluice-tmp')
    writeFileSync(file, 'half')
    expect(await vacuumAll(lake)).toEqual(emptyVacuumReport())
    expect(await vacuumIn(0.1, lake, { preview: true })).toMatchObject({ otherFiles: 1, bytes: 4 })
    expect(existsSync(file)).toBe(true)
    const board = folderWith({ 'tickets/.killed.sluice-tmp': 'half', 'tickets/a.json': '{}' })
    expect(await vacuumIn(0.1, lake, { board: new LocalStore(board) })).toMatchObject({ otherFiles: 1, bytes: 4 })
    expect(existsSync(file)).toBe(false)
    expect(readdirSync(join(board, 'tickets'))).toEqual(['a.json'])
  })

  it('counts retention from the removal, also where checkpoints have forgotten it', async () => {
    const lake = await smallLake()
    const old = [...(await lake.table()).files.keys()]
    const later = await open(lake, undefined, 100)
    await compactTable(later, { compression: 'snappy' })
    const commit = join(lake.path(), `_delta_log/${String(later.version).padStart(20, '0')}.json`)
    utimesSync(commit, new Date(), new Date(inDays(100).now()))
    await commitUntilCheckpoint(await open(lake, undefined, 110))
    expect(await removalsOf(await lake.table())).toEqual([])

    const options = { retention: 30 * DAY, logRetention: 365 * DAY }
    expect(await vacuumIn(129, lake, options)).toMatchObject({ removedFiles: 0, orphans: 0 })
    expect(await vacuumIn(131, lake, options)).toMatchObject({ orphans: 3 })
    expect(old.filter((path) => existsSync(join(lake.path(), path)))).toEqual([])
    expect(await lake.ids()).toEqual(GOOD)
  })

  it.each(['interval 20 days', 'a while'])("keeps to the table's own retention of %s", async (interval) => {
    const lake = await smallLake()
    await compactNow(lake)
    await (await lake.table()).commit({ marks: [], properties: { 'delta.deletedFileRetentionDuration': interval } })
    expect(await vacuumIn(19, lake, { retention: 0 })).toEqual(emptyVacuumReport())
  })

  it("leaves what is not the table's, and gives another engine a week to commit", async () => {
    const lake = await smallLake()
    const { store } = await lake.table()
    const strangers = [
      'notes.txt',
      'export.parquet',
      'other/part-0.parquet',
      '_mine/part-0.parquet',
      'part-old.parquet',
    ]
    for (const path of [...strangers, 'part-00000-spark.c000.snappy.parquet']) await store.put(path, [BAD])
    utimesSync(join(lake.path(), 'part-old.parquet'), 1, 1)
    expect(await vacuumIn(6, lake, { retention: 0 })).toMatchObject({ orphans: 0 })
    expect(await vacuumIn(8, lake, { retention: 0 })).toMatchObject({ orphans: 1 })
    expect(strangers.filter((path) => existsSync(join(lake.path(), path)))).toEqual(strangers)
  })

  it('deletes nothing in a table that it cannot understand', async () => {
    const lake = await smallLake()
    await compactNow(lake)
    await (await lake.table()).commit({ marks: [], properties: { 'delta.columnMapping.mode': 'name' } })
    const before = filesUnder(lake.path())
    await expect(vacuumAll(lake)).rejects.toThrow(NeedsAttentionError)
    expect(filesUnder(lake.path())).toEqual(before)
  })
})

describe('vacuum with no retention, beside a commit in flight', () => {
  const dataset = { batch: { maxAge: '5ms' }, partitionBy: [{ type: 'identity', source: 'id' }] }

  it('fences the commit whose files it deletes, and the events land again', async () => {
    const lake = await smallLake(dataset)
    lake.send([...lake.good('new'), BAD])
    const release = await heldSink(lake, (path) => path.includes('_delta_log'))
    expect(await vacuumAll(lake)).toMatchObject({ orphans: 1, letterFiles: 1 })
    release()
    await eventually(async () => expect(await lake.ids()).toEqual([...GOOD, 'new']))
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 7 })
  })

  it('spares the files of a commit that lands just before the horizon rises', async () => {
    const lake = await smallLake(dataset)
    lake.send([...lake.good('new'), BAD])
    const release = await heldSink(lake, (path) => path.includes('_delta_log'))
    const store = new FaultyStore(new LocalStore(lake.path('')), async (operation) => {
      if (!isWrite(operation)) return
      release()
      await eventually(async () => expect(await lake.ids()).toContain('new'))
    })
    const table = await lake.at().with({ store }).open()
    expect(await vacuumTable(table, { retention: 0, logRetention: DAY, clock: systemClock })).toEqual(
      emptyVacuumReport(),
    )
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 7 })
  })

  async function recordLake() {
    const lake = await dlqLake({ dataset: { name: 'by/{record}', batch: { maxAge: '5ms' } } })
    lake.send(lake.good('a'))
    await lake.catchUp()
    lake.send(lake.good('b'))
    const vacuumBoth = async () => [
      await vacuumAll(lake, { name: 'by/rec', home: await lake.table('by/_home-table') }),
      await vacuumAll(lake, { name: 'by/_home-table' }),
    ]
    return Object.assign(lake, { vacuumBoth })
  }

  it("fences a {record} dataset's commit in its home table", async () => {
    const lake = await recordLake()
    const release = await heldSink(lake, (path) => path.startsWith('by/_home-table/_delta_log'))
    expect(await lake.vacuumBoth()).toMatchObject([{ orphans: 1 }, { otherFiles: 0 }])
    release()
    await eventually(async () => expect(await lake.ids('by/rec')).toEqual(['a', 'b']))
    await lake.audit()
    // The fenced commit's outbox.
    expect((await lake.vacuumBoth())[1].otherFiles).toBeGreaterThan(0)
    await lake.audit()
  })

  it('spares the files of an outbox that has not been applied', async () => {
    const lake = await recordLake()
    const commits = () =>
      [join(lake.path('by/rec'), '_delta_log'), lake.statePath('commits', 'by/rec')].flatMap(filesUnder)
    const before = commits()
    await lake.catchUp()
    // As if the writer had died after its commit to the home table.
    for (const file of commits()) if (!before.includes(file)) rmSync(file)
    expect(await lake.ids('by/rec')).toEqual(['a'])
    expect(await lake.vacuumBoth()).toEqual([emptyVacuumReport(), emptyVacuumReport()])
    lake.send(lake.good('c'))
    await lake.catchUp()
    expect(await lake.ids('by/rec')).toEqual(['a', 'b', 'c'])
    await lake.audit()
  })
})

describeWithPython('vacuum of the log', () => {
  const rowsAt = (lake, version) =>
    runPython(
      'from deltalake import DeltaTable\nprint(DeltaTable(input[0], version=input[1]).to_pyarrow_table().num_rows)',
      [lake.path(), version],
    )

  /** Versions up to 24 are old, and 25 to 30 are new. */
  async function agedLake(properties = {}) {
    const lake = await smallLake()
    const table = await lake.table()
    while (table.version < 24) await table.commit({ marks: [], properties })
    for (const file of filesUnder(join(lake.path(), '_delta_log'))) utimesSync(file, 1, 1)
    await compactNow(lake)
    await commitUntilCheckpoint(table)
    return lake
  }

  it('leaves every version within retention readable, and Sluice goes on', async () => {
    const lake = await agedLake()
    // Twenty commits, and the checkpoint of version 10.
    expect(await vacuumIn(0, lake)).toMatchObject({ logEntries: 21, removedFiles: 0 })
    expect([await rowsAt(lake, 24), await rowsAt(lake, 30)]).toEqual([3, 3])
    expect(await vacuumAll(lake, { logRetention: 0 })).toMatchObject({ logEntries: 11, removedFiles: 3 })
    lake.send(lake.good('new'))
    await lake.catchUp()
    expect((await lake.rows()).map(({ id }) => id)).toEqual([...GOOD, 'new'])
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 6 })
  })

  it.each([{ 'delta.enableExpiredLogCleanup': 'false' }, { 'delta.logRetentionDuration': 'interval 9999 weeks' }])(
    'keeps the log of a table with %o',
    async (properties) => expect(await vacuumIn(0, await agedLake(properties))).toEqual(emptyVacuumReport()),
  )
})
