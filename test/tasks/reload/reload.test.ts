import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { withOverrides } from '../../../src/core/source.ts'
import { purgeLetters } from '../../../src/index.ts'
import { at } from '../../operations/helpers.ts'
import { filesUnder, lost } from '../../operations/letters/helpers.ts'
import { BAD, ID, REC, record } from '../../sink/helpers.ts'
import { notesFile } from '../../sources/files/helpers.ts'
import { converterFor } from '../../support/change-events.ts'
import { describeWithPython } from '../../support/python.ts'
import { HOURS, timedLake } from './helpers.ts'

const skipping = (...ids) => ids.map((equals) => ({ field: 'id', equals }))

describeWithPython('a reload, read by DuckDB', () => {
  it.each(['avro', 'protobuf', 'json-schema'] as const)(
    'lands a range of %s under the new config',
    async (converter) => {
      const lake = await timedLake({ topics: ['people'], partitionBy: [{ type: 'date' }] })
      lake.topic = lake.source.createTopic('people')
      const write = converterFor(lake, converter)('people-value', { name: 'shop.Person', fields: { id: 'string' } })
      const headers = [{ key: 'trace', value: Buffer.from('x') }]
      lake.send(HOURS.map((id) => ({ value: write({ id }), timestamp: at(id), headers })))
      await lake.catchUp()
      Object.assign(lake.settings, { headers: true, skip: skipping('10:30', '12:00') })
      expect(await lake.reload('10:00', '11:30')).toMatchObject({ replacedRows: 3, rows: 2, skipped: 1 })
      const rows = await lake.rows({ reader: 'duckdb' })
      expect(rows.map(({ id, _epoch, _headers }) => [id, _epoch, _headers?.length])).toEqual([
        ['09:00', 0, undefined],
        ['10:00', 0, 1],
        ['11:00', 0, 1],
        ['12:00', 0, undefined],
      ])
      await lake.expectCounts({ rows: 4, skipped: 1 })
    },
  )
})

