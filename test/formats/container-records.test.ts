import avro from 'avsc'
import { expect, it } from 'vitest'
import { varint } from '../../src/core/slice.ts'
import { audit, setOffsets } from '../../src/index.ts'
import { catchUpBesideOldCopies, deltaRs, mendAsShown, sluice, span } from '../operations/helpers.ts'
import { withDlq } from '../operations/letters/helpers.ts'
import { block, header, note, notesFile, range, SCHEMA } from '../sources/files/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython } from '../support/python.ts'
import { body, land, record } from './avro/helpers.ts'

async function notesLake(dataset = {}) {
  const lake = withDlq(await createLake({ dataset }))
  const check = async (more?) => (await audit(lake.config(), { broker: lake.source, kafka: true, ...more })).datasets[0]
  return Object.assign(lake, { check, epoch: async (more?) => (await check(more)).partitions[0].epochs[0] })
}

const placed = (rows) => rows.map((row) => `${row._offset} ${row._row_index}/${row._row_count} ${row.id}`).sort()

/** A note whose text is not UTF-8. */
const BAD_NOTE = Buffer.from([2, 2, 2, 0xff, 0])

describeWithPython('a container file of several records', () => {
  it('lands all of them or none, and is counted if it has none', async () => {
    const lake = await notesLake({ key: 'string', headers: true, batch: { maxEvents: 2 } })
    const headers = [{ key: 'h', value: Buffer.from('v') }]
    const { rows, causes } = await land(lake, [
      notesFile(1, 2),
      { key: Buffer.from('k'), headers, value: notesFile(2, 5, 2) },
      body(header(), block([note(5), BAD_NOTE, note(6)])),
      header(),
      notesFile(7, 9),
    ])
    expect(placed(rows)).toEqual(['0 null/null 1', '1 0/3 2', '1 1/3 3', '1 2/3 4', '4 0/2 7', '4 1/2 8'])
    expect(rows.filter((row) => row._key === 'k' && row._headers[0].key === 'h')).toHaveLength(3)
    expect(causes).toEqual(['2 MALFORMED_BODY text: string is not valid UTF-8, in record 2 of 3'])
    expect(await lake.epoch()).toMatchObject({ ok: true, rows: 6, letters: 1, skipped: 1 })
  })

  it('changes no schema unless every record is good', async () => {
    const lake = await notesLake()
    const schema = { ...SCHEMA, fields: [...SCHEMA.fields, { name: 'more', type: 'boolean' }] }
    const file = (last) =>
      body(header({ schema }), block([body(note(1), Buffer.of(1)), body(note(2), Buffer.of(last))]))
    const { rows } = await land(lake, [notesFile(0, 1), file(7)])
    expect(Object.keys(rows[0]).filter((name) => /more|_row/.test(name))).toEqual([])
    expect((await land(lake, [file(0)])).rows.map(({ more }) => more).sort()).toEqual([false, null, true])
  })

  it('follows rules, partitions and {record}', async () => {
    const partitionBy = [{ type: 'identity', source: 'id' }]
    const rules = {
      skip: [
        { field: 'id', equals: 2 },
        { field: 'id', equals: 9 },
      ],
      fields: { secret: 'drop', _key: 'keep' },
    }
    const lake = await notesLake({ name: '{record}', partitionBy, ...rules })
    const schema = ['A', 'B'].map((name) => record(name, { id: 'long', secret: 'string' }))
    const type = avro.Type.forSchema(schema, { wrapUnions: true })
    const file = (...ids) =>
      body(header({ schema }), block(ids.map((id) => type.toBuffer({ [id > 3 ? 'B' : 'A']: { id, secret: 's' } }))))
    lake.send([file(1, 9), file(1, 2, 4, 3), file(2, 2)])
    await lake.catchUp()
    const [a, b] = [await lake.rows({ table: 'A' }), await lake.rows({ table: 'B' })]
    expect([placed(a), placed(b), 'secret' in a[0]]).toEqual([['0 0/1 1', '1 0/3 1', '1 2/3 3'], ['1 1/3 4'], false])
    expect(await lake.epoch()).toMatchObject({ ok: true, rows: 4, skipped: 1 })
  })

  it('is replayed whole, and stays whole through compaction', async () => {
    const lake = await notesLake()
    const wrong = header({ codec: 'deflate', schema: record('Note', { id: 'long' }) })
    const notes = block(range(0, 30_000).map(note), { codec: 'deflate' })
    expect((await land(lake, [body(wrong, notes), notesFile(-1, 0)])).letters).toHaveLength(1)
    const result = await lake.dlqJson('replay --yes --writer-schema', [lake.file('writer.avsc', SCHEMA)])
    expect([result.landed, (await sluice(lake, 'compact --yes')).status]).toEqual([1, 0])
    expect(await lake.epoch()).toMatchObject({ ok: true, rows: 30_001, letters: 0 })
  })

  it('is refused past the limits on records, on their bytes, and on what their rows repeat', async () => {
    const lake = await notesLake()
    const empty = (count) => body(header({ schema: record('Empty', {}) }), block([], { count }))
    const large = block([varint(40 << 20), Buffer.alloc(40 << 20)], { codec: 'deflate', count: 1 })
    const { causes } = await land(lake, [
      empty(2 ** 20 + 1),
      body(header({ codec: 'deflate', schema: 'bytes' }), large, large),
      { key: Buffer.alloc(1 << 20), value: empty(1000) },
    ])
    expect(causes).toEqual(
      ['1048576 records', 'larger than 64 MiB', 'more than 256 MiB'].map((text) => expect.stringContaining(text)),
    )
  })
})

