import { describe, expect, it, vi } from 'vitest'
import { NeedsAttentionError, SluiceError } from '../../src/core/errors.ts'
import { NO_TOPIC_ID } from '../../src/core/source.ts'
import { audit, setOffsets, status } from '../../src/index.ts'
import { letterStore } from '../../src/letters/location.ts'
import { readLetters } from '../../src/letters/read.ts'
import { MemoryPartition } from '../../src/sources/memory.ts'
import { LocalStore } from '../../src/store/local.ts'
import { positionMarks } from '../../src/table/positions.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { scriptedFaults } from '../support/faulty-store.ts'
import { BAD, eventually, ID, recLake, record, watchedPolicy } from './helpers.ts'

const numbered = (count, from = 0) => Array.from({ length: count }, (_, n) => `${from + n}`.padStart(3, '0'))
const isCommit = ({ name, path }) => name === 'putIfAbsent' && path.includes('_delta_log')

describe('two writers', () => {
  it('fences the one that has not heard of the rebalance', async () => {
    const lake = await recLake()
    lake.send([...lake.good(...numbered(20)), BAD, ...lake.good(...numbered(10, 20))])
    const { lives, change } = watchedPolicy()
    const behind = new MemoryPartition('events', 0, lake.topic[0].topicId)
    behind.append([...lake.good(...numbered(20)), BAD].map((value) => ({ value })))
    const stale = await lake.sink({ change, partitions: [behind] })
    await eventually(() => expect(lives).toEqual([['handle']]))
    await lake.catchUp()
    await stale.close()
    expect(lake.logged('another writer came first')).toHaveLength(1)
    expect([await lake.ids(), await lake.letterIds()]).toEqual([numbered(30), ['events/0/20']])
  })

  it('keep letters outside the table under the id that its creator gave it', async () => {
    const lake = await recLake({ partitions: 2, dataset: { deadLetters: { url: 'vault' } } })
    const clock = new FakeClock()
    lake.send([BAD], 0)
    lake.send(lake.good('a'), 1)
    const { lives, change } = watchedPolicy()
    await lake.sink({ partitions: [lake.topic[0]], change: (options) => ({ ...change(options), clock }) })
    await eventually(() => expect(lives).toEqual([['handle']]))
    await lake.sink({ partitions: [lake.topic[1]], change: () => ({ until: () => 1 }) })
    await eventually(async () => expect(await lake.ids()).toEqual(['a']))
    await eventually(async () => {
      await clock.advance(15_000)
      expect(await lake.position(0)).toMatchObject({ next: 1 })
    })
    const table = await lake.table()
    const letters = readLetters(table, letterStore(table, new LocalStore(`${lake.folder}/vault`)).store)
    expect((await letters[Symbol.asyncIterator]().next()).value.id).toBe('events/0/0')
  })

  it('do not mix two records in a table that both begin', async () => {
    const lake = await recLake({ partitions: 3 })
    lake.registry.intercept(({ path }) => (path.startsWith('/subjects') ? NO_SUBJECT : undefined))
    lake.send([BAD], 2)
    await lake.catchUp()
    const clock = new FakeClock()
    lake.send([lake.writer(record('other', ID), 'other')({ id: 'other' }), BAD], 0)
    lake.send(lake.good('a'), 1)
    const { lives, change } = watchedPolicy()
    await lake.sink({ partitions: [lake.topic[0]], change: (options) => ({ ...change(options), clock }) })
    await eventually(() => expect(lives).toEqual([['handle']]))
    await lake.sink({ partitions: [lake.topic[1]], change: () => ({ until: () => 1 }) })
    await eventually(async () => expect(await lake.ids()).toEqual(['a']))
    await eventually(async () => {
      await clock.advance(15_000)
      expect(await lake.position(0)).toMatchObject({ next: 2 })
    })
    expect(await lake.ids()).toEqual(['a'])
  })
})

