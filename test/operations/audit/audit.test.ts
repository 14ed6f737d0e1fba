import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { audit } from '../../../src/operations/audit/audit.ts'
import { setOffsets } from '../../../src/operations/offsets/set-offsets.ts'
import { MemoryPartition } from '../../../src/sources/memory.ts'
import { commitPath } from '../../../src/table/delta/log-files.ts'
import { BAD, ID, recLake, record } from '../../sink/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { deltaRs, paste, sluice, span } from '../helpers.ts'

/** Offsets 0-5, of which 2 is bad, in two commits. */
async function landed(options = {}) {
  const lake = await recLake(options)
  for (const events of [[...lake.good('a', 'b'), BAD], lake.good('d', 'e', 'f')]) {
    lake.send(events)
    await lake.catchUp()
  }
  const report = async (more = {}) => (await audit(lake.config(), { broker: lake.source, ...more })).datasets[0]
  return Object.assign(lake, { report, epoch: async (more?) => (await report(more)).partitions[0].epochs[0] })
}

it('accounts for rows and letters', async () => {
  const { status, out } = await sluice(await landed(), 'audit')
  expect([status, out]).toEqual([
    0,
    'events: clean at version 1; 5 rows, 1 letter\n  events/0: offsets 0-5: 5 rows, 1 letter\n',
  ])
})

it.each(['snappy', 'zstd', 'gzip', 'none'])(
  'places the rows of interleaved partitions under %s',
  async (compression) => {
    const lake = await recLake({ partitions: 3, dataset: { compression } })
    for (const partition of [0, 1, 2]) {
      lake.topic[partition].sliceSize = 7
      lake.send([{ offset: 2 ** 33, value: BAD }, ...Array(300 + partition).fill(lake.good('a')[0])], partition)
    }
    await lake.catchUp()
    const [{ ok, partitions }] = (await audit(lake.config())).datasets
    expect([ok, partitions.map(({ epochs }) => epochs[0].rows)]).toEqual([true, [300, 301, 302]])
  },
)

it('accounts for discards and skipped tombstones', async () => {
  const lake = await landed({ dataset: { failurePolicy: 'discard', tombstones: 'skip' } })
  lake.send([{ key: Buffer.from('k'), value: null }])
  await lake.catchUp()
  expect(await lake.epoch({ kafka: true })).toMatchObject({ ok: true, rows: 5, letters: 0, discarded: 1, skipped: 1 })
})

it.each([
  ['missing', (path) => rmSync(path)],
  ['shorter than the log says', (path) => truncateSync(path, 100)],
])('names a data file that is %s, and its offsets', async (fault, harm) => {
  const lake = await landed()
  const [, second] = (await lake.table()).files.keys()
  harm(join(lake.path(), second))
  const { status, out } = await sluice(lake, 'audit')
  expect(status).toBe(3)
  expect(out).toContain(`${second} cannot be read: it is ${fault}`)
  expect(out).toContain('MISSING: 3 offsets: 3-5')
  expect((await paste(out)).status).toBe(0)
})

it('names a letter file that is gone, and its offset', async () => {
  const lake = await landed()
  const folder = lake.statePath('letters/topics/events/0')
  rmSync(join(folder, readdirSync(folder)[0]))
  const { problems, partitions } = await lake.report()
  expect([problems, partitions[0].epochs[0].missing.offsets]).toEqual([[expect.stringMatching(/missing$/)], [span(2)]])
  expect((await sluice(lake, 'audit')).out).toMatch(/is missing\n +remedy: sluice dlq accept-loss/)
})

it('tells a loss from discarded events only as far as it can', async () => {
  const lake = await landed({ dataset: { failurePolicy: 'discard' } })
  rmSync(join(lake.path(), [...(await lake.table()).files.keys()][1]))
  expect((await lake.epoch({ kafka: true })).missing).toEqual({ count: 3, offsets: [], among: [span(2, 5)] })
})

