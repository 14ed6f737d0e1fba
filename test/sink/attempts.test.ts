import { existsSync, rmSync } from 'node:fs'
import { describe, expect, it } from 'vitest'
import { retryPlan } from '../../src/core/retry.ts'
import { AttemptLog } from '../../src/sink/attempts.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { framed } from '../support/lake.ts'
import { BAD, eventually, REC, recLake, retryThen, watchedPolicy } from './helpers.ts'

const periodic = (attempts?, interval = '10ms') => ({ backoff: { type: 'periodic', interval, attempts } })
const triesOf = (lake) => Object.values(lake.attempts().faults)[0].attempts

it('keeps attempts and their gaps across a restart, and parks at the last', async () => {
  const lake = await recLake({ dataset: { failurePolicy: 'retry', retry: periodic(3, '5s') } })
  const clock = new FakeClock()
  lake.send([BAD])
  const first = await lake.sink({ change: () => ({ clock, node: 'first' }) })
  await eventually(() => expect(triesOf(lake)).toHaveLength(1))
  await first.close()
  await lake.sink({ change: () => ({ clock, node: 'second' }) })
  await eventually(async () => {
    await clock.advance(250)
    expect(lake.attempts().hold.retryAt).toBeNull()
  })
  const tries = triesOf(lake)
  expect(tries.map(({ node, offset }) => `${node} ${offset}`)).toEqual(['first 0', 'second 0', 'second 0'])
  for (const n of [1, 2])
    expect(Date.parse(tries[n].startedAt) - Date.parse(tries[n - 1].finishedAt)).toBeGreaterThanOrEqual(5000)
  expect(JSON.stringify([lake.logs, tries])).not.toContain('s3cr3t')
})

it.each([
  ["the topic's backoff", { topics: [{ name: 'events', retry: { backoff: { type: 'none' } } }] }, 1],
  ["the dataset's backoff", {}, 3],
  ["the dataset's rule", { retry: { ...periodic(3), rules: [{ code: 'MISSING_SCHEMA', attempts: 1 }] } }, 1],
  ["the process's rule", { retry: periodic(9) }, 4],
])('parks when %s says so', async (_, dataset, count) => {
  const lake = await recLake({
    config: { retry: { backoff: { type: 'exponential' }, rules: [{ attempts: 4 }] } },
    dataset: { failurePolicy: 'retry', retry: periodic(3), ...dataset },
  })
  lake.send([framed(999, BAD)])
  await expect(lake.catchUp()).rejects.toThrow('parked')
  expect(triesOf(lake)).toHaveLength(count)
})

it('hands a thousand events with one fault to `then` after the first has used up the attempts', async () => {
  const lake = await recLake({ dataset: { failurePolicy: retryThen(3, 'save') } })
  lake.send([...Array(1000).fill(BAD), ...lake.good('a')])
  await lake.catchUp()
  const letters = await lake.letters()
  expect(letters.map(({ attempts }) => attempts.length)).toEqual([3, ...Array(999).fill(1)])
  expect([await lake.ids(), lake.logged('will be tried again').length]).toEqual([['a'], 2])
})

it('forgets a fault after a quiet hour', async () => {
  const clock = new FakeClock()
  const attempts = new AttemptLog({ store: new MemoryStore(), clock, node: 'n' }, 'attempts.json', retryPlan([]))
  await attempts.fail({ series: 'f', code: 'C', error: 'e', startedAt: 0 })
  await attempts.release()
  const counts = []
  for (const minutes of [59, 59, 61]) {
    await clock.advance(minutes * 60_000)
    counts.push(attempts.attempts('f').length)
  }
  expect(counts).toEqual([1, 1, 0])
})

