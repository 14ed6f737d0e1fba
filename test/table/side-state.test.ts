import { randomUUID } from 'node:crypto'
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { describe, expect, it } from 'vitest'
import { deleteAbandonedState, purgeLetters, repair, replayLetters, resume, status, vacuum } from '../../src/index.ts'
import { proposalPath } from '../../src/table/side-paths.ts'
import { stateIdOf } from '../../src/table/side-place.ts'
import { copiesOf, dlqLake } from '../operations/letters/helpers.ts'
import { BAD, eventually } from '../sink/helpers.ts'
import { describeWithPython, runPython } from '../support/python.ts'
import { filesUnder, IDS, sluice, smallLake } from '../tasks/helpers.ts'

const LETTERS = [1, 2, 4, 5, 7, 8].map((offset) => `events/0/${offset}`)
const BY_RECORD = { name: 'events/{record}' }

const rename = (lake, name) => Object.assign(lake.json.datasets[0], { name })
const stateFolder = async (lake, name?) => (await lake.table(name)).state.url
const stateOfPartition = async (lake) =>
  (await status(lake.config(), { broker: lake.source })).datasets[0].partitions[0]
const commitFile = (lake, version) => join(lake.path(), `_delta_log/${String(version).padStart(20, '0')}.json`)

/** Deletes every file in the table's folder that its log does not name, outside the log itself. */
async function vacuumAsTrino(lake, name?) {
  const { files, store } = await lake.table(name)
  for (const file of filesUnder(store.url)) {
    const path = relative(store.url, file)
    if (!path.startsWith('_delta_log/') && !files.has(path)) rmSync(file)
  }
}

/** The dataset of `smallLake` goes on, and its letters can be replayed. */
async function expectWhole(lake, name?) {
  expect(await lake.letterIds(name)).toEqual(LETTERS)
  lake.send([...lake.good('more'), BAD])
  await lake.catchUp()
  expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: 3, failed: 4 })
  expect(await lake.audit()).toMatchObject({ rows: 7, letters: 4 })
}

