import { cpSync, rmSync } from 'node:fs'
import { join, relative } from 'node:path'
import { describe, expect, it } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { silentLog } from '../../../src/core/log.ts'
import { MemoryStore } from '../../../src/store/memory.ts'
import { encodeCommit } from '../../../src/table/delta/actions.ts'
import { checkpointPath, commitPath, readHint } from '../../../src/table/delta/log-files.ts'
import { repairTable } from '../../../src/table/repair.ts'
import { Table } from '../../../src/table/table.ts'
import { deltaRs, sluice } from '../../operations/helpers.ts'
import { dlqLake } from '../../operations/letters/helpers.ts'
import { BAD, eventually } from '../../sink/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { isWrite } from '../../tasks/cluster.ts'
import {
  append,
  appendMany,
  asEarlyCommits,
  checkpointActions,
  commitActions,
  dataFile,
  open,
  putCommit,
} from '../helpers.ts'
import { expectParked, runRemedy } from '../parked.ts'

const IDS = ['a', 'b', 'c']
const options = { clock: systemClock, log: silentLog }

/** A commit for each of the three, of a row and a letter. */
async function landedLake(dataset = {}) {
  const lake = await dlqLake({ dataset: { batch: { maxAge: '5ms' }, ...dataset } })
  for (const id of IDS) {
    lake.send([...lake.good(id), BAD])
    await lake.catchUp()
  }
  return lake
}

const fourthBatch = (lake) =>
  eventually(() => expect(lake.logged('committed').filter(({ rows, letters }) => rows + letters > 0)).toHaveLength(4))

async function cut(store, version, kept = -2) {
  await store.put(commitPath(version), [encodeCommit((await commitActions(store, version)).slice(0, kept))])
}

const DAMAGES = [
  ['the newest commit is cut at a line end', 'cut short', ({ store, version }) => cut(store, version)],
  ['an earlier commit is cut', 'cut short', ({ store, version }) => cut(store, version - 1)],
  ['the newest commit is overwritten', 'overwritten', ({ store, version }) => putCommit(store, version, [])],
  ['an earlier commit is overwritten', 'overwritten', ({ store, version }) => putCommit(store, version - 1, [])],
] as const

describe.each(DAMAGES)('when %s', (_, cause, damage) => {
  it('fresh processes park the table, and a repair brings every row back', async () => {
    const lake = await landedLake()
    await damage(await lake.table())
    const remedy = await expectParked(lake, cause)
    lake.send(lake.good('d'))
    await expect(lake.catchUp()).rejects.toThrow()
    await runRemedy(remedy)
    expect(await lake.ids()).toEqual(IDS)
    await lake.catchUp()
    expect(await lake.ids()).toEqual([...IDS, 'd'])
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 3 })
  })

  it('a writer that had read it commits nothing until then', async () => {
    const table = await open(new MemoryStore())
    await appendMany(table, 4)
    await damage(table)
    await expect(append(table)).rejects.toThrow(cause)
    await repairTable(table.store, options)
    await table.refresh()
    expect([await append(table), table.files.size]).toEqual(['landed', 5])
  })
})

describeWithPython("behind delta-rs's checkpoint", () => {
  it.each(DAMAGES)('it is noticed and repaired that %s', async (_, cause, damage) => {
    const lake = await landedLake()
    await damage(await lake.table())
    await deltaRs(lake, 'table.create_checkpoint()')
    const table = await lake.table()
    expect(() => table.assertWritable()).toThrow(cause)
    await repairTable(table.store, { ...options, side: table.side })
    expect((await lake.rows()).map(({ id }) => id)).toEqual(IDS)
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 3 })
  })
})

it('notices a cut after any line, and repairs one at any byte', async () => {
  const table = await open(new MemoryStore())
  await appendMany(table, 2)
  const { store } = table
  const whole = await store.get(commitPath(1))
  for (let length = 0; length < whole.length - 1; length++) {
    await store.put(commitPath(1), [whole.subarray(0, length)])
    expect((await Table.inspect(store, options)).isDamaged, `${length}`).toBe(true)
    expect(await repairTable(store, options)).toEqual({ commits: [1], marks: 0, files: 0 })
    expect(await store.get(commitPath(1))).toEqual(whole)
  }
})

it.each([
  ['holds only zeros', (store) => store.put(commitPath(1), [Buffer.alloc(512)])],
  ['is missing', (store) => store.delete(commitPath(1))],
])('repairs a commit that %s', async (_, damage) => {
  const table = await open(new MemoryStore())
  for (let count = 0; count < 3; count++) {
    const file = { ...dataFile(table), size: 1 }
    await table.store.put(file.path, [Buffer.alloc(1)])
    await append(table, { add: [file] })
  }
  await damage(table.store)
  await expect(open(table.store)).rejects.toMatchObject({ remedy: 'sluice repair --yes' })
  await repairTable(table.store, options)
  expect((await open(table.store)).files.size).toBe(3)
})

