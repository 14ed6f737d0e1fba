import { expect, it } from 'vitest'
import { explain } from '../../../src/core/errors.ts'
import { BAD, eventually, REC } from '../../sink/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { createTopic, describeWithKafka, produce, uniqueName, withAdmin } from '../../support/kafka.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { at, paste, sluice, span } from '../helpers.ts'

const QUICK = { batch: { maxAge: '50ms' } }

const expire = ({ name: topic }, offset) =>
  withAdmin(async (admin) => {
    await admin.fetchTopicOffsets(topic)
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: `${offset}` }] })
  })

const commitGroup = (groupId, topic, offsets) =>
  withAdmin((admin) =>
    admin.setOffsets({ groupId, topic, partitions: offsets.map((at, partition) => ({ partition, offset: `${at}` })) }),
  )

/** The reason and the remedy of the next "is parked" that the daemon logs. */
async function parkedReason(daemon, since = 0) {
  await daemon.logged('is parked"}\n', since)
  const lines = daemon.log.slice(since).split('\n')
  return explain(JSON.parse(lines.find((line) => line.includes('is parked"}'))))
}

const holds = (lake, ids) => eventually(async () => expect(await lake.ids()).toEqual(ids))

describeWithKafka('the commands on offsets', () => {
  it("accept a gap and then a recreated topic, as a running daemon's messages print them", async () => {
    const lake = await kafkaLake({ dataset: QUICK })
    const { name: topic } = lake
    await lake.produce(lake.good('a', 'b'))
    await lake.run('--until-caught-up').status
    await lake.produce(lake.good('c', 'd', 'e'))
    await expire(lake, 4)
    const daemon = lake.run()
    const gap = await parkedReason(daemon)
    const parked = await sluice(lake, 'status --json')
    expect([parked.status, parked.json.datasets[0].partitions]).toMatchObject([
      3,
      [{ state: 'parked', offset: '2', hold: { code: 'POSITION_LOST', remedy: gap.slice(gap.indexOf('sluice ')) } }],
    ])
    expect((await paste(gap)).out).toContain(`${topic}/0: 2 -> 4; epoch 1; SKIPS offsets 2-3`)
    await holds(lake, ['a', 'b', 'e'])
    expect((await paste(gap)).out).toContain('Nothing to change')

    const since = daemon.log.length
    await withAdmin((admin) => admin.deleteTopics({ topics: [topic] }))
    await createTopic({ topic })
    await lake.produce([...lake.good('x'), BAD])
    expect((await paste(await parkedReason(daemon, since))).status).toBe(0)
    expect((await sluice(lake, 'wait --through now')).status).toBe(0)
    expect([await lake.ids(), await lake.letterIds()]).toEqual([['a', 'b', 'e', 'x'], [`${topic}/0/1@2`]])
    const { status, out } = await sluice(lake, 'audit --kafka')
    expect([status, out]).toEqual([0, expect.stringContaining('accepted gap 2-3')])
    expect((await sluice(lake, 'status')).out).toMatch(
      /^events: ok, lag 0, complete through 2\S+Z, 1 letter, last commit /,
    )
  })

  it('resume a partition that a running daemon has parked, once its schema is registered', async () => {
    const lake = await kafkaLake({ dataset: { ...QUICK, failurePolicy: { type: 'retry', attempts: 2 } } })
    const [early] = lake.good('b')
    early.writeInt32BE(lake.write.id + 1, 1)
    await lake.produce([...lake.good('a'), early, ...lake.good('c')])
    await parkedReason(lake.run())
    await holds(lake, ['a'])
    const [{ out }, waited] = await Promise.all([sluice(lake, 'status'), sluice(lake, 'wait --through now')])
    expect([waited.status, waited.err]).toEqual([3, expect.stringContaining('is parked')])
    lake.writer({ ...REC, doc: 'registered late' })
    expect((await paste(out)).out).toContain('resumed; it was held by MISSING_SCHEMA')
    await holds(lake, ['a', 'b', 'c'])
  })

  it('rewind a running daemon only with --yes', async () => {
    const lake = await kafkaLake({ dataset: QUICK })
    await lake.produce(lake.good('a', 'b'))
    lake.run()
    await holds(lake, ['a', 'b'])
    expect((await sluice(lake, 'offsets set --to 1')).out).toMatch(
      /offsets 1 LAND AGAIN.*\n.*keeps its row.*\nThis is a preview/,
    )
    expect(await lake.positions()).toMatchObject([{ epoch: 0 }])
    expect((await sluice(lake, 'offsets set --to 1 --yes')).status).toBe(0)
    await lake.produce(lake.good('c'))
    await holds(lake, ['a', 'b', 'c'])
    expect((await sluice(lake, 'offsets show --json')).json.datasets[0].partitions).toMatchObject([
      {
        offset: '3',
        overlaps: [span(1)],
        epochs: [
          { start: '0', next: '2' },
          { start: '1', events: 2 },
        ],
      },
    ])
  })

  it('land a range of time, and wait for no more than that', async () => {
    const lake = await kafkaLake({ partitions: 2, topic: { 'retention.ms': -1 } })
    const times = ['09:00', '10:00', '10:30', '11:00']
    await produce(
      lake.name,
      times.map((time) => ({ value: lake.good(time)[0], timestamp: `${at(time)}` })),
    )
    expect((await sluice(lake, 'offsets set --to 2026-03-01T10:00:00Z --yes')).status).toBe(0)
    expect(await lake.run('--until', '2026-03-01T11:00:00Z').status).toBe(0)
    expect(await lake.ids()).toEqual(['10:00', '10:30'])
    const [{ json }, early, late] = await Promise.all([
      sluice(lake, 'status --json'),
      sluice(lake, 'wait --through 2026-03-01T10:59:00Z'),
      sluice(lake, 'wait --through 2026-03-01T11:00:00Z --timeout 1s'),
    ])
    expect(json.datasets).toMatchObject([{ lag: 1, completeThrough: '2026-03-01T10:59:59.999Z' }])
    expect([early.status, late.status, late.err]).toEqual([0, 1, expect.stringContaining('not complete through')])
  })

  it('stop a run at a time that is yet to come', async () => {
    const lake = await kafkaLake()
    const until = Date.now() + 3000
    const event = (id, timestamp) => ({ value: lake.good(id)[0], timestamp: `${timestamp}` })
    await produce(lake.name, [event('before', until - 1), event('at', until)])
    expect(await lake.run('--until', new Date(until).toISOString()).status).toBe(0)
    expect([await lake.ids(), Date.now() >= until]).toEqual([['before'], true])
  })

  it('take over from a consumer group, once, and hide no offsets that it let expire', async () => {
    const lake = await kafkaLake({ partitions: 3 })
    for (const partition of [0, 1, 2])
      await lake.produce(lake.good(...'abc'.split('').map((id) => id + partition)), partition)
    const group = uniqueName()
    await commitGroup(group, lake.name, [1, 2])
    await expire(lake, 2)
    expect((await sluice(lake, `offsets set --from-group ${group} --yes --json`)).json.datasets[0].moves).toMatchObject(
      [{ to: '1', expired: span(1) }, { to: '2' }, { to: '0', note: 'no-offset' }],
    )
    const first = lake.run('--until-caught-up')
    expect(await first.status).toBe(3)
    await paste(await parkedReason(first))
    await lake.run('--until-caught-up').status
    expect(await lake.ids()).toEqual(['a2', 'b2', 'c0', 'c1', 'c2'])
    expect((await sluice(lake, `offsets set --from-group ${group} --yes`)).out).toContain('Nothing to change')
    await commitGroup(group, lake.name, [9])
    const { status, err } = await sluice(lake, `offsets set --from-group ${group} --yes`)
    expect([status, err]).toEqual([2, expect.stringContaining('whose log ends at 3')])
  })

  describeWithPython('after kafka-delta-ingest', () => {
    /** A table as that program leaves it: rows, and the last offset that it wrote of each partition. */
    const ingested = (path) =>
      runPython(
        `import pyarrow as pa
from deltalake import CommitProperties, Transaction, write_deltalake
marks = [Transaction("old-app-0", 1), Transaction("old-app-1", 0)]
write_deltalake(input, pa.table({"id": ["a0", "b0", "a1"]}), commit_properties=CommitProperties(app_transactions=marks))`,
        path,
      )

    it('go on in its table, with each event once', async () => {
      const lake = await kafkaLake({ partitions: 2, dataset: QUICK })
      for (const partition of [0, 1])
        await lake.produce(lake.good(...'abc'.split('').map((id) => id + partition)), partition)
      await ingested(lake.path())
      expect((await paste(await parkedReason(lake.run()))).out).toContain('This is a preview')
      expect((await sluice(lake, 'offsets set --from-delta-app old')).err).toContain('it has those of old-app')
      const half = await sluice(lake, 'offsets set --from-delta-app old-app --partition 0 --yes')
      expect(half.out).toContain(`stays parked until these have a start too: ${lake.name}/1`)
      expect((await sluice(lake, 'offsets set --from-delta-app old-app --yes')).status).toBe(0)
      const all = ['a0', 'a1', 'b0', 'b1', 'c0', 'c1']
      await holds(lake, all)
      expect((await lake.rows()).map(({ id }) => id).sort()).toEqual(all)
      expect((await sluice(lake, 'audit --kafka --json')).json).toMatchObject({
        ok: true,
        datasets: [{ rows: 3, inherited: 3 }],
      })
    })

    it('start a new table where it stopped in its own', async () => {
      const lake = await kafkaLake({ partitions: 2 })
      await lake.produce(lake.good('a0', 'b0', 'c0'))
      await lake.produce(lake.good('a1'), 1)
      await ingested(lake.path('old'))
      await sluice(lake, `offsets set --from-delta-app old-app --delta-table ${lake.path('old')} --yes`)
      expect(await lake.positions()).toMatchObject([{ next: 2 }, { next: 1 }])
    })
  })
})