describe('side state', () => {
  it('is outside the folder of a new table from its first commit on', async () => {
    const lake = await dlqLake()
    lake.send([...lake.good('good'), BAD])
    await lake.catchUp()
    const table = await lake.table()
    expect(table.version).toBe(0)
    expect(table.properties).toMatchObject({ 'sluice.formatVersion': '2', 'sluice.state': stateIdOf(table) })
    expect(copiesOf(BAD, lake.path())).toEqual([])
    expect(copiesOf(BAD, lake.path(`_sluice/tables/${stateIdOf(table)}/letters`))).toHaveLength(1)
  })

  it('is one for all who write before the table exists', async () => {
    const lake = await dlqLake()
    const tables = await Promise.all([1, 2, 3].map(() => lake.table()))
    const won = await Promise.all(tables.map(({ state }) => state.putIfAbsent('files/head.0.json', Buffer.from('a'))))
    expect(won.filter(Boolean)).toHaveLength(1)
    const late = await lake.table()
    for (const id of ['first', 'second']) {
      lake.send(lake.good(id))
      await lake.catchUp()
    }
    expect(await late.state.putIfAbsent('files/head.0.json', Buffer.from('b'))).toBe(false)
    expect(
      readdirSync(lake.path('_sluice/tables')).filter((id) => existsSync(lake.path(`_sluice/tables/${id}/files`))),
    ).toEqual([stateIdOf(late)])
  })

  it('is not where a proposal says that came after the first commit', async () => {
    const lake = await dlqLake()
    const late = await lake.table()
    lake.send(lake.good('first'))
    await lake.catchUp()
    const table = await lake.table()
    await table.state.put('attempts/dataset.json', [Buffer.from('parked')])
    await table.store.put(proposalPath('events'), [Buffer.from(randomUUID())])
    expect(String(await late.state.get('attempts/dataset.json'))).toBe('parked')
  })

  it('loses nothing to a vacuum that deletes every unreferenced file in the folder, as Trino’s does', async () => {
    const lake = await smallLake()
    await vacuumAsTrino(lake)
    await expectWhole(lake)
    expect((await lake.ids()).toSorted()).toEqual([...IDS, 'more'])
  })

  it('loses no outbox to such a vacuum', async () => {
    const lake = await smallLake(BY_RECORD)
    const names = (await lake.at().lake.tables()).map(({ name }) => name)
    for (const name of names) await vacuumAsTrino(lake, name)
    await expectWhole(lake, names[0])
  })

  it.each([false, true])(
    'has its attempts and commit copies when the log is unreadable (vacuumed: %s)',
    async (isVacuumed) => {
      const lake = await smallLake()
      if (isVacuumed) await vacuumAsTrino(lake)
      const folder = await stateFolder(lake)
      writeFileSync(commitFile(lake, 1), '{"cut')
      await expect(lake.catchUp()).rejects.toMatchObject({ code: 'NEEDS_ATTENTION' })
      expect(existsSync(join(folder, 'attempts/dataset.json'))).toBe(true)
      expect(await repair(lake.config(), { apply: true })).toMatchObject({ tables: [{ commits: [1] }], failed: [] })
      await expectWhole(lake)
    },
  )

  it('follows a folder that is moved, and is not given to a new table at the old name', async () => {
    const lake = await smallLake()
    const folder = await stateFolder(lake)
    renameSync(lake.path(), lake.path('moved'))
    await lake.catchUp()
    await purgeLetters(lake.config(), { apply: true })
    expect(await stateFolder(lake)).not.toBe(folder)
    rename(lake, 'moved')
    await expectWhole(lake, 'moved')
    expect(await stateFolder(lake, 'moved')).toBe(folder)
  })

  it('of a deleted table leaves its successor neither letters nor holds', async () => {
    const lake = await smallLake()
    lake.json.datasets[0].failurePolicy = { type: 'retry', attempts: 1 }
    lake.send([BAD])
    await expect(lake.catchUp()).rejects.toMatchObject({ code: 'NEEDS_ATTENTION' })
    expect(await stateOfPartition(lake)).toMatchObject({ state: 'parked' })
    rmSync(lake.path(), { recursive: true })
    expect(await stateOfPartition(lake)).not.toMatchObject({ state: 'parked' })
    expect(await lake.letterIds()).toEqual([])
  })

  it.each(['events', 'copy'])(
    'is copied for a copied folder, so that a purge of %s spares the other',
    async (purged) => {
      const lake = await smallLake()
      cpSync(lake.path(), lake.path('copy'), { recursive: true })
      rename(lake, 'copy')
      // The copy gets its own state at its first write.
      if (purged === 'events') await lake.catchUp()
      rename(lake, purged)
      expect(await purgeLetters(lake.config(), { apply: true })).toMatchObject({ letters: 6 })
      await vacuum(lake.config(), { apply: true, retention: 0 })
      expect(copiesOf(BAD, await stateFolder(lake, purged))).toEqual([])
      const other = purged === 'copy' ? 'events' : 'copy'
      rename(lake, other)
      await expectWhole(lake, other)
    },
  )

  it('parks a copy that shares its letters at a URL, and keeps those of an earlier copy apart', async () => {
    const lake = await dlqLake({ dataset: { deadLetters: { url: 'letters' } } })
    for (const [copy, event] of [
      ['early', lake.good('good')[0]],
      ['late', BAD],
    ]) {
      lake.send([event])
      await lake.catchUp()
      cpSync(lake.path(), lake.path(copy), { recursive: true })
    }
    rename(lake, 'late')
    await expect(lake.catchUp()).rejects.toThrow(`is a copy of ${lake.path()}`)
    await expect(purgeLetters(lake.config(), { apply: true })).rejects.toThrow('is a copy of')
    rename(lake, 'early')
    await lake.catchUp()
    expect(await purgeLetters(lake.config(), { apply: true })).toMatchObject({ letters: 1 })
    rename(lake, 'events')
    expect(await lake.audit()).toMatchObject({ rows: 1, letters: 1 })
    expect(copiesOf(BAD, lake.folder)).toHaveLength(1)
  })

  it.each([{}, BY_RECORD])(
    'parks its dataset by name if it is missing, until it is back or given up: %j',
    async (dataset) => {
      const lake = await smallLake(dataset)
      const [{ name }] = await lake.at().lake.datasets()
      const folder = await stateFolder(lake, name)
      const expectParked = async () => {
        lake.send(lake.good('waiting'))
        await expect(lake.catchUp()).rejects.toThrow(`${folder} is missing`)
      }
      renameSync(folder, join(lake.folder, 'backup'))
      expect((await status(lake.config(), { broker: lake.source })).datasets).toMatchObject([
        { state: 'parked', hold: { remedy: 'sluice dlq accept-loss' } },
      ])
      await expectParked()
      cpSync(join(lake.folder, 'backup'), folder, { recursive: true })
      await resume(lake.config(), { broker: lake.source })
      await lake.catchUp()
      expect(await lake.audit()).toMatchObject({ rows: 4, letters: 6 })

      rmSync(folder, { recursive: true })
      await expectParked()
      expect(await lake.dlqJson('accept-loss')).toMatchObject({ applied: false, tables: [{ letters: 6 }] })
      await expectParked()
      expect(await lake.dlqJson('accept-loss --yes')).toMatchObject({ applied: true, tables: [{ letters: 6 }] })
      await lake.catchUp()
      expect(await lake.audit()).toMatchObject({ rows: 6, letters: 0 })
    },
  )

  it('parks its dataset if only an outbox is missing, until that is given up', async () => {
    const lake = await smallLake(BY_RECORD)
    const [{ name }] = await lake.at().lake.datasets()
    rmSync(lake.statePath('outbox', name), { recursive: true })
    lake.send(lake.good('waiting'))
    await expect(lake.catchUp()).rejects.toThrow('.json is missing')
    expect(await lake.dlqJson('accept-loss --yes')).toMatchObject({ tables: [{ letters: 0, losses: [{}] }] })
    await lake.catchUp()
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 6 })
  })

  it('begins afresh if it is missing and held nothing that marks name', async () => {
    const lake = await dlqLake()
    for (const id of ['before', 'after']) {
      rmSync(lake.path('_sluice'), { recursive: true, force: true })
      lake.send(lake.good(id))
      await lake.catchUp()
    }
    expect(await lake.audit()).toMatchObject({ rows: 2 })
  })

  it('is begun anew by a daemon whose table is deleted under it', async () => {
    const lake = await dlqLake({ dataset: { batch: { maxAge: '10ms' } } })
    lake.start()
    lake.send([BAD])
    await eventually(async () => expect(await lake.letterIds()).toHaveLength(1))
    const folder = await stateFolder(lake)
    rmSync(lake.path(), { recursive: true, maxRetries: 5 })
    lake.send([BAD])
    await eventually(async () => expect(await lake.letterIds()).toHaveLength(2))
    expect(await stateFolder(lake)).not.toBe(folder)
  })
})