it('does not make the log of a deleted folder whole around a commit that was under way', async () => {
  const lake = await landedLake()
  const { store, side, version } = await lake.table()
  for (const { path } of await store.list(''))
    if (path !== commitPath(version) && !path.startsWith('_sluice')) await store.delete(path)
  await expect(repairTable(store, { ...options, side })).rejects.toThrow('has lost data files as well as commits')
  expect(await store.get(commitPath(0))).toBeNull()
})

it('does not take a checkpoint that was under way for the table of a deleted folder', async () => {
  const table = await open(new MemoryStore())
  await appendMany(table, 12)
  const { store } = table
  const checkpoint = checkpointPath(await readHint(store))
  for (const path of table.files.keys()) await store.put(path, [Buffer.from('rows')])
  for (const { path } of await store.list('_delta_log')) if (path !== checkpoint) await store.delete(path)
  expect((await open(store)).files.size).toBeGreaterThan(0)
  for (const path of table.files.keys()) await store.delete(path)
  await expect(open(store)).rejects.toThrow('delete what is left of it')
})

it('a running daemon parks over a cut commit, and goes on after the repair', async () => {
  const lake = await landedLake()
  lake.start()
  lake.send(lake.good('d'))
  await fourthBatch(lake)
  const { store, version } = await lake.table()
  await cut(store, version)
  lake.send(lake.good('e'))
  await eventually(() => expect(JSON.stringify(lake.logs)).toContain('cut short'))
  expect((await lake.table()).version).toBe(version)
  await runRemedy(await expectParked(lake, 'cut short'))
  await eventually(async () => expect(await lake.ids()).toEqual([...IDS, 'd', 'e']))
})

it("a record's table whose commit is overwritten parks its dataset, and is repaired", async () => {
  const lake = await landedLake({ name: 'by/{record}' })
  const { store, version } = await lake.table('by/rec')
  await putCommit(store, version - 1, [])
  await runRemedy(await expectParked(lake, 'overwritten'))
  expect(await lake.ids('by/rec')).toEqual(IDS)
  await lake.audit()
})

describe('when the newest commits are deleted', () => {
  it.each([1, 2])('the table parks, and a repair puts %i back', async (count) => {
    const lake = await landedLake()
    const { store, version } = await lake.table()
    const versions = [version - 1, version].slice(-count)
    const whole = await Promise.all(versions.map((each) => store.get(commitPath(each))))
    for (const each of versions) await store.delete(commitPath(each))
    const remedy = await expectParked(lake, `${commitPath(versions[0])} has been deleted`)
    expect((await sluice(lake, 'repair --json')).json.tables).toMatchObject([{ commits: versions }])
    await runRemedy(remedy)
    expect(await Promise.all(versions.map((each) => store.get(commitPath(each))))).toEqual(whole)
    await lake.catchUp()
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 3 })
  })

  async function withFiles(count) {
    const table = await open(new MemoryStore())
    const paths = []
    for (let done = 0; done < count; done++) {
      const file = { ...table.newDataFile({}), size: 1, partitionValues: {}, stats: undefined }
      await table.store.put(file.path, [Buffer.alloc(1)])
      await append(table, { add: [file] })
      paths.push(file.path)
    }
    return { table, store: table.store, paths }
  }

  it('a writer that had read them commits nothing until then', async () => {
    const { table, store } = await withFiles(3)
    await store.delete(commitPath(2))
    await expect(append(table)).rejects.toThrow('deleted')
    expect(await repairTable(store, options)).toEqual({ commits: [2], marks: 0, files: 0 })
    expect([await table.refresh().then(() => append(table)), table.files.size]).toEqual(['landed', 4])
  })

  it('they are put back together with a damaged one', async () => {
    const { store } = await withFiles(3)
    await store.put(commitPath(1), [Buffer.alloc(512)])
    await store.delete(commitPath(2))
    expect(await repairTable(store, options)).toEqual({ commits: [1, 2], marks: 0, files: 0 })
  })

  it('the table goes on if one of their files is gone, and their copies never count again', async () => {
    const { store, paths } = await withFiles(3)
    for (const path of [commitPath(1), commitPath(2), paths[1]]) await store.delete(path)
    expect(await repairTable(store, options)).toBeUndefined()
    expect(await append(await open(store))).toBe('landed')
    expect(await repairTable(store, options)).toBeUndefined()
  })

  it('a commit that lands while the log is read is not taken for one', async () => {
    const { store } = await withFiles(3)
    const list = async (...range) => (await store.list(...range)).filter(({ path }) => path !== commitPath(2))
    const table = await open(Object.assign(Object.create(store), { list }))
    expect([table.version, table.isDamaged]).toEqual([1, false])
  })
})

