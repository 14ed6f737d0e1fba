import { expect, it } from 'vitest'
import { NO_TOPIC_ID } from '../../../src/core/source.ts'
import { audit, setOffsets, showOffsets, status } from '../../../src/index.ts'
import { positionMarks } from '../../../src/table/positions.ts'
import { BAD, eventually, ID, recLake, record } from '../../sink/helpers.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { at, deltaRs, paste, sluice, span } from '../helpers.ts'

async function offsetsLake(options = {}) {
  const lake = await recLake(options)
  return Object.assign(lake, {
    set: async (how) => (await setOffsets(lake.config(), { broker: lake.source, apply: true, ...how })).datasets[0],
    audit: async () => (await audit(lake.config(), { broker: lake.source, kafka: true })).datasets[0],
    async land(...ids) {
      lake.send(lake.good(...ids))
      await lake.catchUp()
    },
  })
}

it('keeps the old and the new offset 60 of a log that was cut short, with a clean audit', async () => {
  const lake = await offsetsLake()
  await lake.land(...Array.from({ length: 100 }, (_, offset) => `old${offset}`))
  lake.topic[0].keep(0, 60)
  await expect(lake.catchUp()).rejects.toThrow('--to 60 --if-lost --yes')
  // By the time that a person acts, the log has grown back.
  lake.send(lake.good(...Array.from({ length: 50 }, (_, index) => `new${60 + index}`)))
  expect((await lake.set({ to: 'earliest', ifLost: true })).moves).toEqual([])
  const { moves } = await lake.set({ to: { offset: 60 }, ifLost: true })
  expect(moves).toMatchObject([{ from: '100', to: '60', epoch: 1, note: 'truncated' }])
  await lake.catchUp()
  expect((await lake.ids()).filter((id) => id.endsWith('60'))).toEqual(['new60', 'old60'])
  expect(await lake.audit()).toMatchObject({
    ok: true,
    rows: 150,
    partitions: [{ gaps: [], overlaps: [span(60, 99)] }],
  })
  expect((await lake.set({ to: { offset: 60 }, ifLost: true })).moves).toEqual([])
})

/** Offsets 0-9 have landed under leader epoch 0. Under the next, the log has lost 5-9 and grown to 12. */
async function regrown() {
  const lake = await offsetsLake()
  const numbered = (name, from, to) => Array.from({ length: to - from }, (_, index) => `${name}${from + index}`)
  await lake.land(...numbered('old', 0, 10))
  const from = await lake.position()
  await (await lake.table()).commit({ marks: positionMarks(from, { ...from, leaderEpoch: 0, leaderEpochAt: 10 }) })
  lake.topic[0].keep(0, 5)
  lake.send(lake.good(...numbered('new', 5, 12)))
  lake.topic[0].divergence = async (next, leaderEpoch) => (leaderEpoch === 0 && next > 5 ? 5 : undefined)
  return lake
}

it('reports a log that was cut and has grown back, and accepts that once', async () => {
  const lake = await regrown()
  const { ok, partitions } = await lake.audit()
  expect([ok, partitions[0]]).toMatchObject([
    false,
    {
      problem: expect.stringMatching(/cut at offset 5\b.* 9$/),
      remedy: expect.stringContaining('--to 5 --if-lost --yes'),
    },
  ])
  expect((await lake.set({ to: 'earliest', ifLost: true })).moves).toEqual([])
  const accept = async () => (await lake.set({ to: { offset: 5 }, ifLost: true })).moves
  expect(await accept()).toMatchObject([{ from: '10', to: '5', skipped: undefined, repeated: undefined }])
  expect([(await lake.position()).leaderEpochAt, await accept()]).toEqual([5, []])
  lake.topic[0].divergence = undefined
  await lake.catchUp()
  expect([await lake.audit(), await accept()]).toMatchObject([{ ok: true, rows: 17 }, []])
})

it('says what is skipped or repeated when a log that was cut is set to elsewhere', async () => {
  const lake = await regrown()
  expect((await lake.set({ to: { offset: 3 }, apply: false })).moves).toMatchObject([{ repeated: span(3, 4) }])
  expect((await lake.set({ to: 'latest' })).moves).toMatchObject([{ skipped: span(5, 11) }])
  expect(await lake.audit()).toMatchObject({ ok: true, partitions: [{ gaps: [span(5, 11)] }] })
})

it('accepts a cut that retention has passed since, and then the gap', async () => {
  const lake = await regrown()
  lake.topic[0].keep(7)
  expect((await lake.set({ to: { offset: 5 }, ifLost: true })).moves).toMatchObject([{ expired: span(5, 6) }])
  await lake.set({ to: 'earliest', ifLost: true })
  expect(await lake.audit()).toMatchObject({ ok: true, partitions: [{ gaps: [span(5, 6)] }] })
})