describe('vacuum --abandoned', () => {
  it('erases the state of a table that was deleted, or never created, and only with --yes', async () => {
    const lake = await smallLake()
    await (await lake.table('never')).state.child('letters').put('first-batch', [BAD])
    expect((await sluice(lake, 'vacuum --abandoned')).out).toContain('No side state is abandoned')
    for (const name of ['events', 'never']) rmSync(lake.path(name), { recursive: true })
    const { json } = await sluice(lake, 'vacuum --abandoned --json')
    expect(json[0].states.map(({ table }) => table).sort()).toEqual(['events', 'never'])
    expect(copiesOf(BAD, lake.folder)).toHaveLength(4)
    expect((await sluice(lake, 'vacuum --abandoned --dataset never --yes')).out).toMatch(/^never: deleted 2 files/)
    expect(copiesOf(BAD, lake.folder)).toHaveLength(3)
    await sluice(lake, 'vacuum --abandoned --yes')
    expect(filesUnder(lake.path('_sluice/tables'))).toEqual([])
  })

  it('spares that of a table which is not in the config, is damaged, or has just been moved', async () => {
    const lake = await smallLake()
    const expectSpared = async () =>
      expect(await deleteAbandonedState(lake.config(), { apply: true })).toMatchObject({ states: [] })
    rename(lake, 'moved')
    await expectSpared()
    writeFileSync(commitFile(lake, 1), '{"cut')
    await expectSpared()
    renameSync(lake.path(), lake.path('moved'))
    await expectSpared()
    await repair(lake.config(), { apply: true })
    await expectSpared()
    await expectWhole(lake, 'moved')
  })

  it.each([
    ['moved', renameSync],
    ['copied, and the original deleted', (from, to) => cpSync(from, to, { recursive: true })],
  ])('spares that of a table which was %s, to a name outside the config', async (_, place) => {
    const lake = await smallLake()
    await vacuumAsTrino(lake)
    mkdirSync(lake.path('archive/2026'), { recursive: true })
    place(lake.path(), lake.path('archive/2026/events'))
    rmSync(lake.path(), { recursive: true, force: true })
    expect(await deleteAbandonedState(lake.config(), { apply: true })).toMatchObject({ states: [] })
    rename(lake, 'archive/2026/events')
    await expectWhole(lake, 'archive/2026/events')
  })
})

describeWithPython('side state', () => {
  it('is found again after CREATE OR REPLACE by delta-rs, whose properties the next commit mends', async () => {
    const lake = await smallLake()
    const folder = await stateFolder(lake)
    await vacuumAsTrino(lake)
    await runPython(
      `from deltalake import *
old = DeltaTable(input)
rows = old.to_pyarrow_table()
DeltaTable.create(input, old.schema(), mode='overwrite', partition_by=old.metadata().partition_columns)
write_deltalake(input, rows, mode='append')`,
      lake.path(),
    )
    expect((await lake.table()).properties['sluice.state']).toBeUndefined()
    expect(await lake.letterIds()).toEqual(LETTERS)
    lake.send([BAD])
    await lake.catchUp()
    expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: 3, failed: 4 })
    const table = await lake.table()
    expect(table.properties).toMatchObject({ 'sluice.formatVersion': '2', 'sluice.state': stateIdOf(table) })
    expect(table.state.url).toBe(folder)
    expect((await lake.rows()).map(({ id }) => id).sort()).toEqual(IDS)
  })
})