describe('when the newest checkpoint is damaged', () => {
  async function damage(table) {
    while ((await readHint(table.store)) === 0) await table.commit({ marks: [] })
    const path = checkpointPath(table.version)
    await table.store.put(path, [(await table.store.get(path)).subarray(0, 100)])
    return path
  }

  it('status, check and audit say so, until a repair has written a new one', async () => {
    const lake = await landedLake()
    const table = await lake.table()
    const path = await damage(table)
    const commands = ['status --no-kafka', 'check', 'audit']
    for (const command of commands) {
      const { out, err } = await sluice(lake, `${command} --json`)
      expect(out + err, command).toContain(path)
      expect(out + err, command).toContain('sluice repair --yes')
    }
    expect((await sluice(lake, 'repair --json')).json.tables).toMatchObject([{ checkpoint: true }])
    expect(await readHint(table.store)).toBe(table.version)
    expect((await sluice(lake, 'repair --yes')).status).toBe(0)
    expect(await readHint(table.store)).toBe(table.version + 1)
    expect((await checkpointActions(table.store, table.version + 1)).filter(({ add }) => add)).toHaveLength(3)
    for (const command of commands) expect((await sluice(lake, `${command} --json`)).out).not.toContain(path)
    expect((await sluice(lake, 'repair --json')).json.tables).toEqual([])
  })

  it("a writer goes on, and its commit ends another reader's report", async () => {
    const table = await open(new MemoryStore())
    await append(table)
    await damage(table)
    const [reader, writer] = [await open(table.store), await open(table.store)]
    expect(reader.recovery.checkpointDamage).toMatchObject({ remedy: 'sluice repair --yes' })
    expect(await append(writer)).toBe('landed')
    await reader.refresh()
    expect(reader.recovery.checkpointDamage).toBeUndefined()
  })
})

describe('commits of before they counted their actions', () => {
  it('are gone on from, also in turn with new ones', async () => {
    const lake = await landedLake()
    for (const id of ['d', 'e']) {
      await asEarlyCommits(await lake.table())
      lake.send([...lake.good(id), BAD])
      await lake.catchUp()
    }
    expect(await lake.audit()).toMatchObject({ rows: 5, letters: 5 })
  })

  it('park the table if they are cut, until their rows are given up', async () => {
    const lake = await landedLake()
    const table = await lake.table()
    await asEarlyCommits(table)
    await cut(table.store, table.version, -1)
    await expectParked(lake, 'cut short')
    const { json, status } = await sluice(lake, 'repair --yes --json')
    expect(status).toBe(3)
    await runRemedy(json.failed[0].remedy)
    await sluice(lake, 'resume')
    lake.send(lake.good('d'))
    await lake.catchUp()
    expect(await lake.ids()).toEqual(['a', 'b', 'd'])
    await lake.audit()
  })
})

describe('a folder that is restored from a backup', () => {
  function backUp(lake, table = '') {
    const backup = join(lake.folder, 'backup', table)
    cpSync(lake.path(table), backup, { recursive: true })
    return () => {
      rmSync(lake.path(table), { recursive: true })
      cpSync(backup, lake.path(table), { recursive: true })
    }
  }

  it.each([
    ['a row', 'events', 'events', (lake) => lake.good('d'), { rows: 4, letters: 3 }],
    ['a letter', 'events', 'events', () => [BAD], { rows: 3, letters: 4 }],
    ["a record's row", 'by/{record}', 'by/rec', (lake) => lake.good('d'), { rows: 4, letters: 3 }],
  ])('under an open batch of %s has the batch read again', async (_, name, folder, events, expected) => {
    const lake = await landedLake({ name })
    let restore = backUp(lake, folder)
    let hasWritten = false
    function faults(operation) {
      // The first look at the store after the batch's file is in it.
      if (hasWritten && !isWrite(operation)) restore = restore?.()
      hasWritten ||= isWrite(operation) && operation.name !== 'upload' && /parquet$|jsonl$/.test(operation.path)
    }
    lake.send(events(lake))
    await lake.sink({ faults })
    await fourthBatch(lake)
    expect(restore).toBeUndefined()
    expect(await lake.audit()).toMatchObject(expected)
  })

  it('has a running daemon read again what the backup lacks', async () => {
    const lake = await landedLake()
    const restore = backUp(lake)
    lake.start()
    lake.send(lake.good('d'))
    await fourthBatch(lake)
    restore()
    lake.send(lake.good('e'))
    await eventually(async () => expect(await lake.ids()).toEqual([...IDS, 'd', 'e']))
    expect(lake.logged('has gone back')).not.toEqual([])
  })

  it.each(['by/rec', 'by/_home-table'])('parks a {record} dataset if it is only %s', async (name) => {
    const lake = await landedLake({ name: 'by/{record}' })
    const restores = [name, relative(lake.path(''), lake.statePath('', name))].map((folder) => backUp(lake, folder))
    for (const id of ['d', 'e']) {
      lake.send(lake.good(id))
      await lake.catchUp()
    }
    for (const restore of restores) restore()
    lake.send(lake.good('f'))
    await expect(lake.catchUp()).rejects.toThrow()
    await expectParked(lake, `${name} has lost commits`)

    rmSync(lake.path('by/rec'), { recursive: true })
    await lake.catchUp()
    expect(await lake.ids('by/rec')).toContain('f')
  })
})
