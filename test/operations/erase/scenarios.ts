import { expect, it } from 'vitest'
import { compact, listLetters, replayLetters } from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { proto3, protoWriter } from '../../formats/protobuf/helpers.ts'
import { ANN, eraseNow, expectAudited, idsIn, othersOf, PERSON, people, preview, TRACE, tracesOf } from './helpers.ts'

const json = (value) => Buffer.from(JSON.stringify(value))

/** For each format: how to write an event, and one that becomes a letter. */
const FORMATS = {
  Avro(lake) {
    const misfit = lake.writer(record('Person', { id: { type: 'array', items: 'long' }, email: 'string' }))
    return { event: lake.writer(PERSON), letter: (email) => misfit({ id: [], email }) }
  },
  Protobuf(lake) {
    const misfit = protoWriter(lake, proto3('message Person { repeated string id = 1; string email = 2; }'))
    const writer = protoWriter(lake, proto3('message Person { int64 id = 1; string email = 2; }'))
    return { event: ({ id, email }) => writer({ 1: id, 2: email }), letter: (email) => misfit({ 1: 'x', 2: email }) }
  },
  JSON(lake) {
    lake.json.datasets[0].parser = 'json'
    return { event: json, letter: (email) => json({ id: {}, email }) }
  },
}

const SETTINGS = {
  Avro: { partitionBy: [{ type: 'identity', source: 'email' }], deadLetters: { url: 'vault' } },
  Protobuf: { compression: 'zstd' },
  JSON: { compression: 'gzip' },
}

/** What holds in every table format. */
export function eraseScenarios(createLake, readers: string[], formats = Object.keys(FORMATS)) {
  it.each(formats)('leaves no trace of %s events in rows, letters or history', async (format) => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 2 }, maintenance: false, ...SETTINGS[format] } })
    const { event, letter } = FORMATS[format](lake)
    const events = people(26)
    lake.send([...events.slice(0, 20).map(event), letter(ANN), letter('bob@x.org')])
    await lake.catchUp()
    await compact(lake.config(), { apply: true })
    await replayLetters(lake.config(), { apply: true })
    lake.send(events.slice(20).map(event))
    await lake.catchUp()
    const table = await lake.table()
    // What a writer leaves when it dies before its commit.

    for (const [path, { partitionValues }] of table.files)
      await table.store.put(table.newDataFile(partitionValues).path, [await table.store.get(path)])
    const before = await tracesOf(lake)
    for (const kind of [/part-.*parquet$/, /\.jsonl$/, /checkpoint\.parquet$|\.avro$/])
      expect(before).toContainEqual(expect.stringMatching(kind))

    const found = { tables: [{ rows: 7 }], letters: 1, unjudgedLetters: 0, unread: 0 }
    expect(await preview(lake)).toMatchObject({ applied: false, datasets: [found] })
    expect((await lake.table()).version).toBe(table.version)
    const report = await eraseNow(lake)
    expect(report).toMatchObject({ applied: true, datasets: [found], remaining: [], unmet: [] })

    expect(await tracesOf(lake)).toEqual([])
    expect(JSON.stringify([lake.logs, report])).not.toContain(TRACE)
    lake.send([event({ id: 30, email: 'new@x.org' })])
    await lake.catchUp()
    for (const reader of readers) expect(await idsIn(lake, { reader })).toEqual([...othersOf(events), 30])
    expect((await listLetters(lake.config(), {})).letters).toMatchObject([{ offset: '21' }])
    const { datasets } = await expectAudited(lake)
    expect(datasets[0].partitions[0].epochs).toMatchObject([{ erased: 7, discarded: 1 }])
  })

  it('covers the tables and the outboxes of a dataset by record', async () => {
    const lake = await createLake({ dataset: { name: 'ev_{record}', maintenance: false } })
    const person = lake.writer(PERSON)
    const visit = lake.writer(record('Visit', { id: 'long', email: 'string' }), 'Visit')
    const ping = lake.writer(record('Ping', { id: 'long' }), 'Ping')
    lake.send([...people(6).map(person), ...people(4, 8).map(visit), ping({ id: 1 })])
    await lake.catchUp()
    expect(await tracesOf(lake)).toContainEqual(expect.stringContaining('/outbox/'))

    const { datasets, remaining } = await eraseNow(lake)
    expect(datasets[0].tables.map(({ table, rows }) => `${table} ${rows}`)).toEqual([
      'ev_Person 2',
      'ev_Ping 0',
      'ev_Visit 1',
    ])
    expect([remaining, await tracesOf(lake)]).toEqual([[], []])
    lake.send([visit({ id: 12, email: 'new@x.org' })])
    await lake.catchUp()
    expect(await idsIn(lake, { table: 'ev_Visit' })).toEqual([8, 10, 11, 12])
    await expectAudited(lake)
  })
}