describeWithPython('audit after delta-rs', () => {
  it('names planted rows', async () => {
    const lake = await landed()
    await deltaRs(
      lake,
      'plant(4); plant(0, _offset=2); plant(0, _offset=77); plant(0, _partition=9); plant(0, _topic=None)',
    )
    const { status, json } = await sluice(lake, 'audit --json')
    const [{ partitions, foreign }] = json.datasets
    expect([status, json.ok]).toEqual([3, false])
    expect(partitions[0].epochs[0]).toMatchObject({
      doubled: { offsets: [span(2), span(4)] },
      unexpected: { count: 1, offsets: [span(77)] },
      missing: { count: 0 },
    })
    expect(foreign).toEqual({ count: 2, positions: [expect.objectContaining({ partition: 9, offsets: [span(0)] })] })
  })

  it('accepts rows whose deletion the log no longer shows only when told that they are missing', async () => {
    const lake = await landed()
    await deltaRs(lake, 'table.delete("_offset = 1")\ntable.create_checkpoint()')
    for (const version of [0, 1, 2]) rmSync(join(lake.path(), commitPath(version)))
    expect((await sluice(lake, 'audit --accept-deletions --yes')).out).toContain('MISSING: 1 offset: 1')
    expect((await sluice(lake, 'audit --accept-missing')).status).toBe(3)
    expect((await sluice(lake, 'audit --accept-missing --yes')).status).toBe(0)
    const [[path, { rows }]] = (await lake.table()).files
    rmSync(join(lake.path(), path))
    expect(await lake.epoch({ acceptMissing: true, apply: true })).toMatchObject({ ok: true, dropped: 1 + rows })
  })

  it('reports a deletion as one, until it is accepted, and a later loss as a loss', async () => {
    const lake = await landed()
    await deltaRs(lake, 'table.delete("_offset = 1")')
    const { status, out } = await sluice(lake, 'audit --accept-deletions')
    expect(status).toBe(3)
    expect(out).toMatch(/DELETED on purpose by another engine: 1 offset: 1\n.*version 2 .*DELETE removed 1 row/)
    expect((await sluice(lake, 'audit --accept-deletions --yes')).status).toBe(0)
    rmSync(join(lake.path(), [...(await lake.table()).files.keys()][0]))
    expect(await lake.epoch({ acceptDeletions: true, apply: true })).toMatchObject({
      dropped: 1,
      missing: { count: 3 },
    })
  })

  it('counts a deletion whose files were vacuumed, and calls it missing once the log has forgotten it', async () => {
    const lake = await landed()
    await deltaRs(
      lake,
      `table.delete("_offset = 4"); table.optimize.compact()
table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False); table.create_checkpoint()`,
    )
    const four = { count: 1, offsets: [span(4)] }
    expect(await lake.epoch()).toMatchObject({ deleted: four, missing: { count: 0 } })
    for (const version of [0, 1, 2]) rmSync(join(lake.path(), `_delta_log/${`${version}`.padStart(20, '0')}.json`))
    expect(await lake.epoch()).toMatchObject({ deleted: { count: 0 }, missing: four })
  })

  it('is not clean once a checkpoint has dropped the marks, though no row contradicts them', async () => {
    const lake = await recLake()
    lake.send([BAD])
    await lake.catchUp()
    await deltaRs(
      lake,
      `import time
key = "delta.setTransactionRetentionDuration"
table.alter.set_table_properties({key: "interval 1 millisecond"}); time.sleep(0.01); table.create_checkpoint()`,
    )
    const { status, out } = await sluice(lake, 'audit')
    expect([status, out]).toEqual([3, expect.stringContaining('PROBLEM')])
  })

  it('is clean after an update, OPTIMIZE and VACUUM of a partitioned table', async () => {
    const lake = await landed({ dataset: { partitionBy: [{ type: 'hash', source: 'id', name: 'b', buckets: 2 }] } })
    await deltaRs(
      lake,
      `table.update({"msg": "'x'"}, predicate="_offset = 1"); table.optimize.compact()
table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)`,
    )
    expect(await lake.report()).toMatchObject({ ok: true, rows: 5 })
  })

  it('covers all tables of a {topic}/{record} dataset', async () => {
    const lake = await landed({ dataset: { name: '{topic}/{record}', topicPattern: 'ev.*' } })
    lake.send([lake.writer(record('refund', ID), 'refund')({ id: 'r' })])
    await lake.catchUp()
    expect(await lake.report({ dataset: 'events/refund' })).toMatchObject({ ok: true, rows: 6, letters: 1 })
    await deltaRs(lake, 'table.delete()', 'events/refund')
    expect((await lake.epoch()).deleted.offsets).toEqual([span(6)])
    expect(await lake.report({ acceptDeletions: true, apply: true })).toMatchObject({ ok: true, rows: 5 })
  })
})

it('does not let a misspelt topic pass for one without offsets', async () => {
  const { status, err } = await sluice(await landed(), 'offsets show --topic evnts')
  expect([status, err]).toEqual([2, expect.stringContaining('did you mean "events"')])
})

it('says where it found nothing, and how much Kafka has', async () => {
  const lake = await recLake()
  lake.send(lake.good('a', 'b'))
  expect((await sluice(lake, 'audit')).out).toBe(`events: nothing has landed yet in ${lake.path()}\n`)
  expect((await audit(lake.config(), { kafka: true, broker: lake.source })).datasets[0].unread).toBe(2)
})

