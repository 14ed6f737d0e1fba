import { randomBytes, randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { describe, expect, it } from 'vitest'
import { loadConfig } from '../../src/config/load.ts'
import { systemClock as clock } from '../../src/core/clock.ts'
import { silentLog as log } from '../../src/core/log.ts'
import { Lake } from '../../src/lake/lake.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { StoreFullError } from '../../src/store/store.ts'
import { stateIdOf } from '../../src/table/side-place.ts'
import { Table } from '../../src/table/table.ts'
import { badWeather } from '../support/clouds.ts'
import { FaultyStore, type Operation } from '../support/faulty-store.ts'
import { describeWithS3, s3Place } from '../support/s3.ts'
import { filesUnder } from '../tasks/helpers.ts'

const FIXTURE = 'test/formats/v1'
const config = await loadConfig(join(FIXTURE, 'sluice.json'))
const claim = (number, text) => [`orders/_sluice/files/head.${number}.json`, Buffer.from(text)] as const
const FILES = [
  ...filesUnder(join(FIXTURE, 'store')).map((file) => [relative(join(FIXTURE, 'store'), file), readFileSync(file)]),
  claim(0, 'first'),
]

async function format1Store(store = new MemoryStore()) {
  for (const [path, bytes] of FILES) await store.put(path, [bytes])
  return store
}

/** As a process of its own. */
const open = (store, options = {}) => new Lake(config, { store, ...options }).dataset(config.datasets[0]).open()
const migrate = async (store) => (await open(store)).side.claim()
/** Writes in the table's folder and names no state, as the release before format 2 did. */
const openOlder = (store) => Table.open(store.child('orders'), { clock, log })
const pathsIn = async (store, folder = '') => (await store.list(folder)).map(({ path }) => path)

/** What a reader finds. */
async function stateOf(table) {
  const found = {}
  for (const folder of ['letters', 'tasks', 'attempts', 'files', 'outbox']) {
    const store = table.state.child(folder)
    for (const path of await pathsIn(store)) found[`${folder}/${path}`] = String(await store.get(path))
  }
  return found
}

const WHOLE = await stateOf(await open(await format1Store()))

async function expectMigrated(store, state = WHOLE) {
  const table = await open(store)
  const id = stateIdOf(table)
  expect(table.properties).toMatchObject({ 'sluice.formatVersion': '2', 'sluice.state': id })
  expect(await stateOf(table)).toEqual(state)
  expect((await pathsIn(store, '_sluice/tables')).filter((path) => !path.includes(id))).toEqual([])
  expect([...(await pathsIn(store, 'orders/_sluice')), ...(await pathsIn(store, 'orders/_dead_letters'))]).toEqual([
    'orders/_sluice/state',
  ])
  return table
}

/** Each number of a request that a migration makes after the table is opened. */
async function* requestsOfMigration() {
  const store = new FaultyStore(await format1Store())
  const table = await open(store)
  const first = store.operations
  await table.side.claim()
  expect(store.operations - first).toBeGreaterThan(100)
  for (let index = first; index < store.operations; index++) yield index
}

/** Lets `between` run just before the first request that matches. */
function interrupted(store, matches: (operation: Operation) => boolean, between) {
  let done: Promise<void> | undefined
  return new FaultyStore(store, async (operation) => {
    if (!done && matches(operation)) done = between()
    await done
    return undefined
  })
}

const isCommit = ({ name, path }) => name === 'putIfAbsent' && path.includes('_delta_log')

describe('a migration from format 1', () => {
  it('moves all side state in one commit', async () => {
    const store = await format1Store()
    expect(Object.keys(WHOLE)).toHaveLength(22)
    await migrate(store)
    expect((await expectMigrated(store)).version).toBe(13)
  })

  it.each([
    ['a commit', (table) => table.commit({ marks: [] })],
    ['a letter', (table) => table.state.child('letters').upload('new')],
    ['a task', async (table) => table.state.putIfAbsent('tasks/compact/1.json', Buffer.from('taken'))],
  ])('is set off by %s', async (_, write) => {
    const store = await format1Store()
    await write(await open(store))
    await expectMigrated(store)
  })

  it('is not set off by reading, or by a preview', async () => {
    const store = await format1Store()
    const table = await open(store, { dryRun: true })
    await table.side.claim()
    await table.state.put('tasks/compact/9.json', [])
    await table.commit({ marks: [] })
    expect([await stateOf(table), await stateOf(await open(store))]).toEqual([WHOLE, WHOLE])
    expect(await pathsIn(store)).toEqual(FILES.map(([path]) => path).sort())
  })

  it.each(['fail', 'lose', 'late'] as const)('can be killed at any request, which is to %s', async (fault) => {
    for await (const at of requestsOfMigration()) {
      const store = await format1Store()
      const dying = new FaultyStore(
        store,
        ({ index }) => (index < at ? undefined : index === at ? fault : 'fail'),
        () => Infinity,
      )
      await migrate(dying).catch(() => {})
      expect(await stateOf(await open(store)), `killed at ${at}`).toEqual(WHOLE)
      await dying.settle()
      await migrate(store)
      await expectMigrated(store)
    }
  })

  it.each(['fail', 'lose', 'late'] as const)(
    'is tried again by the same process if any request is to %s',
    async (fault) => {
      for await (const at of requestsOfMigration()) {
        const store = await format1Store()
        const flaky = new FaultyStore(store, ({ index }) => (index === at ? fault : undefined))
        const table = await open(flaky)
        await table.side.claim().catch(() => table.side.claim())
        await flaky.settle()
        expect(await stateOf(table), `failed at ${at}`).toEqual(WHOLE)
        expect(await stateOf(await open(store))).toEqual(WHOLE)
      }
    },
  )

  it('lets a rival do all of it, and write on, between any two requests', async () => {
    for await (const at of requestsOfMigration()) {
      const store = await format1Store()
      async function rival() {
        const { state } = await open(store)
        await state.put('files/head.1.json', [Buffer.from('second')])
        await state.delete('attempts/topics/orders/1.json')
      }
      await migrate(interrupted(store, ({ index }) => index === at, rival))
      const { 'attempts/topics/orders/1.json': _, ...rest } = WHOLE
      await expectMigrated(store, { ...rest, 'files/head.1.json': 'second' })
    }
  })

  it('lands once when several run in step', async () => {
    const store = await format1Store()
    await Promise.all([1, 2, 3, 4].map(() => migrate(store)))
    expect((await expectMigrated(store)).version).toBe(13)
  })

  it('is not misled by a hint that the log does not bear out, as after a restore from a backup', async () => {
    const store = await format1Store()
    await store.put('orders/_sluice/state', [Buffer.from(randomUUID())])
    expect(await stateOf(await open(store))).toEqual(WHOLE)
    await migrate(store)
    await expectMigrated(store)
  })

  it('leaves a reader that opened the table before with all of its state', async () => {
    const store = await format1Store()
    const reader = await open(store)
    await migrate(store)
    expect(await stateOf(reader)).toEqual(WHOLE)
  })

  it.each([
    ['sluice/ledger/other/0', '_dead_letters/topics/other/0/new', 'letters/topics/other/0/new'],
    ['sluice/manifest', '_dead_letters/manifests/new', 'letters/manifests/new'],
    ['sluice/task/replay/ending', '_sluice/tasks/replay/1.json', 'tasks/replay/1.json'],
    ['sluice/outbox/slot', '_sluice/outbox/slot/1.json', 'outbox/slot/1.json'],
  ])('copies again if an older Sluice moves %s just before its commit', async (key, path, moved) => {
    const store = await format1Store()
    const older = await openOlder(store)
    // The first round finds the file half written.
    await older.store.put(path, [Buffer.from('wh')])
    async function land() {
      await older.store.put(path, [Buffer.from('whole')])
      await older.commit({ marks: [{ key, expect: older.mark(key), next: 1 }] })
    }
    await migrate(interrupted(store, isCommit, land))
    expect(await stateOf(await open(store))).toEqual({ ...WHOLE, [moved]: 'whole' })
  })

  it('stops an older Sluice that always comes first', async () => {
    const store = await format1Store()
    const older = await openOlder(store)
    const key = 'sluice/ledger/other/0'
    const outrun = new FaultyStore(store, async ({ name, path }) => {
      if (name !== 'list' || !path.includes('orders/_sluice/outbox')) return
      await older.refresh()
      if (older.properties['sluice.formatVersion']) return
      await older.commit({ marks: [{ key, expect: older.mark(key), next: older.version }] })
    })
    await migrate(outrun)
    await expectMigrated(store)
  })

  it('takes along the claims and tasks that are written just before its commit', async () => {
    const store = await format1Store()
    async function write() {
      await store.putIfAbsent(...claim(1, 'second'))
      await store.putIfAbsent('orders/_sluice/tasks/compact/3.json', Buffer.from('task'))
    }
    await migrate(interrupted(store, isCommit, write))
    await expectMigrated(store, { ...WHOLE, 'files/head.1.json': 'second', 'tasks/compact/3.json': 'task' })
  })

  it('never puts the claims of an older Sluice behind others than they were made on', async () => {
    const store = await format1Store()
    await (await open(store)).state.putIfAbsent('files/head.1.json', Buffer.from('ours'))
    for (const [number, text] of ['first', 'theirs', 'grown from theirs'].entries())
      await store.putIfAbsent(...claim(number, text))
    await store.delete('orders/_sluice/state')
    await migrate(store)
    await expectMigrated(store, { ...WHOLE, 'files/head.1.json': 'ours' })
  })

  it('copies large files a piece at a time, and one after the other', async () => {
    const store = await format1Store()
    const files = [8 << 20, (9 << 20) + 1].map((size) => randomBytes(size))
    for (const [index, bytes] of files.entries()) await store.put(`orders/_dead_letters/large${index}`, [bytes])
    const pieces = []
    const watched = new FaultyStore(store, ({ name, path }) => {
      if (path.includes('large') && (name === 'get' || name === 'write')) pieces.push(name + path.at(-1))
    })
    await migrate(watched)
    expect(pieces).toEqual([0, 0, 0, 1, 1, 1].flatMap((file) => [`get${file}`, `write${file}`]))
    const letters = (await open(store)).state.child('letters')
    for (const [index, bytes] of files.entries()) expect(bytes.equals(await letters.get(`large${index}`))).toBe(true)
  })

  it('leaves the table in format 1 if the disk is full, where attempts and deletions still go', async () => {
    const store = await format1Store()
    const full = new FaultyStore(store, ({ name, path }) => {
      if (name === 'finish' && path.includes('/letters/')) throw new StoreFullError('full')
    })
    const table = await open(full)
    await expect(table.commit({ marks: [] })).rejects.toThrow(StoreFullError)
    await table.state.put('attempts/dataset.json', [Buffer.from('full')])
    expect(await stateOf(await openOlder(store))).toEqual({ ...WHOLE, 'attempts/dataset.json': 'full' })
    await table.state.delete('attempts/dataset.json')
    expect(await pathsIn(store)).toEqual(FILES.map(([path]) => path).sort())
  })
})

describeWithS3('a migration on S3', () => {
  it('lands once when two run at once, with requests that fail and replies that are lost', async () => {
    const weather = badWeather()
    const { store, direct } = await s3Place(weather)
    await format1Store(direct)
    // Its last piece is asked for past its end.
    const large = 'x'.repeat(8 << 20)
    await direct.put('orders/_dead_letters/large', [Buffer.from(large)])
    await Promise.all([migrate(store), migrate(store)])
    await migrate(direct)
    expect(weather.injected).toBeGreaterThan(20)
    const table = await open(direct)
    expect(String(await table.state.get('letters/large')) === large).toBe(true)
    await table.state.delete('letters/large')
    await expectMigrated(direct)
  })
})
