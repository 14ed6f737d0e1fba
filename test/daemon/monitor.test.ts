import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { describe, expect, it } from 'vitest'
import { sliceOf } from '../../src/core/slice.ts'
import { WatchedPartition } from '../../src/daemon/monitor/progress.ts'
import { readinessProblems } from '../../src/daemon/monitor/state.ts'
import { BAD, eventually, recLake, retryThen } from '../sink/helpers.ts'
import { endpointsAt } from './endpoints.ts'

const EVENTS = '{dataset="events"}'
const partition = (index) => `{dataset="events",topic="events",partition="${index}"}`

async function serving({ dataset = {}, partitions = 1, before = (_) => {}, options = {} } = {}) {
  const lake = await recLake({
    dataset: { batch: { maxAge: '20ms' }, ...dataset },
    config: { http: { port: 0 } },
    partitions,
  })
  before(lake)
  const daemon = lake.start(options)
  await eventually(() => expect(lake.logged('assigned')).toHaveLength(1))
  const [{ port }] = lake.logged('listening')
  const { get, metrics } = endpointsAt(port)
  const shows = (series) => eventually(async () => expect(await metrics()).toMatchObject(series))
  return { lake, daemon, port, get, metrics, shows }
}

describe('the HTTP port', () => {
  it('counts rows, letters by cause and commits, from zero', async () => {
    const { lake, shows, get } = await serving({ dataset: { batch: { maxEvents: 3 } } })
    const malformed = 'sluice_dead_letters_total{dataset="events",cause="MALFORMED_BODY"}'
    await shows({ [`sluice_rows_total${EVENTS}`]: 0, [malformed]: 0, sluice_ready: 1 })
    lake.send([...lake.good('a', 'b'), lake.good('c')[0].subarray(0, 6)])
    await shows({
      [`sluice_rows_total${EVENTS}`]: 2,
      [malformed]: 1,
      [`sluice_commit_duration_seconds_count${EVENTS}`]: 1,
      [`sluice_lag_offsets${partition(0)}`]: 0,
      [`sluice_lag_seconds${partition(0)}`]: 0,
      'sluice_buffer_limit_bytes{worker="1",stage="rows"}': expect.any(Number),
      'sluice_topic_level{worker="1",topic="events"}': expect.any(Number),
    })
    expect(await get('/readyz')).toEqual([200, 'ok\n'])
  })

  it('shows the growing lag of a parked partition, and is ready while another flows', async () => {
    const { lake, shows, metrics, get } = await serving({ dataset: { failurePolicy: retryThen(1) }, partitions: 2 })
    const ago = (seconds, value) => ({ value, timestamp: Date.now() - seconds * 1000 })
    lake.send([ago(9000, lake.good('a')[0]), ago(3000, BAD), ago(10, lake.good('b')[0])])
    await shows({ [`sluice_parked_partitions${EVENTS}`]: 1, [`sluice_lag_offsets${partition(0)}`]: 2 })
    lake.send(lake.good('c', 'd'))
    await shows({
      [`sluice_lag_offsets${partition(0)}`]: 4,
      'sluice_rollbacks_total{dataset="events",code="POLICY_FAILED"}': 1,
    })
    expect((await metrics())[`sluice_lag_seconds${partition(0)}`]).toBeCloseTo(3000, -3)
    expect(await get('/readyz')).toEqual([200, 'ok\n'])
    lake.send([BAD], 1)
    await eventually(async () =>
      expect(await get('/readyz')).toEqual([503, expect.stringContaining('events is parked')]),
    )
  })

  it('is healthy but not ready while the store fails', async () => {
    const { lake, get, shows } = await serving({
      before(lake) {
        mkdirSync(lake.path(''), { recursive: true })
        writeFileSync(lake.path(), 'in the way')
        lake.send(lake.good('a'))
      },
    })
    await eventually(async () => expect(await get('/readyz')).toEqual([503, 'dataset events waits: STORE_FAILED\n']))
    await shows({ [`sluice_waiting_partitions${EVENTS}`]: 1, sluice_ready: 0 })
    expect(await get('/healthz')).toEqual([200, 'ok\n'])
    rmSync(lake.path())
    await shows({ [`sluice_rows_total${EVENTS}`]: 1, [`sluice_waiting_partitions${EVENTS}`]: 0, sluice_ready: 1 })
  })

  it('is not ready while a topic of the config does not exist', async () => {
    const { get, shows } = await serving({ dataset: { topics: ['events', 'evnets'] } })
    await shows({ [`sluice_missing_topics${EVENTS}`]: 1 })
    expect(await get('/readyz')).toEqual([503, 'dataset events waits: TOPIC_MISSING\n'])
  })

  it('is not ready while nobody reads a partition, although its own commit', async () => {
    const options = {}
    const { lake, get, shows } = await serving({
      partitions: 2,
      options,
      before(lake) {
        const partitions = () => lake.source.partitions()
        options.source = { start: async (assigned) => assigned([lake.topic[0]]), partitions, stop: async () => {} }
        lake.send([{ value: BAD, timestamp: Date.now() - 600_000 }], 1)
      },
    })
    await shows({ [`sluice_stalled_partitions${EVENTS}`]: 1, [`sluice_lag_offsets${partition(1)}`]: 1 })
    lake.send(lake.good('a'))
    await shows({ [`sluice_rows_total${EVENTS}`]: 1 })
    expect(await get('/readyz')).toEqual([503, 'dataset events is stalled: no member lands a partition of events\n'])
  })

  it('hands other paths to the pages, and outlives their failure', async () => {
    const pages = async ({ url }, response) => (url === '/' ? response.end('page') : Promise.reject(new Error('bug')))
    const { get } = await serving({ options: { pages } })
    expect([await get('/'), (await get('/other'))[0]]).toEqual([[200, 'page'], 500])
    expect([(await get('/healthz?probe'))[0], (await get('/metrics', { method: 'POST' }))[0]]).toEqual([200, 405])
  })

  it('names a port that is taken, and frees its own when it stops', async () => {
    const { lake, port, daemon, get } = await serving()
    lake.json.http.port = port
    await expect(lake.catchUp()).rejects.toThrow(`http: cannot listen on port ${port}`)
    await daemon.stop()
    await expect(get('/healthz')).rejects.toThrow()
  })
})

