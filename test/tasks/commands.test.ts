import { spawnSync } from 'node:child_process'
import { existsSync, writeFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { thisNode } from '../../src/core/node.ts'
import { cancelTask, compact, listTasks, replayLetters, vacuum } from '../../src/index.ts'
import { openLake } from '../../src/lake/lake.ts'
import { jsonBytes } from '../../src/store/json.ts'
import { recurrencesOf } from '../../src/tasks/recurrence.ts'
import { canBeStored, replayKind } from '../../src/tasks/replay/kind.ts'
import { taskPath } from '../../src/tasks/task.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { eventually } from '../sink/helpers.ts'
import { filesUnder, IDS, leaveTask, sluice, smallLake } from './helpers.ts'

const statesOf = async (lake) =>
  (await listTasks(lake.config())).filter(({ recurring }) => !recurring).map(({ id, state }) => `${id} ${state}`)

describe('with no daemon', () => {
  it('compact and vacuum preview, act with --yes, and show in tasks list', async () => {
    const lake = await smallLake()
    const before = filesUnder(lake.path(''))
    expect((await sluice(lake, 'compact')).out).toMatch(
      /^events: would merge 3 files .* into about 1, and would fold 6 letters/,
    )
    expect(filesUnder(lake.path(''))).toEqual(before)
    expect(await sluice(lake, 'compact --yes --json')).toMatchObject({
      status: 0,
      err: '',
      json: [
        { applied: true, tables: [{ task: 'events/compact/1', removedFiles: 3, addedFiles: 1, foldedLetters: 6 }] },
      ],
    })
    expect((await sluice(lake, 'vacuum --yes')).out).toBe('events: nothing to delete\n')
    expect((await sluice(lake, 'vacuum --retention 0s')).out).toContain('would delete 3 removed files, 3 letter files')
    expect((await sluice(lake, 'vacuum --retention 0s --yes')).out).toContain('deleted 3 removed files, 3 letter files')
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 6 })
    expect((await sluice(lake, 'tasks list --json')).json).toMatchObject([
      { id: 'events/compact/1', state: 'done', attempts: [], report: { removedFiles: 3 } },
      { kind: 'compact', state: 'scheduled', recurring: true },
      { id: 'events/vacuum/1', state: 'done' },
      { id: 'events/vacuum/2', state: 'done' },
      { kind: 'vacuum', state: 'scheduled' },
    ])
  })

  it('merges only up to --target-size, and lists older tasks with --all', async () => {
    const lake = await smallLake()
    expect((await sluice(lake, 'compact --target-size 1KiB --yes --json')).json[0].tables[0].removedFiles).toBe(0)
    for (let run = 0; run < 6; run++) await vacuum(lake.config(), { apply: true })
    const ids = async (words) => (await sluice(lake, words)).json.map(({ id }) => id)
    expect(await ids('tasks list --json')).not.toContain('events/vacuum/1')
    expect(await ids('tasks list --all --json')).toContain('events/vacuum/1')
  })

  it('does not skip the next run while the one before it is under way', async () => {
    const lake = await smallLake()
    const [recurrence] = recurrencesOf('events', lake.config().datasets[0])
    const run = { kind: 'compact', key: new Date(recurrence.targetAt(Date.now())) }
    const now = new Date().toISOString()
    const beat = { node: thisNode, startedAt: now, seenAt: now, progress: 0 }
    await (await lake.table()).state.put(taskPath(run, 'running'), [jsonBytes(beat)])
    const [current, next] = await listTasks(lake.config())
    expect([current.state, next.state]).toEqual(['running', 'scheduled'])
    await expect(cancelTask(lake.config(), next.id, { apply: true })).rejects.toThrow(`${current.id}, is still running`)
  })

  it('cancels the first in line and a later one, and neither runs', async () => {
    const lake = await smallLake()
    await leaveTask(lake, 'replay', { filter: {} })
    await leaveTask(lake, 'replay', { filter: {} })
    expect((await sluice(lake, 'tasks cancel events/replay/2')).out).toContain('add --yes')
    expect((await sluice(lake, 'tasks list')).out).toMatch(/^events\/replay\/2 +pending/m)
    for (const number of [2, 1])
      expect(await sluice(lake, `tasks cancel events/replay/${number} --yes`)).toMatchObject({ status: 0, err: '' })
    expect(await replayLetters(lake.config(), { filter: { id: 'events/0/2' }, apply: true })).toMatchObject({
      landed: 1,
    })
    expect(await statesOf(lake)).toEqual([
      'events/replay/1 cancelled',
      'events/replay/2 cancelled',
      'events/replay/3 done',
    ])
    expect(await lake.audit()).toMatchObject({ rows: 4, letters: 5 })
    expect(await sluice(lake, 'tasks cancel events/replay/3 --yes')).toMatchObject({
      status: 1,
      err: expect.stringContaining('already ended, as done'),
    })
  })

  it('finishes what a killed command left, and starts over where it is the same command', async () => {
    const lake = await smallLake()
    const killed = `${hostname()}:${spawnSync(process.execPath, ['--version']).pid}`
    await leaveTask(lake, 'replay', { filter: { id: 'events/0/2' } }, killed)
    await leaveTask(lake, 'replay', { filter: {} }, killed)
    expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: 2, failed: 3 })
    expect(await statesOf(lake)).toEqual(['events/replay/1 done', 'events/replay/2 cancelled', 'events/replay/3 done'])
    expect(await lake.ids()).toEqual(IDS)
    expect(filesUnder(lake.path('_sluice/tasks'))).toEqual([])
  })

  it("keeps the number of marks flat, and goes through a {record} dataset's tables", async () => {
    const lake = await dlqLake({ dataset: { name: 'by/{record}', maintenance: false } })
    const marks = []
    for (const id of 'abc') {
      lake.send(lake.good(id))
      await lake.catchUp()
      const { tables } = await compact(lake.config(), { apply: true })
      expect(tables.map(({ table }) => table)).toEqual(['by/_home-table', 'by/rec'])
      await vacuum(lake.config(), { apply: true, retention: 0 })
      marks.push([...(await lake.table('by/rec')).marks('')].length)
    }
    expect(new Set(marks).size).toBe(1)
    expect(filesUnder(lake.path('by/rec')).filter((file) => file.includes('part-'))).toHaveLength(1)
    expect(await lake.audit()).toMatchObject({ rows: 3 })
  })

  it('stores no task for a replay that quotes an event', async () => {
    const lake = await smallLake()
    expect(await replayLetters(lake.config(), { filter: { contains: 'lost1' }, apply: true })).toMatchObject({
      landed: 1,
    })
    expect(await statesOf(lake)).toEqual([])
  })

  it.each([
    ['vacuum --retention soon', '--retention: must be a duration'],
    ['compact --dataset evnts', 'did you mean "events"'],
    ['tasks cancel 7', "is not a task's id"],
    ['tasks cancel events/compact/7 --yes', 'there is no task events/compact/7'],
  ])('exits 2 on "%s"', async (words, message) => {
    expect(await sluice(await dlqLake(), words)).toMatchObject({ status: 2, err: expect.stringContaining(message) })
  })
})