const NO_SUBJECT = { status: 404, body: { error_code: 40401, message: 'Subject not found' } }

it.each([
  ['refuses it', Array(4).fill('fail')],
  ['takes it and loses the reply', ['lose']],
  ['takes it and then stays silent', ['lose', 'fail', 'fail', 'fail']],
])('lands a timed commit once when the store %s', async (_, faults) => {
  const lake = await recLake({ dataset: { batch: { maxAge: '20ms' } } })
  lake.send([...lake.good('a'), BAD])
  await lake.sink({ faults: scriptedFaults(faults, isCommit) })
  await eventually(async () => expect(await lake.ids()).toEqual(['a']))
  lake.send(lake.good('b'))
  await eventually(async () => expect(await lake.ids()).toEqual(['a', 'b']))
  expect(await lake.letterIds()).toEqual(['events/0/1'])
})

it('adds nothing twice after dying right behind a commit', async () => {
  const lake = await recLake({ dataset: { batch: { maxEvents: 3 } } })
  lake.send([...lake.good('a'), BAD, ...lake.good('b')])
  let isDead = false
  const faults = (operation) => {
    if (isDead) return 'fail'
    isDead = isCommit(operation)
    return isDead ? 'lose' : undefined
  }
  await lake.sink({ faults })
  await eventually(() => expect(lake.logged('the dataset waits')).not.toEqual([]))
  await lake.catchUp()
  expect([await lake.ids(), await lake.letterIds(), (await lake.position()).next]).toEqual([
    ['a', 'b'],
    ['events/0/1'],
    3,
  ])
})

it('reads over the holes of a compacted log without an alarm', async () => {
  const lake = await recLake()
  lake.send([0, 1, 5, 9].map((offset) => ({ offset, value: lake.good(`${offset}`)[0] })))
  await lake.catchUp()
  expect(await lake.ids()).toEqual(['0', '1', '5', '9'])
  expect(lake.logs.filter(({ level }) => level > 30)).toEqual([])
})

