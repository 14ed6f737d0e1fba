import { readdirSync, readFileSync, renameSync, rmSync } from 'node:fs'
import { join, relative } from 'node:path'
import { describe, expect, it, vi } from 'vitest'
import { DAY } from '../../src/core/clock.ts'
import { NeedsAttentionError, StoreError } from '../../src/core/errors.ts'
import { silentLog } from '../../src/core/log.ts'
import { audit, resume, status } from '../../src/index.ts'
import { ABANDONED_AFTER, AttemptLog, readAttempts } from '../../src/sink/attempts.ts'
import { LocalStore } from '../../src/store/local.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { raiseHorizon } from '../../src/table/horizon.ts'
import { DATASET_ATTEMPTS_PATH } from '../../src/table/side-paths.ts'
import { HEALTHY, healthOf, sluice, UNHEALTHY } from '../operations/helpers.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { BAD, eventually, ID, recLake, record, watchedPolicy } from './helpers.ts'

const statusOf = async (lake, index = 0) => (await status(lake.config(), { broker: lake.source })).datasets[index]
const BY_ID = [{ name: 'bucket', type: 'hash', source: 'id', buckets: 2 }]

it("parks the dataset whose table disagrees with the config, and lands the others'", async () => {
  const lake = await recLake({ dataset: { batch: { maxAge: '20ms' } } })
  lake.send(lake.good('a'))
  await lake.catchUp()
  lake.json.datasets[0].partitionBy = BY_ID
  lake.json.datasets.push({ name: 'others', topics: ['others'], batch: { maxAge: '20ms' } })
  const [others] = lake.source.createTopic('others')
  const daemon = lake.start()
  await eventually(async () => expect((await statusOf(lake)).hold).toMatchObject({ code: 'INVALID_CONFIG' }))
  others.append([{ value: lake.good('b')[0] }])
  await eventually(async () => expect(await lake.ids('others')).toEqual(['b']))
  await daemon.stop()
  lake.json.datasets[0].partitionBy = []
  lake.send(lake.good('c'))
  await lake.catchUp()
  expect([await lake.ids(), (await statusOf(lake)).state]).toEqual([['a', 'c'], 'ok'])
})

describe('a table for each record', () => {
  async function routed() {
    const lake = await recLake({ dataset: { name: '{record}', batch: { maxAge: '20ms' } } })
    const [order, refund] = ['Order', 'Refund'].map((name) => lake.writer(record(name, ID), name))
    return { lake, order: (id) => order({ id }), refund: (id) => refund({ id }) }
  }

  it('gives no new record a partitioning that the others lack', async () => {
    const { lake, order, refund } = await routed()
    lake.send([order('a')])
    await lake.catchUp()
    lake.json.datasets[0].partitionBy = BY_ID
    lake.send([refund('b'), order('c')])
    await expect(lake.catchUp()).rejects.toThrow(/dataset _home-table is parked: partitionBy/)
    lake.json.datasets[0].partitionBy = []
    await lake.catchUp()
    expect([await lake.ids('Order'), await lake.ids('Refund')]).toEqual([['a', 'c'], ['b']])
  })

  it("goes on after a clock that was a year ahead has had vacuum raise the home table's horizon", async () => {
    const { lake, order } = await routed()
    lake.json.retry.backoff.attempts = 2
    lake.send([order('a')])
    await lake.catchUp()
    await raiseHorizon(await lake.table('_home-table'), Date.now() + 366 * DAY)
    lake.send([order('b')])
    await lake.catchUp()
    expect(await lake.ids('Order')).toEqual(['a', 'b'])
  })

  it.each(['runs', 'is stopped'])("goes on when a record's table is deleted while the daemon %s", async (when) => {
    const { lake, order, refund } = await routed()
    lake.send([order('a'), refund('b')])
    const daemon = lake.start()
    await eventually(async () => expect(await lake.ids('Refund')).toEqual(['b']))
    if (when !== 'runs') await daemon.stop()
    rmSync(lake.path('Refund'), { recursive: true })
    if (when !== 'runs') lake.start()
    lake.send([order('c'), refund('d')])
    await eventually(async () => expect((await statusOf(lake)).lag).toBe(0))
    await eventually(async () => expect(await lake.ids('Refund')).toEqual(['d']))
    expect(await lake.ids('Order')).toEqual(['a', 'c'])
    expect(await healthOf(lake)).toEqual(UNHEALTHY)
  })

  it("is not healthy when a record's table is back as it was before its first rows", async () => {
    const { lake, order } = await routed()
    lake.send([order('a')])
    await lake.catchUp()
    const place = lake.path('Order')
    for (const name of readdirSync(place, { recursive: true, encoding: 'utf8' })) {
      const path = join(place, name)
      if (name.endsWith('.parquet') || (name.endsWith('.json') && readFileSync(path, 'utf8').includes('"add"')))
        rmSync(path)
    }
    // With the copies of its commits, which would tell of the loss.
    rmSync((await lake.table('Order')).state.url.replace('file://', ''), { recursive: true, force: true })
    expect((await statusOf(lake)).problem.reason).toContain('no longer takes the files')
    lake.send([order('b')])
    await expect(lake.catchUp()).rejects.toThrow('no longer takes the files')

    rmSync(place, { recursive: true })
    await resume(lake.config())
    await lake.catchUp()
    expect(await healthOf(lake)).toEqual(UNHEALTHY)
    await audit(lake.config(), { acceptMissing: true, apply: true })
    expect([await healthOf(lake), await lake.ids('Order')]).toEqual([HEALTHY, ['b']])
  })

  it("is not healthy while a record's table is away, unless its rows have been given up", async () => {
    const { lake, order, refund } = await routed()
    lake.send([order('a'), refund('b')])
    await lake.catchUp()
    const [place, away] = [lake.path('Refund'), join(lake.folder, 'away')]
    renameSync(place, away)
    expect(await healthOf(lake)).toEqual(UNHEALTHY)
    expect((await statusOf(lake)).problem).toMatchObject({
      reason: expect.stringContaining('of the record Refund has been dropped or replaced'),
      remedy: expect.stringContaining('--accept-missing --yes'),
    })
    renameSync(away, place)
    expect(await healthOf(lake)).toEqual(HEALTHY)

    for (const id of ['c', 'd']) {
      rmSync(place, { recursive: true })
      lake.send([refund(id)])
      await lake.catchUp()
      expect(await healthOf(lake)).toEqual(UNHEALTHY)
      await audit(lake.config(), { acceptMissing: true, apply: true })
      expect(await healthOf(lake)).toEqual(HEALTHY)
    }
  })
})