describeWithPython('the audit of events with several rows', () => {
  async function landed() {
    const lake = await notesLake()
    await land(lake, [notesFile(0, 3), notesFile(3, 7), notesFile(7, 9)])
    return lake
  }

  it('finds one row that is doubled, even where it stands in for one that is gone', async () => {
    const lake = await landed()
    await deltaRs(lake, 'plant(0)\nDeltaTable(input).update({"_row_index": "0"}, predicate="id = 8")')
    expect(await lake.epoch()).toMatchObject({
      doubled: { offsets: [span(0), span(2)] },
      missing: { offsets: [span(2)] },
    })
  })

  it('tells each deletion of some rows, until it is accepted', async () => {
    const lake = await landed()
    await deltaRs(lake, 'table.delete("id = 4")')
    expect(await lake.check()).toMatchObject({ ok: false, rows: 8, deletions: [{ rows: 1 }] })
    expect(await lake.epoch()).toMatchObject({ deleted: { offsets: [span(1)] }, missing: { count: 0 } })
    expect(await lake.epoch({ acceptDeletions: true, apply: true })).toMatchObject({ ok: true, dropped: 1 })
    await deltaRs(lake, 'table.delete("id = 5 OR id >= 7")')
    expect(await lake.epoch()).toMatchObject({ deleted: { offsets: [span(2)] }, unexpected: { count: 0 } })
    expect(await lake.epoch({ acceptDeletions: true, apply: true })).toMatchObject({ ok: true, dropped: 2, rows: 5 })
  })

  it('finds the events that a rewind has doubled, and not those that a cut has replaced', async () => {
    const lake = await landed()
    await setOffsets(lake.config(), { broker: lake.source, apply: true, to: { offset: 1 } })
    lake.topic[0].keep(0, 2)
    lake.send([{ value: notesFile(20, 22), timestamp: 1000 }])
    await catchUpBesideOldCopies(lake)
    const { out } = await sluice(lake, 'audit')
    expect(out).toContain('DOUBLED: 1 offset: 1')
    expect((await mendAsShown(out)).status).toBe(0)
    expect((await lake.rows()).map(({ id }) => Number(id)).sort((a, b) => a - b)).toEqual([...range(0, 9), 20, 21])
  })
})