describe('a reload', () => {
  it('turns letters into rows and on request rows into letters, as its preview says, and moves no position', async () => {
    const lake = await timedLake({ batch: { maxEvents: 2 } })
    const old = lake.writer({ ...REC, doc: 'another id' })
    await lake.land('09:00', ['10:00', lost('a')], ['10:10', BAD], ['10:20', old({ id: 'b', msg: null })], '10:30', [
      '11:00',
      lost('c'),
    ])
    lake.restoreSchema()
    lake.settings.schemaOverrides[old.id] = lake.file('wrong.avsc', record('rec', ID))
    const [position, files] = [await lake.position(), filesUnder(lake.path(''))]
    const preview = await lake.reload('10:00', '11:00', { apply: false, replaceAll: true })
    expect(filesUnder(lake.path(''))).toEqual(files)
    expect(preview).toMatchObject({
      replacedRows: 2,
      replacedLetters: 2,
      rows: 2,
      letters: 2,
      partitions: [{ first: '1', last: '4' }],
    })
    expect(await lake.reload('10:00', '11:00', { replaceAll: true })).toEqual(preview)
    for (const again of [false, true]) {
      if (again) await lake.reload('10:00', '11:00')
      expect(await lake.ids()).toEqual(['09:00', '10:30', 'a'])
      expect(await lake.letterIds()).toEqual(['events/0/2', 'events/0/3', 'events/0/5'])
      await lake.expectCounts({ rows: 3, letters: 3 })
    }
    expect(await lake.position()).toEqual(position)
    delete lake.settings.schemaOverrides[old.id]
    expect(await lake.replay()).toMatchObject({ landed: 2, failed: 1 })
    await lake.expectCounts({ rows: 5, letters: 1 })
  })

  it('brings back what was skipped or discarded, and counts it so no longer', async () => {
    const lake = await timedLake({ skip: skipping('10:00', '10:30'), failurePolicy: 'discard', tombstones: 'skip' })
    await lake.land('10:00', ['10:10', lost('a')], ['10:20', BAD], '10:30', ['10:40', null])
    await lake.expectCounts({ rows: 0, skipped: 3 })
    lake.restoreSchema()
    lake.settings.skip = skipping('10:30')
    expect(await lake.reload('10:00', '11:00')).toMatchObject({ rows: 2, discarded: 1, skipped: 2, replacedRows: 0 })
    expect(await lake.epochs()).toMatchObject([{ ok: true, rows: 2, discarded: 1, skipped: 2 }])
    Object.assign(lake.settings, { failurePolicy: 'save', tombstones: 'row' })
    await lake.reload('10:00', '11:00')
    expect(await lake.epochs()).toMatchObject([{ discarded: 0 }])
    await lake.expectCounts({ rows: 3, letters: 1, skipped: 1 })
  })

  it('goes by the timestamps of events that came out of order, and stops at the committed offset', async () => {
    const lake = await timedLake()
    await lake.land('09:00', '10:10', '09:50', '11:30', '10:20', '12:00')
    lake.send([{ value: lake.good('unread')[0], timestamp: at('10:40') }])
    lake.settings.skip = skipping('09:50', '10:10', '10:20', '11:30')
    expect(await lake.reload('10:00', '11:00')).toMatchObject({ replacedRows: 2, skipped: 2 })
    expect(await lake.ids()).toEqual(['09:00', '09:50', '11:30', '12:00'])
    await lake.catchUp()
    await lake.expectCounts({ rows: 5, skipped: 2 })
  })

  it('keeps the epoch of each row, and the rows whose events were compacted away', async () => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    await lake.rewind({ offset: 2 })
    await lake.start({ until: at('11:00') }).done
    await lake.rewind('furthest')
    lake.topic[0].events = lake.topic[0].events.filter(({ offset }) => offset !== 1n)
    const { partitions, replacedRows } = await lake.reload('09:00', '13:00')
    expect(partitions.map(({ epoch, first, last }) => `${first}-${last}@${epoch}`)).toEqual(['0-1@0', '2-2@1', '3-4@0'])
    expect([replacedRows, await lake.ids()]).toEqual([4, HOURS])
    expect(await lake.epochs()).toMatchObject([{ ok: true, rows: 4, replaced: 1 }, { ok: true, rows: 1 }, { rows: 0 }])
  })

  it('brings back lost rows of its range, while the audit still fails for others', async () => {
    const lake = await timedLake({ batch: { maxEvents: 1 } })
    await lake.land(...HOURS)
    await lake.loseFile(4)
    await lake.loseFile(1)
    await lake.reload('09:00', '11:00')
    expect(await lake.epochs()).toMatchObject([{ ok: false, missing: { count: 1, offsets: [{ first: '4' }] } }])
    await lake.audit({ acceptMissing: true, apply: true })
    await lake.reload('11:00', '13:00')
    expect(await lake.epochs()).toMatchObject([{ ok: true, rows: 5, dropped: 0 }])
  })

  it('lands a range in a column that has to widen first', async () => {
    const lake = await timedLake({ topics: ['counts'], maintenance: { compact: false, widen: false } })
    lake.topic = lake.source.createTopic('counts')
    const writer = (type) => lake.writer(record('rec', ID, { name: 'n', type }), 'counts-value')
    await lake.land(['09:00', writer('float')({ id: 'a', n: 1 })])
    await lake.land(['10:00', writer('double')({ id: 'b', n: 0.1 })])
    await lake.expectCounts({ rows: 1, letters: 1 })
    lake.settings.maintenance = false
    for (const apply of [false, true])
      expect(await lake.reload('09:00', '11:00', { apply })).toMatchObject({ rows: 2, letters: 0 })
    await lake.expectCounts({ rows: 2 })
  })

  it('replaces all rows of an event that made several, as do a rewind and expiry', async () => {
    const lake = await timedLake({ topics: ['notes'], partitionBy: [{ type: 'hash', source: 'id', buckets: 3 }] })
    lake.topic = lake.source.createTopic('notes')
    await lake.land(['09:00', notesFile(0, 4)], ['10:00', notesFile(4, 9)], ['11:00', notesFile(9, 11)])
    expect(await lake.reload('10:00', '11:00')).toMatchObject({ replacedRows: 5, rows: 5 })
    await lake.rewind({ offset: 1 })
    await lake.catchUp()
    await lake.expectCounts({ rows: 11 })
    await lake.expireBefore('10:30')
    expect(await lake.epochs()).toMatchObject([
      { ok: true, rows: 0, expired: 1, replaced: 2 },
      { ok: true, rows: 2, expired: 1 },
    ])
  })

  it("is not held up by a daemon that adds a letter to the partition during each of the reload's batches", async () => {
    const lake = await timedLake()
    await lake.land('10:00', ['10:30', BAD])
    const [source] = lake.topic
    let readings = 0
    function read(from) {
      const reader = source.read(from)
      const next = () => (++readings > 3 ? Promise.resolve() : lake.land(['12:00', BAD])).then(reader.next)
      return { ...reader, next }
    }
    const broker = { partitions: async () => [withOverrides(source, { read })] }
    expect(await lake.reload('10:00', '11:00', { broker })).toMatchObject({ rows: 1, letters: 1 })
    expect([readings, await lake.letterIds()]).toEqual([1, ['events/0/1', 'events/0/2']])
    await lake.expectCounts({ rows: 1, letters: 2 })
  })

  it('does not bring back a purged letter, nor does a rewind', async () => {
    const lake = await timedLake()
    await lake.land('09:00', ['10:00', lost('gone')], '10:30')
    await purgeLetters(lake.config(), { id: 'events/0/1', apply: true })
    lake.restoreSchema()
    expect(await lake.reload('09:00', '11:00')).toMatchObject({ rows: 2, erased: 1 })
    await lake.rewind('earliest')
    await lake.catchUp()
    expect(await lake.reload('09:00', '11:00')).toMatchObject({ rows: 2, erased: 1 })
    expect(await lake.ids()).toEqual(['09:00', '10:30'])
    await lake.expectCounts({ rows: 2 })
  })

  it("ends at an event that the policy will not let go, and leaves the daemon's partition free", async () => {
    const lake = await timedLake()
    await lake.land('09:00', ['10:00', BAD], '10:30')
    lake.settings.failurePolicy = { type: 'retry', attempts: 2 }
    await expect(lake.reload('09:00', '11:00')).rejects.toThrow('the reload has stopped')
    await lake.expectCounts({ rows: 2, letters: 1 })
  })
})