it.each([
  ['wait', { hold: { fault: 'outage', code: 'STORE_FAILED', error: 'down', retryAt: '2020-01-01T00:00:00Z' } }, 'ok'],
  ['hang', { hang: { code: 'STORE_FAILED', reason: 'the store has not answered' } }, 'ok'],
  ['parking', { hold: { fault: 'outage', code: 'STORE_FAILED', error: 'down', retryAt: null } }, 'parked'],
])(
  'minutes after a member that is gone has left a %s behind, the dataset is as it should be',
  async (_, left, state) => {
    const lake = await recLake({ dataset: { batch: { maxEvents: 1 } } })
    const clock = new FakeClock()
    lake.send(lake.good('a'))
    const sink = await lake.sink({ change: () => ({ clock }) })
    await eventually(() => expect(lake.logged('committed')).toHaveLength(1))
    await lake.at().state.put(DATASET_ATTEMPTS_PATH, [Buffer.from(JSON.stringify({ ...left, faults: {} }))])
    expect((await statusOf(lake)).state).not.toBe('ok')
    const looks = vi.spyOn(sink.allAttempts[0][1], 'clearAbandoned')
    await eventually(() => clock.advance(15_000).then(() => expect(looks.mock.calls.length).toBeGreaterThan(2)))
    expect((await statusOf(lake)).state).toBe(state)
  },
)

it('says again that it is parked, when another member has written over that', async () => {
  const lake = await recLake({ dataset: { failurePolicy: { type: 'retry', attempts: 1 } } })
  const clock = new FakeClock()
  lake.send([BAD])
  await lake.sink({ change: () => ({ clock }) })
  await eventually(() => expect(lake.logged('is parked')).toHaveLength(1))
  lake.file(relative(lake.folder, lake.attemptsFile()), { topic: 'events', partition: 0, faults: {} })
  await eventually(() => clock.advance(1000).then(() => expect(lake.attempts().hold.retryAt).toBeNull()))
})

describe('a plugin that hangs', () => {
  it.each(['builder', 'handle', 'parse'])('is named by the log and by status, until its %s answers', async (call) => {
    const lake = await recLake({ dataset: { batch: { maxEvents: 1 } } })
    const clock = new FakeClock()
    let answer: () => void
    const hangIn = async (method) => method === call && !answer && new Promise((resolve) => (answer = resolve))
    const policy = watchedPolicy(hangIn)
    const parse = () => hangIn('parse').then(() => ({ schema: record('rec', ID), value: { id: 'a' } }))
    lake.send([BAD])
    await lake.sink({
      change: (options) => ({
        clock,
        modules: { parser: '/mine.mjs', policy: '/mine.mjs' },
        policy: (context) => hangIn('builder').then(() => policy.change(options).policy(context)),
        rows: { ...options.rows, parser: call === 'parse' ? { parse } : undefined },
      }),
    })
    await eventually(() => expect(answer).toBeDefined())
    await clock.advance(0)
    await clock.advance(10_000)
    const name = `${call === 'parse' ? 'the parser plugin' : 'the failure policy'} /mine.mjs`
    expect(lake.logged(`waits for ${name}`)).toHaveLength(1)
    const problem = { reason: `${name} has not answered for 10 s` }
    await eventually(async () => expect(await statusOf(lake)).toMatchObject({ state: 'waiting', problem }))
    answer()
    await eventually(async () => expect(await statusOf(lake)).toMatchObject({ state: 'ok', lag: 0 }))
  })

  it('fails the start if it is a parser whose builder never resolves', async () => {
    const lake = await recLake({ config: { kafka: { brokers: ['127.0.0.1:1'] } } })
    lake.json.datasets[0].parser = lake.file('never.mjs', 'export default () => new Promise(() => {})')
    const { status: exit, err } = await sluice(lake, 'run')
    expect([exit, err]).toEqual([2, expect.stringMatching(/never\.mjs failed to build: its promise can never settle/)])
  })
})

