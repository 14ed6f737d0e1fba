import { expect, it } from 'vitest'
import { SluiceError } from '../../src/core/errors.ts'
import { waitThrough } from '../../src/index.ts'
import { BAD, eventually, recLake } from '../sink/helpers.ts'
import { at } from './helpers.ts'

const timed = (lake, ...times) => times.map((time) => ({ value: lake.good(time)[0], timestamp: at(time) }))

/** `looks` holds what was pending at each look. */
function wait(lake, through, options = {}) {
  const looks = []
  const onProgress = (pending) => looks.push(pending)
  return { looks, done: waitThrough(lake.config(), { broker: lake.source, through, onProgress, ...options }) }
}

it('waits for an event of exactly that time, but not for later ones or idle partitions', async () => {
  const lake = await recLake({ partitions: 2 })
  lake.send(timed(lake, '09:00', '10:00', '10:01'))
  await lake.start({ until: at('10:00') }).done
  await wait(lake, at('09:59:59.999')).done
  const { looks, done } = wait(lake, at('10:00'))
  await eventually(() => expect(looks[0]).toMatchObject([{ partition: 0, offset: '1', goal: '2' }]))
  await lake.start({ until: at('10:01') }).done
  expect(await done).toMatchObject({ datasets: ['events'], partitions: 2 })
})

it('waits for an older event that lies behind newer ones', async () => {
  const lake = await recLake()
  lake.send(timed(lake, '09:00', '11:00', '09:30', '12:00'))
  await lake.start({ until: at('10:00') }).done
  const { looks, done } = wait(lake, at('10:00'))
  await eventually(() => expect(looks[0]).toMatchObject([{ offset: '1', goal: '3' }]))
  await lake.catchUp()
  await done
})

it('lets a time come before it looks', async () => {
  const through = Date.now() + 200
  await wait(await recLake(), through).done
  expect(Date.now()).toBeGreaterThan(through)
})

it('gives up on a parked partition only if the time needs it', async () => {
  const lake = await recLake({ dataset: { failurePolicy: { type: 'retry', attempts: 1 } } })
  lake.send([...timed(lake, '09:00'), { value: BAD, timestamp: at('10:00') }])
  await expect(lake.catchUp()).rejects.toThrow('is parked')
  await wait(lake, at('09:30')).done
  await expect(wait(lake, at('10:00')).done).rejects.toMatchObject({ name: 'NeedsAttentionError' })
})

it('never calls a time complete whose events expired unread', async () => {
  const lake = await recLake()
  lake.send(timed(lake, '08:00'))
  await lake.catchUp()
  lake.send(timed(lake, '09:00', '11:00'))
  lake.topic[0].keep(2)
  await expect(wait(lake, at('10:00')).done).rejects.toThrow('offsets 1-1 were deleted')
})

it('outlasts an outage of Kafka', async () => {
  const lake = await recLake()
  let calls = 0
  const broker = {
    partitions: () =>
      ++calls === 2 ? Promise.reject(new SluiceError('SOURCE_FAILED', 'down')) : lake.source.partitions(),
  }
  expect(await wait(lake, at('10:00'), { broker }).done).toMatchObject({ partitions: 1 })
  expect(calls).toBeGreaterThan(2)
})

it('names a topic that does not exist, and refuses if none does', async () => {
  const lake = await recLake()
  lake.json.datasets.push({ name: 'other', topics: ['other'] })
  expect((await wait(lake, at('10:00')).done).missingTopics).toEqual(['other'])
  await expect(wait(lake, at('10:00'), { dataset: 'other' }).done).rejects.toThrow('none of the topics of other: other')
})

it.each([undefined, 'other'])('needs attention, if strict, while a topic is missing (dataset: %s)', async (dataset) => {
  const lake = await recLake()
  lake.json.datasets.push({ name: 'other', topics: ['other'] })
  await expect(wait(lake, at('10:00'), { dataset, strict: true }).done).rejects.toMatchObject({
    name: 'NeedsAttentionError',
    reason: 'Kafka lacks topics of the config: other',
  })
  await wait(lake, at('10:00'), { dataset: 'events', strict: true }).done
})

it('does not call a topic missing that only lacks the partition', async () => {
  const lake = await recLake({ partitions: 2 })
  lake.source.createTopic('other', 1)
  lake.json.datasets.push({ name: 'other', topics: ['other'] })
  expect((await wait(lake, at('10:00'), { partition: 1 }).done).missingTopics).toEqual([])
})

it('notices that its topic is recreated meanwhile', async () => {
  const lake = await recLake()
  lake.send(timed(lake, '08:00'))
  await lake.catchUp()
  lake.send(timed(lake, '09:00'))
  const { looks, done } = wait(lake, at('10:00'))
  await eventually(() => expect(looks[0]).toHaveLength(1))
  lake.source.createTopic('events')
  await expect(done).rejects.toThrow('was recreated')
})

it("waits for the rows of a {record} dataset to reach their record's table", async () => {
  const lake = await recLake({ dataset: { name: '{record}' } })
  lake.send(timed(lake, '09:00'))
  let isDead = false
  // The writer dies right behind its commit to the home table.
  const faults = ({ name, path }) => {
    if (isDead) return 'fail'
    isDead = name === 'putIfAbsent' && path.includes('_home-table/_delta_log')
  }
  const sink = await lake.sink({ faults, change: () => ({ until: () => 1 }) })
  await eventually(() => expect(sink.holds).toHaveLength(1))
  await expect(wait(lake, at('10:00'), { timeout: 700 }).done).rejects.toThrow('not complete through')
  const { done } = wait(lake, at('10:00'))
  await lake.catchUp()
  await done
  expect(await lake.ids('rec')).toEqual(['09:00'])
})