describe('a reload changes nothing', () => {
  async function expectRefusal(lake, message, from = '09:30', to = '11:30') {
    const files = filesUnder(lake.path(''))
    const error = await lake.reload(from, to).catch((error) => error)
    expect(error.message).toContain(message)
    expect(filesUnder(lake.path(''))).toEqual(files)
    return error
  }

  it('where Kafka no longer holds all of the range, and names the part that it does', async () => {
    const lake = await timedLake()
    await lake.land('09:00', '10:00', ['10:30', BAD], '11:00', '12:00')
    lake.topic[0].keep(3)
    const { remedy } = await expectRefusal(lake, 'Kafka no longer holds 2 of the rows and letters')
    expect(remedy).toContain('--from 2026-03-01T10:30:00.001Z --to 2026-03-01T11:30:00.000Z')
    expect(await lake.reload('10:30:00.001', '11:30')).toMatchObject({ rows: 1 })
    lake.topic[0].keep(5)
    await expectRefusal(lake, 'Kafka no longer holds 3 of')
  })

  it.each([0, 5])('where the log is cut as it begins to read, and gains %i events', async (gained) => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    const [partition] = lake.topic
    const read = partition.read.bind(partition)
    partition.read = (...args) => {
      partition.read = read
      partition.keep(0, 1)
      lake.send(HOURS.slice(0, gained).map(() => ({ value: lake.good('other')[0], timestamp: at('10:15') })))
      return read(...args)
    }
    await expect(lake.reload('10:00', '11:30')).rejects.toThrow(gained ? 'was cut at offset 1' : 'now ends at 1')
    expect(await lake.ids()).toEqual(HOURS)
  })

  it('where the topic was recreated, before and after that is accepted', async () => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    lake.topic = lake.source.createTopic('events')
    await expectRefusal(lake, 'the topic was recreated')
    await lake.rewind('earliest', { ifLost: true })
    await lake.land('13:00')
    await expectRefusal(lake, 'Kafka no longer holds 3 of')
  })

  it('where a file of the range cannot be read', async () => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    writeFileSync(join(lake.path(), [...(await lake.table()).files.keys()][0]), 'damaged')
    expect((await expectRefusal(lake, 'cannot be read')).remedy).toContain('--accept-missing --yes')
  })

  it.each([
    [{ name: '{record}', topics: ['events'] }, 'a table for each {record}'],
    [{ tableProperties: { 'delta.appendOnly': true } }, 'append-only'],
  ])('for %j, where a rewind is refused unless it may double rows', async (dataset, message) => {
    const lake = await timedLake(dataset)
    await lake.land(...HOURS)
    await expectRefusal(lake, message)
    const files = filesUnder(lake.path(''))
    for (const apply of [false, true]) {
      const error = await lake.rewind({ offset: 2 }, { apply }).catch((error) => error)
      for (const part of ['events/0', '2-4', message, '--allow-doubles']) expect(error.message).toContain(part)
    }
    expect(filesUnder(lake.path(''))).toEqual(files)
    expect((await lake.rewind({ offset: 2 }, { allowDoubles: true })).keepsOldCopies).toContain(message)
    // The remedy for a gap moves on, and so doubles nothing more.
    lake.topic[0].keep(4)
    await lake.rewind('earliest', { ifLost: true })
    await lake.catchUp()
    expect(await lake.epochs()).toMatchObject([{ doubled: { count: 1 } }, { rows: 0 }, { rows: 1 }])
  })

  it('in a table that its next commit makes append-only, nor does a rewind', async () => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    lake.settings.tableProperties = { 'delta.appendOnly': true }
    await expectRefusal(lake, 'append-only')
    await expect(lake.rewind('earliest')).rejects.toThrow('--allow-doubles')
  })

  it('for a range that ends before it begins', async () => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    await expectRefusal(lake, '--from: must be before --to', '11:00', '10:00')
  })
})

