import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { compact } from '../../src/index.ts'
import { assign } from '../../src/tasks/board.ts'
import { recurrencesOf } from '../../src/tasks/recurrence.ts'
import { cancelRun } from '../../src/tasks/task.ts'
import { emptyVacuumReport } from '../../src/tasks/vacuum/vacuum.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { createCluster, isWrite } from './cluster.ts'
import { filesUnder, smallLake } from './helpers.ts'

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]
const COMPACT = { targetSize: 1 << 20 }

describe('the server', () => {
  const roster = (members, owners = {}) => ({ members, ownerOf: (task) => owners[task] })
  const assigned = (roster, before = {}) =>
    Object.fromEntries(assign(['w', 'x', 'y', 'z'], roster, (task) => before[task]))

  it("prefers the owner's node, and else the least loaded", () => {
    expect(assigned(roster(['a', 'b', 'c'], { y: 'a', z: 'a' }))).toEqual({ w: 'b', x: 'c', y: 'a', z: 'a' })
  })

  it('moves tasks when their node leaves, and not when only their owner moves', () => {
    const before = { w: 'a', x: 'b', y: 'c', z: 'c' }
    expect(assigned(roster(['a', 'b'], { w: 'b', y: 'b' }), before)).toEqual({ w: 'a', x: 'b', y: 'b', z: 'a' })
  })
})

describe('a task that fails', () => {
  const periodic = (attempts) => ({ retry: { backoff: { type: 'periodic', interval: '5s', attempts } } })

  it('is tried again by its own backoff, also on the next node, and ends when attempts run out', async () => {
    const cluster = await createCluster(await smallLake({ maintenance: { ...periodic(3), compact: false } }))
    cluster.before = (_, { name, path }) => (name === 'upload' && path.includes('part-') ? 'fail' : undefined)
    const command = cluster.submit('compact', COMPACT)
    await cluster.until(async () => (await cluster.tasks())[0]?.state === 'retrying')
    cluster.freeze('c')
    await cluster.until(() => command.outcome)
    expect(command.outcome.message).toMatch(/events\/compact\/1 failed on b: injected fault/)
    const [{ state, attempts }] = await cluster.tasks()
    expect([state, ...attempts.map(({ node }) => node)]).toEqual(['failed', 'c', 'b', 'b'])
    for (const at of [1, 2])
      expect(Date.parse(attempts[at].startedAt) - Date.parse(attempts[at - 1].finishedAt)).toBeGreaterThanOrEqual(5000)

    cluster.before = () => undefined
    const next = cluster.submit('compact', COMPACT)
    await cluster.until(() => next.outcome)
    expect(next.outcome).toMatchObject({ id: 'events/compact/2', report: { addedFiles: 1 } })
    await cluster.stop()
  })

  it("outlives a command that will not wait for the daemon's retries", async () => {
    const cluster = await createCluster(await smallLake({ maintenance: { ...periodic(undefined), compact: false } }))
    cluster.before = (_, { name, path }) => (name === 'upload' && path.includes('part-') ? 'fail' : undefined)
    const command = cluster.submit('compact', COMPACT)
    await cluster.until(() => command.outcome)
    expect(command.outcome).toMatchObject({ code: 'TASK_FAILED', remedy: 'sluice tasks cancel events/compact/1 --yes' })
    cluster.before = () => undefined
    await cluster.until(async () => (await cluster.tasks())[0].state === 'done')
    await cluster.stop()
  })
})

describe('a command', () => {
  it('runs its task itself when the daemons were killed', async () => {
    const cluster = await createCluster(await smallLake(), ['a'])
    cluster.freeze('a')
    const command = cluster.submit('compact', COMPACT)
    await cluster.until(() => command.outcome)
    expect(command.outcome).toMatchObject({ node: 'command', report: { addedFiles: 1 } })
    await cluster.stop()
  })

  it('cancels its task when it is interrupted', async () => {
    const cluster = await createCluster(await smallLake())
    const interrupt = new AbortController()
    cluster.before = (node, { path }) => void (node === 'a' && path.includes('tickets/') && interrupt.abort())
    const command = cluster.submit('compact', COMPACT, 'command', { signal: interrupt.signal })
    await cluster.until(() => command.outcome)
    await cluster.pass(10_000)
    expect(command.outcome).toBe(interrupt.signal.reason)
    expect(await cluster.tasks()).toMatchObject([{ state: 'cancelled' }])
    expect((await cluster.table()).files.size).toBe(3)
    await cluster.stop()
  })
})