it('takes a topic that has gained an id for the same one', async () => {
  const lake = await offsetsLake()
  lake.topic = lake.source.createTopic('events', 1, NO_TOPIC_ID)
  await lake.land('a', 'b')
  lake.topic[0].topicId = 'gained'
  expect([(await lake.audit()).ok, (await lake.set({ to: 'earliest', ifLost: true })).moves]).toEqual([true, []])
  expect((await lake.set({ to: { offset: 1 } })).moves).toMatchObject([{ repeated: span(1), note: undefined }])
  await lake.catchUp()
  expect(await lake.audit()).toMatchObject({ ok: true, rows: 2, partitions: [{ gaps: [], overlaps: [span(1)] }] })
})

it("gives a new topic's other partitions a start, so that retention cannot pass them unseen", async () => {
  const lake = await offsetsLake({ partitions: 2 })
  lake.send(lake.good('a', 'b'), 1)
  await lake.set({ to: 'latest', partition: 0 })
  lake.topic[1].keep(1)
  expect((await lake.audit()).partitions[1].problem).toContain('offsets 0-0 were deleted')
})

it('closes a gap by reading it later, and says what lands again', async () => {
  const lake = await offsetsLake()
  await lake.land('a')
  lake.send([...lake.good('b'), BAD, ...lake.good('d')])
  expect((await lake.set({ to: { offset: 3 } })).moves).toMatchObject([{ skipped: span(1, 2), repeated: undefined }])
  await lake.catchUp()
  expect((await sluice(lake, 'offsets show')).out).toMatch(/events\/0 +1 +3 +4 +1 .*\n +events\/0: accepted gap 1-2\n$/)
  expect((await sluice(lake, 'offsets show --partition 9')).out).toMatch(/: no offsets of a partition 9\n$/)
  expect((await lake.set({ to: { offset: 1 } })).moves).toMatchObject([{ skipped: undefined, repeated: span(3) }])
  await lake.catchUp()
  expect([await lake.ids(), await lake.letterIds()]).toEqual([['a', 'b', 'd'], ['events/0/2@2']])
  expect(await lake.audit()).toMatchObject({ partitions: [{ gaps: [], overlaps: [span(3)] }] })
  expect((await lake.audit()).partitions[0].epochs.map(({ ok, replaced }) => ok && replaced)).toEqual([0, 1, 0])
})

it('passes over an event that has parked its partition, beside the daemon', async () => {
  const lake = await offsetsLake({
    dataset: { failurePolicy: { type: 'retry', attempts: 1 }, batch: { maxAge: '10ms' } },
  })
  lake.send([...lake.good('a'), BAD, ...lake.good('c')])
  lake.start()
  await eventually(async () => expect([await lake.ids(), lake.logged('is parked').length]).toEqual([['a'], 1]))
  await lake.set({ to: { offset: 2 } })
  await eventually(async () => expect(await lake.ids()).toEqual(['a', 'c']))
  expect((await status(lake.config())).ok).toBe(true)
})

it('plans anew when a commit comes between, so that "latest" is no rewind', async () => {
  const lake = await offsetsLake()
  await lake.land('a')
  lake.send(lake.good('b'))
  let between = () => lake.land('c')
  lake.topic[0].writtenEnd = async () => {
    const landing = between
    between = async () => {}
    await landing()
    return (await lake.topic[0].range()).end
  }
  expect((await lake.set({ to: 'latest' })).moves).toEqual([])
  expect(await lake.position()).toMatchObject({ epoch: 0, next: 3 })
})

it('does not take a position behind an open transaction for a log that was cut short', async () => {
  const lake = await offsetsLake()
  await lake.land('a')
  lake.send(lake.good('b', 'c'))
  Object.assign(lake.topic[0], { range: async () => ({ start: 0, end: 1 }), writtenEnd: async () => 3 })
  await lake.set({ to: { offset: 3 } })
  await lake.catchUp()
  expect(await audit(lake.config(), { kafka: true, broker: lake.source })).toMatchObject({ ok: true })
})

it("gives a new topic's other partitions the start that startFrom means", async () => {
  const lake = await offsetsLake({ partitions: 2, dataset: { startFrom: 'latest' } })
  for (const partition of [0, 1]) lake.send(lake.good(`old${partition}`), partition)
  await lake.set({ to: 'earliest', partition: 0 })
  await lake.catchUp()
  expect(await lake.ids()).toEqual(['old0'])
})