describe('readiness', () => {
  const member = (...partitions) => ({ isInGroup: true, tables: [{ name: 'events', partitions }] })

  it('ends when one partition is stalled, also while others commit', () => {
    expect(readinessProblems([member({ topic: 't' }, { topic: 't' })])).toEqual([])
    expect(readinessProblems([member({ topic: 't' }, { topic: 't', isStalled: true })])).toEqual([
      'dataset events is stalled: a partition of t gets no commit',
    ])
  })

  it('needs every worker in the group', () => {
    expect(readinessProblems([member({ topic: 't' }), undefined, { isInGroup: false, tables: [] }])).toEqual([
      'worker 2 is starting, or does not answer',
      'worker 3 is not in its Kafka group',
    ])
  })
})

describe("a partition's lag", () => {
  /** Event n is stamped n seconds after 1970. */
  function watched(end) {
    const world = { now: 100_000_000, end }
    const event = (n) => ({ offset: BigInt(n), timestamp: n * 1000, key: null, value: null, headers: [] })
    const slice = () => sliceOf('t', 0, [...Array(end).keys()].map(event), end)
    const range = async () => (world.end < 0 ? Promise.reject(new Error('down')) : { start: 0, end: world.end })
    const each = new WatchedPartition({ range, read: () => ({ next: async () => slice() }) }, { now: () => world.now })
    async function lagAfter(seconds) {
      world.now += seconds * 1000
      await each.learnEnd()
      return each.lag
    }
    return { world, each, lagAfter }
  }

  it('is the age of the first event that waits, and nothing when idle', async () => {
    const { each, lagAfter } = watched(100)
    await each.read(0).next()
    each.landed(40)
    expect(await lagAfter(0)).toEqual({ offsets: 60, seconds: 100_000 - 40 })
    each.landed(100)
    expect(await lagAfter(3600)).toEqual({ offsets: 0, seconds: 0 })
  })

  it('stays close over a long backlog', async () => {
    const { each, lagAfter } = watched(20_000)
    await each.read(0).next()
    each.landed(15_001)
    const excess = (await lagAfter(0)).seconds - (100_000 - 15_001)
    expect(excess).toSatisfy((seconds) => seconds >= 0 && seconds < 20_000 / 32)
  })

  it.each([
    ['events wait', (world) => (world.end = 6)],
    ['the broker does not answer', (world) => (world.end = -1)],
  ])('is a stall once %s for three times maxAge with no commit', async (_, trouble) => {
    const { world, each, lagAfter } = watched(5)
    each.landed(5)
    await lagAfter(3600)
    trouble(world)
    const stalls = []
    for (const seconds of [3600, 90, 1]) stalls.push(await lagAfter(seconds).then(() => each.isStalled(30_000)))
    world.end = 6
    each.landed(6)
    await lagAfter(3600)
    expect([...stalls, each.isStalled(30_000)]).toEqual([false, false, true, false])
  })

  it('counts unread events from when they were seen, and is unknown without the broker', async () => {
    const { world, each, lagAfter } = watched(5)
    each.landed(2)
    expect([await lagAfter(0), await lagAfter(7)]).toEqual([
      { offsets: 3, seconds: 0 },
      { offsets: 3, seconds: 7 },
    ])
    world.end = -1
    expect(await lagAfter(1)).toBeUndefined()
  })
})