describe('recurring work', () => {
  it('compacts within about an hour and vacuums after a week, on the owner, and is otherwise silent', async () => {
    const cluster = await createCluster(await smallLake())
    const writers = new Set()
    cluster.before = (node, operation) => void (isWrite(operation) && writers.add(node))
    const dataFiles = async () => (await cluster.store.list('events')).filter(({ path }) => path.includes('part-'))
    await cluster.pass(HOUR + 10 * MINUTE, MINUTE)
    expect((await cluster.table()).files.size).toBe(1)
    expect([...writers]).toEqual(['c'])
    writers.clear()
    await cluster.pass(6 * DAY, HOUR / 2)
    expect([writers.size, (await dataFiles()).length]).toEqual([0, 4])
    await cluster.pass(2.1 * DAY, HOUR / 2)
    expect(await dataFiles()).toHaveLength(1)
    await cluster.stop()
  })

  it('skips a run that is cancelled, and goes on with the next', async () => {
    const cluster = await createCluster(await smallLake({ maintenance: { compact: { every: '1d' } } }))
    const [recurrence] = recurrencesOf('events', cluster.config.datasets[0])
    const target = recurrence.targetAfter(cluster.clock.now())
    expect(
      await cancelRun(
        recurrence.runAt(await cluster.table(), target, cluster.clock.now()),
        cluster.context('operator'),
      ),
    ).toBe(true)
    expect(await cluster.tasks([recurrence])).toMatchObject([
      { state: 'scheduled', dueAt: new Date(target + DAY).toISOString() },
    ])
    await cluster.pass(target + DAY - HOUR - cluster.clock.now(), HOUR / 2)
    expect((await cluster.table()).files.size).toBe(3)
    await cluster.pass(3 * HOUR, HOUR / 2)
    expect((await cluster.table()).files.size).toBe(1)
    expect((await cluster.table()).mark('sluice/task/compact/target')).toBe(target + DAY)
    await cluster.stop()
  })

  it('lists a run that has failed, and makes it good', async () => {
    const retry = { backoff: { type: 'periodic', interval: '5m' } }
    const cluster = await createCluster(await smallLake({ maintenance: { compact: { every: '3650d' }, retry } }))
    const [recurrence] = recurrencesOf('events', cluster.config.datasets[0])
    cluster.before = (_, { name, path }) => (name === 'upload' && path.includes('part-') ? 'fail' : undefined)
    await cluster.pass(HOUR + 10 * MINUTE, MINUTE)
    expect(await cluster.tasks([recurrence])).toMatchObject([{ state: 'retrying', node: 'c' }, { state: 'scheduled' }])
    cluster.before = () => undefined
    await cluster.pass(10 * MINUTE, MINUTE)
    expect(await cluster.tasks([recurrence])).toMatchObject([{ state: 'scheduled' }])
    expect((await cluster.table()).files.size).toBe(1)
    await cluster.stop()
  })

  it("leaves alone a dataset without maintenance whose name fits another's records", async () => {
    const lake = await smallLake({ name: 'events/raw', maintenance: false })
    lake.json.datasets.push({ name: 'events/{record}', topics: ['other'] })
    const cluster = await createCluster(lake)
    const writes = []
    cluster.before = (_, operation) => void (isWrite(operation) && writes.push(operation.path))
    await cluster.pass(2 * HOUR, 10 * MINUTE)
    expect(writes.filter((path) => path.startsWith('events/raw'))).toEqual([])
    await cluster.stop()
  })

  it("leaves alone another writer's table that a pattern fits", async () => {
    const lake = await smallLake({ name: '{topic}', topicPattern: '.*' })
    for (const file of filesUnder(join(lake.path(), '_delta_log')))
      writeFileSync(file, readFileSync(file, 'utf8').replaceAll('"sluice/', '"other/'))
    expect(await compact(lake.config(), { apply: true })).toEqual({ applied: true, tables: [] })
    const cluster = await createCluster(lake)
    await cluster.pass(2 * HOUR, 10 * MINUTE)
    expect((await cluster.table()).files.size).toBe(3)
    await cluster.stop()
  })

  it('deletes ended tasks after retention, and goes on counting from where they ended', async () => {
    const cluster = await createCluster(await smallLake({ maintenance: { compact: false } }))
    const run = async () => {
      const command = cluster.submit('vacuum', { retention: 7 * DAY, logRetention: 30 * DAY })
      await cluster.until(() => command.outcome)
      return command.outcome
    }
    expect(await run()).toMatchObject({ id: 'events/vacuum/1', report: emptyVacuumReport() })
    await cluster.pass(8.1 * DAY, HOUR)
    expect(await cluster.tasks()).toEqual([])
    expect(await run()).toMatchObject({ id: 'events/vacuum/2' })
    await cluster.stop()
  })

  it('costs 500 idle datasets no look at a table in the first minutes, and then one for each kind', async () => {
    const datasets = Array.from({ length: 500 }, (_, index) => ({ name: `t${index}`, topics: [`t${index}`] }))
    const lake = await dlqLake({ config: { datasets } })
    lake.source.createTopic('t0')[0].append([{ value: lake.good('a')[0] }])
    await lake.catchUp()
    // The first writer after a table's first commit tidies its folder.
    await lake.at('t0').side.claim()
    const cluster = await createCluster(lake)
    const seen = []
    cluster.before = (_, operation) => void (operation.path.startsWith('_sluice/tasks') || seen.push(operation))
    await cluster.pass(4 * MINUTE, 10_000)
    expect(seen).toEqual([])
    await cluster.pass(HOUR + 2 * MINUTE, 30_000)
    expect(seen.filter(isWrite)).toEqual([])
    const opened = seen.filter(({ name, path }) => name === 'list' && path.endsWith('_delta_log'))
    expect(new Set(opened.map(({ path }) => path)).size).toBe(500)
    expect(opened.length).toBeLessThan(1100)
    await cluster.stop()
  })
})