describe('a parked partition', () => {
  const parking = (dataset = {}) =>
    recLake({ partitions: 2, dataset: { failurePolicy: retryThen(2), batch: { maxAge: '20ms' }, ...dataset } })

  it('holds up neither the events before it nor other partitions, and resumes when its file is deleted', async () => {
    const lake = await parking()
    const next = lake.write.id + 1
    lake.send([...lake.good('a'), framed(next, Buffer.from('\x02b\x02')), ...lake.good('c')], 0)
    lake.start()
    await eventually(() => expect(lake.logged('is parked')).toMatchObject([{ level: 50, offset: '1', attempts: 2 }]))
    lake.send(lake.good('d'), 1)
    await eventually(async () => expect(await lake.ids()).toEqual(['a', 'd']))
    expect(lake.writer({ ...REC, doc: 'mended' }).id).toBe(next)
    rmSync(lake.attemptsFile())
    await eventually(async () => expect(await lake.ids()).toEqual(['a', 'b', 'c', 'd']))
  })

  it('is looked at once after a restart, which is no new attempt', async () => {
    const lake = await parking()
    lake.send([BAD])
    for (const _ of [1, 2]) await expect(lake.catchUp()).rejects.toThrow('parked')
    expect(triesOf(lake)).toHaveLength(2)
    lake.json.datasets[0].failurePolicy = 'save'
    await lake.catchUp()
    expect([await lake.letterIds(), lake.attempts().hold]).toEqual([['events/0/0'], undefined])
  })

  it('gets that look even if a neighbour rolls the batch back first', async () => {
    const lake = await parking()
    lake.send([BAD], 0)
    lake.send([framed(99, Buffer.from('\x02b\x02'))], 1)
    await expect(lake.catchUp()).rejects.toThrow('parked')
    lake.json.datasets[0].schemaOverrides = { 99: lake.file('rec.avsc', REC) }
    const [, cured] = lake.topic
    const range = cured.range.bind(cured)
    cured.range = () => eventually(() => expect(lake.logged('is parked').length).toBeGreaterThan(2)).then(range)
    const sink = await lake.sink({ change: () => ({ until: () => 1 }) })
    await eventually(() => expect(sink.isAtEnd).toBe(true))
    expect(await lake.ids()).toEqual(['b'])
  })

  it('goes on when compaction has removed its event', async () => {
    const lake = await parking()
    lake.send([...lake.good('a'), BAD])
    await expect(lake.catchUp()).rejects.toThrow('parked')
    lake.topic[0].keep(0, 1)
    lake.topic[0].keep(0, 2)
    await lake.catchUp()
    expect(lake.attempts().hold).toBeUndefined()
  })
})

it('keeps a dataset parked through a rebalance, until its file is deleted', async () => {
  const lake = await recLake({ partitions: 2, dataset: { retry: periodic(1), batch: { maxEvents: 1 } } })
  const clock = new FakeClock()
  lake.send(lake.good('a'))
  const { lives, change } = watchedPolicy((method) => {
    if (method === 'sync' && lives.length === 1) throw new Error('down')
  })
  const sink = await lake.sink({ change: (options) => ({ ...change(options), clock }) })
  await eventually(() => expect(lake.logged('the dataset is parked')).toMatchObject([{ code: 'POLICY_FAILED' }]))
  sink.assign([lake.topic[0]])
  for (let second = 0; second < 50; second++) await clock.advance(1000, 50)
  expect(lives).toHaveLength(1)
  const file = lake.statePath('attempts/dataset.json')
  rmSync(file)
  await eventually(async () => {
    await clock.advance(1000)
    expect([await lake.ids(), existsSync(file)]).toEqual([['a'], false])
  })
})

it.each([
  ['backoff', '() => ({ delay() {} })', 'delay must return milliseconds or null'],
  ['rules', "() => () => { throw new Error('boom') }", 'boom'],
])('parks work whose %s plugin is faulty, and names both faults', async (key, source, message) => {
  const lake = await recLake({ dataset: { failurePolicy: { type: 'retry' } } })
  const plugin = { module: lake.file('faulty.mjs', `export default ${source}`) }
  lake.json.retry = { [key]: key === 'rules' ? [plugin] : plugin }
  lake.send([...lake.good('a'), BAD])
  await expect(lake.catchUp()).rejects.toThrow(
    new RegExp(`is parked: .+retry\\.${key}.*faulty\\.mjs failed: ${message}`),
  )
  expect(await lake.ids()).toEqual(['a'])
})

/** Stops a sink while its policy handles the bad event that follows `ids`, and then has the policy throw. */
async function throwDuringStop(...ids) {
  const lake = await recLake()
  lake.send([...lake.good(...ids), BAD])
  let fail = null
  const { change } = watchedPolicy((method) => method === 'handle' && new Promise((_, reject) => (fail = reject)))
  const sink = await lake.sink({ change })
  await eventually(() => expect(fail).not.toBeNull())
  const closed = sink.close()
  fail(new Error('too late'))
  return closed
}

it('stops cleanly if the policy throws during the stop, for an event that is alone in its batch', async () => {
  await expect(throwDuringStop()).resolves.toBeUndefined()
})

it('says that the last batch was rolled back if the policy throws during the stop', async () => {
  await expect(throwDuringStop('a')).rejects.toThrow('the last batch was rolled back')
})
