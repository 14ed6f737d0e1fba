import { expect, it } from 'vitest'
import { jsonBytes } from '../../src/store/json.ts'
import { TaskBoard } from '../../src/tasks/board.ts'
import { TaskQueue } from '../../src/tasks/queue.ts'
import { recurrencesOf } from '../../src/tasks/recurrence.ts'
import { eventually } from '../sink/helpers.ts'
import { createCluster } from './cluster.ts'
import { compactNow, leaveTask, smallLake } from './helpers.ts'

const [MINUTE, HOUR, YEAR] = [60_000, 3_600_000, 365 * 86_400_000]
const COMPACT = { targetSize: 1 << 20 }
const failUploads = (_, { name, path }) => (name === 'upload' && path.includes('part-') ? 'fail' : undefined)
const fileCount = async (cluster) => (await cluster.table()).files.size

async function misdate(cluster, error, length = 5000) {
  cluster.clock.error = error
  await cluster.pass(length)
  cluster.clock.error = 0
}

it('compacts again after a run that was dated a year ahead', async () => {
  const lake = await smallLake({ maintenance: { compact: { every: '200ms' } } })
  const key = 'sluice/task/compact/target'
  await (await lake.table()).commit({
    operation: 'END TASK',
    marks: [{ key, expect: undefined, next: Date.now() + YEAR }],
  })
  lake.start()
  await eventually(async () => expect((await lake.table()).files.size).toBe(1))
  expect((await lake.table()).mark(key)).toBeLessThanOrEqual(Date.now())
})

it.each([
  ['a year ahead', YEAR],
  ['an hour ahead', HOUR],
  ['a year behind', -YEAR],
])('keeps its timetable after the clock was %s for a while', async (_, error) => {
  const cluster = await createCluster(await smallLake({ maintenance: { compact: { every: '1m' } } }))
  // The runs fail, so that they store their times and leave the work.
  cluster.before = failUploads
  await misdate(cluster, error, 2 * MINUTE)
  expect(await fileCount(cluster)).toBe(3)
  cluster.before = () => undefined
  await cluster.pass(2 * MINUTE)
  expect(await fileCount(cluster)).toBe(1)
  const [recurrence] = recurrencesOf('events', cluster.config.datasets[0])
  const [{ state, dueAt }] = await cluster.tasks([recurrence])
  expect([state, Date.parse(dueAt)]).toEqual(['scheduled', recurrence.targetAfter(cluster.clock.now())])
  await cluster.stop()
})

it('starts no vacuum in the seconds that the clock is a year ahead', async () => {
  const lake = await smallLake()
  await compactNow(lake)
  const cluster = await createCluster(lake)
  await cluster.pass(10 * MINUTE, MINUTE)
  await misdate(cluster, YEAR, 20_000)
  await cluster.pass(2 * HOUR, MINUTE)
  expect((await cluster.store.list('events')).filter(({ path }) => path.includes('part-'))).toHaveLength(4)
  await cluster.stop()
})

it('retries a task that failed while the clock was ahead', async () => {
  const retry = { backoff: { type: 'periodic', interval: '1h' } }
  const cluster = await createCluster(await smallLake({ maintenance: { compact: false, retry } }))
  cluster.before = failUploads
  cluster.clock.error = YEAR
  const command = cluster.submit('compact', COMPACT)
  await cluster.until(() => command.outcome)
  expect(await cluster.tasks()).toMatchObject([{ state: 'retrying', code: 'STORE_FAILED' }])
  cluster.clock.error = 0
  cluster.before = () => undefined
  await cluster.pass(2 * MINUTE)
  expect(await cluster.tasks()).toMatchObject([{ state: 'done' }])
  await cluster.stop()
})

it('has a command give up on killed daemons although the clock is set back', async () => {
  const cluster = await createCluster(await smallLake(), ['a'])
  cluster.freeze('a')
  cluster.clock.error = YEAR
  const command = cluster.submit('compact', COMPACT)
  await misdate(cluster, YEAR, 2000)
  await cluster.pass(20_000)
  expect(command.outcome).toMatchObject({ node: 'command' })
  await cluster.stop()
})

it('waits for no heartbeat, note or ticket that is dated a year ahead', async () => {
  const lake = await smallLake({ maintenance: false })
  await leaveTask(lake, 'replay', { filter: {} }, 'elsewhere:1', 'other settings')
  const at = new Date(Date.now() + YEAR).toISOString()
  const { state } = await lake.table()
  await state.put('tasks/replay/1.declined.json', [jsonBytes({ at })])
  await state.put('tasks/replay/1.running.json', [jsonBytes({ node: 'elsewhere:1', seenAt: at })])
  const cluster = await createCluster(lake)
  const board = new TaskBoard(cluster.store)
  await board.post({ dataset: 'events', table: 'events', home: 'events', kind: 'compact', number: 1, postedAt: at })
  await cluster.pass(10_000)
  expect(await new TaskQueue(await cluster.table(), 'replay').pending()).toEqual([])
  expect(await board.tickets({})).toEqual([])
  await cluster.stop()
})