describe('after a rewind', () => {
  it('an event that lands again replaces its old row or letter, and the others stay', async () => {
    const lake = await timedLake({ batch: { maxEvents: 2 } })
    await lake.land('09:00', ['10:00', lost('a')], ['10:10', BAD], '10:20', '10:30', '11:00')
    await lake.compact()
    lake.restoreSchema()
    lake.topic[0].events = lake.topic[0].events.filter(({ offset }) => offset !== 3n)
    await lake.rewind({ offset: 1 })
    await lake.start({ until: at('11:00') }).done
    await lake.expectCounts({ rows: 5, letters: 1 })
    await lake.land('12:00')
    expect(await lake.ids()).toEqual(['09:00', '10:20', '10:30', '11:00', '12:00', 'a'])
    expect(await lake.letterIds()).toEqual(['events/0/2@1'])
    expect(await lake.epochs()).toMatchObject([
      { ok: true, rows: 2, letters: 0, replaced: 4 },
      { ok: true, rows: 4, letters: 1, replaced: 0 },
    ])
  })

  it('the audit still names a row that is lost, among the replaced ones', async () => {
    const lake = await timedLake({ batch: { maxEvents: 1 } })
    await lake.land(...HOURS)
    await lake.rewind({ offset: 2 })
    await lake.catchUp()
    await lake.loseFile(1)
    expect(await lake.epochs()).toMatchObject([
      { missing: { count: 1, offsets: [{ first: '1', last: '1' }] } },
      { ok: true },
    ])
  })

  it.each(['marked', 'unmarked'])('the events that a log has lost stay, where its cut is %s', async (kind) => {
    const lake = await timedLake()
    await lake.land(...HOURS)
    // A position below the cut does not show it.
    if (kind === 'unmarked') await lake.rewind({ offset: 2 })
    lake.topic[0].keep(0, 3)
    if (kind === 'marked') await lake.rewind({ offset: 2 })
    await lake.land('13:00', '14:00')
    expect(await lake.ids()).toEqual([...HOURS, '13:00', '14:00'])
    await lake.expectCounts({ rows: 7 })
    expect(await lake.reload('13:00', '15:00')).toMatchObject({ replacedRows: 2 })
    await lake.expectCounts({ rows: 7 })
  })
})