describe('with a daemon', () => {
  async function running(lake) {
    const daemon = lake.start()
    await eventually(() => expect(existsSync(lake.path('_sluice/tasks/groups/sole.json'))).toBe(true))
    return daemon
  }

  it('has it run the tasks, but for a replay under other settings', async () => {
    const lake = await smallLake()
    const daemon = await running(lake)
    expect((await sluice(lake, 'compact --yes --json')).json[0].tables).toMatchObject([
      { node: thisNode, addedFiles: 1 },
    ])
    expect(await sluice(lake, 'dlq replay --id events/0/2 --yes')).toMatchObject({ status: 0, err: '' })
    const other = structuredClone(lake.json)
    other.datasets[0].schemaOverrides[78] = other.datasets[0].schemaOverrides[77]
    expect((await sluice(lake, 'dlq replay --yes --json', other)).json).toMatchObject([{ landed: 2, failed: 3 }])
    const [first, second] = await listTasks(lake.config())
    expect([first.node, second.node]).toEqual([thisNode, second.submittedBy])
    expect(await lake.ids()).toEqual(IDS)
    await daemon.stop()
    expect(filesUnder(lake.path('_sluice/tasks'))).toEqual([])
  })

  it('does not have it land letters that a current table, of which it knows nothing, could not apply', async () => {
    const lake = await smallLake()
    await running(lake)
    const other = structuredClone(lake.json)
    other.datasets[0].current = { name: 'now', changes: 'upsert', keyless: 'skip' }
    expect((await sluice(lake, 'dlq replay --json', other)).json).toMatchObject([{ landed: 0, failed: 6 }])
    expect((await sluice(lake, 'dlq replay --yes --json', other)).json).toMatchObject([{ landed: 0, failed: 6 }])
  })

  it.each([
    ['flavor', {}, { flavor: 'apicurio' }],
    ['prefixId', { flavor: 'apicurio' }, { prefixId: 'globalId' }],
  ])("does not have it replay under another registry's %s", async (_, shared, own) => {
    const lake = await smallLake()
    Object.assign(lake.json.schemaRegistry, shared)
    await running(lake)
    const other = structuredClone(lake.json)
    Object.assign(other.schemaRegistry, own)
    await sluice(lake, 'dlq replay --id events/0/2 --yes', other)
    const [{ node, submittedBy }] = await listTasks(lake.config())
    expect(node).toBe(submittedBy)
  })

  it('stores no replay of letters that were found by their keys, as its task would take them all', () => {
    expect(canBeStored({ filter: { topic: 'events' } })).toBe(true)
    expect(canBeStored({ filter: { topic: 'events', withKey: new Map() } })).toBe(false)
  })

  it("counts the files that an override imports among a replay's settings", async () => {
    const lake = await dlqLake()
    const file = lake.file('order.proto', 'syntax = "proto3"; import "price.proto"; message Order { Price price = 1; }')
    lake.json.datasets[0].schemaOverrides = { 77: file }
    const config = lake.config()
    async function digestWith(type: string) {
      writeFileSync(join(file, '../price.proto'), `syntax = "proto3"; message Price { ${type} cents = 1; }`)
      return replayKind.digest((await openLake(config)).dataset(config.datasets[0]))
    }
    expect(await digestWith('int64')).toBe(await digestWith('int64'))
    expect(await digestWith('int64')).not.toBe(await digestWith('sint64'))
  })

  it.each(['daemon', 'command'])('has no %s finish the replay of a dead command with other settings', async (who) => {
    const lake = await smallLake()
    const before = await lake.letters()
    await leaveTask(lake, 'replay', { filter: {} }, `${hostname()}:${spawnSync('true').pid}`, 'other settings')
    if (who === 'daemon') await running(lake)
    else expect(await sluice(lake, 'dlq replay --id events/0/2 --yes')).toMatchObject({ status: 0 })
    await eventually(async () => expect(await statesOf(lake)).toContain('events/replay/1 failed'))
    expect((await listTasks(lake.config()))[0].error).toContain('settings differ')
    expect(await lake.letters()).toEqual(before.filter(({ id }) => who === 'daemon' || id !== 'events/0/2'))
  })

  it('gives a submitter on another host a while to run its replay, and then ends it untried', async () => {
    const lake = await smallLake()
    const before = await lake.letters()
    await leaveTask(lake, 'replay', { filter: {} }, 'elsewhere:1', 'other settings')
    await running(lake)
    const declined = lake.statePath('tasks/replay/1.declined.json')
    await eventually(() => expect(existsSync(declined)).toBe(true))
    expect(await statesOf(lake)).toEqual(['events/replay/1 pending'])
    writeFileSync(declined, JSON.stringify({ at: new Date(0) }))
    await eventually(async () => expect(await statesOf(lake)).toEqual(['events/replay/1 failed']))
    expect(await lake.letters()).toEqual(before)
  })

  it('loads no module that a stored task names', async () => {
    const lake = await smallLake()
    const module = lake.file('t.mjs', "import fs from 'node:fs'; fs.writeFileSync(new URL('ran', import.meta.url), '')")
    await leaveTask(lake, 'replay', { filter: {}, transform: module })
    await leaveTask(lake, 'replay', { filter: {} })
    await running(lake)
    await eventually(async () =>
      expect(await statesOf(lake)).toEqual(['events/replay/1 failed', 'events/replay/2 done']),
    )
    expect((await listTasks(lake.config()))[0].error).toContain('transform')
    expect(existsSync(join(lake.folder, 'ran'))).toBe(false)
  })

  it('compacts and vacuums by itself', async () => {
    const lake = await smallLake({
      maintenance: { compact: { every: '100ms' }, vacuum: { every: '100ms', retention: '0s' } },
    })
    lake.start()
    await eventually(() =>
      expect(filesUnder(lake.path('')).filter((file) => /part-|\.jsonl$/.test(file))).toHaveLength(2),
    )
    expect(await lake.audit()).toMatchObject({ rows: 3, letters: 6 })
  })
})