describe("a failure's code", () => {
  it.each([
    ['a bug', new TypeError('x is not a function'), 'INTERNAL', expect.stringContaining('isolation.test.ts')],
    ['a value without a text', Object.create(null), 'INTERNAL', undefined],
    ['the store', new StoreError('no space left'), 'STORE_FAILED', undefined],
  ])('tells %s', async (_, thrown, code, stack) => {
    const lake = await recLake({ dataset: { batch: { maxEvents: 1 } } })
    lake.send(lake.good('a'))
    await lake.sink({ faults: ({ name }) => (name === 'upload' ? Promise.reject(thrown) : undefined) })
    await eventually(() => expect(lake.logged('the dataset waits')).not.toEqual([]))
    const [line] = lake.logged('the dataset waits')
    expect([line.code, line.stack]).toEqual([code, stack])
  })

  it.each([null, Object.create(null), Symbol('odd')])("is the policy's when its sync throws %s", async (thrown) => {
    const lake = await recLake({ dataset: { batch: { maxEvents: 1 } } })
    lake.send(lake.good('a'))
    await lake.sink(watchedPolicy((method) => method === 'sync' && Promise.reject(thrown)))
    await eventually(() => expect(lake.logged('the dataset waits')[0]).toMatchObject({ code: 'POLICY_FAILED' }))
  })
})

it('does not wait for a retry that was timed by a clock a year ahead', async () => {
  const lake = await recLake({ dataset: { batch: { maxEvents: 1 }, failurePolicy: 'retry' } })
  const clock = Object.assign(new FakeClock(), { now: () => Date.now() + 365 * 86_400_000 })
  lake.send([BAD])
  const sink = await lake.sink({ change: () => ({ clock }) })
  await eventually(() => expect(lake.attempts().hold.retryAt).not.toBeNull())
  await sink.close()
  lake.json.datasets[0].failurePolicy = 'save'
  await lake.catchUp()
  expect(await lake.letterIds()).toEqual(['events/0/0'])
})

it('learns from one listing a second that any of many held partitions was resumed', async () => {
  const partitions = 200
  const lake = await recLake({ partitions })
  const clock = new FakeClock()
  const reads = []
  for (const each of lake.topic) vi.spyOn(each, 'range').mockRejectedValueOnce(new NeedsAttentionError('held'))
  const sink = await lake.sink({
    faults: ({ name, path }) => void (path.includes('attempts') && name !== 'put' && reads.push(name)),
    change: () => ({ clock }),
  })
  await eventually(() => expect(lake.logged('is parked')).toHaveLength(partitions))
  reads.length = 0
  await resume(lake.config(), { partition: 7 })
  await clock.advance(1000)
  await eventually(() => expect(sink.holds).toHaveLength(partitions - 1))
  expect(reads).toEqual(['list'])
})

it("says why it cannot tell how far another member's table has come, and ends if it never will", async () => {
  const lake = await recLake()
  lake.send(lake.good('a'))
  const partitions = () => lake.source.partitions()
  const source = { start: async (assigned) => assigned([]), partitions, stop: async () => {} }
  const store = new LocalStore(lake.path(''))
  await store.put('events', [Buffer.from('in the way')])
  const { done } = lake.start({ source, untilCaughtUp: true })
  await eventually(() => expect(lake.logged('cannot tell how far')[0]).toMatchObject({ code: 'STORE_FAILED' }))
  await store.delete('events')
  await store.put(`events/_delta_log/${'0'.repeat(20)}.json`, [Buffer.from('{')])
  await expect(done).rejects.toThrow(/dataset events is parked: .*damaged/)
})

it('replaces the wait that a member has left, also while its own hold lies at an event that has yet to come', async () => {
  const clock = new FakeClock()
  const context = { store: new MemoryStore(), clock, log: silentLog, node: 'node' }
  const [own, gone] = [0, 1].map(() => new AttemptLog(context, 'attempts.json', { delay: () => 500 }))
  const failed = { series: 'own', code: 'OWN', error: new Error('no'), startedAt: clock.now() }
  await own.fail({ ...failed, heldAt: { epoch: 0, offset: '11' } })
  await gone.fail({ ...failed, code: 'LEFT' })
  for (const _ of [0, 1]) await clock.advance(ABANDONED_AFTER).then(() => own.clearAbandoned())
  expect((await readAttempts(context.store, 'attempts.json')).hold.code).toBe('OWN')
})