it.each([
  ['beside one that has landed', landed],
  ['before anything has landed', recLake],
])('names a topic that Kafka lacks, %s', async (_, create) => {
  const lake = await create()
  lake.json.datasets[0].topics = ['events', 'evnts']
  const report = await audit(lake.config(), { kafka: true, broker: lake.source })
  expect(report).toMatchObject({ ok: false, datasets: [{ ok: false, problems: ['the topic evnts does not exist'] }] })
  expect((await audit(lake.config())).ok).toBe(true)
})

/** A table as the first release could leave it: partition 1 has events, and no position. */
async function halfRead() {
  const lake = await landed()
  const [first] = lake.topic
  lake.topic.push(new MemoryPartition('events', 1, first.topicId))
  lake.send(lake.good('x', 'y'), 1)
  return lake
}

it('is not clean over a partition that the table has never read', async () => {
  const lake = await halfRead()
  const { ok, partitions } = await lake.report({ kafka: true })
  expect([ok, partitions[1]]).toMatchObject([false, { pending: 2, problem: expect.stringContaining('never read') }])
  await lake.catchUp()
  expect(await lake.report({ kafka: true })).toMatchObject({ ok: true, rows: 7 })
})

it('is not clean over one whose events have expired unread, until that is accepted', async () => {
  const lake = await halfRead()
  lake.topic[1].keep(2)
  expect((await lake.report({ kafka: true })).partitions[1]).toMatchObject({
    ok: false,
    problem: expect.stringContaining('offsets 0-1 have been deleted'),
    remedy: expect.stringContaining('--partition 1 --to earliest --if-lost --yes'),
  })
  await setOffsets(lake.config(), { broker: lake.source, partition: 1, to: 'earliest', ifLost: true, apply: true })
  expect((await lake.report({ kafka: true })).ok).toBe(true)
})

const appendCommit = (lake, action) => writeFileSync(join(lake.path(), commitPath(2)), `${JSON.stringify(action)}\n`)
const VARIANTS = { readerFeatures: ['variantType'], writerFeatures: ['variantType'] }

it.each([
  [
    'variants',
    /variantType/,
    (lake) => appendCommit(lake, { protocol: { minReaderVersion: 3, minWriterVersion: 7, ...VARIANTS } }),
  ],
  [
    'a later format',
    /format/,
    (lake) => {
      const lines = readFileSync(join(lake.path(), commitPath(0)), 'utf8')
        .trim()
        .split('\n')
      const { metaData } = lines.map((line) => JSON.parse(line)).find(({ metaData }) => metaData)
      appendCommit(lake, { metaData: { ...metaData, configuration: { 'sluice.formatVersion': '99' } } })
    },
  ],
  ['a damaged log', /00000\.json|version 0/, (lake) => writeFileSync(join(lake.path(), commitPath(0)), '{"add":')],
])('refuses a table with %s by name, and goes on to the next dataset', async (_, cause, harm) => {
  const lake = await landed()
  lake.source.createTopic('other')[0].append([{ value: lake.good('o')[0] }])
  lake.json.datasets.push({ name: 'other', topics: ['other'] })
  await lake.catchUp()
  harm(lake)
  const [audited, shown] = [await sluice(lake, 'audit'), await sluice(lake, 'offsets show')]
  expect(audited.out).toMatch(/^events: CANNOT BE AUDITED\n.*\nother: clean/s)
  expect(shown.out).toMatch(/^events: cannot be read\nother: version/)
  for (const { status, err } of [audited, shown]) expect([status, err]).toEqual([3, expect.stringMatching(cause)])
  const set = setOffsets(lake.config(), { broker: lake.source, to: 'earliest', apply: true })
  await expect(set).rejects.toThrow(cause)
})

it("calls the rows of a record's deleted table missing, until that is accepted", async () => {
  const lake = await landed({ dataset: { name: '{record}', topics: ['events'] } })
  rmSync(lake.path('rec'), { recursive: true })
  expect((await lake.epoch()).missing).toMatchObject({ count: 5 })
  expect(await lake.report({ acceptMissing: true, apply: true })).toMatchObject({ ok: true, rows: 0, letters: 1 })
})

it('is not clean over a log whose newest commit was cut at a line end, until its remedy has run', async () => {
  const lake = await landed()
  const path = join(lake.path(), commitPath(1))
  writeFileSync(path, `${readFileSync(path, 'utf8').split('\n')[0]}\n`)
  const { status, out } = await sluice(lake, 'audit')
  expect([status, out]).toEqual([3, expect.stringContaining('PROBLEM')])
  expect(await sluice(lake, 'offsets show')).toMatchObject({ status: 3, err: expect.stringContaining('sluice repair') })
  expect((await paste(out)).status).toBe(0)
  expect(await lake.report()).toMatchObject({ ok: true, rows: 5, letters: 1 })
})
