import { join } from 'node:path'
import { expect, it } from 'vitest'
import { resume, status } from '../../src/index.ts'
import { BAD, eventually, recLake } from '../sink/helpers.ts'
import { at, sluice } from './helpers.ts'

const statusOf = async (lake, broker = lake.source) => (await status(lake.config(), { broker })).datasets[0]
const timed = (lake, ...times) => times.map((time) => ({ value: lake.good(time)[0], timestamp: at(time) }))

it('is complete through its slowest partition, and an idle one holds nothing back', async () => {
  const lake = await recLake({ partitions: 3 })
  lake.send([...timed(lake, '09:00'), { value: BAD, timestamp: at('09:01') }], 0)
  lake.send(timed(lake, '08:00'), 2)
  await lake.catchUp()
  lake.send(timed(lake, '10:05:00.001', '10:06'), 0)
  lake.send(timed(lake, '09:55', '09:50:00.001'), 1)
  const before = Date.now()
  const { partitions, ...dataset } = await statusOf(lake)
  const iso = (time) => new Date(at(time)).toISOString()
  expect(dataset).toMatchObject({ state: 'ok', lag: 4, letters: 1, completeThrough: iso('09:50'), isEstimate: false })
  expect(partitions).toMatchObject([
    { offset: '2', end: '4', lag: 2, letters: 1, completeThrough: iso('10:05') },
    { offset: '0', end: '2', lag: 2, letters: 0, completeThrough: iso('09:50') },
    { offset: '1', lag: 0 },
  ])
  expect(Date.parse(partitions[2].completeThrough)).toBeGreaterThanOrEqual(before)
})

it('calls the time an estimate when the backlog is too long to read', async () => {
  const lake = await recLake()
  lake.send(Array(10_001).fill(BAD))
  expect(await statusOf(lake)).toMatchObject({ lag: 10_001, isEstimate: true })
})

it('counts no lag before where startFrom begins', async () => {
  const lake = await recLake({ dataset: { startFrom: new Date(at('10:00')).toISOString() } })
  lake.send(timed(lake, '09:00', '09:30', '10:00'))
  expect((await statusOf(lake)).lag).toBe(1)
})

it('shows a loss that no daemon has met yet', async () => {
  const lake = await recLake()
  lake.send(lake.good('a'))
  await lake.catchUp()
  lake.send(lake.good('b', 'c', 'd'))
  lake.topic[0].keep(3)
  const { state, completeThrough, partitions } = await statusOf(lake)
  expect([state, completeThrough, partitions[0].hold.reason]).toEqual(['parked', null, expect.stringMatching(/ 1-2 /)])
})

it('tells what the store knows when Kafka does not answer', async () => {
  const lake = await recLake()
  lake.send([BAD])
  await lake.catchUp()
  const report = await status(lake.config(), { broker: { partitions: () => Promise.reject(new Error('down')) } })
  expect(report).toMatchObject({
    kafkaError: 'down',
    datasets: [{ partitions: [{ offset: '1', lag: null, letters: 1 }] }],
  })
})

it('lists the attempts of a parked partition, which resume starts anew for that partition alone', async () => {
  const lake = await recLake({ partitions: 2, dataset: { failurePolicy: { type: 'retry', attempts: 2 } } })
  for (const partition of [0, 1]) lake.send([...lake.good('a'), BAD], partition)
  await expect(lake.catchUp()).rejects.toThrow('is parked')
  expect(lake.logged('is parked')[0].remedy).toBe('sluice resume --dataset events')
  const { status: exit, out } = await sluice(lake, 'status')
  expect(exit).toBe(3)
  expect(out).toMatch(
    /events\/1 is parked after 2 attempts, MISSING_SCHEMA: .*\n +attempt 1 at .*, offset 1\n +attempt 2 /,
  )
  expect((await sluice(lake, 'resume --partition 1 --json')).json.resumed).toMatchObject([{ partition: 1 }])
  expect((await statusOf(lake)).partitions.map(({ state }) => state)).toEqual(['parked', 'ok'])
})

it('does not resume a log that was cut short and has grown back', async () => {
  const lake = await recLake()
  lake.send(lake.good('a', 'b', 'c'))
  await lake.catchUp()
  lake.topic[0].keep(0, 1)
  await expect(lake.catchUp()).rejects.toThrow('is parked')
  lake.send(lake.good('x', 'y', 'z'))
  const { status: exit, err } = await sluice(lake, 'resume')
  expect([exit, err]).toEqual([3, expect.stringContaining('stays parked: events/0: the table expects offset 3')])
  await expect(lake.catchUp()).rejects.toThrow('is parked')
})

it('names a damaged file of attempts, which resume clears for a running daemon', async () => {
  const lake = await recLake({ dataset: { batch: { maxAge: '10ms' } } })
  await lake.at().state.put('attempts/topics/events/0.json', [Buffer.from('{')])
  lake.send(lake.good('a'))
  expect((await statusOf(lake)).partitions[0].hold.reason).toContain(`${join('events', '0.json')} is damaged`)
  lake.start()
  await eventually(async () => expect((await statusOf(lake)).hold).not.toBeNull())
  await resume(lake.config())
  await eventually(async () => expect(await lake.ids()).toEqual(['a']))
})

it.each([status, resume])('refuses a topic that no dataset reads', async (operation) => {
  await expect(operation((await recLake()).config(), { topic: 'evnets' })).rejects.toThrow('did you mean "events"?')
})

it('shows the level that the running daemon gives a topic, and none once it has stopped', async () => {
  const lake = await recLake()
  lake.json.fairness = { scheduler: lake.file('worst.mjs', 'export default () => ({ levelOf: () => 3, charge() {} })') }
  lake.send(lake.good('a'))
  const daemon = lake.start()
  await eventually(async () => expect((await statusOf(lake)).partitions[0].level).toBe(3))
  await daemon.stop()
  expect((await statusOf(lake)).partitions[0].level).toBe(0)
})

it('counts only the letters that are still there', async () => {
  const lake = await recLake()
  lake.send([BAD, BAD, BAD])
  await lake.catchUp()
  await sluice(lake, 'dlq purge --id events/0/1 --yes')
  expect((await statusOf(lake)).letters).toBe(2)
})

it('refuses a partition that Kafka does not have', async () => {
  const lake = await recLake()
  await expect(status(lake.config(), { broker: lake.source, partition: 9 })).rejects.toThrow('no partition 9 is read')
})
