import { expect, it, vi } from 'vitest'
import { BAD, retryThen } from '../sink/helpers.ts'
import { kafkaLake } from '../sink/kafka-lake.ts'
import { describeWithKafka, withAdmin } from '../support/kafka.ts'
import { endpointsAt } from './endpoints.ts'

const eventually = (check) => vi.waitFor(check, { timeout: 50_000, interval: 50 })
const linesOf = ({ log }, message) =>
  log.split('\n').flatMap((line) => (line.includes(`"msg":"${message}`) ? JSON.parse(line) : []))

/** Does `mishap` at the first bad event, or if `always`, at each. */
const policy = (mishap, always = false) => `
  import { existsSync, writeFileSync } from 'node:fs'
  const mark = new URL('happened', import.meta.url)
  export default ({ deadLetters }) => ({
    async handle(event, cause) {
      if (${always} || !existsSync(mark)) { writeFileSync(mark, ''); ${mishap} }
      deadLetters.add(event, cause)
    },
    sync: () => deadLetters.sync(),
    close() {},
  })`

async function lakeOfTwo(dataset = {}) {
  const lake = await kafkaLake({ partitions: 2, dataset: { batch: { maxAge: '50ms' }, ...dataset } })
  Object.assign(lake.json, { workers: 2, bufferMemory: '64MiB', http: { port: 0 } })
  return lake
}

async function startBalanced(lake) {
  const daemon = lake.run()
  await daemon.logged('listening')
  const { get, metrics } = endpointsAt(linesOf(daemon, 'listening')[0].port)
  const shows = (series) => eventually(async () => expect(await metrics()).toMatchObject(series))
  const balanced = { 'sluice_assigned_partitions{worker="1"}': 1, 'sluice_assigned_partitions{worker="2"}': 1 }
  await shows({ ...balanced, sluice_ready: 1 })
  return Object.assign(daemon, { get, metrics, shows, balanced })
}

describeWithKafka('two workers', () => {
  it("share the partitions, the memory and the metrics, and commit the group's offsets", async () => {
    const lake = await lakeOfTwo()
    const daemon = await startBalanced(lake)
    await lake.produce(lake.good('a', 'b'), 0)
    await lake.produce([...lake.good('c'), BAD, BAD], 1)
    const lag = (partition) => `sluice_lag_offsets{dataset="events",topic="${lake.name}",partition="${partition}"}`
    await daemon.shows({ 'sluice_rows_total{dataset="events"}': 3, [lag(0)]: 0, [lag(1)]: 0 })
    const limits = Object.entries(await daemon.metrics()).filter(([series]) => series.includes('buffer_limit'))
    expect(limits.reduce((sum, [, bytes]) => sum + bytes, 0)).toBe(64 << 20)
    expect(new Set(linesOf(daemon, 'committed').map(({ worker }) => worker))).toEqual(new Set([1, 2]))

    const { groupId } = lake.json.kafka
    await eventually(async () => {
      const [{ partitions }] = await withAdmin((admin) => admin.fetchOffsets({ groupId, topics: [lake.name] }))
      expect(partitions.map(({ partition, offset }) => `${partition}:${offset}`).sort()).toEqual(['0:2', '1:3'])
    })
    daemon.kill('SIGTERM')
    expect([await daemon.status, await lake.ids()]).toEqual([0, ['a', 'b', 'c']])
    expect((await withAdmin((admin) => admin.describeGroups([groupId]))).groups[0].members).toEqual([])
  })

  // The long session shows that the new worker does not wait for the dead one's to end.
  it.each([
    ['throws', 'setTimeout(() => { throw new Error("stray") }); await new Promise(() => {})', '10m', 'stray'],
    ['exits', 'process.exit(7)', '10m', 'exited with status 7'],
    ['hangs', 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)', '2500ms', 'has not answered'],
  ])('replace one that %s, and land each event once', { timeout: 120_000 }, async (_, mishap, session, reason) => {
    const lake = await lakeOfTwo({ failurePolicy: './policy.mjs' })
    lake.json.kafka.sessionTimeout = session
    lake.file('policy.mjs', policy(mishap))
    const daemon = await startBalanced(lake)
    await lake.produce([...lake.good('a'), BAD, ...lake.good('b')])
    await daemon.shows({
      sluice_worker_restarts_total: 1,
      'sluice_rows_total{dataset="events"}': 2,
      ...daemon.balanced,
    })
    expect(linesOf(daemon, 'the worker died')).toMatchObject([{ reason: expect.stringContaining(reason) }])
    expect([await lake.ids(), await lake.letterIds()]).toEqual([['a', 'b'], [`${lake.name}/0/1`]])
  })

  it('exit with status 3 when they are to catch up and the dataset is parked', async () => {
    const lake = await lakeOfTwo()
    for (const partition of [0, 1]) await lake.produce(lake.good('a'), partition)
    await lake.at().state.put('attempts/dataset.json', [Buffer.from('{"faults":null}')])
    const daemon = lake.run('--until-caught-up')
    expect([await daemon.status, daemon.log]).toEqual([3, expect.stringContaining('dataset events is parked')])
  })

  it('are not ready while they stop, and stop within shutdownTimeout though one is stuck', async () => {
    const lake = await lakeOfTwo({ failurePolicy: './policy.mjs' })
    Object.assign(lake.json, { shutdownTimeout: '3s' }).kafka.sessionTimeout = '10m'
    lake.file('policy.mjs', policy('console.error("stuck"); await new Promise(() => {})'))
    const daemon = await startBalanced(lake)
    await lake.produce([BAD])
    await daemon.logged('stuck')
    daemon.kill('SIGTERM')
    await daemon.logged('stopping')
    expect(await daemon.get('/readyz')).toEqual([503, 'stopping\n'])
    expect([await daemon.status, daemon.log]).toEqual([1, expect.stringContaining('longer than shutdownTimeout')])
  })

  it.each([
    [0, 'caught up', {}],
    [1, 'died: it exited with status 7', { failurePolicy: './policy.mjs' }],
    [2, 'there is no module at', { failurePolicy: './absent.mjs' }],
    [3, 'is parked', { failurePolicy: retryThen(1) }],
  ])('end --until-caught-up with status %i', async (status, text, dataset) => {
    const lake = await lakeOfTwo(dataset)
    lake.file('policy.mjs', policy('process.exit(7)', true))
    await lake.produce([...lake.good('a'), BAD], 0)
    await lake.produce(lake.good('b'), 1)
    const daemon = lake.run('--until-caught-up')
    expect([await daemon.status, daemon.log]).toEqual([status, expect.stringContaining(text)])
    if (status === 0) expect(await lake.ids()).toEqual(['a', 'b'])
  })

  it.each([
    [['--until-caught-up'], 2],
    [['--until', '0s'], 1],
  ])('land what exists, and end %s with status 3 if a topic is misspelt', async (words, workers) => {
    const [lake, other] = [await lakeOfTwo(), await lakeOfTwo()]
    const [meant] = other.json.datasets[0].topics
    lake.json.workers = workers
    lake.json.datasets[0].topics.push(`${meant}x`)
    await lake.produce(lake.good('a'), 0)
    const daemon = lake.run(...words)
    expect(await daemon.status).toBe(3)
    expect(daemon.log).toMatch(new RegExp(`the topic ${meant}x does not exist; did you mean .?"${meant}.?"`))
    expect(daemon.log).not.toContain('caught up')
    expect(await lake.ids()).toEqual(['a'])
  })
})