describe('a lost position', () => {
  async function landed(count) {
    const lake = await recLake()
    lake.send(lake.good(...numbered(count)))
    await lake.catchUp()
    return lake
  }

  it('parks the partition when offsets have expired, and names them', async () => {
    const lake = await landed(100)
    lake.send(lake.good(...numbered(410, 100)))
    lake.topic[0].keep(500)
    const running = lake.catchUp()
    await expect(running).rejects.toBeInstanceOf(NeedsAttentionError)
    await expect(running).rejects.toThrow(/100-499.*sluice offsets set --dataset events --topic events --partition 0/)
    expect(await lake.ids()).toHaveLength(100)
  })

  it.each([3, 15])('parks the partition when its topic is recreated and gets %i events', async (count) => {
    const lake = await landed(10)
    lake.topic = lake.source.createTopic('events')
    lake.send(lake.good(...numbered(count, 10)))
    await expect(lake.catchUp()).rejects.toThrow('recreated')
    expect(await lake.ids()).toHaveLength(10)
  })

  it('takes nothing from the further partitions of a recreated topic until that is accepted', async () => {
    const lake = await landed(2)
    const [{ topicId }] = lake.topic
    const recreate = async () => {
      lake.topic = lake.source.createTopic('events', 3)
      lake.send(lake.good('other'), 2)
      await expect(lake.catchUp()).rejects.toThrow('recreated')
      expect(await lake.ids()).toEqual(numbered(2))
    }
    await recreate()
    lake.topic = lake.source.createTopic('events', 1, topicId)
    lake.send(lake.good(...numbered(2)))
    await lake.catchUp()
    const broker = lake.source
    expect((await status(lake.config(), { broker })).ok).toBe(true)
    expect((await audit(lake.config(), { broker, kafka: true })).ok).toBe(true)

    await recreate()
    await setOffsets(lake.config(), { broker, to: 'earliest', ifLost: true, apply: true })
    await lake.catchUp()
    expect(await lake.ids()).toEqual([...numbered(2), 'other'])
  })

  it('goes on by itself once the right cluster is back', async () => {
    const lake = await landed(10)
    const { topicId } = lake.topic[0]
    lake.source.createTopic('events')
    await expect(lake.catchUp()).rejects.toThrow('recreated')
    lake.topic = lake.source.createTopic('events', 1, topicId)
    lake.send(lake.good(...numbered(11)))
    await lake.catchUp()
    expect(await lake.ids()).toEqual(numbered(11))
  })

  it('keeps a truncated log parked after it has grown back, through an outage and without leader epochs', async () => {
    const lake = await landed(100)
    lake.topic[0].divergence = undefined
    lake.topic[0].keep(0, 60)
    await expect(lake.catchUp()).rejects.toThrow(/expects offset 100, but the log now ends at 60.*--to 60/)
    lake.send(lake.good(...numbered(50, 100)))
    const range = vi.spyOn(lake.topic[0], 'range').mockRejectedValue(new SluiceError('SOURCE_FAILED', 'no leader'))
    const daemon = lake.start()
    await eventually(() => expect(lake.logged('is parked')).toHaveLength(2))
    await daemon.stop()
    range.mockRestore()
    await expect(lake.catchUp()).rejects.toThrow(/ends at 60.*--to 60/)
    expect(await lake.ids()).toHaveLength(100)
  })

  it('commits the open batch before it parks at a cut, so that the remedy fits the table', async () => {
    const lake = await landed(10)
    const read = vi.spyOn(lake.topic[0], 'read')
    await lake.sink()
    await eventually(() => expect(read).toHaveBeenCalled())
    const reader = vi.spyOn(read.mock.results[0].value, 'next')
    lake.send(lake.good('010', '011', '012'))
    await eventually(() => expect(reader).toHaveBeenCalled())
    lake.topic[0].keep(0, 11)
    await eventually(() => expect(lake.logged('is parked')).toHaveLength(1))
    expect((await lake.position()).next).toBe(13)
  })

  it("replaces a cut's remedy when the log is cut again, and lets the old one skip nothing", async () => {
    const lake = await landed(10)
    const [config, broker] = [lake.config(), lake.source]
    lake.topic[0].keep(0, 8)
    await expect(lake.catchUp()).rejects.toThrow('--to 8')
    lake.topic[0].keep(0, 5)
    expect((await status(config, { broker })).datasets[0].partitions[0].hold.remedy).toContain('--to 5')
    lake.send(lake.good(...numbered(7, 100)))
    const { datasets } = await setOffsets(config, { broker, to: { offset: 8 }, ifLost: true, apply: true })
    expect(datasets[0].moves).toEqual([])
  })

  it.each([3, 5, 7])('parks a log that lost 5 events and gained %i while nothing ran', async (gained) => {
    const lake = await landed(10)
    lake.topic[0].keep(0, 5)
    lake.send(lake.good(...numbered(gained, 100)))
    await expect(lake.catchUp()).rejects.toThrow(/the log was cut at offset 5.*--to 5 --if-lost/)
    expect(await lake.ids()).toEqual(numbered(10))
    expect((await status(lake.config(), { broker: lake.source })).datasets[0].state).toBe('parked')
  })

  it('parks a log that is cut again before anything has been read behind an accepted cut', async () => {
    const lake = await landed(10)
    lake.topic[0].keep(0, 8)
    await setOffsets(lake.config(), { broker: lake.source, to: { offset: 8 }, ifLost: true, apply: true })
    lake.topic[0].keep(0, 5)
    lake.send(lake.good(...numbered(7, 100)))
    await expect(lake.catchUp()).rejects.toThrow('the log was cut at offset 5')
  })

  it('does not judge a position by the leader epoch of an earlier one, which an older daemon left behind', async () => {
    const lake = await landed(10)
    lake.send(lake.good('lost'))
    lake.topic[0].keep(0, 10)
    lake.send(lake.good('010', '011'))
    const from = await lake.position()
    await (await lake.table()).commit({ marks: positionMarks(from, { ...from, next: 11 }) })
    await lake.catchUp()
    expect(await lake.ids()).toEqual([...numbered(10), '011'])
    expect(await lake.position()).toMatchObject({ next: 12, leaderEpoch: 1, leaderEpochAt: 12 })
  })

  it('goes on when a topic gains an id, and then tells it from one that is recreated', async () => {
    const lake = await recLake()
    for (const [id, count] of [
      [NO_TOPIC_ID, 2],
      ['gained', 3],
    ]) {
      lake.topic = lake.source.createTopic('events', 1, id)
      lake.send(lake.good(...numbered(count)))
      await lake.catchUp()
    }
    expect(await lake.ids()).toEqual(numbered(3))
    lake.topic = lake.source.createTopic('events', 1, 'another')
    lake.send(lake.good(...numbered(9)))
    await expect(lake.catchUp()).rejects.toThrow('recreated')
  })

  it('parks a partition that was added, and lost events to retention, while nothing ran', async () => {
    const lake = await landed(1)
    const added = new MemoryPartition('events', 1, lake.topic[0].topicId)
    lake.topic.push(added)
    lake.send(lake.good('a', 'b', 'c'), 1)
    added.keep(2)
    expect((await status(lake.config(), { broker: lake.source })).datasets[0].state).toBe('parked')
    await expect(lake.catchUp()).rejects.toThrow('events/1: offsets 0-1 were deleted')
  })

  it.each(['with the table', 'later'])(
    'parks a partition, made %s, that expired while it was elsewhere',
    async (made) => {
      const lake = await recLake({ partitions: 2 })
      const [own, other] = lake.topic
      const member = (existing) => ({
        start: async (assigned) => assigned([own]),
        partitions: async () => existing,
        stop: async () => {},
      })
      async function landOwn(existing) {
        const commits = lake.logged('committed').length
        lake.send(lake.good('own'))
        lake.json.datasets[0].batch = { maxEvents: 1 }
        const daemon = lake.start({ source: member(existing) })
        await eventually(() => expect(lake.logged('committed')).toHaveLength(commits + 1))
        await daemon.stop()
      }
      lake.send(lake.good('a', 'b', 'c'), 1)
      if (made === 'later') await landOwn([own])
      await landOwn([own, other])
      other.keep(2)
      await expect(lake.catchUp()).rejects.toThrow('events/1: offsets 0-1 were deleted')
    },
  )
})

describe('startFrom', () => {
  it('fixes "latest" for every partition at the first start', async () => {
    const lake = await recLake({ partitions: 2, dataset: { startFrom: 'latest' } })
    lake.send(lake.good('old'))
    await lake.catchUp()
    lake.send(lake.good('a'), 0)
    lake.send(lake.good('b'), 1)
    await lake.catchUp()
    expect(await lake.ids()).toEqual(['a', 'b'])
  })

  it('notices a cut below "latest" before anything has been read', async () => {
    const lake = await recLake({ dataset: { startFrom: 'latest' } })
    lake.send(lake.good('old', 'lost'))
    await lake.catchUp()
    lake.topic[0].keep(0, 1)
    lake.send(lake.good('a', 'b'))
    await expect(lake.catchUp()).rejects.toThrow('the log was cut at offset 1')
  })

  it('begins at a time', async () => {
    const lake = await recLake({ dataset: { startFrom: '1970-01-01T00:00:02Z' } })
    lake.send(lake.good('a', 'b', 'c').map((value, n) => ({ value, timestamp: 1000 * (n + 1) })))
    await lake.catchUp()
    expect([await lake.ids(), (await lake.position()).start]).toEqual([['b', 'c'], 1])
  })
})