it.each([
  [{ partitionBy: [{ type: 'hash', source: 'id', name: 'b', buckets: 2 }], key: 'string' }, 'events'],
  [{ name: '{topic}/{record}', topicPattern: 'ev.*' }, 'events/rec'],
])('creates a table that the daemon can go on with: %j', async (dataset, table) => {
  const lake = await offsetsLake({ dataset })
  lake.send(['09:00', '10:00'].map((time) => ({ value: lake.good(time)[0], timestamp: at(time) })))
  await lake.set({ to: { time: at('09:30') } })
  await lake.catchUp()
  expect([await lake.ids(table), (await lake.audit()).ok]).toEqual([['10:00'], true])
})

it('accepts a cut as printed where old rows cannot be replaced', async () => {
  const lake = await offsetsLake({ dataset: { name: '{record}', topics: ['events'] } })
  await lake.land('a', 'b', 'c')
  lake.topic[0].keep(0, 2)
  await expect(lake.catchUp()).rejects.toThrow('--to 2 --if-lost --yes')
  await expect(lake.set({ to: 'earliest' })).rejects.toThrow('--allow-doubles')
  await lake.set({ to: { offset: 2 }, ifLost: true })
  await lake.land('d')
  expect([await lake.ids('rec'), (await lake.audit()).ok]).toEqual([['a', 'b', 'c', 'd'], true])
})

it('changes no dataset if it must refuse one', async () => {
  const lake = await offsetsLake()
  lake.source.createTopic('other')
  lake.json.datasets.push({ name: 'other', topics: ['other'], schema: lake.file('o.avsc', record('o', ID)) })
  lake.send(lake.good('a', 'b'))
  await expect(lake.set({ to: { offset: 1 } })).rejects.toThrow('other/0 can be set from offset 0 to 0, not to 1')
  expect((await showOffsets(lake.config())).datasets.map(({ version }) => version)).toEqual([-1, -1])
})

it.each([
  [{}, 'exactly one of'],
  [{ to: 'latest', fromGroup: 'g' }, 'exactly one of'],
  [{ to: 'latest', topic: 'evnets' }, 'events'],
  [{ to: 'latest', partition: 4 }, 'no partition 4'],
  [{ fromGroup: 'g' }, 'the group g has committed no offsets'],
  [{ fromDeltaApp: 'app' }, 'has no offsets of the app app'],
])('refuses %j', async (how, message) => {
  const refusal = { name: 'ConfigError', message: expect.stringContaining(message) }
  await expect((await offsetsLake()).set(how)).rejects.toMatchObject(refusal)
})

describeWithPython('a table that delta-rs has written to', () => {
  const written = (lake, columns, options = '') =>
    runPython(
      `import pyarrow as pa
from deltalake import write_deltalake
write_deltalake(input, pa.table(${columns})${options})`,
      lake.path(),
    )

  it('is taken over with its partition columns, and not without', async () => {
    const lake = await offsetsLake()
    await written(lake, '{"id": ["old"], "date": ["2026-02-28"]}', ', partition_by=["date"]')
    lake.send([{ value: lake.good('new')[0], timestamp: at('10:00') }])
    await expect(lake.set({ to: 'earliest' })).rejects.toThrow('the partition columns date')
    lake.json.datasets[0].partitionBy = [{ type: 'date', source: '_timestamp', name: 'date' }]
    expect((await lake.set({ to: 'earliest' })).takeover).toEqual({ rows: 1, remaining: [] })
    await lake.catchUp()
    expect((await lake.rows()).map(({ id, date }) => `${id} ${date}`).sort()).toEqual([
      'new 2026-03-01',
      'old 2026-02-28',
    ])
    expect(await lake.audit()).toMatchObject({ ok: true, rows: 1, inherited: 1 })
  })

  it("is taken over in a new epoch if its rows were copied from one of Sluice's", async () => {
    const lake = await offsetsLake()
    const zero = 'pa.array([0], pa.int32())'
    await written(lake, `{"id": ["a"], "_topic": ["events"], "_partition": ${zero}, "_epoch": ${zero}, "_offset": [0]}`)
    lake.send(lake.good('a', 'b'))
    expect((await lake.set({ to: { offset: 1 } })).moves).toMatchObject([{ epoch: 1 }])
    await lake.catchUp()
    expect([await lake.ids(), await lake.audit()]).toMatchObject([['a', 'b'], { ok: true, inherited: 1 }])
  })

  it('goes on after a RESTORE by the command that the audit prints', async () => {
    const lake = await offsetsLake({ dataset: { batch: { maxAge: '10ms' } } })
    await lake.land('a')
    const { version } = await lake.table()
    await lake.land('b')
    await deltaRs(lake, `table.restore(${version})`)
    lake.send(lake.good('c'))
    lake.start()
    await eventually(() => expect(lake.logged('is parked')).toHaveLength(1))
    expect((await paste((await sluice(lake, 'audit')).out)).status).toBe(0)
    await eventually(async () => expect(await lake.ids()).toEqual(['a', 'c']))
  })
})
