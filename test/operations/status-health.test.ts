import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { SluiceError } from '../../src/core/errors.ts'
import { purgeLetters, status, waitThrough } from '../../src/index.ts'
import { sluice } from '../formats/registry/helpers.ts'
import { BAD, recLake } from '../sink/helpers.ts'

const MINUTE = 60_000
const YEAR = 525_600 * MINUTE

const report = (lake, options = {}) => status(lake.config(), { broker: lake.source, ...options })
const dataset = async (lake) => (await report(lake)).datasets[0]
const sendAt = (lake, timestamp, partition = 0) => lake.send([{ value: lake.good('a')[0], timestamp }], partition)

/** Dates every commit of the table as if it had been made this much later. */
function shiftCommits(lake, ms) {
  const folder = join(lake.path(), '_delta_log')
  for (const file of readdirSync(folder).map((name) => join(folder, name))) {
    const shifted = (_, time) => `"lastUpdated":${Number(time) + ms}`
    writeFileSync(file, readFileSync(file, 'utf8').replace(/"lastUpdated":(\d+)/g, shifted))
  }
}

async function stoppedFor(ms, options = {}) {
  const lake = await recLake(options)
  lake.send(lake.good('first'))
  await lake.catchUp()
  shiftCommits(lake, -ms)
  return lake
}

describe('status', () => {
  it('is stalled when the daemon has been stopped for ten minutes, and says when it last committed', async () => {
    const lake = await stoppedFor(10 * MINUTE)
    sendAt(lake, Date.now() - 9 * MINUTE)
    const { ok, datasets } = await report(lake)
    expect([ok, datasets[0].state, datasets[0].problem.code]).toEqual([false, 'stalled', 'STALLED'])
    expect(datasets[0].problem.reason).toContain('its last commit was 10 min ago')
    expect((Date.now() - Date.parse(datasets[0].lastCommitAt)) / MINUTE).toBeCloseTo(10, 0)
    expect(datasets[0].lagSeconds / 60).toBeCloseTo(9, 0)
    await lake.catchUp()
    expect(await dataset(lake)).toMatchObject({ state: 'ok', problem: null, lagSeconds: 0 })
  })

  it.each([
    ['an idle topic', 60 * MINUTE, undefined, 'ok'],
    ['an event that is younger than three maxAge', 60 * MINUTE, -MINUTE, 'ok'],
    ['a backlog that is being landed', 0, -60 * MINUTE, 'ok'],
    ['an event that is dated a year ahead', 10 * MINUTE, YEAR, 'stalled'],
    ['a last commit that is dated a year ahead', -YEAR, -10 * MINUTE, 'stalled'],
  ])('judges %s', async (_, idle, age, state) => {
    const lake = await stoppedFor(idle)
    if (age !== undefined) sendAt(lake, Date.now() + age)
    expect((await dataset(lake)).state).toBe(state)
  })

  it('is stalled while one partition gets no commit, although the others do', async () => {
    const lake = await stoppedFor(10 * MINUTE, { partitions: 2 })
    sendAt(lake, Date.now())
    await lake.catchUp()
    sendAt(lake, Date.now() - 9 * MINUTE, 1)
    const { state, partitions } = await dataset(lake)
    expect([state, ...partitions.map((each) => each.state)]).toEqual(['stalled', 'ok', 'stalled'])
  })

  it.each([
    [5, 'ok'],
    [20, 'stalled'],
  ])('judges a transaction that has been open for %i minutes', async (minutes, state) => {
    const lake = await stoppedFor(60 * MINUTE)
    Object.assign(lake.topic[0], { writtenEnd: async () => 9, openSince: async () => Date.now() - minutes * MINUTE })
    expect(await dataset(lake)).toMatchObject({ state, lag: 0, lagSeconds: expect.closeTo(minutes * 60, -1) })
  })

  it.each([
    [{ topics: ['events', 'evnets'] }, 'the topic evnets does not exist'],
    [{ topicPattern: 'evnet.*' }, 'no topic matches its topicPattern'],
  ])('waits for the topics of %j', async (keys, reason) => {
    const lake = await recLake({ dataset: keys })
    expect(await dataset(lake)).toMatchObject({ state: 'waiting', problem: { code: 'TOPIC_MISSING', reason } })
  })

  it('is not ok while Kafka does not answer', async () => {
    const lake = await stoppedFor(0)
    const broker = { partitions: () => Promise.reject(new SluiceError('SOURCE_FAILED', 'down')) }
    expect(await report(lake, { broker })).toMatchObject({
      ok: false,
      datasets: [{ state: 'waiting', problem: { code: 'SOURCE_FAILED' }, partitions: [{ state: 'waiting' }] }],
    })
    const unasked = await report(lake, { broker, kafka: false })
    expect(unasked.datasets).toMatchObject([{ state: 'ok', partitions: [{ state: 'ok' }] }])
  })

  it('shows a table that it cannot open beside the others', async () => {
    const lake = await stoppedFor(0)
    lake.json.datasets.unshift({ name: 'broken', topics: ['other'] })
    mkdirSync(lake.path('broken/_delta_log'), { recursive: true })
    writeFileSync(lake.path(`broken/_delta_log/${'0'.repeat(20)}.json`), '{')
    expect((await report(lake)).datasets).toMatchObject([
      { state: 'parked', hold: { reason: expect.stringContaining('damaged') } },
      { state: 'ok', partitions: [{ offset: '1' }] },
    ])
  })

  it('claims nothing about a table whose log it cannot read, nor does check', async () => {
    const lake = await stoppedFor(0)
    writeFileSync(join(lake.path(), `_delta_log/${'0'.repeat(20)}.json`), '{')
    expect((await sluice(lake, 'status')).out).toMatch(/^events: PARKED\n/)
    expect((await sluice(lake, 'check')).out).toContain('\n  table events,')
  })

  it('names the datasets that are beyond a greatest lag, even while they commit', async () => {
    const lake = await stoppedFor(0)
    sendAt(lake, Date.now() - 9 * MINUTE)
    expect(await report(lake, { maxLag: 10 * MINUTE })).toMatchObject({ ok: true, lagging: [] })
    expect(await report(lake, { maxLag: 8 * MINUTE })).toMatchObject({ ok: false, lagging: ['events'] })
    await expect(status(lake.config(), { maxLag: MINUTE })).rejects.toThrow('--max-lag')
  })
})

it('waits strictly: only a letter of the range counts, and only while it is one', async () => {
  const lake = await recLake({ partitions: 2 })
  const time = Date.now() - MINUTE
  lake.send([{ value: BAD, timestamp: time }], 1)
  await lake.catchUp()
  const wait = (options) => waitThrough(lake.config(), { broker: lake.source, through: time, strict: true, ...options })
  await expect(wait({})).rejects.toMatchObject({
    name: 'NeedsAttentionError',
    reason: 'events: 1 of the events up to that time is a dead letter',
  })
  for (const options of [{ strict: false }, { through: time - 1 }, { partition: 0 }])
    expect(await wait(options)).toMatchObject({ datasets: ['events'] })
  await purgeLetters(lake.config(), { filter: { partition: 1 }, apply: true })
  expect(await wait({})).toMatchObject({ partitions: 2 })
})
